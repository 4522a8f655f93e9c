//! Things to queue. Each pod asks for one CPU.

use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::pod::keys::{GROUP_NAME, GROUP_TOTAL_COUNT};

/// The LocalQueue that all of them name.
pub const QUEUE: &str = "main";

/// A Job of `size` pods. It is not suspended, which is left to the webhook.
pub fn job(name: &str, size: u16) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name, "labels": {QUEUE_NAME: QUEUE}},
        "spec": {"parallelism": size, "completions": size, "template": {"spec": pod_spec()}},
    })
}

/// One pod of a group of `size`. It is not gated, which is left to the webhook.
pub fn member(name: &str, group: &str, size: u16) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "name": name,
            "labels": {QUEUE_NAME: QUEUE, GROUP_NAME: group},
            "annotations": {GROUP_TOTAL_COUNT: size.to_string()},
        },
        "spec": pod_spec(),
    })
}

/// The spec of every pod.
pub fn pod_spec() -> Value {
    json!({
        "restartPolicy": "Never",
        "containers": [{
            "name": "worker",
            "image": "example.com/trainer:1",
            "resources": {"requests": {"cpu": "1"}},
        }],
    })
}
