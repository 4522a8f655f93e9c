use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::object::Conditions;
use crate::resources::ResourceList;

/// What a [`Workload`](super::Workload) has been given.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadStatus {
    /// Its [conditions](crate::kueue::keys::condition).
    #[serde(skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// The quota that is held for it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub admission: Option<Admission>,
    /// The checks that stand between reservation and admission.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub admission_checks: Vec<AdmissionCheckState>,
    /// The pods whose quota it no longer needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub reclaimable_pods: Vec<ReclaimablePods>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl WorkloadStatus {
    pub(super) fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// How many pods of a pod set need no more quota.
    pub(in crate::kueue) fn reclaimed(&self, pod_set: &str) -> i32 {
        ReclaimablePods::count_in(&self.reclaimable_pods, pod_set)
    }

    /// The quota that is held for the pod set at this position.
    pub(in crate::kueue) fn assignment(&self, index: usize) -> Option<&PodSetAssignment> {
        self.admission.as_ref()?.pod_set_assignments.get(index)
    }
}

/// The quota that is held for a Workload.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct Admission {
    /// Whose quota it is.
    pub cluster_queue: String,
    /// One for each pod set, in the same order.
    pub pod_set_assignments: Vec<PodSetAssignment>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The quota that is held for one pod set.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct PodSetAssignment {
    /// The pod set.
    pub name: String,
    /// By resource, the ResourceFlavor that provides it.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub flavors: BTreeMap<String, String>,
    /// The number of pods, which partial admission can lower.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub count: Option<i32>,
    /// Where topology-aware scheduling put the pods. Its shape differs by version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topology_assignment: Option<Value>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

impl PodSetAssignment {
    /// What all of its pods are charged, if Kueue has said.
    pub(in crate::kueue) fn resource_usage(&self) -> Option<ResourceList> {
        ResourceList::deserialize(self.other.get("resourceUsage")?).ok()
    }
}

/// The state of one admission check.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct AdmissionCheckState {
    /// The check.
    pub name: String,
    /// `Pending`, `Ready`, `Retry` or `Rejected`.
    pub state: String,
    /// Why.
    pub message: String,
    /// What the check adds to pod sets, each in the form of a [`PodSetInfo`](crate::kueue::PodSetInfo).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pod_set_updates: Vec<Value>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// How many pods of one pod set are done and need no more quota.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[doc(alias = "ReclaimablePod")]
#[non_exhaustive]
pub struct ReclaimablePods {
    /// The pod set.
    pub name: String,
    /// The number of pods.
    pub count: i32,
}

impl ReclaimablePods {
    /// `count` pods of the pod set `name`.
    pub fn new(name: impl Into<String>, count: i32) -> Self {
        Self {
            name: name.into(),
            count,
        }
    }

    pub(in crate::kueue) fn count_in(list: &[Self], pod_set: &str) -> i32 {
        let found = list.iter().find(|pods| pods.name == pod_set);
        found.map_or(0, |pods| pods.count)
    }
}
