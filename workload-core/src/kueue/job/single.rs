//! A [`GenericJob`] as the reconciler sees it: changes in memory become patches.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::GenericJob;
use crate::kinds::Scaling;
use crate::kueue::composable::{ComposableJob, JobContext, Start, Stop};
use crate::kueue::elastic::Census;
use crate::kueue::podset::computed;
use crate::kueue::{Completion, JobError, PodSet, PodSetInfo, ReclaimablePods, Workload, keys};
use crate::object::{Condition, carry_over, merge_patch};
use crate::reconcile::{Effect, Event, Observed, Pinned, Plan, Write};

#[derive(Clone, Debug)]
pub struct SingleJob<J> {
    /// Its metadata, and the whole of it.
    stored: Arc<Observed<(ObjectMeta, Value)>>,
    job: J,
    is_remote: bool,
    /// Whether the pods that its status shows are taken to exist.
    has_current_status: bool,
    pub(super) census: Option<Census>,
}

impl<J: GenericJob> SingleJob<J> {
    pub(super) fn new(stored: Observed<(ObjectMeta, Value)>, job: J, is_remote: bool) -> Self {
        let stored = Arc::new(stored);
        Self {
            stored,
            job,
            is_remote,
            has_current_status: !is_remote,
            census: None,
        }
    }

    pub(super) fn is_skipped(&self) -> bool {
        self.job.skip()
    }

    /// The patches that take the stored job through `steps`.
    fn store(&self, steps: &[J]) -> Result<Plan, JobError> {
        let typed = |job: &J| serde_json::to_value(job).map_err(JobError::other);
        let (_, json) = &**self.stored;
        let (before, mut current) = (typed(&self.job)?, json.clone());
        let mut plan = Plan::new();
        for step in steps {
            let next = carry_over(json, &before, &typed(step)?);
            if let Some(Value::Object(mut patch)) = merge_patch(&current, &next) {
                let status = patch.remove("status");
                plan.extend((!patch.is_empty()).then(|| Write::patch(self.pinned(), patch.into())));
                plan.extend(status.map(|status| Write::patch_status(self.pinned(), status)));
            }
            current = next;
        }
        Ok(plan)
    }

    fn change(&self, edit: impl FnOnce(&mut J)) -> Result<Plan, JobError> {
        let mut edited = self.job.clone();
        edit(&mut edited);
        self.store(&[edited])
    }

    /// What the job's templates had before `workload` was admitted. The job may have gained or lost
    /// pod sets since, so each is found by its name, or by the one that the start labelled it with.
    fn original(sets: &[PodSet], workload: &Workload) -> Result<Vec<PodSetInfo>, JobError> {
        let stored = &workload.spec.pod_sets;
        let original = |set: &PodSet| {
            let current = PodSetInfo::of(set)?;
            let names = [&set.name]
                .into_iter()
                .chain(current.labels.get(keys::POD_SET))
                .collect::<Vec<_>>();
            let found = names.iter().find_map(|name| {
                stored
                    .iter()
                    .enumerate()
                    .find(|(_, old)| old.name == **name)
            });
            let Some((index, old)) = found else {
                return Ok(current);
            };
            let admitted = workload
                .status
                .assignment(index)
                .and_then(|assignment| assignment.count);
            let was_scaled = admitted.is_some_and(|admitted| admitted != set.count);
            Ok(PodSetInfo {
                name: set.name.clone(),
                count: if was_scaled { set.count } else { old.count },
                ..PodSetInfo::of(old)?
            })
        };
        sets.iter().map(original).collect()
    }

    fn announce(&self, plan: Plan, reason: &str, message: &str) -> Plan {
        if plan.is_empty() {
            plan
        } else {
            plan.then(Event::normal(self.pinned(), reason, message))
        }
    }
}

/// A suspension that the job's schema prunes is accepted all the same, and must not pass for a stop.
fn must_stick(mut plan: Plan) -> Plan {
    if let Some(Effect::Write(write)) = plan.effects.first_mut() {
        *write = write.clone().must_change();
    }
    plan
}

impl<J: GenericJob> ComposableJob for SingleJob<J> {
    fn pinned(&self) -> &Pinned {
        self.stored.pinned()
    }

    fn metadata(&self) -> &ObjectMeta {
        &self.stored.0
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        self.job.pod_sets()
    }

    fn is_suspended(&self) -> bool {
        self.job.is_suspended() && !self.job.is_stopping()
    }

    /// A job that has yet to be suspended may have pods that its status does not show.
    fn is_active(&self, now: Timestamp) -> bool {
        (self.has_current_status && self.job.is_active())
            || !self.is_suspended()
            || self.terminating_until().is_some_and(|end| now < end)
    }

    fn terminating_until(&self) -> Option<Timestamp> {
        (self.job.terminating_until()).filter(|_| self.has_current_status)
    }

    fn runs_while_suspended(&self) -> bool {
        !self.is_remote
            && self.is_suspended()
            && self.job.is_active()
            && self.job.finished().is_none()
    }

    fn is_remote(&self) -> bool {
        self.is_remote
    }

    fn heed_worker(&mut self) {
        self.has_current_status = true;
    }

    fn is_equivalent(&self, workload: &Workload, context: &JobContext<'_>) -> bool {
        let (sets, suspended) = (self.pod_sets(), self.is_suspended());
        let fits = |sets: &[_]| context.is_equivalent(self.metadata(), sets, suspended, workload);
        let fits_as_charged = |sets: &[_]| {
            workload.is_reserved()
                && computed::as_charged(sets, workload).is_some_and(|sets| fits(&sets))
                && self.job.computes_pods()
        };
        sets.is_ok_and(|sets| fits(&sets) || fits_as_charged(&sets))
            || (workload.is_admitted()
                && (!suspended || workload.eviction().is_some())
                && self.job.accepts_running(workload))
    }

    fn pods_ready(&self) -> bool {
        self.job.pods_ready()
    }

    fn finished(&self) -> Option<Completion> {
        self.job.finished()
    }

    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError> {
        // One that its user has just suspended would get new pods beside those that terminate.
        if self.is_active(start.now) {
            return Ok(Plan::new());
        }
        let mut running = self.job.clone();
        running.run(start.infos)?;
        Ok(self.announce(self.store(&[running])?, "Started", start.message))
    }

    fn stop(&self, stop: &Stop<'_>) -> Result<Plan, JobError> {
        // A job that has become malformed must still stop, so it is then not restored.
        let known = stop.workload.zip(self.job.pod_sets().ok());
        let original =
            (known.as_ref()).and_then(|(workload, sets)| Self::original(sets, workload).ok());
        // One that its user has suspended still has what the admission added.
        let is_unrestored = || {
            let started = |(workload, sets): &(&Observed<Workload>, Vec<PodSet>)| {
                sets.iter()
                    .any(|set| set.is_started_for(&workload.metadata))
            };
            known.as_ref().is_some_and(started)
                && (original.as_ref())
                    .is_some_and(|infos| matches!(self.job.clone().restore(infos), Ok(true)))
        };
        if self.is_suspended() && !is_unrestored() {
            return Ok(Plan::new());
        }
        let plan = self.store(&self.job.stop_steps(original.as_deref(), stop.reason))?;
        Ok(self.announce(must_stick(plan), "Stopped", stop.message))
    }

    fn is_stopping(&self) -> bool {
        self.job.is_stopping()
    }

    fn finalize(&self) -> Result<Plan, JobError> {
        self.change(J::finalize)
    }

    fn is_top_level(&self) -> bool {
        self.job.is_top_level()
    }

    fn suspend_as_child(&self) -> Result<Plan, JobError> {
        Ok(self.announce(
            must_stick(self.change(J::suspend)?),
            "Suspended",
            "The job that owns this one is not admitted",
        ))
    }

    fn scaling(&self) -> Scaling {
        self.job.scaling()
    }

    fn census(&self) -> Option<&Census> {
        self.census.as_ref()
    }

    fn gate(&self) -> Result<Plan, JobError> {
        let mut gated = self.job.clone();
        super::gate(&mut gated)?;
        self.store(&[gated])
    }

    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        // The next worker would start from nothing, and Kueue lets no reclaimed quota be taken back.
        if self.is_remote {
            return Vec::new();
        }
        self.job.reclaimable_pods()
    }

    fn priority_class(&self) -> Option<String> {
        self.job.priority_class()
    }

    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        self.job.workload_conditions(workload)
    }

    fn workload_active(&self) -> Option<bool> {
        self.job.workload_active()
    }
}
