//! What a pod or a group answers to the reconciler.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::matching::has_members;
use super::members::as_count;
use super::places::Places;
use super::roster::{self, by_role};
use super::{PodJob, writer};
use crate::kinds::PodPhase;
use crate::kueue::composable::{
    ComposableJob, JobContext, Matching, SeenWorkload, Start, Stop, writes,
};
use crate::kueue::keys::MAIN_POD_SET;
use crate::kueue::pod::keys;
use crate::kueue::pod::view::SeenPod;
use crate::kueue::{
    Completion, JobError, PodSet, PodSetInfo, ReclaimablePods, StopReason, Workload,
};
use crate::object::{Condition, MetaExt};
use crate::reconcile::{Event, Observed, Pinned, Plan};

/// Each report rewrites the Workload, which lists every member. So a large group reports the members
/// that have succeeded in batches, a second apart for each this many members.
const MEMBERS_PER_SECOND: usize = 200;
const LONGEST_BATCH: SignedDuration = SignedDuration::from_secs(10);

impl PodJob {
    /// The gated members that the admission has room for now, each with what it adds to them. A pod
    /// that is terminating still takes up room, so its replacement waits for it.
    fn startable<'a>(
        &'a self,
        start: &'a Start<'_>,
    ) -> Result<Vec<(&'a SeenPod, &'a PodSetInfo)>, JobError> {
        if !self.is_group() {
            let [main] = PodSetInfo::exactly(start.infos)?;
            return Ok(self
                .members
                .iter()
                .filter(|pod| pod.gated)
                .map(|pod| (pod, main))
                .collect());
        }
        let (workload, places) = (start.workload, Places::of(start.workload));
        let waiting = self.members.iter().filter(|pod| pod.gated && pod.counted);
        let waiting: Vec<_> = waiting
            .filter_map(|pod| Some((pod, places.find(pod)?)))
            .collect();
        let mut startable = Vec::new();
        for (set, info) in workload.spec.pod_sets.iter().zip(start.infos) {
            let charged = set
                .count
                .saturating_sub(workload.status.reclaimed(&set.name))
                .min(info.count);
            let running = self
                .everyone()
                .filter(|pod| !pod.is_suspended() && pod.role() == set.name);
            let room = usize::try_from(charged)
                .unwrap_or(0)
                .saturating_sub(running.count());
            let here = waiting.iter().filter(|(_, place)| *place == set.name);
            startable.extend(here.take(room).map(|(pod, _)| (*pod, info)));
        }
        Ok(startable)
    }

    fn finished_group(&self) -> Option<Completion> {
        let (succeeded, total) = (self.succeeded().count(), self.total().ok()?);
        if self.is_serving() || self.everyone().any(|pod| !pod.is_suspended()) {
            return None;
        }
        let message = format!("Pods succeeded: {succeeded}/{total}.");
        if succeeded >= total {
            return Some(Completion::Succeeded(message));
        }
        let gave_up = self.members.iter().all(|pod| pod.is_terminated())
            && (self.lost_unretriable || self.members.iter().any(|pod| pod.unretriable));
        // Kueue calls it a success however the pods ended, but they must have come to their own end.
        let was_interrupted =
            self.members.len() < total || self.members.iter().any(|pod| pod.interrupted);
        let outcome = if was_interrupted {
            Completion::Failed
        } else {
            Completion::Succeeded
        };
        gave_up.then_some(message).map(outcome)
    }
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
        self.group_pod_sets()
    }

    fn is_suspended(&self) -> bool {
        self.members.iter().any(|pod| pod.is_suspended())
    }

    fn is_active(&self, now: Timestamp) -> bool {
        self.everyone().any(|pod| pod.runs(now))
    }

    fn terminating_until(&self) -> Option<Timestamp> {
        self.everyone()
            .filter_map(|pod| pod.terminating_until)
            .max()
    }

    fn sweep(&mut self, is_queued: bool, now: Timestamp) -> Plan {
        self.remove_deleted(is_queued, now)
    }

    fn is_vacant(&self) -> bool {
        self.terminating.is_empty()
            && self.members.iter().all(|pod| pod.is_deleting())
            && self.finished().is_none()
    }

    /// The parent of a serving group decides that.
    fn follows_queue_name(&self) -> bool {
        !(self.is_group() && self.is_serving())
    }

    fn pods_ready(&self) -> bool {
        let mut members = self.members.iter();
        self.total().is_ok_and(|total| members.len() >= total)
            && members.all(|pod| pod.ready || pod.has_succeeded())
    }

    fn finished(&self) -> Option<Completion> {
        if self.is_group() {
            return self.finished_group();
        }
        let message = self.first.message.to_string();
        match self.first.phase {
            PodPhase::Succeeded if !self.first.interrupted => Some(Completion::Succeeded(message)),
            PodPhase::Succeeded | PodPhase::Failed => Some(Completion::Failed(message)),
            _ => None,
        }
    }

    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError> {
        let startable = self.startable(start)?;
        let writes = startable
            .iter()
            .map(|(pod, info)| writer::ungate(pod, info));
        let mut plan = self.writer.together(writes.collect::<Result<Vec<_>, _>>()?);
        let started = |object| Event::normal(object, "Started", start.message);
        if !self.is_group() || self.writer.event_per_pod {
            plan.extend(startable.iter().map(|(pod, _)| started(pod.pinned())));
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
        // Finalizers go first, while the versions that were seen still hold.
        let finalization = if is_final {
            self.finalize()?
        } else {
            Plan::new()
        };
        Ok(finalization.and(deletion))
    }

    fn finalize(&self) -> Result<Plan, JobError> {
        // Those that are terminating are left to the sweep.
        Ok(self
            .writer
            .release(self.members.iter().chain(&self.unmatched)))
    }

    fn owns(&self, workload: &Workload) -> bool {
        if self.is_group() {
            has_members(workload)
        } else {
            workload.metadata.is_controlled_by(self.first.uid())
        }
    }

    fn is_equivalent(&self, workload: &Workload, context: &JobContext<'_>) -> bool {
        match self.first.group() {
            Some(name) => workload.metadata.name.as_deref() == Some(name) && self.fits(workload),
            None => (self.pod_sets()).is_ok_and(|sets| {
                context.is_equivalent(&self.metadata, &sets, self.is_suspended(), workload)
            }),
        }
    }

    fn match_workloads(
        &mut self,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Result<Matching, JobError> {
        Ok(match workloads {
            [named] if self.is_group() => self.match_group(named),
            _ => Matching::of_controlled(self, workloads, context),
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
            None => {
                Ok(context.controlled_workload(self.pinned(), &self.metadata, self.pod_sets()?))
            }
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

    fn reclaim_batch(&self, workload: &Workload) -> Option<(SignedDuration, Timestamp)> {
        let seconds = as_count(self.members.len() / MEMBERS_PER_SECOND);
        if seconds == 0 || self.is_serving() {
            return None;
        }
        let reported = workload.status.reclaimable_pods.iter();
        let reported: i64 = reported.map(|pods| i64::from(pods.count)).sum();
        let mut times: Vec<_> = self.succeeded().map(|pod| pod.succeeded_at).collect();
        times.sort_unstable();
        let oldest_unreported = (*times.get(usize::try_from(reported).ok()?)?)?;
        let window = SignedDuration::from_secs(seconds.into()).min(LONGEST_BATCH);
        Some((window, oldest_unreported))
    }

    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        let stored = workload
            .status
            .conditions
            .get(keys::WAITING_FOR_REPLACEMENT_PODS);
        // Pods that are terminating are not missing yet.
        let is_news = self.terminating.is_empty()
            && (workload.eviction().is_some() || !stored.is_some_and(Condition::is_true));
        let wanted = if self.lacks_members {
            is_news.then(|| workload.waiting_for_replacements())
        } else {
            let message = "The group has all of its pods";
            stored.map(|_| {
                Condition::new(
                    keys::WAITING_FOR_REPLACEMENT_PODS,
                    false,
                    "PodsReady",
                    message,
                )
            })
        };
        wanted.into_iter().collect()
    }
}
