use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use kube_core::{Expression, Selector, SelectorExt};

use super::KueueVersion;
use super::metadata::queue_name;
use crate::kinds::{KnownKind, OwnerRole};
use crate::object::ApiResource;

/// How jobs are queued. Where Kueue's configuration has a like setting, the two should agree.
#[derive(Clone, Debug)]
#[must_use]
pub struct Options {
    pub(super) version: KueueVersion,
    pub(super) manage_jobs_without_queue_name: bool,
    /// `None` for a malformed selector, which selects nothing.
    namespaces: Option<Selector>,
    pub(super) reports_pods_ready: bool,
    pub(super) label_keys_to_copy: Vec<String>,
    pub(super) delete_deactivated_after: Option<Duration>,
    queued_owners: Vec<ApiResource>,
}

impl Default for Options {
    fn default() -> Self {
        let system = ["kube-system", "kueue-system"].map(str::to_owned);
        let outside = Expression::NotIn("kubernetes.io/metadata.name".to_owned(), system.into());
        Self {
            version: KueueVersion::default(),
            manage_jobs_without_queue_name: false,
            namespaces: Some(outside.into()),
            reports_pods_ready: true,
            label_keys_to_copy: Vec::new(),
            delete_deactivated_after: None,
            queued_owners: KnownKind::owners(OwnerRole::Queued).cloned().collect(),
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
        let relays: Vec<_> = KnownKind::owners(OwnerRole::Relay).collect();
        self.queued_owners.iter().chain(relays)
    }
}
