//! Making and reading objects.

use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_core::resources::{PodRequests, ResourceList};
use workload_core::session::{GenericRuntime, Session};
use workload_testkit::condition;

/// It asks for less memory than the init containers that controllers add.
pub(crate) fn template(container: &str) -> Value {
    let requests = json!({"cpu": "1", "memory": "1Mi"});
    let container =
        json!({"name": container, "image": "app:1", "resources": {"requests": requests}});
    json!({"spec": {"restartPolicy": "Never", "terminationGracePeriodSeconds": 3, "containers": [container]}})
}

pub(crate) fn queued(api_version: &str, kind: &str, spec: &Value) -> Value {
    let metadata = json!({"name": "work", "labels": {keys::QUEUE_NAME: "main"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

pub(crate) fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

pub(crate) fn session(object: &Value) -> GenericRuntime {
    let runtime = GenericRuntime::from_object(Session::new("demo").discoverable(), object.clone());
    runtime.infer().unwrap()
}

pub(crate) fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap()
}

pub(crate) fn holds(type_: &'static str) -> impl Fn(&Value) -> bool {
    move |object| condition(object, type_)["status"] == "True"
}

pub(crate) fn has_ended(pod: &Value) -> bool {
    matches!(
        pod["status"]["phase"].as_str(),
        Some("Succeeded" | "Failed")
    )
}

/// What a pod, or each pod of a template, requests.
pub(crate) fn requests(pod: &Value) -> ResourceList {
    PodRequests::from_spec(&pod["spec"]).unwrap().0
}
