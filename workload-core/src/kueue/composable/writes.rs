//! Every write to an existing Workload.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use crate::kueue::keys::{self, condition};
use crate::kueue::metadata::{adds_gates, admission_gates};
use crate::kueue::{ReclaimablePods, Workload, WorkloadSpec, WorkloadStatus};
use crate::names::NameRule;
use crate::object::{Condition, Conditions, Gvk, MetaExt, merge_patch};
use crate::reconcile::{Observed, Ownership, Pinned, Plan, Write};

/// Kueue's scheduler applies under this name too, so what a write leaves out is removed.
const ADMISSION_MANAGER: &str = "kueue-admission";
const ADMISSION_CONDITIONS: [&str; 9] = [
    condition::QUOTA_RESERVED,
    condition::EVICTED,
    condition::ADMITTED,
    condition::REQUEUED,
    condition::FINISHED,
    condition::PODS_READY,
    "BlockedOnPreemptionGates",
    "Preempted",
    "DeactivationTarget",
];
const ADMISSION_FIELDS: [&str; 6] = [
    "requeueState",
    "schedulingStats",
    "clusterName",
    "nominatedClusterNames",
    "unhealthyNodes",
    "preemptionGates",
];

pub(in crate::kueue) fn remove_finalizer(workload: &Observed<Workload>) -> Option<Write> {
    let kept: Vec<_> = workload
        .metadata
        .finalizers()
        .iter()
        .filter(|held| *held != keys::RESOURCE_IN_USE)
        .collect();
    let held = workload.metadata.has_finalizer(keys::RESOURCE_IN_USE);
    held.then(|| Write::patch(workload.pinned(), json!({"metadata": {"finalizers": kept}})))
}

/// Deletes a Workload that is not needed.
pub(in crate::kueue) fn discard(
    workload: &Observed<Workload>,
) -> impl Iterator<Item = Write> + use<> {
    let delete = (!workload.is_deleting()).then(|| Write::delete(workload.pinned()));
    remove_finalizer(workload).into_iter().chain(delete)
}

pub(in crate::kueue) fn take_control(job: &Pinned, workload: &Observed<Workload>) -> Plan {
    if workload.metadata.is_controlled_by(&job.uid) {
        return Plan::new();
    }
    let others = workload
        .metadata
        .owners()
        .iter()
        .filter(|owner| owner.uid != job.uid)
        .cloned();
    let owners: Vec<_> = others.chain([job.controller_reference()]).collect();
    let uid = Some(&job.uid).filter(|uid| NameRule::LabelValue.accepts(uid));
    let metadata = json!({
        "ownerReferences": owners,
        "labels": {keys::JOB_UID: uid},
        "annotations": {
            keys::JOB_OWNER_GVK: owner_gvk(&job.object.gvk),
            keys::JOB_OWNER_NAME: job.object.name,
        },
    });
    Plan::new().then(Write::patch(
        workload.pinned(),
        json!({"metadata": metadata}),
    ))
}

/// A kind as [`keys::JOB_OWNER_GVK`] holds it.
fn owner_gvk(gvk: &Gvk) -> String {
    format!("{}/{}, Kind={}", gvk.group(), gvk.version(), gvk.kind())
}

/// Lets go of a Workload whose job is gone. One that had a job of its own is finished first, since
/// the garbage collector never takes an orphan. A manager's copy is left to the collector, since
/// finishing it would end the job in every cluster.
pub(in crate::kueue) fn abandon(
    workload: &Observed<Workload>,
    now: Timestamp,
) -> impl Iterator<Item = Write> + use<> {
    let is_controlled = workload.metadata.controller().is_some();
    let had_job = (is_controlled && !workload.is_copy()) || workload.is_orphan();
    let finish = (had_job && !workload.is_finished() && !workload.is_deleting()).then(|| {
        let status = match workload.eviction().filter(|_| workload.is_reserved()) {
            Some(eviction) => without_quota(workload, eviction, Requeue::Never, now),
            None => workload.status.clone(),
        };
        finish_from(
            workload,
            status,
            "OwnerNotFound",
            "The job was deleted",
            now,
        )
    });
    finish.into_iter().chain(remove_finalizer(workload))
}

/// Changes the spec, and drops the admission gates that `job` has lost. It is one write, so that the
/// Workload is never in the queue without the edits that a gate waited for.
pub(in crate::kueue) fn resubmit(
    workload: &Observed<Workload>,
    spec: Option<&WorkloadSpec>,
    job: &ObjectMeta,
) -> Option<Write> {
    let mut patch = serde_json::Map::new();
    let changes = spec.and_then(|spec| spec_patch(workload, spec));
    patch.extend(changes.map(|changes| ("spec".to_owned(), changes)));
    let gates = admission_gates(job);
    if gates != admission_gates(&workload.metadata) && !adds_gates(&workload.metadata, job) {
        let annotations = json!({"annotations": {keys::ADMISSION_GATED_BY: gates}});
        patch.insert("metadata".to_owned(), annotations);
    }
    (!patch.is_empty()).then(|| Write::patch(workload.pinned(), patch.into()))
}

pub(in crate::kueue) fn change_spec(
    workload: &Observed<Workload>,
    spec: &WorkloadSpec,
) -> Option<Write> {
    let patch = spec_patch(workload, spec)?;
    Some(Write::patch(workload.pinned(), json!({"spec": patch})))
}

/// A manager deletes a copy whose spec differs from its own.
fn spec_patch(workload: &Workload, spec: &WorkloadSpec) -> Option<Value> {
    merge_patch(&json!(workload.spec), &json!(spec)).filter(|_| !workload.is_copy())
}

pub(in crate::kueue) fn finish(
    workload: &Observed<Workload>,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Write {
    finish_from(workload, workload.status.clone(), reason, message, now)
}

fn finish_from(
    workload: &Observed<Workload>,
    mut status: WorkloadStatus,
    reason: &str,
    message: &str,
    now: Timestamp,
) -> Write {
    status.conditions.set(
        Condition::new(condition::FINISHED, true, reason, message)
            .observing(workload.metadata.generation),
        now,
    );
    apply_admission(workload, status)
}

/// Whether an evicted Workload goes straight back into its queue.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::kueue) enum Requeue {
    /// After a preemption or a node failure. Otherwise Kueue decides when.
    ByReason,
    /// Its job could not use another admission.
    Never,
}

/// Gives back the quota of an evicted Workload. Kueue holds it until this write.
pub(in crate::kueue) fn release_quota(
    workload: &Observed<Workload>,
    eviction: &Condition,
    requeue: Requeue,
    now: Timestamp,
) -> Write {
    apply_admission(workload, without_quota(workload, eviction, requeue, now))
}

fn without_quota(
    workload: &Workload,
    eviction: &Condition,
    requeue: Requeue,
    now: Timestamp,
) -> WorkloadStatus {
    let mut status = WorkloadStatus {
        admission: None,
        ..workload.status.clone()
    };
    let mut set = |type_, holds: bool, reason: &str, message: &str| {
        status.conditions.set(
            Condition::new(type_, holds, reason, message).observing(workload.metadata.generation),
            now,
        );
    };
    let requeued = requeue == Requeue::ByReason
        && matches!(eviction.reason.as_str(), "Preempted" | "NodeFailures");
    // Kueue queues a reactivated Workload only if this reason is exactly `Deactivated`.
    let reason = if eviction.reason.starts_with("DeactivatedDueTo") {
        "Deactivated"
    } else {
        &eviction.reason
    };
    set(condition::REQUEUED, requeued, reason, &eviction.message);
    set(
        condition::QUOTA_RESERVED,
        false,
        "Pending",
        &eviction.message,
    );

    if let Some(admitted) = workload.status.conditions.holding(condition::ADMITTED) {
        if workload
            .status
            .admission_checks
            .iter()
            .all(|check| check.state == "Ready")
        {
            set(
                condition::ADMITTED,
                false,
                "NoReservation",
                "No quota is reserved",
            );
        } else {
            set(
                condition::ADMITTED,
                false,
                "NoReservationUnsatisfiedChecks",
                "No quota is reserved, and a check is not ready",
            );
        }
        let field = workload.api_version.time_run_field();
        let earlier = status.other.get(field).and_then(Value::as_i64).unwrap_or(0);
        let this_run = admitted
            .since()
            .map_or(0, |since| since.duration_until(now).as_secs().max(0));
        status.other.insert(
            field.to_owned(),
            earlier.saturating_add(this_run).min(i32::MAX.into()).into(),
        );
    }
    status
}

fn apply_admission(workload: &Observed<Workload>, mut status: WorkloadStatus) -> Write {
    let waiting = status.admission.is_none();
    status.reclaimable_pods.clear();
    status
        .conditions
        .retain(|condition| ADMISSION_CONDITIONS.contains(&condition.type_.as_str()));
    status.other.retain(|field, value| {
        let ours = ADMISSION_FIELDS.contains(&field.as_str())
            || field == workload.api_version.time_run_field()
            || (field == "resourceRequests" && waiting);
        ours && *value != json!({})
    });
    Write::apply_status(
        workload.pinned(),
        ADMISSION_MANAGER,
        Ownership::Force,
        json!(status),
    )
}

/// Applies all of a manager's conditions, if one of them differs from what is stored.
pub(in crate::kueue) fn apply_conditions(
    workload: &Observed<Workload>,
    manager: &str,
    wanted: &[Condition],
    now: Timestamp,
) -> Option<Write> {
    let stored = &workload.status.conditions;
    let is_stored = |new: &Condition| {
        stored
            .get(&new.type_)
            .is_some_and(|old| old.status == new.status && old.reason == new.reason)
    };
    if wanted.iter().all(is_stored) {
        return None;
    }
    let mut conditions: Conditions = stored.clone();
    conditions.retain(|old| wanted.iter().any(|new| new.type_ == old.type_));
    for new in wanted {
        conditions.set(new.clone().observing(workload.metadata.generation), now);
    }
    Some(Write::apply_status(
        workload.pinned(),
        manager,
        Ownership::Force,
        json!({"conditions": conditions}),
    ))
}

/// Applies the counts that Kueue would accept, if they differ from those stored. A refused write
/// would be retried for ever, and hold up an eviction.
pub(in crate::kueue) fn apply_reclaimable(
    workload: &Observed<Workload>,
    reported: &[ReclaimablePods],
) -> Option<Write> {
    let stored = &workload.status.reclaimable_pods;
    let count_in = ReclaimablePods::count_in;
    let accepted = workload.spec.pod_sets.iter().map(|set| {
        let floor = if workload.is_reserved() {
            count_in(stored, &set.name)
        } else {
            0
        };
        ReclaimablePods::new(
            &set.name,
            count_in(reported, &set.name).min(set.count).max(floor),
        )
    });
    let mut accepted: Vec<_> = accepted.collect();
    let changed = accepted
        .iter()
        .any(|pods| pods.count != count_in(stored, &pods.name));
    accepted.retain(|pods| pods.count > 0);
    changed.then(|| {
        Write::apply_status(
            workload.pinned(),
            "kueue-reclaimable-pods",
            Ownership::Force,
            json!({"reclaimablePods": accepted}),
        )
    })
}
