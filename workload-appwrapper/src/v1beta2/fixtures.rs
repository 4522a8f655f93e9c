//! Objects for the unit tests.

use serde_json::{Value, json};

use super::AppWrapper;

pub(super) fn pod_template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "trainer:1"}]}})
}

pub(super) fn object(api_version: &str, kind: &str, spec: Value) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}});
    object["spec"] = spec;
    object
}

pub(super) fn job(name: &str, pods: i64) -> Value {
    let mut job = object(
        "batch/v1",
        "Job",
        json!({"parallelism": pods, "template": pod_template()}),
    );
    job["metadata"]["name"] = json!(name);
    job
}

/// The wrapper `team/train` of these components, unchecked.
pub(super) fn wrapper(components: Value) -> AppWrapper {
    let mut wrapper = json!({"metadata": {"namespace": "team", "name": "train"}});
    wrapper["spec"]["components"] = components;
    serde_json::from_value(wrapper).unwrap()
}
