use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{
    LabelSelector, LabelSelectorRequirement, OwnerReference,
};

use super::KueueVersion;
use crate::kinds::KnownKind;
use crate::object::ApiResource;

/// How jobs are queued. Where Kueue's configuration has a like setting, the two should agree.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) version: KueueVersion,
    pub(super) manage_jobs_without_queue_name: bool,
    pub(super) namespaces: LabelSelector,
    pub(super) wait_for_pods_ready: bool,
    pub(super) label_keys_to_copy: Vec<String>,
    pub(super) delete_deactivated_after: Option<Duration>,
    queued_owners: Vec<ApiResource>,
}

/// Owners that are never queued themselves, but may belong to one that is.
static RELAYS: [ApiResource; 3] = [
    ApiResource::from_static("apps/v1", "ReplicaSet", "replicasets"),
    ApiResource::from_static("apps/v1", "Deployment", "deployments"),
    ApiResource::from_static("apps/v1", "StatefulSet", "statefulsets"),
];

/// The job kinds that Kueue queues by default and the table of known kinds does not have.
static OTHER_JOB_KINDS: [ApiResource; 5] = [
    ApiResource::from_static(
        "workload.codeflare.dev/v1beta2",
        "AppWrapper",
        "appwrappers",
    ),
    ApiResource::from_static("kubeflow.org/v1", "JAXJob", "jaxjobs"),
    ApiResource::from_static("kubeflow.org/v1", "PaddleJob", "paddlejobs"),
    ApiResource::from_static("kubeflow.org/v1", "XGBoostJob", "xgboostjobs"),
    ApiResource::from_static("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs"),
];

impl Default for Options {
    fn default() -> Self {
        let outside_the_system = LabelSelectorRequirement {
            key: "kubernetes.io/metadata.name".to_owned(),
            operator: "NotIn".to_owned(),
            values: Some(vec!["kube-system".to_owned(), "kueue-system".to_owned()]),
        };
        let known = KnownKind::all().iter().map(KnownKind::resource);
        let jobs =
            known.filter(|resource| resource.gvk().kind() != "Pod" && !RELAYS.contains(resource));
        Self {
            version: KueueVersion::default(),
            manage_jobs_without_queue_name: false,
            namespaces: LabelSelector {
                match_expressions: Some(vec![outside_the_system]),
                match_labels: None,
            },
            wait_for_pods_ready: false,
            label_keys_to_copy: Vec::new(),
            delete_deactivated_after: None,
            queued_owners: jobs.chain(&OTHER_JOB_KINDS).cloned().collect(),
        }
    }
}

impl Options {
    /// Kueue's defaults.
    pub fn new() -> Self {
        Self::default()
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
        Self { namespaces, ..self }
    }

    /// Reports the `PodsReady` condition. Kueue needs it exactly when its `waitForPodsReady` is on.
    pub fn wait_for_pods_ready(self) -> Self {
        Self {
            wait_for_pods_ready: true,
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

    /// Takes one more kind to be queued, by this operator or another. What a queued job creates
    /// runs on that job's quota, and gets no Workload of its own.
    ///
    /// Job, JobSet, AppWrapper and the Kubeflow and Ray jobs are taken to be queued from the start.
    #[doc(alias = "externalFrameworks")]
    pub fn queued_owner(mut self, resource: ApiResource) -> Self {
        if !self.queued_owners.contains(&resource) {
            self.queued_owners.push(resource);
        }
        self
    }

    /// Takes exactly these kinds to be queued. See [`queued_owner`](Self::queued_owner).
    pub fn only_queued_owners(self, resources: impl IntoIterator<Item = ApiResource>) -> Self {
        Self {
            queued_owners: resources.into_iter().collect(),
            ..self
        }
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
        self.queued_owners.iter().chain(&RELAYS)
    }
}
