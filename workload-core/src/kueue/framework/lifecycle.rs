//! The second half of a pass: making a job do what its Workload says, and reporting back.

use super::catalog::GrantError;
use super::context::JobContext;
use super::scope::queue_name;
use super::{refusal, writes};
use crate::kueue::composable::{ComposableJob, Start, Stop};
use crate::kueue::keys::condition;
use crate::kueue::{Completion, PodSetInfo, StopReason, Workload, WorkloadSpec};
use crate::object::Condition;
use crate::reconcile::{Event, Observed, Plan, ReconcileError, Write};

type Decision = Result<Plan, ReconcileError>;

pub(super) struct Pass<'a, J> {
    pub(super) job: &'a J,
    pub(super) context: &'a JobContext<'a>,
}

impl<J: ComposableJob> Pass<'_, J> {
    /// The first step that has something to write ends the pass; that write leads to the next.
    pub(super) fn follow(&self, workload: &Observed<Workload>) -> Decision {
        let (job, now) = (self.job, self.context.now);
        if workload.is_finished() {
            let mut plan = self.finalize()?;
            plan.extend(writes::remove_finalizer(workload));
            return Ok(plan);
        }
        if workload.is_deleting() {
            let mut plan = self.stop(
                Some(workload),
                StopReason::WorkloadDeleted,
                "The Workload was deleted",
            )?;
            plan.extend(writes::remove_finalizer(workload));
            return Ok(plan);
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
        let not_admitted = || {
            self.stop(
                Some(workload),
                StopReason::NotAdmitted,
                "The Workload is not admitted",
            )
        };
        match (job.is_suspended(), workload.is_admitted()) {
            (true, true) => self.start(workload),
            // A job of several objects may be waiting and running at once.
            (true, false) => Ok(not_admitted()?.and(self.wait(workload))),
            (false, true) if !job.is_stopping() => Ok(Plan::new()),
            (false, _) => not_admitted(),
        }
    }

    /// The first thing that the Workload has yet to learn from the job.
    fn report(&self, workload: &Observed<Workload>) -> Option<Write> {
        let (job, now) = (self.job, self.context.now);
        let manager = format!(
            "kueue-{}-controller",
            job.pinned().object.gvk.kind().to_lowercase()
        );
        writes::apply_conditions(workload, &manager, &job.workload_conditions(workload), now)
            .or_else(|| {
                let active = job
                    .workload_active()
                    .filter(|active| *active != workload.is_active())?;
                writes::change_spec(
                    workload,
                    &WorkloadSpec {
                        active: Some(active),
                        ..workload.spec.clone()
                    },
                )
            })
            .or_else(|| writes::apply_reclaimable(workload, &job.reclaimable_pods()))
            .or_else(|| {
                let ready = self
                    .context
                    .options
                    .wait_for_pods_ready
                    .then(|| pods_ready(workload, job.pods_ready()))?;
                writes::apply_conditions(workload, "kueue-job-controller-PodsReady", &[ready], now)
            })
    }

    fn evict(&self, workload: &Observed<Workload>, eviction: &Condition) -> Decision {
        let (job, now) = (self.job, self.context.now);
        let mut plan = self.stop(
            Some(workload),
            StopReason::WorkloadEvicted,
            &eviction.message,
        )?;
        if workload.is_reserved() && !job.is_active(now) {
            plan.push(writes::release_quota(workload, eviction, now));
        } else if plan.is_empty() && !workload.is_reserved() {
            // It stays marked as evicted while it waits again, and may change queues meanwhile.
            plan = plan.and(self.wait(workload));
        }

        let by_kueue = !workload.is_active() && eviction.reason.starts_with("DeactivatedDueTo");
        let delay = self
            .context
            .options
            .delete_deactivated_after
            .filter(|_| by_kueue);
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
            }),
            Err(GrantError::Unfit(error)) => Err(error),
            Err(GrantError::Missing(flavor)) => return Err(ReconcileError::transient(flavor)),
        };
        Ok(started.unwrap_or_else(|error| {
            let message = error.to_string();
            let finish = writes::finish(workload, "FailedToStart", &message, self.context.now);
            Plan::new().then(finish).then(Event::warning(
                self.job.pinned(),
                "FailedToStart",
                message,
            ))
        }))
    }

    fn wait(&self, workload: &Observed<Workload>) -> Plan {
        if !workload.is_reserved() {
            let queue = Some(queue_name(self.job.metadata()))
                .filter(|queue| *queue != workload.spec.queue_name);
            let moved = queue.map(|queue| WorkloadSpec {
                queue_name: queue.to_owned(),
                ..workload.spec.clone()
            });
            return moved
                .and_then(|spec| writes::change_spec(workload, &spec))
                .into_iter()
                .collect();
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

    pub(super) fn stop(
        &self,
        workload: Option<&Observed<Workload>>,
        reason: StopReason,
        message: &str,
    ) -> Decision {
        let original = workload.and_then(|workload| {
            workload
                .spec
                .pod_sets
                .iter()
                .map(PodSetInfo::of)
                .collect::<Result<Vec<_>, _>>()
                .ok()
        });
        self.job
            .stop(&Stop {
                workload,
                original: original.as_deref(),
                reason,
                message,
                now: self.context.now,
            })
            .map_err(|error| refusal(self.job.pinned(), error))
    }

    pub(super) fn finalize(&self) -> Decision {
        self.job
            .finalize()
            .map_err(|error| refusal(self.job.pinned(), error))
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
