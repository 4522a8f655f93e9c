//! Manifests, and a simulated cluster that runs MCAD.

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use workload_appwrapper::v1beta1::{CapacityReconciler, DispatchReconciler, LifecycleReconciler};
use workload_core::object::Gvk;
use workload_core::path::FieldPath;
use workload_testkit::condition;
use workload_testkit::simulation::{Cluster, JobController, Kubelet, Object, PodFate, Simulation};

pub(crate) const API_VERSION: &str = "workload.codeflare.dev/v1beta1";
pub(crate) const WRAPPER: Gvk = Gvk::from_static(API_VERSION, "AppWrapper");
pub(crate) const INFO: Gvk = Gvk::from_static(API_VERSION, "ClusterInfo");
pub(crate) const POD: Gvk = Gvk::from_static("v1", "Pod");
pub(crate) const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
pub(crate) const GPU: &str = "nvidia.com/gpu";
pub(crate) const TEAM: &str = "team-a";
pub(crate) const ITEM: &str = "spec.resources.GenericItems[0]";
pub(crate) const MIN_AVAILABLE: &str = "spec.schedulingSpec.minAvailable";
pub(crate) const MAX_REQUEUINGS: &str = "spec.schedulingSpec.requeuing.maxNumRequeuings";
pub(crate) const SOON: Duration = Duration::from_secs(10);

pub(crate) trait Edit {
    /// The manifest with one field set.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
}

impl Edit for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.parse::<FieldPath>().unwrap().entry(&mut self).unwrap() = value.into();
        self
    }
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}})
}

pub(crate) fn in_team(object: Value) -> Value {
    object.with("metadata.namespace", TEAM)
}

pub(crate) fn pod(name: &str, gpus: u32) -> Value {
    let container =
        json!({"name": "main", "image": "busybox", "resources": {"limits": {GPU: gpus}}});
    object("v1", "Pod", name).with(
        "spec",
        json!({"restartPolicy": "Never", "containers": [container]}),
    )
}

/// The labels that MCAD gives to the pods of `wrapper`.
pub(crate) fn labels_of(wrapper: &str) -> Value {
    json!({NAME_LABEL: wrapper, NAMESPACE_LABEL: TEAM})
}

pub(crate) fn job(name: &str, pods: u32, gpus: u32) -> Value {
    let template = json!({"spec": pod(name, gpus)["spec"]});
    let spec = json!({"parallelism": pods, "completions": pods, "template": template});
    object("batch/v1", "Job", name).with("spec", spec)
}

/// A wrapper whose first item declares `gpus`.
pub(crate) fn wrapping(name: &str, gpus: u32, templates: &[Value]) -> Value {
    let items = templates
        .iter()
        .map(|template| json!({"generictemplate": template}));
    object(API_VERSION, "AppWrapper", name)
        .with("spec.resources.GenericItems", items.collect::<Value>())
        .with(
            &format!("{ITEM}.custompodresources"),
            json!([{"replicas": 1, "requests": {GPU: gpus}}]),
        )
}

/// A wrapper in [`TEAM`] of one pod of the same name, which needs the `gpus` that are declared.
pub(crate) fn wrapper(name: &str, gpus: u32) -> Value {
    in_team(wrapping(name, gpus, &[pod(name, gpus)]))
}

pub(crate) fn queued(wrapper: Value) -> Value {
    wrapper.with("status", json!({"state": "Pending", "restarts": 0}))
}

/// The wrapper, requeued as a simulation starts and pausing for `seconds`.
pub(crate) fn pausing(wrapper: Value, seconds: u32) -> Value {
    queued(wrapper)
        .with("spec.schedulingSpec.requeuing.pauseTimeInSeconds", seconds)
        .with("status.requeueTimestamp", "2030-01-01T00:00:00Z")
}

pub(crate) fn node(name: &str, allocatable: Value) -> Value {
    object("v1", "Node", name).with("status.allocatable", allocatable)
}

pub(crate) fn cluster_info() -> Value {
    object(API_VERSION, "ClusterInfo", "cluster").with("metadata.namespace", "mcad")
}

/// MCAD on a cluster with `gpus`, where pods meet `fate`.
pub(crate) fn mcad(
    gpus: u32,
    fate: impl Fn(&Cluster, &Object) -> PodFate + Send + Sync + 'static,
) -> Simulation {
    Simulation::new()
        .reconciler(CapacityReconciler::new)
        .reconciler(DispatchReconciler::new)
        .reconciler(LifecycleReconciler::default)
        .heartbeat(INFO)
        .object(node(Kubelet::NODE, json!({GPU: gpus})))
        .object(cluster_info())
        .actor(JobController::new())
        .actor(Kubelet::new().fates(fate))
}

pub(crate) fn run_on(_: &Cluster, _: &Object) -> PodFate {
    PodFate::Runs
}

pub(crate) fn succeed(_: &Cluster, _: &Object) -> PodFate {
    PodFate::Succeeds(SOON)
}

pub(crate) fn get(cluster: &Cluster, name: &str) -> Object {
    cluster.require(&WRAPPER, TEAM, name).unwrap()
}

/// `state/step` of a status or a transition.
pub(crate) fn stage(status: &Value) -> String {
    let text = |key| status[key].as_str().unwrap_or_default();
    format!("{}/{}", text("state"), text("step"))
}

/// The stage of a wrapper; empty if it does not exist.
pub(crate) fn stage_of(cluster: &Cluster, name: &str) -> String {
    let wrapper = cluster.get(&WRAPPER, TEAM, name);
    wrapper
        .map(|wrapper| stage(&wrapper["status"]))
        .unwrap_or_default()
}

pub(crate) fn transitions(wrapper: &Value) -> &[Value] {
    wrapper["status"]["transitions"].as_array().unwrap()
}

/// The reasons in a wrapper's log.
pub(crate) fn failures(wrapper: &Value) -> Vec<&str> {
    transitions(wrapper)
        .iter()
        .filter_map(|entry| entry["reason"].as_str())
        .collect()
}

/// The reason and message of a wrapper's condition.
pub(crate) fn why_queued(wrapper: &Value) -> String {
    let text = |key| {
        condition(wrapper, "Pending")[key]
            .as_str()
            .unwrap_or_default()
    };
    format!("{}: {}", text("reason"), text("message"))
}
