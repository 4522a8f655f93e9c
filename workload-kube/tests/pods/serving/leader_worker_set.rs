//! A LeaderWorkerSet under faults.

use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::serving::{ServingGroupReconciler, ServingKind, ServingWebhook};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::object::Gvk;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{ActorError, Cluster, Kubelet, Kueue, Script, Simulation};

use super::{container, scaled};
use crate::support::merged;

const POD: Gvk = Gvk::from_static("v1", "Pod");
const SET: Gvk = Gvk::from_static("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet");
const GROUP: &str = "leaderworkerset.sigs.k8s.io/group-index";

/// Keeps a leader and a worker for each replica, as the real controller does through StatefulSets.
fn controller(cluster: &mut Cluster) -> Result<(), ActorError> {
    let Some(set) = cluster.list(&SET).pop().filter(|set| !set.is_deleting()) else {
        return Ok(());
    };
    let replicas = set["spec"]["replicas"].as_u64().unwrap();
    for pod in cluster.list(&POD) {
        if pod.label(GROUP).unwrap().parse::<u64>().unwrap() >= replicas && !pod.is_deleting() {
            cluster.delete(&pod)?;
        }
    }
    for (group, role) in (0..replicas).flat_map(|group| [(group, "leader"), (group, "worker")]) {
        let name = format!("{role}-{group}");
        if cluster.get(&POD, "team", &name).is_some() {
            continue;
        }
        let metadata = json!({
            "namespace": "team", "name": name, "ownerReferences": [set.pinned().controller_reference()],
            "labels": {"leaderworkerset.sigs.k8s.io/name": set.name(), GROUP: group.to_string()},
            "annotations": {"leaderworkerset.sigs.k8s.io/leader-name": (role == "worker").then_some("leader")},
        });
        let template = set["spec"]["leaderWorkerTemplate"][format!("{role}Template")].clone();
        cluster.create(merged(
            template,
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
        ))?;
    }
    Ok(())
}

/// Whether this many pods are ready, and there are this many Workloads.
fn has(ready: usize, workloads: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| {
        let pods = cluster.list(&POD).into_iter();
        let all = cluster.list(&Kueue::WORKLOAD);
        pods.filter(|pod| pod.is_true("Ready") && !pod.is_deleting())
            .count()
            == ready
            && all.len() == workloads
            && !all.iter().any(|it| it.is_true("Evicted"))
    }
}

#[test]
fn its_replicas_are_admitted_evicted_and_removed_one_by_one() {
    let template = json!({"spec": {"containers": [container("app", "1")]}});
    let group = json!({"size": 2, "leaderTemplate": template, "workerTemplate": template});
    let scale = |replicas| {
        move |cluster: &mut Cluster| cluster.patch(&cluster.list(&SET)[0], scaled(replicas))
    };
    let script = Script::new()
        .create(json!({
            "apiVersion": SET.api_version(), "kind": SET.kind(),
            "metadata": {"namespace": "team", "name": "llm", "labels": {QUEUE_NAME: "main"}},
            "spec": {"replicas": 1, "leaderWorkerTemplate": group},
        }))
        .until("one runs", has(2, 1))
        .then("evict", |cluster| {
            Kueue::evict(cluster, &cluster.list(&Kueue::WORKLOAD)[0], "Preempted")
        })
        .until("it runs again", has(2, 1))
        .then("scale beyond the quota", scale(3))
        .until("two run", has(4, 3))
        .then("scale down", scale(1))
        .until("one is left", has(2, 1))
        .then("delete it", |cluster| {
            cluster.delete(&cluster.list(&SET)[0])
        });
    Simulation::new()
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .reconciler(|| ServingGroupReconciler::leader_worker_sets(Options::new()))
        .webhook(PodWebhook::defaulting(Options::new()))
        .webhook(PodWebhook::validating(Options::new()))
        .webhook(ServingWebhook::defaulting(
            ServingKind::LeaderWorkerSet,
            Options::new(),
        ))
        .actor(Kueue::new().quota("cpu", Quantity::from_units(5)))
        .actor_fn("leaderworkerset-controller", controller)
        .actor(Kubelet::new())
        .actor(script)
        .finally("no Workload is left", |cluster| {
            (cluster.list(&Kueue::WORKLOAD).first()).map_or(Ok(()), |it| Err(it.to_string()))
        })
        .end_state(|_| Value::Null)
        .explore(25)
        .unwrap();
}
