//! Jobs and pod groups under the quota audit, with users who do as they please.

use serde_json::{Value, json};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options};
use workload_core::resources::Quantity;
use workload_testkit::simulation::{
    Check, JobController, Kubelet, Kueue, RandomUsers, Simulation, StatefulSetController,
};

use crate::NAMESPACE;

const SCHEDULES: u64 = 40;

/// There is quota for three pods, and `urgent` preempts.
fn cluster() -> Simulation {
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
    let kueue = Kueue::new().quota("cpu", Quantity::from_units(3));
    Simulation::new()
        .object(class)
        .actor(kueue.node_label("pool", "gpu"))
        .actor(Kubelet::random())
        .skip(Check::SameEndState)
}

fn pod_spec(restart_policy: &str) -> Value {
    let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
    json!({"restartPolicy": restart_policy, "containers": [container]})
}

fn queued(name: &str, is_urgent: bool) -> Value {
    let mut labels = json!({"kueue.x-k8s.io/queue-name": "main"});
    if is_urgent {
        labels["kueue.x-k8s.io/priority-class"] = json!("urgent");
    }
    json!({"namespace": NAMESPACE, "name": name, "labels": labels})
}

#[test]
fn jobs_keep_to_their_quota() {
    let job = |metadata, mut spec: Value| {
        spec["template"] = json!({"spec": pod_spec("Never")});
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
    };
    let mut partial = queued("sweep", false);
    partial["annotations"] = json!({"kueue.x-k8s.io/job-min-parallelism": "1"});
    let indexed = json!({"parallelism": 3, "completions": 3, "completionMode": "Indexed", "backoffLimitPerIndex": 0});
    let users = RandomUsers::new([
        job(partial, indexed),
        job(
            queued("train", true),
            json!({"parallelism": 2, "backoffLimit": 1}),
        ),
    ]);
    let report = cluster()
        .webhook(JobWebhook::defaulting(JobKind::batch(), Options::new()))
        .webhook(JobWebhook::validating(JobKind::batch(), Options::new()))
        .reconciler(|| JobReconciler::new(JobKind::batch(), Options::new()))
        .actor(JobController::new())
        .actor(users)
        .explore(SCHEDULES);
    println!("{:?}", report.unwrap());
}

#[test]
fn pod_groups_keep_to_their_quota() {
    let in_group = |mut metadata: Value, group| {
        metadata["labels"]["kueue.x-k8s.io/pod-group-name"] = json!(group);
        metadata["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": "2"});
        metadata
    };
    let pod = |metadata| json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec("Never")});
    let mut server = in_group(queued("db", false), "db");
    server["annotations"]["kueue.x-k8s.io/pod-group-serving"] = json!("true");
    let template = json!({"metadata": server, "spec": pod_spec("Always")});
    let users = RandomUsers::new([
        json!({
            "apiVersion": "apps/v1",
            "kind": "StatefulSet",
            "metadata": {"namespace": NAMESPACE, "name": "db"},
            "spec": {"replicas": 2, "podManagementPolicy": "Parallel", "template": template},
        }),
        pod(queued("solo", false)),
        pod(in_group(queued("train-0", true), "train")),
        pod(in_group(queued("train-1", true), "train")),
    ]);
    let report = cluster()
        .webhook(PodWebhook::defaulting(Options::new()))
        .webhook(PodWebhook::validating(Options::new()))
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .actor(StatefulSetController::new())
        .actor(users)
        // A deleted member may wait for its replacement. The audit judges when.
        .skip(Check::NoFinalizerLeft)
        .explore(SCHEDULES);
    println!("{:?}", report.unwrap());
}
