use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::pod::{PodIntegration, PodWebhook, keys};
use workload_core::kueue::{JobReconciler, Options};
use workload_kube::operator::Operator;
pub(crate) use workload_testkit::condition;
use workload_testkit::kueue::{API_VERSION, Flavor, Queue};
use workload_testkit::{Behavior, Namespace};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

pub(crate) fn webhooks(options: &Options) -> Operator {
    Operator::new()
        .webhook(PodWebhook::defaulting(options.clone()))
        .webhook(PodWebhook::validating(options.clone()))
}

pub(crate) fn operator(options: &Options) -> Operator {
    webhooks(options).reconciler(JobReconciler::new(PodIntegration::new(), options.clone()))
}

/// A queue `main` of 3 CPUs on `node-1`, in which priority preempts.
pub(crate) async fn add_queue(ns: &Namespace) {
    let flavor = Flavor::new("cpu").quota("cpu", "3");
    let flavor = flavor
        .node_label(HOSTNAME, "node-1")
        .toleration("pool", "batch");
    let queue = Queue::new("main").flavor(flavor).preempt_lower_priority();
    queue.apply(ns).await.unwrap();
}

pub(crate) fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(crate) fn marks(labels: &Value, annotations: &Value) -> Value {
    json!({"metadata": {"labels": labels, "annotations": annotations}})
}

pub(crate) fn labeled(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"labels": {key: value.into()}}})
}

pub(crate) fn annotated(key: &str, value: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {key: value.into()}}})
}

/// A pod of one CPU that names no queue.
pub(crate) fn plain(name: &str) -> Value {
    let container =
        json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": "1"}}});
    let spec = json!({"restartPolicy": "Never", "containers": [container]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec})
}

pub(crate) fn single(name: &str) -> Value {
    merged(plain(name), &labeled(QUEUE_NAME, "main"))
}

/// The pod `GROUP-RANK`.
pub(crate) fn member(group: &str, size: usize, rank: usize) -> Value {
    let labels = json!({keys::GROUP_NAME: group});
    let annotations = json!({keys::GROUP_TOTAL_COUNT: size.to_string()});
    merged(
        single(&format!("{group}-{rank}")),
        &marks(&labels, &annotations),
    )
}

pub(crate) async fn create_group(ns: &Namespace, group: &str, size: usize) {
    for rank in 0..size {
        assert!(is_gated(
            &ns.create(&member(group, size, rank)).await.unwrap()
        ));
    }
}

pub(crate) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub(crate) fn is_gated(pod: &Value) -> bool {
    let mut gates = pod["spec"]["schedulingGates"]
        .as_array()
        .into_iter()
        .flatten();
    gates.any(|gate| gate["name"] == keys::ADMISSION_GATE)
}

pub(crate) fn is_released(object: &Value) -> bool {
    object["metadata"]["finalizers"].is_null()
}

pub(crate) fn is_running(pod: &Value) -> bool {
    pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
}

pub(crate) async fn members(
    ns: &Namespace,
    group: &str,
    accept: impl FnMut(&[Value]) -> bool,
) -> Vec<Value> {
    let selector = format!("{}={group}", keys::GROUP_NAME);
    ns.wait_for_list("v1", "Pod", &selector, accept)
        .await
        .unwrap()
}

/// Waits until `count` members run, and returns those.
pub(crate) async fn running(ns: &Namespace, group: &str, count: usize) -> Vec<Value> {
    let enough = |pods: &[Value]| pods.iter().filter(|pod| is_running(pod)).count() == count;
    members(ns, group, enough)
        .await
        .into_iter()
        .filter(is_running)
        .collect()
}

/// Waits until a condition of a Workload has this status.
pub(crate) async fn workload(ns: &Namespace, name: &str, type_: &str, status: &str) -> Value {
    let accept = |workload: &Value| condition(workload, type_)["status"] == status;
    ns.wait_for(API_VERSION, "Workload", name, accept)
        .await
        .unwrap()
}

/// Lets a running group succeed, and waits until neither its pods nor its Workload are held.
pub(crate) async fn finish(ns: &Namespace, group: &str, size: usize) {
    for pod in running(ns, group, size).await {
        ns.set_pod(name(&pod), Behavior::Succeed).await.unwrap();
    }
    let finished = workload(ns, group, "Finished", "True").await;
    assert_eq!(condition(&finished, "Finished")["reason"], "Succeeded");
    members(ns, group, |pods| pods.iter().all(is_released)).await;
    ns.wait_for(API_VERSION, "Workload", group, is_released)
        .await
        .unwrap();
}
