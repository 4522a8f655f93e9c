//! The serving kinds: Deployment, StatefulSet and LeaderWorkerSet. The last meets its real controller in `peers`.

mod kueue;
mod leader_worker_set;
mod simulated;

use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;

/// Pods of one CPU, in the queue `main`.
fn serving(kind: &str, replicas: u32) -> Value {
    let labels = json!({"app": kind.to_lowercase()});
    let template =
        json!({"metadata": {"labels": labels}, "spec": {"containers": [container("app:1", "1")]}});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": kind.to_lowercase(), "labels": {QUEUE_NAME: "main"}},
        "spec": {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    })
}

fn container(image: &str, cpu: &str) -> Value {
    json!({"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}})
}

fn running_as(image: &str, cpu: &str) -> Value {
    json!({"spec": {"template": {"spec": {"containers": [container(image, cpu)]}}}})
}

fn scaled(replicas: u32) -> Value {
    json!({"spec": {"replicas": replicas}})
}
