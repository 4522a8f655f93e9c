//! What becomes of a Workload whose job has been deleted.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;

use super::pass::{Decision, refusal};
use crate::kueue::Workload;
use crate::kueue::composable::writes::{self, Requeue};
use crate::kueue::composable::{ComposableJob, SeenWorkload};
use crate::kueue::keys::JOB_UID;
use crate::kueue::keys::condition::{QUOTA_RESERVED, WAITING_FOR_REPLACEMENT_PODS};
use crate::object::{Condition, MetaExt, whole_seconds};
use crate::reconcile::{Observed, Plan, Write};

/// The annotation of a group's Workload that says when its last pod was let go.
const VACANT_SINCE: &str = "workload-core/vacant-since";
/// How long a Workload outlives the last of its pods, so that a drained group keeps its quota.
const REPLACEMENT_WAIT: SignedDuration = SignedDuration::from_secs(15);
/// The same after an eviction, when it holds only its place in the queue, or its deactivation.
const EVICTED_WAIT: SignedDuration = SignedDuration::from_hours(24);

/// The job is gone or going. Its quota is held until its pods have terminated, if it can tell.
pub(super) fn gone<J: ComposableJob>(
    job: Option<&J>,
    workloads: &[SeenWorkload],
    now: Timestamp,
) -> Decision {
    let terminating = job.and_then(J::terminating_until).filter(|end| now < *end);
    if let Some(end) = terminating
        && workloads.iter().any(|workload| workload.holds_quota())
    {
        return Ok(Plan::new().waking_at(end));
    }
    let released: Plan = workloads
        .iter()
        .flat_map(|workload| writes::abandon(workload, now))
        .collect();
    let Some(job) = job else {
        // A job that the cache lacks may be one that it has yet to see.
        let is_open = |workload: &SeenWorkload| {
            workload.metadata.controller().is_some()
                && !workload.is_finished()
                && !workload.is_deleting()
        };
        return Ok(if workloads.iter().any(is_open) {
            released.confirming_live()
        } else {
            released
        });
    };
    let finalized = job.finalize().map_err(|error| refusal(job.pinned(), error));
    Ok(released.and(finalized?))
}

/// All pods of a group have been deleted and have ended, and replacements may yet come. `sweep`
/// lets the last of them go.
pub(super) fn vacant(workload: &Observed<Workload>, sweep: Plan, now: Timestamp) -> Plan {
    let conditions = &workload.status.conditions;
    let Some(waiting) = conditions.holding(WAITING_FOR_REPLACEMENT_PODS) else {
        let waiting = [workload.waiting_for_replacements()];
        let write = writes::apply_conditions(workload, "kueue-pod-controller", &waiting, now);
        return write.into_iter().collect();
    };

    let owners = workload.metadata.owners();
    // One that was made for a set goes with its last owner. Cut loose, it would stay as an orphan.
    let belongs_to_pods = workload.metadata.label(JOB_UID).is_none()
        && owners.iter().all(|owner| owner.kind == "Pod");
    let mut plan = Plan::new();
    // The condition tells only when the first pod went missing, which may be long before the last.
    let vacated = if belongs_to_pods && !owners.is_empty() {
        let since = whole_seconds(now);
        // With owners, the garbage collector would take it with the last pod.
        let metadata =
            json!({"ownerReferences": null, "annotations": {VACANT_SINCE: since.to_string()}});
        plan.push(Write::patch(
            workload.pinned(),
            json!({"metadata": metadata}),
        ));
        Some(since)
    } else {
        let since = workload.metadata.annotation(VACANT_SINCE);
        since.and_then(|since| since.parse().ok())
    };
    let plan = plan.and(sweep);
    if let Some(eviction) = workload.eviction().filter(|_| workload.is_reserved()) {
        return plan.then(writes::release_quota(
            workload,
            eviction,
            Requeue::ByReason,
            now,
        ));
    }
    if !belongs_to_pods {
        return plan;
    }

    let wait = workload
        .eviction()
        .map_or(REPLACEMENT_WAIT, |_| EVICTED_WAIT);
    let changes = [waiting]
        .into_iter()
        .chain(conditions.holding(QUOTA_RESERVED));
    let since = changes.filter_map(Condition::since).chain(vacated).max();
    match since.and_then(|since| since.checked_add(wait).ok()) {
        Some(expiry) if now < expiry => plan.waking_at(expiry),
        _ => plan.then(Write::delete(workload.pinned())),
    }
}
