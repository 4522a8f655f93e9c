//! The second half of a pass: making a job do what its Workload says.

use super::pass::{Decision, Pass, first};
use crate::kueue::composable::catalog::GrantError;
use crate::kueue::composable::writes::{self, Requeue};
use crate::kueue::composable::{ComposableJob, Start};
use crate::kueue::elastic::marks::predecessor_of;
use crate::kueue::metadata::{admission_gates, queue_name};
use crate::kueue::{Completion, StopReason, Workload, WorkloadSpec};
use crate::object::Condition;
use crate::reconcile::{Event, Observed, Plan, ReconcileError, Write};

impl<J: ComposableJob> Pass<'_, J> {
    /// The first step that has something to write ends the pass; that write leads to the next.
    pub(super) fn follow(&self, workload: &Observed<Workload>) -> Decision {
        let (job, now) = (self.job, self.context.now);
        if workload.is_finished() || workload.is_deleting() {
            return self.close(workload);
        }
        if let Some(completion) = job.finished() {
            let finish = match &completion {
                Completion::Succeeded(message) => {
                    writes::finish(workload, "Succeeded", message, now)
                }
                Completion::Failed(message) => writes::finish(workload, "Failed", message, now),
            };
            return Ok(Plan::new()
                .then(finish)
                .then(self.event("FinishedWorkload", "Finished", workload))
                .and(self.finalize()?));
        }
        if let Some(report) = self.report(workload) {
            return Ok(Plan::new().then(report));
        }
        if let Some(eviction) = workload.eviction() {
            return self.evict(workload, eviction);
        }
        if let Some(held) = self.hold_if_misplaced(workload) {
            return held;
        }
        let not_admitted = || {
            self.stop(
                Some(workload),
                StopReason::NotAdmitted,
                "The Workload is not admitted",
            )
        };
        let plan = match (job.is_suspended(), workload.is_admitted()) {
            // A Kueue that does not know admission gates admits a job that has one.
            (true, true) if admission_gates(job.metadata()).is_some() && !self.has_pods() => {
                Ok(self.wait(workload))
            }
            (true, true) => self.start(workload),
            // A job of several objects may be waiting and running at once.
            (true, false) => Ok(not_admitted()?.and(self.wait(workload))),
            (false, true) if !job.is_stopping() => Ok(Plan::new()),
            // Kueue finishes a slice once its replacement has quota, before that has passed its checks.
            (false, false) if !job.is_stopping() && self.has_taken_over(workload) => {
                Ok(Plan::new())
            }
            (false, _) => not_admitted(),
        };
        let batch = self.batching_until(workload).into_iter();
        first(batch.fold(Plan::new(), Plan::waking_at), plan)
    }

    fn has_taken_over(&self, slice: &Workload) -> bool {
        self.job.census().is_some() && slice.is_reserved() && predecessor_of(slice).is_some()
    }

    /// The Workload has finished or is being deleted, so nothing may go on running on it.
    fn close(&self, workload: &Observed<Workload>) -> Decision {
        let stop = |reason, message| self.stop(Some(workload), reason, message);
        let mut plan = if self.job.finished().is_some() {
            self.finalize()?
        } else if workload.is_finished() {
            let stop = stop(StopReason::NotAdmitted, "The Workload has finished")?;
            self.finalize()?.and(stop)
        } else {
            stop(StopReason::WorkloadDeleted, "The Workload was deleted")?
        };
        if !(workload.holds_quota() && self.has_pods()) {
            plan.extend(writes::remove_finalizer(workload));
        }
        Ok(plan)
    }

    fn evict(&self, workload: &Observed<Workload>, eviction: &Condition) -> Decision {
        let (job, now) = (self.job, self.context.now);
        let mut plan = self.stop(
            Some(workload),
            StopReason::WorkloadEvicted,
            &eviction.message,
        )?;
        if workload.is_reserved() && !job.is_active(now) {
            plan.push(writes::release_quota(
                workload,
                eviction,
                Requeue::ByReason,
                now,
            ));
        } else if plan.is_empty() && !workload.is_reserved() {
            // It stays marked as evicted while it waits again, and may change queues meanwhile.
            plan = plan.and(self.wait(workload));
        }

        let by_kueue = !workload.is_active() && eviction.reason.starts_with("DeactivatedDueTo");
        let delay = self
            .context
            .options
            .delete_deactivated_after
            .filter(|_| by_kueue && !workload.is_copy());
        Ok(
            match delay.and_then(|delay| eviction.since()?.checked_add(delay).ok()) {
                Some(expiry) if now < expiry => plan.waking_at(expiry),
                Some(_) if plan.is_empty() => {
                    let deleted = Event::normal(
                        job.pinned(),
                        "Deleted",
                        "Kueue deactivated the job, and its retention has ended",
                    );
                    plan.then(Write::delete(job.pinned())).then(deleted)
                }
                _ => plan,
            },
        )
    }

    fn start(&self, workload: &Observed<Workload>) -> Decision {
        let queue = workload
            .status
            .admission
            .as_ref()
            .map_or("", |admission| &admission.cluster_queue);
        let started = match self.context.catalog.granted(workload) {
            Ok(infos) => self.job.start(&Start {
                workload,
                infos: &infos,
                message: &format!("Admitted by ClusterQueue {queue}"),
                now: self.context.now,
            }),
            Err(GrantError::Unfit(error)) => Err(error),
            Err(GrantError::Missing(flavor)) => return Err(ReconcileError::transient(flavor)),
        };
        match started {
            Ok(plan) => Ok(plan),
            // Finishing the Workload would free the quota of the parts that run.
            Err(error) if self.has_pods() => {
                Err(ReconcileError::permanent(error)
                    .reported_on(self.job.pinned(), "FailedToStart"))
            }
            Err(error) => {
                let message = error.to_string();
                let finish = writes::finish(workload, "FailedToStart", &message, self.context.now);
                let warning = Event::warning(self.job.pinned(), "FailedToStart", message);
                Ok(Plan::new().then(finish).then(warning))
            }
        }
    }

    fn wait(&self, workload: &Observed<Workload>) -> Plan {
        let queue = queue_name(self.job.metadata());
        let moves = !workload.is_reserved()
            && queue != workload.spec.queue_name
            && self.job.follows_queue_name();
        let spec = moves.then(|| WorkloadSpec {
            queue_name: queue.to_owned(),
            ..workload.spec.clone()
        });
        let resubmitted = self.resubmit(workload, spec.as_ref());
        if !resubmitted.is_empty() || !workload.is_reserved() {
            return resubmitted;
        }
        let pending = workload
            .status
            .admission_checks
            .iter()
            .filter(|check| check.state == "Pending" && !check.message.is_empty());
        let message = pending
            .map(|check| format!("{}: {}", check.name, check.message))
            .collect::<Vec<_>>()
            .join("; ");
        (!message.is_empty())
            .then(|| Event::normal(self.job.pinned(), "UpdatedAdmissionCheck", message))
            .into_iter()
            .collect()
    }

    pub(super) fn resubmit(
        &self,
        workload: &Observed<Workload>,
        spec: Option<&WorkloadSpec>,
    ) -> Plan {
        self.updated(
            workload,
            writes::resubmit(workload, spec, self.job.metadata()),
        )
    }

    pub(super) fn updated(&self, workload: &Workload, write: Option<Write>) -> Plan {
        let event = || self.event("UpdatedWorkload", "Updated", workload);
        write.map_or_else(Plan::new, |write| Plan::new().then(write).then(event()))
    }
}
