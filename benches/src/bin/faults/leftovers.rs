//! What must be gone once every job has finished.

use std::time::{Duration, Instant};

use anyhow::Result;
use serde_json::Value;
use tokio::time::sleep;
use workload_testkit::Namespace;
use workload_testkit::kueue::API_VERSION as KUEUE;

use crate::recorder::holds;

const PATIENCE: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_secs(1);

/// Gives the last writes time to land, and describes whatever is left after that.
pub(crate) async fn wait_for_none(namespace: &Namespace, queue: &Value) -> Result<Vec<String>> {
    let started = Instant::now();
    loop {
        let left = find(namespace, queue).await?;
        if left.is_empty() || started.elapsed() > PATIENCE {
            return Ok(left);
        }
        sleep(POLL).await;
    }
}

async fn find(namespace: &Namespace, queue: &Value) -> Result<Vec<String>> {
    let mut left = Vec::new();
    for (api, kind) in [("batch/v1", "Job"), ("v1", "Pod"), (KUEUE, "Workload")] {
        for object in namespace.list(api, kind, "").await? {
            let name = &object["metadata"]["name"];
            let finalizers = items(&object["metadata"]["finalizers"]);
            left.extend(finalizers.map(|finalizer| format!("{kind} {name} keeps {finalizer}")));
            if kind == "Workload" && !holds(&object, "Finished") {
                left.push(format!("Workload {name} has not finished"));
            }
        }
    }
    let status = &namespace.refresh(queue).await?["status"];
    for count in [
        "pendingWorkloads",
        "reservingWorkloads",
        "admittedWorkloads",
    ] {
        if status[count] != 0 {
            left.push(format!("the ClusterQueue has {} {count}", status[count]));
        }
    }
    let reserved = &status["flavorsReservation"][0]["resources"][0]["total"];
    if reserved != "0" {
        left.push(format!("the ClusterQueue has reserved {reserved} CPUs"));
    }
    Ok(left)
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
