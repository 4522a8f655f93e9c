//! The test kit against the real programs that it runs.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

mod access;
mod crds;
mod kubelets;
mod kueue;
mod lifecycle;
mod model;
mod objects;
#[cfg(target_os = "linux")]
mod processes;
mod quantities;
mod quota;

use serde_json::{Value, json};
use workload_testkit::{
    ControlPlane, ControlPlaneBuilder, Namespace, Scope, condition, stand_in_crd,
};

fn options() -> ControlPlaneBuilder {
    ControlPlane::builder().crds([stand_in_crd("example.com/v1", "Owner", Scope::Namespaced)])
}

async fn shared() -> (&'static ControlPlane, Namespace) {
    let plane = options().shared().await.unwrap();
    (plane, plane.namespace().await.unwrap())
}

fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "labels": {"app": name}},
        "spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "main", "image": "app:1", "resources": {"requests": {"cpu": "1"}}}],
        },
    })
}

fn job(name: &str) -> Value {
    json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": name},
        "spec": {"template": {"spec": pod(name)["spec"]}},
    })
}

fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": {"a": "1"}})
}

fn holds(name: &str) -> impl Fn(&Value) -> bool {
    move |object| condition(object, name)["status"] == "True"
}

async fn wait_for_pod(ns: &Namespace, name: &str, accept: impl FnMut(&Value) -> bool) -> Value {
    ns.wait_for("v1", "Pod", name, accept).await.unwrap()
}
