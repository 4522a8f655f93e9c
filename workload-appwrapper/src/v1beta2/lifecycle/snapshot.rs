//! What one pass knows.

use std::sync::Arc;

use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{FailedWrite, Observed};

use super::views::{Pod, Wrapper};
use crate::lineage::{self, LabelledPod, Wrapped};
use crate::v1beta2::ComponentStatus;
use crate::v1beta2::ConditionType::ResourcesDeployed;

/// The reason on a component that is gone. Other programs match this spelling.
pub(super) const DELETED: &str = "CompononetDeleted";

/// One wrapper, and as much of the cluster as its phase calls for.
#[derive(Debug)]
pub struct Snapshot {
    pub(super) wrapper: Wrapper,
    /// Whether its namespace is being deleted, which it must not hold up.
    pub(super) is_doomed: bool,
    /// One for each entry of `status.componentStatus`.
    pub(super) components: Vec<Wrapped>,
    /// Whether the kind of one of them is not watched.
    pub(super) needs_polling: bool,
    /// While objects are being created, why each one's kind cannot be.
    pub(super) obstacles: Vec<Option<String>>,
    pub(super) failed_creation: Option<FailedWrite>,
    /// The pods that have the wrapper's label, whoever made them.
    pub(super) pods: Vec<Arc<Observed<Pod>>>,
    /// The UIDs of those that run on a node that they have to leave.
    pub(super) evicted_pods: Vec<String>,
}

impl Snapshot {
    pub(super) fn of(wrapper: Wrapper) -> Self {
        Self {
            wrapper,
            is_doomed: false,
            components: Vec::new(),
            needs_polling: false,
            obstacles: Vec::new(),
            failed_creation: None,
            pods: Vec::new(),
            evicted_pods: Vec::new(),
        }
    }

    pub(super) fn labelled_pods(&self) -> Vec<LabelledPod<'_>> {
        self.pods.iter().map(|pod| Pod::labelled(pod)).collect()
    }

    /// The pods that came from a component, each with that one's position.
    pub(super) fn own_pods(&self) -> Vec<(usize, &Observed<Pod>)> {
        let makers = lineage::trace(&self.components, &self.labelled_pods()).into_iter();
        makers
            .zip(&self.pods)
            .filter_map(|(maker, pod)| Some((maker?, &**pod)))
            .collect()
    }
}

/// The object that a component's status names. Its name is empty until its creation starts.
pub(super) fn address(status: &ComponentStatus, namespace: &str) -> ObjectRef {
    let gvk = Gvk::new(&status.api_version, &status.kind);
    ObjectRef::namespaced(gvk, namespace, &status.name)
}

/// Whether this attempt has tried to create that object. Even a creation that was reported as failed
/// may have happened.
pub(super) fn is_attempted(status: &ComponentStatus) -> bool {
    let condition = status.conditions.get(ResourcesDeployed.as_str());
    condition.is_some_and(|condition| condition.reason != DELETED) && !status.name.is_empty()
}

pub(super) fn is_created(status: &ComponentStatus) -> bool {
    status.conditions.is_true(ResourcesDeployed.as_str())
}
