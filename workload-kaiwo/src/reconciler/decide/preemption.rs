//! Workloads that have outlived their `duration` yield to one that waits for the same GPUs.
//!
//! How much quota is free is Kueue's to know. So one yields at a time, and the next only if Kueue has
//! had those GPUs and the wait goes on. Each workload's pass makes the same choice.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use workload_core::duration;
use workload_core::object::Condition;

use super::status::{after, start_time};
use crate::api::{CommonSpec, KaiwoConfigSpec, WorkloadStatus};
use crate::error::{InvalidSpec, ensure};
use crate::gpu::{self, GpuShape};
use crate::handler::Observation;
use crate::reconciler::conditions::{PREEMPTABLE, TERMINATED_EARLY};
use crate::reconciler::contender::GpuUse;
use crate::reconciler::snapshot::{Rival, Surroundings};
use crate::reconciler::subject::Subject;

/// The time that Kueue is given to hand on the GPUs of a terminated workload.
const HANDOVER: SignedDuration = SignedDuration::from_secs(30);
/// A termination that is stuck, on a lost node for example, delays the next no longer than this.
const LONGEST_TERMINATION: SignedDuration = SignedDuration::from_mins(10);

/// When a workload with a `duration` has to yield.
pub(super) struct Expiry<'a> {
    duration: SignedDuration,
    /// How long another workload waits first.
    threshold: SignedDuration,
    gpu_key: &'a str,
}

impl<'a> Expiry<'a> {
    pub(super) fn of(
        spec: &CommonSpec,
        config: &'a KaiwoConfigSpec,
    ) -> Result<Option<Self>, InvalidSpec> {
        let Some(duration) = &spec.duration else {
            return Ok(None);
        };
        let duration = span(duration, "spec.duration")?;
        let field = KaiwoConfigSpec::field("scheduling.pendingThresholdForPreemption");
        let threshold = span(&config.scheduling.pending_threshold_for_preemption, &field)?;
        Ok(Some(Self {
            duration,
            // Times are stored without their fraction, so a wait may look a second longer than it is.
            threshold: threshold.saturating_add(SignedDuration::from_secs(1)),
            gpu_key: gpu::resource_key(&spec.vendor(), config),
        }))
    }

    /// Amends the verdict on a running workload, and returns when it may next change by itself.
    pub(super) fn apply(
        &self,
        verdict: &mut Observation,
        subject: &Subject,
        seen: &Surroundings,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let expiry = after(start_time(subject, now), self.duration);
        if now < expiry {
            let message = format!("It runs undisturbed until {expiry}");
            let condition = Condition::new(PREEMPTABLE, false, "DurationNotExceeded", message);
            verdict.conditions.push(condition);
            return Some(expiry);
        }
        let message =
            "Its duration has passed, so it yields to a workload that waits for GPUs in its queue";
        let condition = Condition::new(PREEMPTABLE, true, "DurationExceeded", message);
        verdict.conditions.push(condition);

        let (due, waiter) = self.longest_wait(subject, &seen.rivals)?;
        if now < due {
            return Some(due);
        }
        if self
            .next_to_yield(subject, waiter, seen, now)?
            .workload
            .uid()
            == subject.pinned.uid
        {
            let waiter = &waiter.workload.pinned().object;
            verdict.status = WorkloadStatus::Terminating;
            verdict.message = format!("Its duration has passed, and {waiter} waits for GPUs");
            let reason = "DurationExceededWithActiveGpuDemand";
            let condition = Condition::new(TERMINATED_EARLY, false, reason, &verdict.message);
            verdict.conditions.push(condition);
        }
        None
    }

    /// Who has waited longest, and from when somebody has to yield to it.
    fn longest_wait<'r>(
        &self,
        subject: &Subject,
        rivals: &'r [Rival],
    ) -> Option<(Timestamp, &'r Rival)> {
        let waits = rivals.iter().filter_map(|rival| {
            let GpuUse::WaitingSince(since) = rival.workload.gpu_use()? else {
                return None;
            };
            let is_other =
                rival.workload.uid() != subject.pinned.uid && !rival.workload.is_deleting();
            (is_other && !has_quota(rival)).then_some((since, rival))
        });
        let (since, waiter) =
            waits.min_by_key(|&(since, rival)| (since, &rival.workload.pinned().object))?;
        let handovers = rivals
            .iter()
            .filter_map(|rival| match rival.workload.gpu_use()? {
                GpuUse::TerminatingSince(time) => Some(after(time, LONGEST_TERMINATION)),
                GpuUse::TerminatedAt(time) => Some(after(time, HANDOVER)),
                GpuUse::WaitingSince(_) | GpuUse::ExpiresAt(_) => None,
            });
        Some((
            handovers.fold(after(since, self.threshold), Ord::max),
            waiter,
        ))
    }

    /// The smallest expired workload that frees enough for `waiter`, or else the largest. Of equals,
    /// the one that expired first. Only workloads of the kind that this reconciler ends are chosen.
    fn next_to_yield<'r>(
        &self,
        subject: &Subject,
        waiter: &Rival,
        seen: &'r Surroundings,
        now: Timestamp,
    ) -> Option<&'r Rival> {
        let wanted = GpuShape::of(waiter.workload.spec()?, &seen.context.gpus).ok()?;
        let lacking = wanted.total().saturating_sub(self.gpus_held(waiter));
        let ranked = seen.rivals.iter().filter_map(|rival| {
            let GpuUse::ExpiresAt(expiry) = rival.workload.gpu_use()? else {
                return None;
            };
            let (object, gpus) = (&rival.workload.pinned().object, self.gpus_held(rival));
            let is_ours = object.gvk == subject.pinned.object.gvk && !rival.workload.is_deleting();
            let rank = (gpus < lacking, gpus.abs_diff(lacking), expiry, object);
            (is_ours && expiry <= now && gpus > 0).then_some((rank, rival))
        });
        ranked.min_by_key(|(rank, _)| *rank).map(|(_, rival)| rival)
    }

    fn gpus_held(&self, rival: &Rival) -> u64 {
        let admitted = rival.pods.iter().filter(|pod| !pod.gated);
        let counts = admitted.filter_map(|pod| pod.devices.amount(self.gpu_key).to_units());
        counts.map(i64::unsigned_abs).fold(0, u64::saturating_add)
    }
}

/// Whether a wait is over, although the status does not yet say so.
fn has_quota(waiter: &Rival) -> bool {
    waiter.kueue_workloads.iter().any(|it| it.is_reserved())
        || !waiter.pods.is_empty() && waiter.pods.iter().all(|pod| !pod.gated)
}

fn span(text: &str, field: &str) -> Result<SignedDuration, InvalidSpec> {
    let span = duration::parse(text).map_err(|error| InvalidSpec::caused_by(field, error))?;
    ensure(
        !span.is_negative(),
        field,
        format_args!("{text} is negative"),
    )?;
    Ok(span)
}
