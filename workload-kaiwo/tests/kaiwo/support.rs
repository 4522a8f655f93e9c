//! Objects and helpers for all levels of test.

use serde_json::{Value, json};
use workload_core::object::Gvk;
use workload_kaiwo::{KaiwoReconciler, KaiwoService};
use workload_kube::operator::Operator;
pub(crate) use workload_testkit::condition;
use workload_testkit::{ControlPlane, Namespace, RunningOperator};

pub(crate) const SERVICE: Gvk = Gvk::of::<KaiwoService>();
pub(crate) const GPU: &str = "amd.com/gpu";

/// `object` after a merge patch.
pub(crate) fn merged(mut object: Value, patch: impl Into<Value>) -> Value {
    json_patch::merge(&mut object, &patch.into());
    object
}

/// A service with the image `app:1`, unless `spec` has another.
pub(crate) fn service(name: &str, spec: Value) -> Value {
    json!({
        "apiVersion": SERVICE.api_version(), "kind": SERVICE.kind(), "metadata": {"name": name},
        "spec": merged(json!({"image": "app:1"}), spec),
    })
}

pub(crate) fn node(name: &str, gpus: u32) -> Value {
    json!({
        "apiVersion": "v1", "kind": "Node", "metadata": {"name": name},
        "status": {"allocatable": {"cpu": "200", GPU: gpus.to_string()}},
    })
}

/// A `storage` field with a data claim that a Git repository is downloaded into.
pub(crate) fn git_storage() -> Value {
    let git = json!([{"repository": "https://example.com/a.git", "targetPath": "a"}]);
    json!({"storageEnabled": true, "data": {"storageSize": "1Gi", "download": {"git": git}}})
}

pub(crate) fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

/// The status and reason of a condition, such as `True/Admitted`; empty if there is none.
pub(crate) fn verdict(object: &Value, type_: &str) -> String {
    let condition = condition(object, type_);
    let parts = condition["status"]
        .as_str()
        .zip(condition["reason"].as_str());
    parts
        .map(|(status, reason)| format!("{status}/{reason}"))
        .unwrap_or_default()
}

pub(crate) fn message<'a>(object: &'a Value, type_: &str) -> &'a str {
    condition(object, type_)["message"]
        .as_str()
        .unwrap_or_default()
}

/// Whether a workload has this status for its present spec.
pub(crate) fn has_status(workload: &Value, status: &str) -> bool {
    workload["status"]["status"] == status
        && workload["status"]["observedGeneration"] == workload["metadata"]["generation"]
}

pub(crate) fn image(pod: &Value) -> &str {
    pod["spec"]["containers"][0]["image"].as_str().unwrap()
}

/// A pod made of `template`, under the control of `owner`.
pub(crate) fn pod_of(owner: &Value, template: &Value) -> Value {
    let metadata = &owner["metadata"];
    let name = metadata["name"].as_str().unwrap();
    let reference = json!({
        "apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": metadata["uid"],
        "controller": true, "blockOwnerDeletion": true,
    });
    let metadata = json!({"generateName": format!("{name}-"), "namespace": metadata["namespace"], "ownerReferences": [reference]});
    merged(
        template.clone(),
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}),
    )
}

/// The pods that KubeRay would make for a RayService.
pub(crate) fn ray_pods(ray: &Value) -> Vec<Value> {
    let cluster = &ray["spec"]["rayClusterConfig"];
    let workers = items(&cluster["workerGroupSpecs"]).iter();
    let workers =
        workers.flat_map(|group| (0..group["replicas"].as_u64().unwrap()).map(move |_| group));
    let groups = [&cluster["headGroupSpec"]].into_iter().chain(workers);
    groups
        .map(|group| pod_of(ray, &group["template"]))
        .collect()
}

/// The status of a RayService that serves.
pub(crate) fn ray_ready() -> Value {
    json!({"conditions": [{"type": "Ready", "status": "True"}]})
}

/// A new namespace, and the reconciler in it under its generated role.
pub(crate) async fn start(plane: &ControlPlane) -> (Namespace, RunningOperator) {
    let ns = plane.namespace().await.unwrap();
    let name = ns.name().to_owned();
    let build = move || {
        Operator::new()
            .namespace(&name)
            .reconciler(KaiwoReconciler::new())
    };
    (ns, plane.run_operator(build).await.unwrap())
}

pub(crate) async fn until(ns: &Namespace, name: &str, status: &str) -> Value {
    let reached = |service: &Value| has_status(service, status);
    ns.wait_for(SERVICE.api_version(), SERVICE.kind(), name, reached)
        .await
        .unwrap()
}

pub(crate) async fn edit(ns: &Namespace, name: &str, spec: Value) {
    let patch = Value::from_iter([("spec", spec)]);
    ns.patch(&service(name, json!({})), &patch).await.unwrap();
}
