//! Which group a pod or a Workload belongs to.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::kueue::WorkloadName;
use crate::kueue::keys::{JOB_OWNER_GVK, JOB_OWNER_NAME};
use crate::kueue::pod::keys::SUSPENDING_PARENT;
use crate::kueue::serving::kind::ServingKind;
use crate::object::MetaExt;
use crate::reconcile::{Key, Pinned};

/// Label of a StatefulSet's pod: its rank.
pub(super) const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
/// Label of a LeaderWorkerSet's pod: the name of the set.
pub(super) const SET_NAME: &str = "leaderworkerset.sigs.k8s.io/name";
/// Label of a LeaderWorkerSet's pod: its replica.
pub(super) const GROUP_INDEX: &str = "leaderworkerset.sigs.k8s.io/group-index";
/// Annotation of a LeaderWorkerSet's Workload: its replica.
pub(super) const WORKLOAD_INDEX: &str = "kueue.x-k8s.io/component-workload-index";

/// The pods that share a Workload.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Group {
    pub(super) set: String,
    /// Which replica of a LeaderWorkerSet. A StatefulSet has just one group.
    pub(super) index: Option<i32>,
}

impl Group {
    pub(super) fn of_pod(pod: &ObjectMeta) -> Option<Self> {
        let parent = pod.annotation(SUSPENDING_PARENT)?;
        if parent == ServingKind::LeaderWorkerSet.framework() {
            return Self::replica(pod.label(SET_NAME)?, pod.label(GROUP_INDEX)?);
        }
        let (kind, owner) = (ServingKind::StatefulSet, pod.controller()?);
        (parent == kind.framework() && kind.resource().gvk().is_kind_of(owner))
            .then(|| Self::whole(&owner.name))
    }

    pub(super) fn of_workload(workload: &ObjectMeta) -> Option<Self> {
        let (gvk, set) = (
            workload.annotation(JOB_OWNER_GVK)?,
            workload.annotation(JOB_OWNER_NAME)?,
        );
        if gvk == ServingKind::LeaderWorkerSet.owner_gvk() {
            return Self::replica(set, workload.annotation(WORKLOAD_INDEX)?);
        }
        (gvk == ServingKind::StatefulSet.owner_gvk()).then(|| Self::whole(set))
    }

    pub(super) fn of_key(key: &Key) -> Self {
        let replica = key.name().split_once('/');
        (replica.and_then(|(set, index)| Self::replica(set, index)))
            .unwrap_or_else(|| Self::whole(key.name()))
    }

    fn whole(set: &str) -> Self {
        Self {
            set: set.to_owned(),
            index: None,
        }
    }

    fn replica(set: &str, index: &str) -> Option<Self> {
        Some(Self {
            set: set.to_owned(),
            index: Some(index.parse().ok()?),
        })
    }

    pub(super) fn kind(&self) -> ServingKind {
        match self.index {
            Some(_) => ServingKind::LeaderWorkerSet,
            None => ServingKind::StatefulSet,
        }
    }

    /// The name in its key.
    pub(super) fn name(&self) -> String {
        self.joined('/')
    }

    pub(super) fn workload_name(&self, set: &Pinned) -> String {
        WorkloadName::new(&set.object.gvk, &self.joined('-'), &set.uid).to_string()
    }

    fn joined(&self, separator: char) -> String {
        match self.index {
            Some(index) => format!("{}{separator}{index}", self.set),
            None => self.set.clone(),
        }
    }
}
