//! What the steps of one decision share.

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use crate::kinds::grace_seconds;
use crate::kueue::composable::{ComposableJob, JobContext, SeenWorkload, Stop, writes};
use crate::kueue::elastic::{Census, Sizes};
use crate::kueue::{JobError, PodSet, StopReason, Workload};
use crate::reconcile::{Event, Observed, Pinned, Plan, ReconcileError};

/// What a job's controller gets on top of its pods' grace period, to report that the pods are gone.
const REPORTING_DELAY: i64 = 15;

pub(super) type Decision = Result<Plan, ReconcileError>;

pub(super) struct Pass<'a, J> {
    pub(super) job: &'a J,
    pub(super) context: &'a JobContext<'a>,
}

/// Does `plan` even if what follows it fails. Its writes lead to another pass, which meets the error again.
pub(super) fn first(plan: Plan, rest: Decision) -> Decision {
    match rest {
        Ok(rest) => Ok(plan.and(rest)),
        Err(_) if plan.writes().next().is_some() => Ok(plan),
        Err(error) => Err(plan
            .wake_at
            .into_iter()
            .fold(error, ReconcileError::waking_at)),
    }
}

/// When a job that was told to stop at `since` should have reported that these pods are gone.
pub(super) fn stopping_deadline(since: Timestamp, sets: &[PodSet]) -> Option<Timestamp> {
    let graces = sets.iter().map(|set| grace_seconds(&set.template));
    let patience = graces.max().unwrap_or(0).saturating_add(REPORTING_DELAY);
    since.checked_add(SignedDuration::from_secs(patience)).ok()
}

/// A fault in the job itself, which its user has to fix.
pub(super) fn refusal(job: &Pinned, error: JobError) -> ReconcileError {
    let reason = match error {
        JobError::WorkloadNameConflict { .. } => "WorkloadNameConflict",
        _ => "ErrWorkloadCompose",
    };
    ReconcileError::permanent(error).reported_on(job, reason)
}

impl<J: ComposableJob> Pass<'_, J> {
    pub(super) fn has_pods(&self) -> bool {
        self.job.finished().is_none() && self.job.is_active(self.context.now())
    }

    /// What an elastic job asks for and runs.
    pub(super) fn sizes(&self) -> Option<Sizes> {
        let census = self.job.census()?;
        Some(self.sizes_of(&self.job.pod_sets().ok()?, census))
    }

    pub(super) fn sizes_of(&self, sets: &[PodSet], census: &Census) -> Sizes {
        let done = self.job.reclaimable_pods();
        Sizes::new(sets, &done, census, self.context.now())
    }

    pub(super) fn stop(
        &self,
        workload: Option<&Observed<Workload>>,
        reason: StopReason,
        message: &str,
    ) -> Decision {
        let stop = Stop {
            workload,
            reason,
            message,
            now: self.context.now(),
        };
        self.job.stop(&stop).map_err(|error| self.refusal(error))
    }

    pub(super) fn finalize(&self) -> Decision {
        self.job.finalize().map_err(|error| self.refusal(error))
    }

    pub(super) fn discard(&self, surplus: &[SeenWorkload]) -> Plan {
        let mut plan = Plan::new();
        for workload in surplus {
            plan.extend(writes::discard(workload));
            if !workload.is_deleting() {
                plan.push(self.event("DeletedWorkload", "Deleted", workload));
            }
        }
        plan
    }

    pub(super) fn refusal(&self, error: JobError) -> ReconcileError {
        refusal(self.job.pinned(), error)
    }

    pub(super) fn event(&self, reason: &str, verb: &str, workload: &Workload) -> Event {
        let name = workload.metadata.name.as_deref().unwrap_or_default();
        Event::normal(self.job.pinned(), reason, format!("{verb} Workload {name}"))
    }
}
