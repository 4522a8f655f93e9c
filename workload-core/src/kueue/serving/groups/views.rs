//! What is cached for a group. Of objects that are not queued, that is next to nothing.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::group::Group;
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::metadata::workload_name;
use crate::kueue::pod::keys::{GROUP_NAME, GROUP_TOTAL_COUNT, SUSPENDING_PARENT};
use crate::kueue::serving::kind::ServingKind;
use crate::kueue::serving::written::{PodGates, ServingSpec, Written};
use crate::object::{MetaExt, MetadataOnly};

/// Annotation of a LeaderWorkerSet's pod: its leader, unless it is the leader itself.
const LEADER_NAME: &str = "leaderworkerset.sigs.k8s.io/leader-name";

pub(super) type QueuedSet = Written<ServingSpec<Value>>;

/// A StatefulSet or a LeaderWorkerSet; `None` unless its template has the mark of its own kind.
#[derive(Debug, Deserialize)]
#[serde(from = "QueuedSet")]
pub(super) struct SetView(pub(super) Option<Box<QueuedSet>>);

impl From<QueuedSet> for SetView {
    fn from(mut set: QueuedSet) -> Self {
        // Without it, a write of the status alone leaves the view as it was.
        set.metadata.resource_version = None;
        let kind = if set.spec.has_replica_groups() {
            ServingKind::LeaderWorkerSet
        } else {
            ServingKind::StatefulSet
        };
        let is_marked = |template: &Value| {
            template["metadata"]["annotations"][SUSPENDING_PARENT] == kind.framework()
        };
        let is_queued = set.spec.template().is_some_and(is_marked);
        Self(is_queued.then(|| Box::new(set)))
    }
}

/// A pod; `None` unless it is a queued set's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written<PodGates>")]
pub(super) struct PodView(pub(super) Option<Box<Member>>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub(super) group: Group,
    pub(super) controller_uid: Option<String>,
    /// Of a LeaderWorkerSet's pods, whether it is no worker.
    pub(super) is_leader: bool,
    /// The Workload that it is marked for.
    pub(super) workload: Option<String>,
    pub(super) total: Option<String>,
    pub(super) queue: Option<String>,
    pub(super) gated: bool,
    /// For a deleted pod, when it is taken to have ended even if its node never says so.
    pub(super) terminating_until: Option<Timestamp>,
}

impl From<Written<PodGates>> for PodView {
    fn from(Written { metadata, spec }: Written<PodGates>) -> Self {
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        Self(Group::of_pod(&metadata).map(|group| {
            Box::new(Member {
                group,
                controller_uid: metadata.controller().map(|owner| owner.uid.clone()),
                is_leader: metadata.annotation(LEADER_NAME).is_none(),
                workload: workload_name(&metadata, GROUP_NAME).map(str::to_owned),
                total: metadata.annotation(GROUP_TOTAL_COUNT).map(str::to_owned),
                queue: metadata.label(QUEUE_NAME).map(str::to_owned),
                gated: spec.waits_for_admission(),
                terminating_until: (metadata.deletion_timestamp.as_ref())
                    .and_then(|time| time.0.checked_add(grace).ok()),
            })
        }))
    }
}

/// A Workload, as the group that it is for.
#[derive(Debug, Deserialize)]
#[serde(from = "MetadataOnly")]
pub(super) struct WorkloadView(pub(super) Option<Box<Group>>);

impl From<MetadataOnly> for WorkloadView {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        Self(Group::of_workload(&metadata).map(Box::new))
    }
}
