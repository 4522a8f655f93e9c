//! Deciding what to write, from a snapshot and the time alone.

mod active;
mod child;
mod obstacle;
mod preemption;
mod queue;
mod refusal;
mod status;
mod storage;
mod takeover;
mod termination;
#[cfg(test)]
mod tests;
mod writes;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Plan, ReconcileError};

use super::snapshot::{Seen, Snapshot};
use obstacle::Obstacle;

pub(super) fn decide(snapshot: &Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
    let Some((subject, seen)) = &snapshot.0 else {
        return Ok(Plan::new());
    };
    let plan = match seen {
        Seen::Active(seen) => active::decide(subject, seen, now),
        Seen::Terminating(found) => Ok(termination::decide(subject, found, now)),
        Seen::Undecodable(error) => Err(Obstacle::InvalidSpec(error.clone())),
        Seen::Unobservable(error) => {
            let error = ReconcileError::transient(error.clone());
            return Err(error.reported_on(&subject.pinned, "CannotObserve"));
        }
    };
    let plan = plan.unwrap_or_else(|obstacle| status::report(subject, obstacle.verdict(), now));
    // The cache holds only Kaiwo's objects, so somebody else may have the child's name.
    let lacks_child = matches!(seen, Seen::Active(_)) && subject.actual.is_none();
    Ok(if lacks_child {
        plan.confirming_live()
    } else {
        plan
    })
}
