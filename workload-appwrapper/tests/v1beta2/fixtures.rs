//! Objects to wrap, and an operator on the shared control plane.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{
    AppWrapper, AppWrapperWebhook, Builder, Config, LifecycleReconciler,
};
use workload_kube::operator::Operator;
pub(crate) use workload_testkit::condition;
use workload_testkit::{
    ControlPlane, ControlPlaneBuilder, Namespace, RunningOperator, Scope, stand_in_crd,
};

pub(crate) const API_VERSION: &str = "workload.codeflare.dev/v1beta2";

pub(crate) fn pod_spec() -> Value {
    json!({
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "trainer:1", "resources": {"requests": {"cpu": "1"}}}],
    })
}

/// The object in one of the files of `tests/cases`.
pub(crate) fn case(name: &str) -> Value {
    let path = format!("{}/tests/cases/{name}.yaml", env!("CARGO_MANIFEST_DIR"));
    workload_core::manifest::read(path).unwrap().remove(0)
}

pub(crate) fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn pod(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": pod_spec()})
}

/// A Job that fails with its first pod.
pub(crate) fn job(name: &str, pods: i32) -> Value {
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name},
        "spec": {"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": {"spec": pod_spec()}},
    })
}

/// The spec of a Ray cluster with a head, and one worker replica of two hosts.
pub(crate) fn ray_cluster_spec() -> Value {
    let template = json!({"spec": pod_spec()});
    let workers = json!({"groupName": "w", "replicas": 1, "numOfHosts": 2, "rayStartParams": {}, "template": template});
    json!({"headGroupSpec": {"rayStartParams": {}, "template": template}, "workerGroupSpecs": [workers]})
}

pub(crate) fn ray_job(name: &str) -> Value {
    let spec = json!({"entrypoint": "train", "shutdownAfterJobFinishes": true, "rayClusterSpec": ray_cluster_spec()});
    object("ray.io/v1", "RayJob", name, &spec)
}

pub(crate) fn service(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": {"clusterIP": "None"}})
}

/// A wrapper of a Job of two pods and a Service, all with one name.
pub(crate) fn training(name: &str) -> Builder {
    AppWrapper::builder(name)
        .component(&job(name, 2))
        .component(&service(name))
}

pub(crate) fn manifest(wrapper: Builder) -> Value {
    json!(wrapper.build().unwrap())
}

pub(crate) fn holds(object: &Value, type_: &str) -> bool {
    condition(object, type_)["status"] == "True"
}

/// The lifecycle reconciler and both webhooks.
pub(crate) fn operator(namespace: &str, config: &Config) -> Operator {
    Operator::new()
        .namespace(namespace)
        .reconciler(LifecycleReconciler::new(config.clone()))
        .webhook(AppWrapperWebhook::defaulting(config.clone()))
        .webhook(AppWrapperWebhook::validating(config.clone()))
}

pub(crate) fn plane_with_crd() -> ControlPlaneBuilder {
    ControlPlane::builder().crds([AppWrapper::crd().to_json()])
}

pub(crate) async fn shared_plane() -> &'static ControlPlane {
    let workloads = stand_in_crd("kueue.x-k8s.io/v1beta2", "Workload", Scope::Namespaced);
    plane_with_crd().crds([workloads]).shared().await.unwrap()
}

/// A new namespace, and the operator that `build` makes for it.
pub(crate) async fn start(
    plane: &ControlPlane,
    build: impl Fn(&str) -> Operator + Send + Sync + 'static,
) -> (Namespace, RunningOperator) {
    let ns = plane.namespace().await.unwrap();
    let name = ns.name().to_owned();
    (ns, plane.run_operator(move || build(&name)).await.unwrap())
}

pub(crate) async fn until(ns: &Namespace, name: &str, accept: impl FnMut(&Value) -> bool) -> Value {
    ns.wait_for(API_VERSION, "AppWrapper", name, accept)
        .await
        .unwrap()
}

pub(crate) async fn until_phase(ns: &Namespace, name: &str, phase: &str) -> Value {
    until(ns, name, |wrapper| wrapper["status"]["phase"] == phase).await
}

pub(crate) async fn until_ready(ns: &Namespace, name: &str) -> Value {
    until(ns, name, |wrapper| {
        wrapper["status"]["phase"] == "Running" && holds(wrapper, "PodsReady")
    })
    .await
}

/// Waits until it has failed and given up its quota.
pub(crate) async fn until_failed(ns: &Namespace, name: &str) -> Value {
    until(ns, name, |wrapper| {
        wrapper["status"]["phase"] == "Failed" && !holds(wrapper, "QuotaReserved")
    })
    .await
}
