//! Taking a workload from `TERMINATING` to `TERMINATED`, whoever started that.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::Condition;
use workload_core::reconcile::{Event, Observed, Plan, Write};

use super::status::{POLL, after, store};
use crate::api::WorkloadStatus;
use crate::handler::Child;
use crate::reconciler::conditions::TERMINATED_EARLY;
use crate::reconciler::kinds::CLAIMS;
use crate::reconciler::subject::Subject;

/// `TERMINATED` is written last, once the children and their pods are gone. So a deletion that fails
/// is tried again, and the condition's time says when the GPUs became free.
pub(super) fn decide(subject: &Subject, found: &[Arc<Observed<Child>>], now: Timestamp) -> Plan {
    let own = found.iter().filter(|it| subject.controls(&it.metadata));
    let undeleted = own.clone().filter(|it| !it.is_deleting());
    let deletions: Plan = undeleted
        .map(|it| Write::delete_in_foreground(&it.pinned().any_version()))
        .collect();
    // A claim stays for as long as anybody's pod mounts it.
    let is_over = own
        .clone()
        .all(|it| it.pinned().object.gvk == *CLAIMS.gvk());

    let given = subject.stored.conditions.get(TERMINATED_EARLY);
    let (reason, message) = match given.filter(|condition| !condition.reason.is_empty()) {
        Some(condition) => (condition.reason.as_str(), condition.message.as_str()),
        None => ("EarlyTermination", "It was told to terminate"),
    };
    let mut next = subject.stored.clone();
    next.observed_generation = subject.generation;
    let condition = Condition::new(TERMINATED_EARLY, is_over, reason, message);
    next.conditions
        .set(condition.observing(subject.generation), now);
    if !is_over {
        return deletions
            .and(store(subject, &next, ""))
            .waking_at(after(now, POLL));
    }
    next.status = WorkloadStatus::Terminated;
    let warning = Event::warning(&subject.pinned, reason, message);
    // Nothing looks at a terminated workload again, so a child that the cache lacks would run for ever.
    deletions
        .and(store(subject, &next, ""))
        .then(warning)
        .confirming_live()
}
