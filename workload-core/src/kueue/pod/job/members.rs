//! The pods of a job, and what their marks say.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::writer::Writer;
use crate::kueue::JobError;
use crate::kueue::pod::keys;
use crate::kueue::pod::view::SeenPod;
use crate::object::MetaExt;
use crate::reconcile::Plan;

/// One pod, or the members of one group, as [`PodIntegration`](crate::kueue::pod::PodIntegration)
/// loads them.
#[derive(Clone, Debug)]
#[doc(alias = "Pod")]
pub struct PodJob {
    /// The pod whose labels and annotations stand for all.
    pub(super) first: SeenPod,
    pub(super) metadata: Arc<ObjectMeta>,
    /// By name. Once they are matched with a Workload, only those that it has a place for.
    pub(super) members: Arc<[SeenPod]>,
    /// Members that the Workload has no place for. They stay gated.
    pub(super) unmatched: Vec<SeenPod>,
    /// Former members that are deleted, or about to be, and still run.
    pub(super) terminating: Vec<SeenPod>,
    /// Whether a former member that was deleted and has ended was not to be retried.
    pub(super) lost_unretriable: bool,
    pub(super) lacks_members: bool,
    /// Whether another job's Workload has the group's name.
    pub(in crate::kueue::pod) is_name_taken: bool,
    pub(super) writer: Writer,
}

impl PodJob {
    /// `members` include `first`.
    pub(in crate::kueue::pod) fn new(
        first: SeenPod,
        members: Vec<SeenPod>,
        writer: Writer,
    ) -> Result<Self, JobError> {
        Ok(Self {
            metadata: Arc::new(first.metadata()?),
            first,
            members: members.into(),
            unmatched: Vec::new(),
            terminating: Vec::new(),
            lost_unretriable: false,
            lacks_members: false,
            is_name_taken: false,
            writer,
        })
    }

    pub(super) fn is_group(&self) -> bool {
        self.first.group().is_some()
    }

    pub(super) fn is_serving(&self) -> bool {
        self.metadata.annotation(keys::GROUP_SERVING) == Some(keys::TRUE)
    }

    pub(super) fn is_fast(&self) -> bool {
        self.metadata.annotation(keys::GROUP_FAST_ADMISSION) == Some(keys::TRUE)
    }

    pub(super) fn total(&self) -> Result<usize, JobError> {
        if self.is_group() {
            total_count(&self.metadata)
        } else {
            Ok(1)
        }
    }

    pub(super) fn succeeded(&self) -> impl Iterator<Item = &SeenPod> {
        self.members.iter().filter(|pod| pod.has_succeeded())
    }

    /// Those that may still run or have a finalizer that only the end of the job removes.
    pub(super) fn everyone(&self) -> impl Iterator<Item = &SeenPod> + Clone {
        self.members
            .iter()
            .chain(&self.unmatched)
            .chain(&self.terminating)
    }

    /// Takes out the members that were deleted before they had done their work. Each is marked while
    /// it runs, since it may yet exit with 0, and loses its finalizer when it has ended, since its
    /// controller may need the name.
    pub(super) fn remove_deleted(&mut self, is_queued: bool, now: Timestamp) -> Plan {
        let is_deleted = |pod: &SeenPod| pod.is_deleting() && !(pod.counted && is_queued);
        if !self.members.iter().any(is_deleted) {
            return Plan::new();
        }
        let (deleted, members): (Vec<_>, Vec<_>) =
            self.members.iter().cloned().partition(is_deleted);
        let (terminating, ended): (Vec<_>, Vec<_>) =
            deleted.into_iter().partition(|pod| pod.runs(now));
        let unmarked = terminating
            .iter()
            .filter(|pod| pod.has_finalizer && !pod.is_termination_target);
        let marks = self
            .writer
            .mark_deleted(unmarked.filter(|_| !self.is_serving()), now);
        let next_end = terminating
            .iter()
            .filter_map(|pod| pod.terminating_until)
            .min();

        self.members = members.into();
        self.terminating = terminating;
        self.lost_unretriable = ended.iter().any(|pod| pod.unretriable);
        next_end
            .into_iter()
            .fold(marks.and(self.writer.release(&ended)), Plan::waking_at)
    }
}

/// The size of the group that a pod with this metadata is in.
pub(in crate::kueue::pod) fn total_count(metadata: &ObjectMeta) -> Result<usize, JobError> {
    let text = metadata
        .annotation(keys::GROUP_TOTAL_COUNT)
        .unwrap_or_default();
    let count = text.parse::<i32>().ok().filter(|count| *count >= 1);
    count
        .and_then(|count| count.try_into().ok())
        .ok_or_else(|| JobError::Annotation {
            key: keys::GROUP_TOTAL_COUNT,
            value: text.to_owned(),
            expected: "a whole number from 1 to 2147483647",
        })
}

pub(super) fn as_count(pods: usize) -> i32 {
    pods.try_into().unwrap_or(i32::MAX)
}
