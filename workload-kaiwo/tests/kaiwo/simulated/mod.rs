//! The reconciler in virtual time, through crashes, lost replies and stale caches.

mod actors;
mod deletion;
mod handlers;
mod lifecycle;
mod obstacles;
mod preemption;
mod ray;
mod storage;
mod takeover;
mod upgrade;

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, LifecycleReconciler};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::{JobKind, JobReconciler, Options};
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{Reconciler, Scope, ServedKind};
use workload_core::resources::Quantity;
use workload_kaiwo::KaiwoReconciler;
use workload_kaiwo::api::KaiwoConfig;
use workload_testkit::simulation::{
    Change, Cluster, JobController, Kubelet, Kueue, Object, PodFate, Script, Simulation,
};

use crate::support::*;

const SCHEDULES: u64 = 20;
const MINUTE: Duration = Duration::from_mins(1);
const CLAIM: Gvk = Gvk::from_static("v1", "PersistentVolumeClaim");
const CLUSTER_QUEUE: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "ClusterQueue");
const DEPLOYMENT: Gvk = Gvk::from_static("apps/v1", "Deployment");
const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
const POD: Gvk = Gvk::from_static("v1", "Pod");
const RAY_SERVICE: Gvk = Gvk::from_static("ray.io/v1", "RayService");
const QUEUE_CONFIG: ApiResource = ApiResource::from_static(
    "kaiwo.silogen.ai/v1alpha1",
    "KaiwoQueueConfig",
    "kaiwoqueueconfigs",
);

fn named(gvk: &Gvk, name: &str) -> Value {
    json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": {"name": name}})
}

fn in_team(object: Value) -> Value {
    merged(object, json!({"metadata": {"namespace": "team"}}))
}

fn kaiwo_config(spec: Value) -> Value {
    merged(
        named(&Gvk::of::<KaiwoConfig>(), "kaiwo"),
        Value::from_iter([("spec", spec)]),
    )
}

/// One reconciler, two nodes of 8 GPUs, and the rules that hold whatever happens.
fn bare<R: Reconciler>(make: impl Fn() -> R + Send + Sync + 'static) -> Simulation {
    Simulation::new()
        .reconciler(make)
        .serve(ServedKind::new(
            ApiResource::of::<KaiwoConfig>(),
            Scope::Cluster,
        ))
        .serve(ServedKind::new(QUEUE_CONFIG, Scope::Cluster))
        .object(node("a", 8))
        .object(node("b", 8))
        .invariant("an end and a start time are final", |_, change| {
            let Some((old, new)) = change
                .before()
                .zip(change.after())
                .filter(|(old, _)| *old.gvk() == SERVICE)
            else {
                return Ok(());
            };
            let (old, new) = (&old["status"], &new["status"]);
            let is_over = old["status"] == "FAILED" || old["status"] == "TERMINATED";
            let restarted = !old["startTime"].is_null() && old["startTime"] != new["startTime"];
            require(
                !(restarted || is_over && old != new),
                format_args!("{old} became {new}"),
            )
        })
        .invariant("a service has one child", |cluster, change| {
            let has = |gvk: &Gvk| cluster.get(gvk, "team", change.object().name()).is_some();
            require(!(has(&DEPLOYMENT) && has(&AppWrapper::GVK)), "it has two")
        })
        .end_state(outcome)
}

/// Which objects there are, the statuses of services, and the images and phases of pods.
fn outcome(cluster: &Cluster) -> Value {
    let summary = |object: &Object| match object.gvk().kind() {
        "KaiwoService" => {
            let conditions = items(&object["status"]["conditions"]).iter();
            let mut verdicts = conditions
                .map(|c| format!("{}={}", c["type"], c["reason"]))
                .collect::<Vec<_>>();
            verdicts.sort();
            format!("{object} {} {verdicts:?}", object["status"]["status"])
        }
        "Pod" => format!("Pod {} {}", image(object), object["status"]["phase"]),
        "Workload" => "Workload".to_owned(),
        _ => object.to_string(),
    };
    let mut all = cluster.objects().map(summary).collect::<Vec<_>>();
    all.sort();
    all.into()
}

/// That, with a queue of 4 GPUs, and all that runs a Deployment or a Job through it.
fn cluster_with<R: Reconciler>(
    make: impl Fn() -> R + Send + Sync + 'static,
    kubelet: Kubelet,
) -> Simulation {
    bare(make)
        .object(named(&CLUSTER_QUEUE, "kaiwo"))
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .webhook(PodWebhook::defaulting(Options::new()))
        .actor(Kueue::new().quota(GPU, Quantity::from_units(4)))
        .actor(kubelet)
        .actor(JobController::new())
        .actor_fn("deployment-controller", actors::deployments)
}

fn cluster() -> Simulation {
    cluster_with(KaiwoReconciler::new, Kubelet::new())
}

/// That, and all that runs a wrapped RayService.
fn ray_cluster() -> Simulation {
    cluster()
        .reconciler(LifecycleReconciler::default)
        .reconciler(|| JobReconciler::new(JobKind::<AppWrapper>::of(), Options::new()))
        .actor_fn("kuberay", actors::kuberay)
}

fn require(holds: bool, problem: impl std::fmt::Display) -> Result<(), String> {
    holds.then_some(()).ok_or_else(|| problem.to_string())
}

/// Explores the schedules, and returns the end of the run without faults, which they all share.
fn settle(simulation: &Simulation) -> Cluster {
    simulation.explore(SCHEDULES).unwrap();
    simulation.run().unwrap()
}

/// A user's steps with services.
trait Steps {
    fn submit(self, name: &str, spec: Value) -> Self;
    fn edit(self, name: &'static str, spec: Value) -> Self;
    /// Merges into the metadata of `chat`.
    fn relabel(self, metadata: Value) -> Self;
    fn until_status(self, name: &'static str, status: &'static str) -> Self;
    /// Merges into the status of the object of this kind and name.
    fn set_status(self, gvk: Gvk, name: &'static str, status: Value) -> Self;
}

impl Steps for Script {
    fn submit(self, name: &str, spec: Value) -> Self {
        self.create(in_team(service(name, spec)))
    }

    fn edit(self, name: &'static str, spec: Value) -> Self {
        self.then("edit", move |cluster| {
            cluster.patch(&get(cluster, &SERVICE, name), json!({"spec": spec}))
        })
    }

    fn relabel(self, metadata: Value) -> Self {
        self.then("relabel", move |cluster| {
            cluster.patch(&chat(cluster), json!({"metadata": metadata}))
        })
    }

    fn until_status(self, name: &'static str, status: &'static str) -> Self {
        self.until(&format!("{name} is {status}"), move |cluster| {
            has_status(&get(cluster, &SERVICE, name), status)
        })
    }

    fn set_status(self, gvk: Gvk, name: &'static str, status: Value) -> Self {
        self.then("set a status", move |cluster| {
            cluster.patch_status(&get(cluster, &gvk, name), status.clone())
        })
    }
}

/// A user whose service `chat` runs.
fn running(spec: Value) -> Script {
    Script::new()
        .submit("chat", spec)
        .until_status("chat", "RUNNING")
}

fn get(cluster: &Cluster, gvk: &Gvk, name: &str) -> Object {
    cluster.require(gvk, "team", name).unwrap()
}

fn chat(cluster: &Cluster) -> Object {
    get(cluster, &SERVICE, "chat")
}

/// The version of a service with which it entered each status.
fn entries<'a>(cluster: &'a Cluster, name: &'a str) -> impl Iterator<Item = &'a Change> {
    cluster.history().iter().filter(move |change| {
        let moved = |old: &Object| old["status"]["status"] != change.object()["status"]["status"];
        change.object().name() == name
            && *change.object().gvk() == SERVICE
            && change.before().is_some_and(moved)
    })
}

fn statuses<'a>(cluster: &'a Cluster, name: &'a str) -> Vec<&'a str> {
    let status = |change: &'a Change| change.object()["status"]["status"].as_str().unwrap();
    entries(cluster, name).map(status).collect()
}

/// The change that first gave a service this status.
fn entry<'a>(cluster: &'a Cluster, name: &'a str, status: &str) -> &'a Change {
    entries(cluster, name)
        .find(|change| change.object()["status"]["status"] == status)
        .unwrap()
}

/// The objects of a kind, as they were created.
fn created<'a>(cluster: &'a Cluster, gvk: &Gvk) -> Vec<&'a Object> {
    let changes = cluster
        .history()
        .iter()
        .filter(|change| change.before().is_none());
    changes
        .map(Change::object)
        .filter(|object| object.gvk() == gvk)
        .collect()
}

/// The reasons of the events on a service.
fn events<'a>(cluster: &'a Cluster, name: &str) -> Vec<&'a str> {
    let own = cluster
        .events()
        .iter()
        .filter(|event| event.object.uid == get(cluster, &SERVICE, name).uid());
    own.map(|event| event.reason.as_str()).collect()
}
