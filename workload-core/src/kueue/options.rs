use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube_core::{Expression, Selector, SelectorExt};
use serde_json::Value;

use super::KueueVersion;
use super::configuration::{Configuration, ConfigurationError};
use super::metadata::queue_name;
use crate::kinds::{KnownKind, OwnerRole};
use crate::object::ApiResource;
use crate::reconcile::QueuedKind;

/// How jobs are queued. Where Kueue's configuration has a like setting, the two should agree:
/// [`from_configuration`](Self::from_configuration) sees to that.
#[derive(Clone, Debug)]
#[must_use]
#[allow(
    clippy::struct_excessive_bools,
    reason = "each is a setting of its own"
)]
pub struct Options {
    pub(super) version: KueueVersion,
    pub(super) manage_jobs_without_queue_name: bool,
    /// `None` for a malformed selector, which selects nothing.
    namespaces: Option<Selector>,
    pub(super) reports_pods_ready: bool,
    pub(super) elastic_jobs: bool,
    pub(super) label_keys_to_copy: Vec<String>,
    pub(super) delete_deactivated_after: Option<Duration>,
    pub(super) is_on_manager: bool,
    queued_owners: Vec<ApiResource>,
    configuration: Option<Configuration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            version: KueueVersion::default(),
            manage_jobs_without_queue_name: false,
            namespaces: Some(outside_the_system("kueue-system")),
            reports_pods_ready: true,
            elastic_jobs: false,
            label_keys_to_copy: Vec::new(),
            delete_deactivated_after: None,
            is_on_manager: false,
            queued_owners: KnownKind::owners(OwnerRole::Queued).cloned().collect(),
            configuration: None,
        }
    }
}

fn outside_the_system(kueue: &str) -> Selector {
    let system = ["kube-system", kueue].map(str::to_owned);
    Expression::NotIn("kubernetes.io/metadata.name".to_owned(), system.into()).into()
}

impl Options {
    /// Kueue's defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// The options that agree with Kueue's `Configuration` document, or with the ConfigMap that
    /// holds it.
    ///
    /// An operator then also warns of each kind that both it and Kueue would queue, and its
    /// manifests let Kueue read those of its kinds that are in `externalFrameworks`.
    ///
    /// ```
    /// use workload_core::{kueue::Options, manifest};
    ///
    /// let documents = manifest::parse("kueue.yaml", "
    /// apiVersion: config.kueue.x-k8s.io/v1beta2
    /// kind: Configuration
    /// manageJobsWithoutQueueName: true
    /// integrations: {externalFrameworks: [Render.v1.example.com]}
    /// ")?;
    /// let options = Options::from_configuration(&documents[0])?;
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the document is something else, or a setting that is read is malformed.
    pub fn from_configuration(document: &Value) -> Result<Self, ConfigurationError> {
        let kueue = Configuration::read(document)?;
        let namespaces = kueue.namespaces.clone();
        let options = Self {
            manage_jobs_without_queue_name: kueue.manage_jobs_without_queue_name,
            namespaces: namespaces.or_else(|| Some(outside_the_system(&kueue.namespace))),
            reports_pods_ready: kueue.waits_for_pods_ready,
            label_keys_to_copy: kueue.label_keys_to_copy.clone(),
            delete_deactivated_after: kueue.delete_deactivated_after,
            configuration: Some(kueue.clone()),
            ..Self::default()
        };
        Ok(kueue.queued_owners().fold(options, Self::queued_owner))
    }

    /// Speaks this version of Kueue's API instead of v1beta2.
    pub fn kueue_version(self, version: KueueVersion) -> Self {
        Self { version, ..self }
    }

    /// Holds back jobs that name no queue too, instead of ignoring them.
    pub fn manage_jobs_without_queue_name(self) -> Self {
        Self {
            manage_jobs_without_queue_name: true,
            ..self
        }
    }

    /// Manages only jobs in these namespaces, instead of all but `kube-system` and `kueue-system`.
    #[doc(alias = "managedJobsNamespaceSelector")]
    pub fn namespaces(self, namespaces: LabelSelector) -> Self {
        let namespaces = namespaces.try_into().ok();
        Self { namespaces, ..self }
    }

    /// Reports the `PodsReady` condition, which is the default. Kueue v0.19 evicts a job that is
    /// without it for 30 minutes.
    pub fn wait_for_pods_ready(self) -> Self {
        Self {
            reports_pods_ready: true,
            ..self
        }
    }

    /// Saves the two writes of `PodsReady` for each job. Only for a Kueue whose `waitForPodsReady`
    /// is off.
    pub fn without_pods_ready(self) -> Self {
        Self {
            reports_pods_ready: false,
            ..self
        }
    }

    /// Resizes the jobs that have [`ELASTIC_JOB`](super::keys::ELASTIC_JOB) without stopping them,
    /// if their kind [can scale](super::GenericJob::scaling). That takes permission to list, watch
    /// and patch pods. Without this, such a job is refused.
    pub fn elastic_jobs(self) -> Self {
        Self {
            elastic_jobs: true,
            ..self
        }
    }

    /// Copies this label from jobs to their Workloads.
    #[doc(alias = "labelKeysToCopy")]
    pub fn copy_label(mut self, key: impl Into<String>) -> Self {
        self.label_keys_to_copy.push(key.into());
        self
    }

    /// Deletes a job this long after Kueue itself has deactivated its Workload.
    #[doc(alias = "afterDeactivatedByKueue")]
    pub fn delete_deactivated_after(self, delay: Duration) -> Self {
        Self {
            delete_deactivated_after: Some(delay),
            ..self
        }
    }

    /// For the manager cluster of MultiKueue: a new job whose queue dispatches to worker clusters
    /// gets `spec.managedBy` set to [`keys::MULTIKUEUE`](super::keys::MULTIKUEUE), if its kind has a
    /// [controller name](super::GenericJob::controller_name). A worker needs no option.
    ///
    /// The defaulting webhook then reads LocalQueues, ClusterQueues and admission checks, and an
    /// operator's manifests let Kueue read those kinds of job and write their status.
    #[doc(alias = "managedBy")]
    pub fn multikueue_manager(self) -> Self {
        Self {
            is_on_manager: true,
            ..self
        }
    }

    /// Takes one more kind to be queued, by this operator or another. What a queued job creates
    /// runs on that job's quota, and gets no Workload of its own.
    ///
    /// Job, JobSet, AppWrapper and the Kubeflow and Ray jobs are taken to be queued from the start.
    #[doc(alias = "externalFrameworks")]
    pub fn queued_owner(mut self, resource: ApiResource) -> Self {
        // Its plural may have been a guess.
        (self.queued_owners).retain(|known| known.gvk() != resource.gvk());
        self.queued_owners.push(resource);
        self
    }

    /// Takes exactly these kinds to be queued. See [`queued_owner`](Self::queued_owner).
    pub fn only_queued_owners(self, resources: impl IntoIterator<Item = ApiResource>) -> Self {
        Self {
            queued_owners: resources.into_iter().collect(),
            ..self
        }
    }

    /// What an operator has to know about queueing `resource` with these options.
    pub(super) fn queued_kind(&self, resource: &ApiResource) -> QueuedKind {
        let (kueue, gvk) = (self.configuration.as_ref(), resource.gvk());
        QueuedKind {
            resource: resource.clone(),
            owners: self.known_owners().cloned().collect(),
            kueue_namespace: kueue.map(|kueue| kueue.namespace.clone()),
            kueue_framework: kueue.and_then(|kueue| Some(kueue.framework_for(gvk)?.to_owned())),
            is_external: kueue.is_some_and(|kueue| kueue.is_external(gvk)),
            can_be_dispatched: false,
            is_on_manager: self.is_on_manager,
        }
    }

    pub(super) fn manages_namespace(&self, labels: &BTreeMap<String, String>) -> bool {
        (self.namespaces.as_ref()).is_some_and(|selector| selector.matches(labels))
    }

    pub(super) fn wants_queueing(&self, metadata: &ObjectMeta) -> bool {
        self.manage_jobs_without_queue_name || !queue_name(metadata).is_empty()
    }

    pub(super) fn is_queued(&self, owner: &OwnerReference) -> bool {
        self.queued_owners
            .iter()
            .any(|resource| resource.gvk().is_kind_of(owner))
    }

    pub(super) fn queued_owners(&self) -> &[ApiResource] {
        &self.queued_owners
    }

    /// The kinds that the search for a queued ancestor reads.
    pub(super) fn known_owners(&self) -> impl Iterator<Item = &ApiResource> {
        // The closure shortens the lifetime.
        let relays = KnownKind::owners(OwnerRole::Relay).map(|relay| -> &ApiResource { relay });
        self.queued_owners.iter().chain(relays)
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::{batch::v1::Job, core::v1::Pod};
    use serde_json::json;

    use super::*;

    fn document(mut settings: Value) -> Value {
        settings["apiVersion"] = json!("config.kueue.x-k8s.io/v1beta2");
        settings["kind"] = json!("Configuration");
        settings
    }

    fn read(settings: Value) -> Options {
        Options::from_configuration(&document(settings)).unwrap()
    }

    fn manages(options: &Options, key: &str, value: &str) -> bool {
        options.manages_namespace(&[(key.to_owned(), value.to_owned())].into())
    }

    #[test]
    fn each_setting_is_read_from_the_document_or_its_config_map() {
        let bare = document(json!({
            "manageJobsWithoutQueueName": true,
            "managedJobsNamespaceSelector": {"matchLabels": {"queued": "yes"}},
            "featureGates": {"DisableWaitForPodsReady": true},
            "objectRetentionPolicies": {"workloads": {"afterDeactivatedByKueue": "1h30m"}},
            "integrations": {
                "frameworks": ["kubeflow.org/jaxjob"],
                "externalFrameworks": ["Render.v1.example.com"],
                "labelKeysToCopy": ["team"],
            },
            "aSettingOfTomorrow": 1,
        }));
        let data = json!({"controller_manager_config.yaml": bare.to_string()});
        for document in [bare, json!({"kind": "ConfigMap", "data": data})] {
            let options = Options::from_configuration(&document).unwrap();
            assert!(options.manage_jobs_without_queue_name && !options.reports_pods_ready);
            assert!(manages(&options, "queued", "yes") && !manages(&options, "queued", "no"));
            assert_eq!(options.label_keys_to_copy, ["team"]);
            let delay = options.delete_deactivated_after;
            assert_eq!(delay, Some(Duration::from_mins(90)));
            let added = options.queued_owners.iter().rev().take(2);
            let added: Vec<_> = added.map(ToString::to_string).collect();
            assert_eq!(added, ["renders.example.com", "jaxjobs.kubeflow.org"]);
        }
    }

    #[test]
    fn what_is_left_out_has_kueues_default() {
        let options = read(json!({"namespace": "queues", "integrations": null}));
        assert!(options.reports_pods_ready && !options.manage_jobs_without_queue_name);
        let named = |name| manages(&options, "kubernetes.io/metadata.name", name);
        assert!(named("kueue-system") && !named("queues") && !named("kube-system"));
    }

    #[test]
    fn kueues_own_integration_for_a_kind_is_found() {
        let (jobs, pods) = (ApiResource::of::<Job>(), ApiResource::of::<Pod>());
        let other_jobs = ApiResource::from_static("batch.example.com/v1", "Job", "jobs");
        for (frameworks, resource, expected) in [
            (json!([]), &jobs, Some("batch/job")),
            (json!([]), &other_jobs, None),
            (json!(["pod"]), &jobs, None),
            (json!(["pod"]), &pods, Some("pod")),
            (json!(["statefulset"]), &pods, Some("statefulset")),
        ] {
            let options = read(json!({"integrations": {"frameworks": frameworks}}));
            let found = options.queued_kind(resource).kueue_framework;
            assert_eq!(found.as_deref(), expected, "{frameworks} {resource}");
        }
    }

    #[test]
    fn a_known_plural_replaces_the_guess() {
        let geese = ApiResource::from_static("example.com/v1", "Goose", "geese");
        let options =
            read(json!({"integrations": {"externalFrameworks": ["Goose.v1.example.com"]}}));
        let kind = options.queued_owner(geese.clone()).queued_kind(&geese);
        let listed = kind.owners.iter().filter(|it| it.gvk() == geese.gvk());
        assert_eq!(listed.collect::<Vec<_>>(), [&geese]);
        assert!(kind.is_external);
    }

    #[test]
    fn a_malformed_setting_is_named() {
        let retention = |delay| json!({"workloads": {"afterDeactivatedByKueue": delay}});
        let selector = json!({"matchExpressions": [{"key": "a", "operator": "Is"}]});
        for (key, value) in [
            ("manageJobsWithoutQueueName", json!("yes")),
            ("namespace", json!("Kueue")),
            ("managedJobsNamespaceSelector", selector),
            ("integrations", json!({"externalFrameworks": ["Render.v1"]})),
            ("integrations", json!({"externalFrameworks": ["*.v1.a.io"]})),
            ("objectRetentionPolicies", retention("1d")),
            ("objectRetentionPolicies", retention("-1s")),
        ] {
            let error = Options::from_configuration(&document(json!({key: value}))).unwrap_err();
            assert!(error.to_string().starts_with(key), "{error}");
        }
        let error = Options::from_configuration(&json!({"kind": "ConfigMap"})).unwrap_err();
        assert!(matches!(error, ConfigurationError::WrongKind));
    }
}
