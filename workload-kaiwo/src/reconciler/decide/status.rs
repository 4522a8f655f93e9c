//! Writing a workload's status, and announcing it.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::json;
use workload_core::object::{merge_patch, whole_seconds};
use workload_core::reconcile::{Event, Plan, Write};

use crate::api::{CommonStatus, WorkloadStatus};
use crate::handler::Observation;
use crate::reconciler::conditions::{PREEMPTABLE, RECOMPUTED};
use crate::reconciler::subject::Subject;

/// For what no watch shows: a CRD that is installed, or a name that somebody else gives up.
pub(super) const POLL: SignedDuration = SignedDuration::from_secs(30);

/// When the workload first ran, supposing that it runs now.
pub(super) fn start_time(subject: &Subject, now: Timestamp) -> Timestamp {
    let stored = subject.stored.start_time.as_ref();
    stored.map_or(whole_seconds(now), |time| time.0)
}

/// Stores `verdict` unless it is stored already, and asks for the next pass.
pub(super) fn report(subject: &Subject, verdict: Observation, now: Timestamp) -> Plan {
    use WorkloadStatus::{
        Complete, Downloading, Error, Failed, Pending, Running, Starting, Terminating,
    };
    let mut next = subject.stored.clone();
    let judged = |type_: &str| verdict.conditions.iter().any(|c| c.type_ == type_);
    let mut seen = BTreeSet::new();
    next.conditions.retain(|condition| {
        let type_ = condition.type_.as_str();
        (judged(type_) || !RECOMPUTED.contains(&type_)) && seen.insert(type_.to_owned())
    });
    for condition in verdict.conditions {
        next.conditions
            .set(condition.observing(subject.generation), now);
    }
    next.status = verdict.status;
    next.observed_generation = subject.generation;
    if next.status == Running {
        next.start_time = Some(Time(start_time(subject, now)));
    }

    let mut plan = Plan::new();
    if next != subject.stored {
        if matches!(next.status, Running | Complete | Failed | Terminating) {
            let start = next.start_time.as_ref();
            next.duration = start.map(|start| now.duration_since(start.0).as_secs().max(0));
        }
        plan = store(subject, &next, &verdict.message);
    }
    if matches!(next.status, Downloading | Pending | Starting | Error)
        || next.conditions.is_true(PREEMPTABLE)
    {
        plan = plan.waking_at(after(now, POLL));
    }
    plan
}

/// Writes `next`. If that changes `status.status`, an event and the handler's effects follow.
pub(super) fn store(subject: &Subject, next: &CommonStatus, message: &str) -> Plan {
    let patch = merge_patch(&json!(subject.stored), &json!(next));
    let mut plan = Plan::from_iter(patch.map(|patch| Write::patch_status(&subject.pinned, patch)));
    if next.status != subject.stored.status {
        plan.extend(announcement(subject, &next.status, message));
        if let Ok(handler) = &subject.handler {
            plan.extend(handler.handle_status_change(subject.child().cloned(), &next.status));
        }
    }
    plan
}

fn announcement(subject: &Subject, status: &WorkloadStatus, message: &str) -> Option<Event> {
    let message = match message {
        "" => format!("The workload is {status}"),
        given => given.to_owned(),
    };
    let reason = match status {
        WorkloadStatus::Error => {
            return Some(Event::warning(&subject.pinned, "WorkloadError", message));
        }
        WorkloadStatus::Failed => {
            return Some(Event::warning(&subject.pinned, "WorkloadFailed", message));
        }
        WorkloadStatus::Pending => "WorkloadPending",
        WorkloadStatus::Starting => "WorkloadStarting",
        WorkloadStatus::Running => "WorkloadRunning",
        WorkloadStatus::Complete => "WorkloadComplete",
        WorkloadStatus::Terminating => "WorkloadTermination",
        WorkloadStatus::Terminated => "WorkloadTerminated",
        WorkloadStatus::New | WorkloadStatus::Downloading | WorkloadStatus::Other(_) => {
            return None;
        }
    };
    Some(Event::normal(&subject.pinned, reason, message))
}

/// `time` plus `span`, or the end of time.
pub(super) fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}
