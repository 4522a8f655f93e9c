//! The status machine of a workload that is neither finished nor terminating.

use k8s_openapi::jiff::Timestamp;
use workload_core::object::Condition;
use workload_core::reconcile::Plan;

use super::child::ChildState;
use super::obstacle::{Obstacle, require_control};
use super::preemption::Expiry;
use super::queue::QueueState;
use super::storage::StorageState;
use super::{refusal, status};
use crate::api::WorkloadStatus;
use crate::gpu::GpuShape;
use crate::handler::{Mutation, Observation};
use crate::reconciler::conditions::ADMITTED;
use crate::reconciler::snapshot::Surroundings;
use crate::reconciler::subject::Subject;
use crate::storage::Storage;

/// The status is written first: that write fails if the workload is not as it was seen.
pub(super) fn decide(
    subject: &Subject,
    seen: &Surroundings,
    now: Timestamp,
) -> Result<Plan, Obstacle> {
    let handler = subject.handler.as_deref().map_err(Clone::clone)?;
    if let Some(actual) = &subject.actual {
        require_control(actual, subject)?;
    }
    let spec = handler.common_spec();
    let desired = handler.build_desired(&seen.config, &seen.context)?;
    let storage = Storage::of(handler.workload(), &seen.config)?;
    let expiry = Expiry::of(spec, &seen.config)?;
    let child = ChildState::of(subject, handler, desired, &seen.children)?;
    let queue = QueueState::of(subject, spec, GpuShape::of(spec, &seen.context.gpus)?, seen);
    let storage = StorageState::of(subject, storage, &seen.storage)?;

    let (mut verdict, mut work) = judge(subject, &queue, &storage, &child);
    if let (WorkloadStatus::Running, Some(expiry)) = (&verdict.status, expiry) {
        work.wake_at = expiry.apply(&mut verdict, subject, seen, now);
    }
    if verdict.status.is_terminal() || verdict.status == WorkloadStatus::Terminating {
        work = Plan::new();
    }
    verdict.conditions.push(child.spec_accepted());
    // Yielding is final, and rests on other workloads that the cache may show late.
    let needs_live_reads =
        storage.needs_live_reads || verdict.status == WorkloadStatus::Terminating;
    let plan = match refusal::find(subject, seen.failed_write.as_ref(), &work) {
        Some(message) => refusal::retry(subject, message, verdict, work, now),
        None => status::report(subject, verdict, now).and(work),
    };
    Ok(if needs_live_reads {
        plan.confirming_live()
    } else {
        plan
    })
}

/// The status that the cluster calls for, and the writes that move the workload on.
fn judge(
    subject: &Subject,
    queue: &QueueState,
    storage: &StorageState,
    child: &ChildState,
) -> (Observation, Plan) {
    let schedulable = &queue.schedulable;
    // An edit that could not run is held back, so that it does not take down what is running.
    let change = child.change().filter(|_| schedulable.is_true());
    // A child that is about to be replaced says nothing about the workload.
    let observation = child.observation.as_ref();
    let observation = observation.filter(|_| change != Some(&Mutation::Replace));
    let admitted = observation.is_some() && child.admitted;
    let observation = observation.filter(|seen| admitted || seen.overrides_admission);

    let mut conditions = vec![schedulable.clone()];
    if !schedulable.is_true() && observation.is_none() {
        let error = Observation::new(WorkloadStatus::Error).because(&schedulable.message);
        return (preceded_by(conditions, error), Plan::new());
    }
    conditions.extend(storage.conditions());
    let mut work = storage.work(subject);
    if let Some(imposed) = storage.imposed_status() {
        return (preceded_by(conditions, imposed), work);
    }
    if schedulable.is_true() {
        work = work.and(queue.work(subject)).and(child.work(subject));
    }

    conditions.push(if admitted {
        Condition::new(ADMITTED, true, "Admitted", "Kueue has admitted it")
    } else {
        let message = format!(
            "It waits for Kueue to admit it through the queue {}",
            queue.name
        );
        Condition::new(ADMITTED, false, "Pending", message)
    });
    let pending = || Observation::new(WorkloadStatus::Pending);
    let mut verdict = observation.cloned().unwrap_or_else(pending);
    // What is running is not yet what the workload asks for.
    if change.is_some() && verdict.status == WorkloadStatus::Running {
        verdict.status = WorkloadStatus::Starting;
    }
    (preceded_by(conditions, verdict), work)
}

fn preceded_by(conditions: Vec<Condition>, mut verdict: Observation) -> Observation {
    verdict.conditions.splice(..0, conditions);
    verdict
}
