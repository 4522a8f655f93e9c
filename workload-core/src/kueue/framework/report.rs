//! What a Workload learns from its job.

use k8s_openapi::jiff::Timestamp;

use super::pass::Pass;
use crate::kueue::composable::{ComposableJob, writes};
use crate::kueue::keys::condition;
use crate::kueue::{ReclaimablePods, Workload, WorkloadSpec};
use crate::object::Condition;
use crate::reconcile::{Observed, Write};

impl<J: ComposableJob> Pass<'_, J> {
    /// The first thing that the Workload has yet to learn.
    pub(super) fn report(&self, workload: &Observed<Workload>) -> Option<Write> {
        let (job, now) = (self.job, self.context.now());
        let kind = job.pinned().object.gvk.kind().to_lowercase();
        let manager = format!("kueue-{kind}-controller");
        writes::apply_conditions(workload, &manager, &job.workload_conditions(workload), now)
            .or_else(|| {
                let active =
                    (job.workload_active()).filter(|active| *active != workload.is_active())?;
                let spec = WorkloadSpec {
                    active: Some(active),
                    ..workload.spec.clone()
                };
                writes::change_spec(workload, &spec)
            })
            .or_else(|| {
                let is_due = self.batching_until(workload).is_none();
                writes::apply_reclaimable(
                    workload,
                    &is_due.then(|| self.reclaimable_pods(workload))?,
                )
            })
            .or_else(|| {
                let is_wanted = self.context.options.reports_pods_ready;
                let is_ready = || {
                    job.pods_ready() || self.sizes().is_some_and(|it| it.is_ready_within(workload))
                };
                let ready = is_wanted.then(|| pods_ready(workload, is_ready()))?;
                writes::apply_conditions(workload, "kueue-job-controller-PodsReady", &[ready], now)
            })
    }

    /// Until when the pods that are done go unreported, so that one write reports many.
    pub(super) fn batching_until(&self, workload: &Workload) -> Option<Timestamp> {
        let runs = workload.is_admitted() && workload.eviction().is_none();
        let (window, since) = runs.then(|| self.job.reclaim_batch(workload))??;
        let (end, now) = (since.checked_add(window).ok()?, self.context.now());
        // The time is a node's, whose clock may be ahead.
        (since..end).contains(&now).then_some(end)
    }

    /// Kueue takes these off a pod set's whole count, so under partial admission they include the
    /// pods that were never admitted.
    pub(super) fn reclaimable_pods(&self, workload: &Workload) -> Vec<ReclaimablePods> {
        if let Some(sizes) = self.sizes() {
            return sizes.reclaimable(workload);
        }
        let mut reported = self.job.reclaimable_pods();
        for (index, stored) in workload.spec.pod_sets.iter().enumerate() {
            let mut all = reported.iter_mut().filter(|pods| pods.count > 0);
            if stored.min_count.is_some()
                && let Some(pods) = all.find(|pods| pods.name == stored.name)
                && let Ok(sets) = self.job.pod_sets()
                && let Some(running) = sets.get(index)
            {
                let not_admitted = stored.count.saturating_sub(running.count).max(0);
                pods.count = pods.count.saturating_add(not_admitted);
            }
        }
        reported
    }
}

/// Kueue times a first start and a recovery separately, and tells them apart by the reason.
fn pods_ready(workload: &Workload, ready: bool) -> Condition {
    let old = workload.status.conditions.get(condition::PODS_READY);
    let old_reason = old.map_or("", |old| &old.reason);
    let (holds, reason) = match (workload.is_admitted(), ready) {
        (true, true) if matches!(old_reason, "WaitForRecovery" | "Recovered") => {
            (true, "Recovered")
        }
        (true, true) => (true, "Started"),
        (true, false) if old.is_some_and(Condition::is_true) || old_reason == "WaitForRecovery" => {
            (false, "WaitForRecovery")
        }
        _ => (false, "WaitForStart"),
    };
    let message = if holds {
        "All pods are ready or have succeeded"
    } else {
        "Some pods are not ready"
    };
    Condition::new(condition::PODS_READY, holds, reason, message)
}
