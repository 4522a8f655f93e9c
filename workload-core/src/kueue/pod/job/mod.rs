//! A pod or a group as the reconciler drives it.

mod compose;
mod roster;
mod writer;

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use self::roster::{Roster, by_role};
pub(super) use self::writer::Writer;
use super::keys;
use super::view::{Phase, SeenPod};
use crate::kueue::composable::{ComposableJob, JobContext, Matching, SeenWorkload, Start, Stop};
use crate::kueue::framework::context::max_execution_time;
use crate::kueue::framework::writes;
use crate::kueue::keys::MAIN_POD_SET;
use crate::kueue::{
    Completion, JobError, PodSet, PodSetInfo, ReclaimablePods, StopReason, Workload,
};
use crate::object::{Condition, MetaExt};
use crate::reconcile::{Event, Observed, Pinned, Plan};

/// One pod, or the members of one group, as [`PodIntegration`](super::PodIntegration) loads them.
#[derive(Clone, Debug)]
#[doc(alias = "Pod")]
pub struct PodJob {
    /// The pod whose labels and annotations stand for all.
    first: SeenPod,
    metadata: Arc<ObjectMeta>,
    /// By name. Once they are matched with a Workload, only those that it has a place for.
    members: Arc<[SeenPod]>,
    /// Members of a role that the Workload does not have. They stay gated.
    strangers: Vec<SeenPod>,
    lacks_members: bool,
    /// Whether another job's Workload has the group's name.
    is_name_taken: bool,
    writer: Writer,
}

impl PodJob {
    pub(super) fn single(pod: SeenPod, writer: Writer) -> Result<Self, JobError> {
        Self::group(pod.clone(), vec![pod], writer)
    }

    pub(super) fn group(
        first: SeenPod,
        members: Vec<SeenPod>,
        writer: Writer,
    ) -> Result<Self, JobError> {
        Ok(Self {
            metadata: Arc::new(first.metadata()?),
            first,
            members: members.into(),
            strangers: Vec::new(),
            lacks_members: false,
            is_name_taken: false,
            writer,
        })
    }

    fn is_group(&self) -> bool {
        self.first.group().is_some()
    }

    fn is_serving(&self) -> bool {
        self.metadata.annotation(keys::GROUP_SERVING) == Some(keys::TRUE)
    }

    fn is_fast(&self) -> bool {
        self.metadata
            .annotation(keys::GROUP_FAST_ADMISSION)
            .is_some()
    }

    fn total(&self) -> Result<usize, JobError> {
        if self.is_group() {
            total_count(&self.metadata)
        } else {
            Ok(1)
        }
    }

    fn succeeded(&self) -> impl Iterator<Item = &SeenPod> {
        let members = self.members.iter();
        members.filter(|pod| pod.phase == Phase::Succeeded)
    }

    fn everyone(&self) -> impl Iterator<Item = &SeenPod> + Clone {
        self.members.iter().chain(&self.strangers)
    }

    /// Whether the Workload has the group's roles, in order, with room for their members.
    fn fits(&self, workload: &Workload) -> bool {
        let mut sets = workload.spec.pod_sets.iter();
        self.roles().is_ok_and(|roles| {
            roles.into_iter().all(|(pod, count)| {
                sets.find(|set| set.name == pod.role())
                    .is_some_and(|set| count <= set.count || workload.is_finished())
            })
        })
    }

    fn match_group(&mut self, workload: &SeenWorkload) -> Matching {
        if workload.metadata.annotation(keys::IS_GROUP_WORKLOAD) != Some(keys::TRUE) {
            self.is_name_taken = true;
            return Matching::default();
        }
        let roster = Roster::new(&self.members, &workload.spec.pod_sets);
        let newcomers = roster::not_owning(workload, &roster.kept);
        let is_closed = workload.is_finished() || workload.is_deleting();
        // A closed Workload that none of these pods owns is left over from a group with this name.
        let is_surplus = roster.kept.is_empty()
            || (is_closed && newcomers.len() == roster.kept.len())
            || workload.spec.maximum_execution_time_seconds != max_execution_time(&self.metadata);
        if is_surplus {
            return Matching {
                surplus: vec![workload.clone()],
                ..Matching::default()
            };
        }
        let owners = writer::add_owners(workload, if is_closed { &[] } else { &newcomers });
        let upkeep = owners
            .and(self.writer.remove_excess(&roster.excess))
            .and(self.writer.release(&roster.replaced));
        self.members = roster.kept.into();
        self.strangers = roster.strangers;
        self.lacks_members = roster.has_vacancies;
        Matching {
            matched: Some(workload.clone()),
            upkeep,
            ..Matching::default()
        }
    }
}

/// The size of the group that a pod with this metadata is in.
pub(super) fn total_count(metadata: &ObjectMeta) -> Result<usize, JobError> {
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

fn as_count(pods: usize) -> i32 {
    pods.try_into().unwrap_or(i32::MAX)
}

impl ComposableJob for PodJob {
    fn pinned(&self) -> &Pinned {
        self.first.pinned()
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        if !self.is_group() {
            return Ok(vec![self.first.pod_set(MAIN_POD_SET, 1)?]);
        }
        let roles = self.roles()?.into_iter();
        roles
            .map(|(pod, count)| pod.pod_set(pod.role(), count))
            .collect()
    }

    fn is_suspended(&self) -> bool {
        self.members.iter().any(|pod| pod.is_suspended())
    }

    fn is_active(&self, now: Timestamp) -> bool {
        let uses_quota = |pod: &SeenPod| {
            if pod.is_deleting() {
                pod.phase == Phase::Running && pod.given_up_at.is_none_or(|end| now < end)
            } else {
                !pod.is_suspended()
            }
        };
        self.is_group() && self.members.iter().any(uses_quota)
    }

    fn pods_ready(&self) -> bool {
        let mut members = self.members.iter();
        self.total().is_ok_and(|total| members.len() >= total)
            && members.all(|pod| pod.ready || pod.phase == Phase::Succeeded)
    }

    fn finished(&self) -> Option<Completion> {
        if !self.is_group() {
            let message = self.first.message.to_string();
            return match self.first.phase {
                Phase::Succeeded => Some(Completion::Succeeded(message)),
                Phase::Failed => Some(Completion::Failed(message)),
                Phase::Running | Phase::Other => None,
            };
        }
        let (succeeded, total) = (self.succeeded().count(), self.total().ok()?);
        let gave_up = self.members.iter().all(|pod| pod.is_terminated())
            && self.members.iter().any(|pod| pod.unretriable);
        (!self.is_serving() && (succeeded >= total || gave_up))
            .then(|| Completion::Succeeded(format!("Pods succeeded: {succeeded}/{total}.")))
    }

    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError> {
        let waiting = self.members.iter().filter(|pod| pod.gated && pod.counted);
        let ungate = |pod: &SeenPod| {
            if !self.is_group() {
                let [main] = PodSetInfo::exactly(start.infos)?;
                return writer::ungate(pod, main);
            }
            let info = start.infos.iter().find(|info| info.name == pod.role());
            let missing = || format!("the admission has no pod set {:?}", pod.role());
            writer::ungate(pod, info.ok_or_else(|| JobError::Invalid(missing()))?)
        };
        let mut plan = self
            .writer
            .together(waiting.clone().map(ungate).collect::<Result<Vec<_>, _>>()?);
        let started = |object| Event::normal(object, "Started", start.message);
        if !self.is_group() || self.writer.event_per_pod {
            plan.extend(waiting.map(|pod| started(pod.pinned())));
        } else if !plan.is_empty() {
            plan.push(started(start.workload.pinned()));
        }
        Ok(plan)
    }

    fn stop(&self, stop: &Stop<'_>) -> Result<Plan, JobError> {
        let is_final = stop.reason == StopReason::WorkloadDeleted;
        let doomed = self
            .everyone()
            .filter(|pod| !pod.is_deleting() && (is_final || !pod.is_suspended()));
        let deletion = self.writer.terminate(doomed, stop);
        if is_final {
            // Finalizers go first, while the versions that were seen still hold.
            return Ok(self.finalize()?.and(deletion));
        }
        let running = self
            .members
            .iter()
            .filter(|pod| pod.phase == Phase::Running);
        let last_end = running.filter_map(|pod| pod.given_up_at).max();
        let last_end = last_end.filter(|end| stop.now < *end);
        Ok(last_end.into_iter().fold(deletion, Plan::waking_at))
    }

    fn finalize(&self) -> Result<Plan, JobError> {
        Ok(self.writer.release(self.everyone()))
    }

    fn is_equivalent(&self, workload: &Workload, context: &JobContext<'_>) -> bool {
        match self.first.group() {
            Some(name) => workload.metadata.name.as_deref() == Some(name) && self.fits(workload),
            None => context.is_equivalent(self, workload),
        }
    }

    fn match_workloads(
        &mut self,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Result<Matching, JobError> {
        Ok(match workloads {
            [named] if self.is_group() => self.match_group(named),
            _ => context.match_controlled(self, workloads),
        })
    }

    fn adopt(&self, workload: &Observed<Workload>) -> Plan {
        if self.is_group() {
            writer::add_owners(workload, &roster::not_owning(workload, &self.members))
        } else {
            writes::take_control(self.pinned(), workload)
        }
    }

    fn prepare(&mut self, context: &JobContext<'_>) -> Result<Plan, JobError> {
        Ok(if self.is_group() {
            self.assemble(context.now())
        } else {
            Plan::new()
        })
    }

    fn is_ready_to_queue(&self, now: Timestamp) -> bool {
        // A pod that was started without a Workload is being stopped, and cannot wait again.
        self.is_suspended() && self.assembling_until().is_none_or(|end| end <= now)
    }

    fn compose(&self, context: &JobContext<'_>) -> Result<Workload, JobError> {
        match self.first.group() {
            Some(name) => self.group_workload(name, context),
            None => context.controlled_workload(self),
        }
    }

    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        if !self.is_group() || self.is_serving() {
            return Vec::new();
        }
        let roles = by_role(self.succeeded()).into_iter();
        roles
            .map(|(role, pods)| ReclaimablePods::new(role, as_count(pods.len())))
            .collect()
    }

    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        let waiting = |holds: bool, reason: &str, message: &str| {
            vec![Condition::new(
                keys::WAITING_FOR_REPLACEMENT_PODS,
                holds,
                reason,
                message,
            )]
        };
        let stored = workload
            .status
            .conditions
            .get(keys::WAITING_FOR_REPLACEMENT_PODS);
        match (self.lacks_members, workload.eviction(), stored) {
            (true, Some(eviction), _) => waiting(true, &eviction.reason, &eviction.message),
            (true, None, _) if !stored.is_some_and(Condition::is_true) => {
                waiting(true, "PodsFailed", "Some pods need to be replaced")
            }
            (false, _, Some(_)) => waiting(false, "PodsReady", "The group has all of its pods"),
            _ => Vec::new(),
        }
    }
}
