//! A cluster that queues Jobs and pods under default settings.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, JobWebhook, Options};
use workload_core::manifest;
use workload_core::object::Gvk;
use workload_core::reconcile::ApiError;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{
    Check, Cluster, JobController, Kubelet, Kueue, Object, Script, Simulation,
    StatefulSetController,
};

use crate::{NAMESPACE, POD, ensure};

const SCHEDULES: u64 = 10;
pub(super) const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
pub(super) const MINUTE: Duration = Duration::from_mins(1);

/// The objects of a file in `fixtures/`.
pub(super) fn fixture(name: &str) -> Vec<Value> {
    let folder = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/simulation/faults/fixtures"
    );
    let mut objects = manifest::read(format!("{folder}/{name}.yaml")).unwrap();
    for object in &mut objects {
        if object["metadata"]["namespace"].is_null() {
            object["metadata"]["namespace"] = json!(NAMESPACE);
        }
    }
    objects
}

/// The first object of a fixture, with a patch merged in.
pub(super) fn variant(name: &str, patch: &Value) -> Value {
    let mut object = fixture(name).remove(0);
    json_patch::merge(&mut object, patch);
    object
}

/// A pod of one CPU in the group `g` of two.
pub(super) fn member(name: &str) -> Value {
    variant("named-role-sizes", &json!({"metadata": {"name": name}}))
}

/// A queued pod of one CPU.
pub(super) fn single(name: &str) -> Value {
    let labels = json!({"kueue.x-k8s.io/pod-group-name": null});
    let metadata = json!({"name": name, "labels": labels, "annotations": null});
    variant("named-role-sizes", &json!({"metadata": metadata}))
}

pub(super) fn create(objects: impl IntoIterator<Item = Value>) -> Script {
    objects.into_iter().fold(Script::new(), Script::create)
}

pub(super) fn kueue(cpus: i64) -> Kueue {
    Kueue::new().quota("cpu", Quantity::from_units(cpus))
}

pub(super) fn queueing<J: GenericJob>(simulation: Simulation, kind: JobKind<J>) -> Simulation {
    simulation
        .webhook(JobWebhook::defaulting(kind.clone(), Options::new()))
        .webhook(JobWebhook::validating(kind.clone(), Options::new()))
        .reconciler(move || JobReconciler::new(kind.clone(), Options::new()))
}

pub(super) fn cluster(kueue: Kueue) -> Simulation {
    cluster_with(kueue, Kubelet::new())
}

pub(super) fn cluster_with(kueue: Kueue, kubelet: Kubelet) -> Simulation {
    queueing(Simulation::new(), JobKind::batch())
        .webhook(PodWebhook::defaulting(Options::new()))
        .webhook(PodWebhook::validating(Options::new()))
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .actor(kueue)
        .actor(JobController::new())
        .actor(StatefulSetController::new())
        .actor(kubelet)
        .skip(Check::SameEndState)
        // The audit judges finalizers.
        .skip(Check::NoFinalizerLeft)
}

/// Explores the script, and demands the result of every run.
pub(super) fn expect(
    simulation: Simulation,
    script: Script,
    result: &str,
    holds: impl Fn(&Cluster) -> bool + Send + Sync + 'static,
) {
    let check = move |cluster: &Cluster| ensure(holds(cluster), "it is not so");
    let simulation = simulation.actor(script).finally(result, check);
    simulation.explore(SCHEDULES).unwrap();
}

/// A Workload that takes up this many CPUs until [`make_room`].
pub(super) fn fill_queue(cpus: i64) -> Script {
    let template = json!({"spec": single("")["spec"]});
    let workload = json!({
        "apiVersion": Kueue::WORKLOAD.api_version(),
        "kind": "Workload",
        "metadata": {"namespace": "others", "name": "filler"},
        "spec": {"queueName": "q", "podSets": [{"name": "main", "count": cpus, "template": template}]},
    });
    Script::new()
        .create(workload)
        .until("the queue is full", |cluster| {
            cluster.list(&Kueue::WORKLOAD)[0].is_true("Admitted")
        })
}

pub(super) fn make_room(cluster: &mut Cluster) -> Result<Object, ApiError> {
    cluster.delete(&cluster.require(&Kueue::WORKLOAD, "others", "filler")?)
}

pub(super) fn workloads(cluster: &Cluster) -> Vec<Object> {
    let mut workloads = cluster.list(&Kueue::WORKLOAD);
    workloads.retain(|workload| workload.namespace() == NAMESPACE);
    workloads
}

pub(super) fn is_queued(cluster: &Cluster) -> bool {
    !workloads(cluster).is_empty()
}

pub(super) fn evict(cluster: &mut Cluster) -> Result<Object, ApiError> {
    Kueue::evict(cluster, &workloads(cluster)[0], "Preempted")
}

pub(super) fn patch(
    gvk: Gvk,
    name: &'static str,
    patch: Value,
) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| cluster.patch(&cluster.require(&gvk, NAMESPACE, name)?, patch.clone())
}

pub(super) fn running(cluster: &Cluster) -> Vec<Object> {
    let mut pods = cluster.list(&POD);
    pods.retain(|pod| pod.is_true("Ready") && !pod.is_deleting());
    pods
}

pub(super) fn runs(pods: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| running(cluster).len() == pods
}

/// The whole CPUs that the Workloads of the namespace are charged.
pub(super) fn charged_cpus(cluster: &Cluster) -> i64 {
    let mut cpus = 0;
    for workload in workloads(cluster) {
        if !workload.is_true("QuotaReserved") || workload.is_true("Finished") {
            continue;
        }
        let status = &workload["status"];
        let shares = status["admission"]["podSetAssignments"].as_array().unwrap();
        for (position, share) in shares.iter().enumerate() {
            let count = |entry: &Value| entry["count"].as_i64().unwrap();
            let mut reclaimable = status["reclaimablePods"].as_array().into_iter().flatten();
            let reclaimed = reclaimable.find(|entry| entry["name"] == share["name"]);
            let left = count(&workload["spec"]["podSets"][position]) - reclaimed.map_or(0, count);
            let usage = Quantity::from_json(&share["resourceUsage"]["cpu"]).unwrap();
            cpus += usage.to_units().unwrap() / count(share) * left.min(count(share));
        }
    }
    cpus
}
