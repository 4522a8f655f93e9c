//! The entries of a Workload's `status.admissionChecks`, as Kueue keeps them.

use std::time::Duration;

use serde_json::{Value, json};

use crate::json::{items, time_of};
use crate::simulation::clock::stamp;
use crate::simulation::{Cluster, Object};

pub(super) fn entries(workload: &Object) -> &[Value] {
    items(&workload["status"]["admissionChecks"])
}

pub(super) fn has(workload: &Object, state: &str) -> bool {
    (entries(workload).iter()).any(|entry| entry["state"] == state)
}

pub(super) fn are_ready(workload: &Object) -> bool {
    (entries(workload).iter()).all(|entry| entry["state"] == "Ready")
}

/// Whether every delay that a check in `Retry` has asked for is over.
pub(super) fn is_retry_due(cluster: &mut Cluster, workload: &Object) -> bool {
    let mut retries = (entries(workload).iter()).filter(|entry| entry["state"] == "Retry");
    retries.all(|entry| {
        let delay = Duration::from_secs(entry["requeueAfterSeconds"].as_u64().unwrap_or(0));
        cluster.has_passed(
            delay,
            time_of(&entry["lastTransitionTime"]).unwrap_or_default(),
        )
    })
}

/// An entry for each of `checks`: the one that is there, or a pending one.
pub(super) fn completed(cluster: &Cluster, workload: &Object, checks: &[String]) -> Value {
    let entry = |name: &String| {
        let old = entries(workload).iter().find(|old| old["name"] == **name);
        old.cloned()
            .unwrap_or_else(|| pending(cluster, &json!(name), ""))
    };
    checks.iter().map(entry).collect()
}

/// The entries after an eviction. What their controllers own and these leave out stays.
pub(super) fn reset(cluster: &Cluster, workload: &Object) -> Value {
    let reset = |old: &Value| {
        if old["state"] == "Pending" {
            return old.clone();
        }
        let mut entry = pending(cluster, &old["name"], "Reset by an eviction");
        if old["state"] == "Retry" {
            entry["retryCount"] =
                (old["retryCount"].as_u64().unwrap_or(0).saturating_add(1)).into();
        }
        entry
    };
    entries(workload).iter().map(reset).collect()
}

fn pending(cluster: &Cluster, name: &Value, message: &str) -> Value {
    let time = stamp(cluster.now());
    json!({"name": name, "state": "Pending", "message": message, "lastTransitionTime": time})
}
