//! Every write to pods, and the one that makes them owners.

use std::collections::HashSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::kueue::composable::Stop;
use crate::kueue::keys::TOPOLOGY_GATE;
use crate::kueue::pod::keys;
use crate::kueue::pod::view::SeenPod;
use crate::kueue::{JobError, PodSetInfo, StopReason, Workload};
use crate::object::MetaExt;
use crate::reconcile::{Effect, Event, Observed, Ownership, Pinned, Plan, Write};

/// How the members of a group are written to.
#[derive(Clone, Copy, Debug)]
pub(in crate::kueue::pod) struct Writer {
    pub(in crate::kueue::pod) in_flight: usize,
    pub(in crate::kueue::pod) event_per_pod: bool,
}

impl Writer {
    pub(super) fn together(self, writes: impl IntoIterator<Item = Write>) -> Plan {
        let step = Effect::parallel(self.in_flight, writes.into_iter().collect());
        step.into_iter().collect()
    }

    /// Removes our finalizer. The patch replaces the whole list, so it is pinned to its version.
    pub(super) fn release<'a>(self, pods: impl IntoIterator<Item = &'a SeenPod>) -> Plan {
        self.together(pods.into_iter().filter(|pod| pod.has_finalizer).map(|pod| {
            let patch = json!({"metadata": {"finalizers": pod.other_finalizers}});
            Write::patch(pod.pinned(), patch)
        }))
    }

    pub(super) fn remove_excess(self, pods: &[SeenPod]) -> Plan {
        let live = pods.iter().filter(|pod| !pod.is_deleting());
        let deletion = self.together(live.clone().map(|pod| Write::delete(pod.pinned())));
        let mut plan = self.release(pods).and(deletion);
        plan.extend(live.map(|pod| {
            let message = "The group has no place for this pod";
            Event::normal(pod.pinned(), keys::EXCESS_POD_DELETED, message)
        }));
        plan
    }

    /// Records that pods were deleted while they ran. Once they have ended, nothing else shows that.
    pub(super) fn mark_deleted<'a>(
        self,
        pods: impl Iterator<Item = &'a SeenPod>,
        now: Timestamp,
    ) -> Plan {
        let message = "The pod was deleted before it had finished";
        self.together(pods.map(|pod| mark(pod.pinned(), "PodDeleted", message, now)))
    }

    /// Says why on each pod, and deletes it in any version: kubelets must not hold up an eviction.
    pub(super) fn terminate<'a>(
        self,
        pods: impl Iterator<Item = &'a SeenPod> + Clone,
        stop: &Stop<'_>,
    ) -> Plan {
        let reason = match stop.workload.and_then(|workload| workload.eviction()) {
            Some(eviction) if stop.reason == StopReason::WorkloadEvicted => {
                format!("WorkloadEvictedDueTo{}", eviction.reason)
            }
            _ => stop.reason.as_str().to_owned(),
        };
        let targets = pods.map(|pod| pod.pinned().any_version());
        let marks = targets
            .clone()
            .map(|pod| mark(&pod, &reason, stop.message, stop.now));
        let deletions = targets.clone().map(|pod| Write::delete(&pod));
        let mut plan = self.together(marks).and(self.together(deletions));
        plan.extend(targets.map(|pod| Event::normal(&pod, "Stopped", stop.message)));
        plan
    }
}

fn mark(pod: &Pinned, reason: &str, message: &str, now: Timestamp) -> Write {
    let condition = json!({
        "type": keys::TERMINATION_TARGET,
        "status": "True",
        "reason": reason,
        "message": message,
        "lastTransitionTime": Time(now),
    });
    Write::apply_status(
        pod,
        "kueue",
        Ownership::Force,
        json!({"conditions": [condition]}),
    )
}

/// The one patch that places a pod as `info` says and lets the scheduler have it.
pub(super) fn ungate(pod: &SeenPod, info: &PodSetInfo) -> Result<Write, JobError> {
    let current = pod.placement()?;
    let mut started = current.clone();
    started.merge(info)?;
    // The hash of a started pod would differ, and its role may have several pod sets.
    if pod.group().is_some() {
        started
            .annotations
            .insert(keys::ROLE_HASH.to_owned(), info.name.clone());
    }
    let placed_by_kueue = info
        .scheduling_gates
        .iter()
        .any(|gate| gate.name == TOPOLOGY_GATE);
    started
        .scheduling_gates
        .retain(|gate| match gate.name.as_str() {
            keys::ADMISSION_GATE => false,
            TOPOLOGY_GATE => placed_by_kueue,
            _ => true,
        });
    let patch = started.patch_from(&current).unwrap_or_else(|| json!({}));
    Ok(Write::patch(pod.pinned(), patch))
}

pub(super) fn add_owners(workload: &Observed<Workload>, pods: &[&SeenPod]) -> Plan {
    if pods.is_empty() {
        return Plan::new();
    }
    // A pod that has taken the name of an earlier one takes its reference too.
    let names: HashSet<&str> = pods.iter().map(|pod| pod.name()).collect();
    let earlier = workload.metadata.owners().iter();
    let earlier = earlier.filter(|owner| owner.kind != "Pod" || !names.contains(&*owner.name));
    let added = pods.iter().map(|pod| pod.pinned().owner_reference());
    let owners: Vec<_> = earlier.cloned().chain(added).collect();
    let message = format!("Added {} owner reference(s)", pods.len());
    Plan::new()
        .then(Write::patch(
            workload.pinned(),
            json!({"metadata": {"ownerReferences": owners}}),
        ))
        .then(Event::normal(
            workload.pinned(),
            keys::OWNER_REFERENCES_ADDED,
            message,
        ))
}
