//! An elastic Job, the cluster that it is queued in, and what its user does and waits for.

use serde_json::{Value, json};
use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options, keys};
use workload_core::object::Gvk;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{
    Cluster, JobController, Kubelet, Kueue, Object, Script, Simulation,
};

use crate::{NAMESPACE, POD, ensure};

pub(super) const JOB: Gvk = Gvk::from_static("batch/v1", "Job");

/// There is quota for four pods.
pub(super) fn kueue() -> Kueue {
    (Kueue::new().quota("cpu", Quantity::from_units(4))).node_label("pool", "gpu")
}

pub(super) fn options() -> Options {
    Options::new().elastic_jobs()
}

pub(super) fn without_webhooks(kueue: Kueue, kubelet: Kubelet) -> Simulation {
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "urgent"}, "value": 1});
    Simulation::new()
        .object(class)
        .reconciler(|| JobReconciler::new(JobKind::batch(), options()))
        .actor(kueue)
        .actor(JobController::new())
        .actor(kubelet)
        // The names of slices depend on who won each race.
        .end_state(|cluster| json!([counts(cluster), pods(cluster)]))
}

pub(super) fn with_webhooks(kueue: Kueue, kubelet: Kubelet) -> Simulation {
    without_webhooks(kueue, kubelet)
        .webhook(JobWebhook::defaulting(JobKind::batch(), options()))
        .webhook(JobWebhook::validating(JobKind::batch(), options()))
}

pub(super) fn cluster(kueue: Kueue) -> Simulation {
    with_webhooks(kueue, Kubelet::new()).job_invariants(JobKind::batch())
}

/// The same, where the Job must never be stopped.
pub(super) fn undisturbed(kueue: Kueue) -> Simulation {
    cluster(kueue).invariant("the Job keeps running", |_, change| {
        let runs = |job: &Object| *job.gvk() == JOB && job["spec"]["suspend"] == false;
        ensure(!change.ceased(runs), "it is stopped")
    })
}

pub(super) fn job(name: &str, pods: i64) -> Value {
    let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {
            "namespace": NAMESPACE,
            "name": name,
            "labels": {keys::QUEUE_NAME: "main"},
            "annotations": {keys::ELASTIC_JOB: "true"},
        },
        "spec": {"parallelism": pods, "completions": 20, "template": {"spec": {"containers": [container]}}},
    })
}

fn dependents(cluster: &Cluster, gvk: &Gvk) -> Vec<Object> {
    let job = cluster.get(&JOB, NAMESPACE, "train");
    job.map_or(Vec::new(), |job| cluster.owned_by(&job, gvk))
}

/// The unfinished ones, the admitted one first.
pub(super) fn slices(cluster: &Cluster) -> Vec<Object> {
    let mut slices = dependents(cluster, &Kueue::WORKLOAD);
    slices.retain(|slice| !slice.is_true("Finished"));
    slices.sort_by_key(|slice| !slice.is_true("Admitted"));
    slices
}

/// The count of each unfinished slice; negative for one that is not admitted.
pub(super) fn counts(cluster: &Cluster) -> Vec<i64> {
    let count = |slice: &Object| {
        let is_admitted = slice.is_true("Admitted") && !slice.is_true("Evicted");
        slice["spec"]["podSets"][0]["count"].as_i64().unwrap() * if is_admitted { 1 } else { -1 }
    };
    slices(cluster).iter().map(count).collect()
}

pub(super) fn live_pods(cluster: &Cluster) -> Vec<Object> {
    let mut pods = dependents(cluster, &POD);
    let is_live = |phase: &Value| phase == "Pending" || phase == "Running";
    pods.retain(|pod| !pod.is_deleting() && is_live(&pod["status"]["phase"]));
    pods
}

/// How many are ready on the flavor's nodes, and how many are gated.
pub(super) fn pods(cluster: &Cluster) -> (usize, usize) {
    let pods = live_pods(cluster);
    let runs = |pod: &&Object| pod.is_true("Ready") && pod["spec"]["nodeSelector"]["pool"] == "gpu";
    let is_gated = |pod: &&Object| pod["spec"]["schedulingGates"][0].is_object();
    (
        pods.iter().filter(runs).count(),
        pods.iter().filter(is_gated).count(),
    )
}

/// Steps for the Job `train`.
pub(super) trait Steps {
    fn edit(self, patch: Value) -> Self;
    fn scale(self, pods: i64) -> Self;
    fn until_it_has(self, slices: &'static [i64], ready: usize, gated: usize) -> Self;
}

impl Steps for Script {
    fn edit(self, patch: Value) -> Self {
        self.then("edit", move |cluster| {
            cluster.patch(&cluster.require(&JOB, NAMESPACE, "train")?, patch.clone())
        })
    }

    fn scale(self, pods: i64) -> Self {
        self.edit(json!({"spec": {"parallelism": pods}}))
    }

    fn until_it_has(self, slices: &'static [i64], ready: usize, gated: usize) -> Self {
        let name = format!("slices {slices:?}, with {ready} pods ready and {gated} gated");
        self.until(&name, move |cluster| {
            counts(cluster) == slices && pods(cluster) == (ready, gated)
        })
    }
}

pub(super) fn running_with_two() -> Script {
    Script::new()
        .create(job("train", 2))
        .until_it_has(&[2], 2, 0)
}
