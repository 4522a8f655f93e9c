//! What a failure leads to.

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Event, Observed, Plan};

use crate::cluster::after;
use crate::v1beta1::wrapper::{StatusChange, Wrapper};
use crate::v1beta1::{State, Step};

/// When the pods must be there, and failures to reach the API server are no longer retried.
pub(super) fn startup_deadline(wrapper: &Wrapper) -> Timestamp {
    let dispatched = wrapper.status.dispatch_timestamp.as_ref();
    dispatched.map_or(Timestamp::MIN, |time| {
        after(time.0, wrapper.scheduling.startup_time())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Severity {
    /// Another attempt would end the same way.
    Fatal,
    Transient,
}

pub(super) fn fail(
    wrapper: &Observed<Wrapper>,
    severity: Severity,
    reason: &str,
    now: Timestamp,
) -> Plan {
    let next = StatusChange::by_runner(wrapper, now).because(reason);
    let limit = wrapper.scheduling.max_requeuings();
    let exhausted = limit.is_some_and(|limit| wrapper.status.restarts >= limit);
    let (write, outcome) = if wrapper.scheduling.needed_pods().is_none() {
        (
            next.to(State::Failed, wrapper.status.step.clone()),
            "Failed",
        )
    } else if severity == Severity::Fatal || exhausted {
        (
            next.stamping_requeue().to(State::Failed, Step::Deleting),
            "Failed",
        )
    } else {
        (
            next.stamping_requeue().to(State::Running, Step::Deleting),
            "Requeuing",
        )
    };
    Plan::new()
        .then(write)
        .then(Event::warning(wrapper.pinned(), outcome, reason))
}
