//! Writing a workload's status, and announcing it.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};
use workload_core::object::{ApiResource, Condition, MetaExt, merge_patch, whole_seconds};
use workload_core::reconcile::{Event, Observed, Pinned, Plan, Write};

use crate::InvalidSpec;
use crate::api::{CommonStatus, WorkloadStatus};
use crate::handler::{Child, Observation, WorkloadHandler};

pub(super) const ACCEPTED: &str = "SpecAccepted";
pub(super) const SCHEDULABLE: &str = "Schedulable";
pub(super) const ADMITTED: &str = "Admitted";
pub(super) const PVC_READY: &str = "PvcReady";
pub(super) const DOWNLOADED: &str = "DownloadJobSucceeded";
pub(super) const PREEMPTABLE: &str = "Preemptable";
pub(super) const TERMINATED_EARLY: &str = "WorkloadTerminatedEarly";

/// The conditions that are judged anew on each pass, and dropped when they do not apply.
const JUDGED: [&str; 6] = [
    ACCEPTED,
    SCHEDULABLE,
    ADMITTED,
    PVC_READY,
    DOWNLOADED,
    PREEMPTABLE,
];

/// For what no watch shows: a CRD that is installed, or a name that somebody else gives up.
const POLL: SignedDuration = SignedDuration::from_secs(30);

/// The workload that a pass is about.
pub(super) struct Subject {
    pub(super) resource: ApiResource,
    pub(super) pinned: Pinned,
    pub(super) generation: Option<i64>,
    pub(super) stored: CommonStatus,
    pub(super) handler: Result<Box<dyn WorkloadHandler>, InvalidSpec>,
    /// Its child, once that is known to be its own.
    pub(super) child: Option<Arc<Observed<Child>>>,
}

/// Why a spec cannot be acted on.
pub(super) struct Obstacle {
    pub(super) reason: &'static str,
    pub(super) message: String,
}

impl Obstacle {
    pub(super) fn verdict(&self) -> Observation {
        Observation {
            conditions: vec![Condition::new(ACCEPTED, false, self.reason, &self.message)],
            ..Observation::new(WorkloadStatus::Error).because(&self.message)
        }
    }
}

impl Subject {
    pub(super) fn namespace(&self) -> &str {
        &self.pinned.object.namespace
    }

    pub(super) fn controls(&self, object: &ObjectMeta) -> bool {
        object.is_controlled_by(&self.pinned.uid)
    }

    /// The stored condition of this type, if it was worked out from the present spec.
    pub(super) fn current(&self, type_: &str) -> Option<&Condition> {
        let condition = self.stored.conditions.get(type_)?;
        (condition.observed_generation == self.generation).then_some(condition)
    }

    /// When the workload first ran, supposing that it runs now.
    pub(super) fn start(&self, now: Timestamp) -> Timestamp {
        let stored = self.stored.start_time.as_ref();
        stored.map_or(whole_seconds(now), |time| time.0)
    }

    /// Creates `object` under this workload's control.
    pub(super) fn create(&self, mut object: Value) -> Plan {
        let owners = json!({"metadata": {"ownerReferences": [self.pinned.controller_reference()]}});
        json_patch::merge(&mut object, &owners);
        self.announced(Write::create(object))
    }

    /// `write`, and then an event that tells of it.
    pub(super) fn announced(&self, write: Write) -> Plan {
        let (reason, done) = match write {
            Write::Create { .. } => ("ResourceCreated", "Created"),
            Write::Delete { .. } => ("ResourceUpdated", "Replacing"),
            _ => ("ResourceUpdated", "Updated"),
        };
        let event = Event::normal(&self.pinned, reason, format!("{done} {}", write.object()));
        Plan::new().then(write).then(event)
    }

    /// Stores `verdict` unless it is stored already, and asks for the next look.
    pub(super) fn report(&self, verdict: Observation, now: Timestamp) -> Plan {
        use WorkloadStatus::{
            Complete, Downloading, Error, Failed, Pending, Running, Starting, Terminating,
        };
        let mut next = self.stored.clone();
        let judged = |type_: &str| verdict.conditions.iter().any(|c| c.type_ == type_);
        let mut seen = BTreeSet::new();
        next.conditions.retain(|condition| {
            let type_ = condition.type_.as_str();
            (judged(type_) || !JUDGED.contains(&type_)) && seen.insert(type_.to_owned())
        });
        for condition in verdict.conditions {
            next.conditions
                .set(condition.observing(self.generation), now);
        }
        next.status = verdict.status;
        next.observed_generation = self.generation;
        if next.status == Running {
            next.start_time = Some(Time(self.start(now)));
        }

        let mut plan = Plan::new();
        if next != self.stored {
            if matches!(next.status, Running | Complete | Failed | Terminating) {
                let start = next.start_time.as_ref();
                next.duration = start.map(|start| now.duration_since(start.0).as_secs().max(0));
            }
            plan = self.store(&next, &verdict.message);
        }
        if matches!(next.status, Downloading | Pending | Starting | Error)
            || next.conditions.is_true(PREEMPTABLE)
        {
            plan = plan.waking_at(after(now, POLL));
        }
        plan
    }

    /// Writes `next`. If that changes `status.status`, an event and the handler's effects follow.
    pub(super) fn store(&self, next: &CommonStatus, message: &str) -> Plan {
        let patch = merge_patch(&json!(self.stored), &json!(next));
        let mut plan = Plan::from_iter(patch.map(|patch| Write::patch_status(&self.pinned, patch)));
        if next.status != self.stored.status {
            plan.extend(self.announcement(&next.status, message));
            if let Ok(handler) = &self.handler {
                plan.extend(handler.handle_status_change(self.child.clone(), &next.status));
            }
        }
        plan
    }

    fn announcement(&self, status: &WorkloadStatus, message: &str) -> Option<Event> {
        let message = match message {
            "" => format!("The workload is {status}"),
            given => given.to_owned(),
        };
        let reason = match status {
            WorkloadStatus::Error => {
                return Some(Event::warning(&self.pinned, "WorkloadError", message));
            }
            WorkloadStatus::Failed => {
                return Some(Event::warning(&self.pinned, "WorkloadFailed", message));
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
        Some(Event::normal(&self.pinned, reason, message))
    }
}

/// `time` plus `span`, or the end of time.
pub(super) fn after(time: Timestamp, span: SignedDuration) -> Timestamp {
    time.checked_add(span).unwrap_or(Timestamp::MAX)
}
