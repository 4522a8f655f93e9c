//! What a job makes of its status.

use serde_json::{Value, json};
use workload_core::kueue::{Completion, GenericJob};

use super::stored::Stored;
use super::{ensure, round_trip};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Idle,
    Starting,
    Ready,
    Succeeded,
    Failed,
}

pub(super) fn check<J: GenericJob>(
    waiting: &Stored<'_, J>,
    statuses: &[(Stage, Value)],
) -> Result<(), String> {
    judge(waiting, Stage::Idle)
        .map_err(|problem| format!("for the suspended sample, {problem}"))?;
    let running = round_trip::started_in_full(waiting)?;
    for (stage, status) in statuses {
        let running = (*stage != Stage::Idle).then_some((&running, "running"));
        for (job, state) in running.into_iter().chain([(waiting, "suspended")]) {
            job.patched(&json!({"status": null}))
                .and_then(|job| job.patched(&json!({"status": status})))
                .and_then(|job| judge(&job, *stage))
                .map_err(|problem| {
                    format!("for a {state} job with the status {status}, {problem}")
                })?;
        }
    }
    Ok(())
}

fn judge<J: GenericJob>(stored: &Stored<'_, J>, stage: Stage) -> Result<(), String> {
    let (job, sets) = (&stored.job, stored.pod_sets()?);
    for pods in job.reclaimable_pods() {
        let mut named = sets.iter().filter(|set| set.name == pods.name);
        let fits = named.any(|set| (0..=set.count).contains(&pods.count));
        ensure(fits, format_args!("{pods:?} fits no pod set"))?;
    }
    match (stage, job.finished()) {
        (Stage::Succeeded, Some(Completion::Succeeded(_)))
        | (Stage::Failed, Some(Completion::Failed(_))) => return Ok(()),
        (Stage::Idle | Stage::Starting | Stage::Ready, None) => {}
        (_, finished) => return Err(format!("finished gives {finished:?}")),
    }
    let (active, ready) = (job.is_active(), job.pods_ready());
    ensure(
        active == (stage != Stage::Idle),
        format_args!("is_active is {active}"),
    )?;
    // Readiness does not matter while a job is suspended.
    let as_expected = job.is_suspended() || ready == (stage == Stage::Ready);
    ensure(as_expected, format_args!("pods_ready is {ready}"))
}
