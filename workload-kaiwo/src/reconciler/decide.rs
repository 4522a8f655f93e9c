//! The status machine of a workload that is neither finished nor terminating.

use k8s_openapi::jiff::Timestamp;
use workload_core::object::Condition;
use workload_core::reconcile::{ApiErrorKind, FailedWrite, Plan};

use super::child::{ChildState, Need, UNCHANGED};
use super::preemption::Lease;
use super::queue::Queue;
use super::report::{ACCEPTED, ADMITTED, Subject};
use super::storage::StorageState;
use crate::api::WorkloadStatus;
use crate::handler::{Mutation, Observation};

const REFUSED: &str = "Refused";

/// All that is known about a workload whose spec can be acted on.
pub(super) struct Situation {
    pub(super) queue: Queue,
    pub(super) storage: StorageState,
    pub(super) child: ChildState,
    pub(super) lease: Option<Lease>,
    pub(super) failed_write: Option<FailedWrite>,
}

impl Situation {
    /// The status is written first: that write fails if the workload is not as it was seen.
    pub(super) fn decide(&self, subject: &Subject, now: Timestamp) -> Plan {
        let mut conditions = vec![self.queue.schedulable.clone()];
        let (mut verdict, mut work) = self.judge(subject, &mut conditions);
        verdict.conditions.splice(..0, conditions);
        if let (WorkloadStatus::Running, Some(lease)) = (&verdict.status, &self.lease) {
            work.wake_at = lease.apply(&mut verdict, subject.start(now), now);
        }
        if verdict.status.is_terminal() || verdict.status == WorkloadStatus::Terminating {
            work = Plan::new();
        }

        let accepted = match (self.refusal(subject, &work), &self.child.need) {
            (Some(refusal), _) => {
                verdict.status = WorkloadStatus::Error;
                verdict.message.clone_from(&refusal);
                Condition::new(ACCEPTED, false, REFUSED, refusal)
            }
            (None, Need::NothingDespiteEdit) => Condition::new(
                ACCEPTED,
                true,
                UNCHANGED,
                "The last edit changed nothing in the child",
            ),
            (None, _) => Condition::new(ACCEPTED, true, "Valid", "The spec is valid"),
        };
        verdict.conditions.push(accepted);
        subject.report(verdict, now).and(work)
    }

    /// The status that the cluster calls for, and the writes that bring the workload on.
    fn judge(&self, subject: &Subject, conditions: &mut Vec<Condition>) -> (Observation, Plan) {
        let schedulable = &self.queue.schedulable;
        // An edit that could not run is held back, so that it does not take down what is running.
        let change = match &self.child.need {
            Need::Change(mutation) if schedulable.is_true() => Some(mutation),
            _ => None,
        };
        // A child that is about to be replaced no longer speaks for the workload.
        let observation = self.child.observation.as_ref();
        let observation = observation.filter(|_| change != Some(&Mutation::Replace));
        let admitted = observation.is_some() && self.child.admitted;
        let observation = observation.filter(|seen| admitted || seen.overrides_admission);

        if !schedulable.is_true() && observation.is_none() {
            let error = Observation::new(WorkloadStatus::Error).because(&schedulable.message);
            return (error, Plan::new());
        }
        conditions.extend(self.storage.conditions());
        let mut work = self.storage.work(subject);
        if let Some(holdup) = self.storage.holdup() {
            return (holdup, work);
        }
        if schedulable.is_true() {
            work = work
                .and(self.queue.work(subject))
                .and(self.child.work(subject));
        }

        conditions.push(if admitted {
            Condition::new(ADMITTED, true, "Admitted", "Kueue has admitted it")
        } else {
            let message = format!(
                "It waits for Kueue to admit it through the queue {}",
                self.queue.name
            );
            Condition::new(ADMITTED, false, "Pending", message)
        });
        let pending = || Observation::new(WorkloadStatus::Pending);
        let mut verdict = observation.cloned().unwrap_or_else(pending);
        // What is running is not yet what this generation asks for.
        if change.is_some() && verdict.status == WorkloadStatus::Running {
            verdict.status = WorkloadStatus::Starting;
        }
        (verdict, work)
    }

    /// Why the API server or a webhook refused one of the writes that are still to be made.
    fn refusal(&self, subject: &Subject, work: &Plan) -> Option<String> {
        // The status precedes the work, so with an older one the failure was of an older spec.
        let accepted = subject.current(ACCEPTED).filter(|_| !work.is_empty())?;
        let refused = self.failed_write.as_ref().filter(|failed| {
            use ApiErrorKind::{Forbidden, Invalid, KindNotServed};
            matches!(failed.error.kind, Invalid | Forbidden | KindNotServed)
                && work.writes().any(|write| write.object() == failed.object)
        });
        // The stored one outlasts a restart, and a retry that fails for another reason.
        let stored = (accepted.reason == REFUSED).then(|| accepted.message.clone());
        // Storing each new wording would trigger the next try at once, and so defeat the back-off.
        let news = refused.and_then(|failed| {
            let attempt = format!("Cannot {} {}: ", failed.verb.as_str(), failed.object);
            let is_known = stored
                .as_ref()
                .is_some_and(|said| said.starts_with(&attempt));
            (!is_known).then(|| attempt + &failed.error.message)
        });
        news.or(stored)
    }
}
