//! Objects that the operator cannot read, of a kind whose CRD accepts anything.

use anyhow::Result;
use kube::api::PostParams;
use kube::core::Request;
use serde_json::{Value, json};
use workload_benches::jobs::{QUEUE, pod_spec};
use workload_benches::operator::HOME;
use workload_core::kueue::keys::{PRIORITY_CLASS, QUEUE_NAME};
use workload_testkit::{ControlPlane, Namespace, Scope, eventually, stand_in_crd};

use crate::load::{self, URGENT};

const API: &str = "example.com/v1";
const KIND: &str = "Sweep";
pub(crate) const DESCRIPTION: &str = "
apiVersion: example.com/v1
kind: Sweep
plural: sweeps
suspend: spec.suspend
podSets:
  - template: spec.template
    count: [{path: spec.size}]
active: {field: status.running}
succeeded: {field: status.succeeded}
";
/// Deeper than `serde_json` reads, and well within what the API server stores.
const DEPTH: usize = 500;

pub(crate) fn crd() -> Value {
    stand_in_crd(API, KIND, Scope::Namespaced)
}

/// Adds two, which stay to the end. Each must be reported, and a sound one must still run.
pub(crate) async fn add(plane: &ControlPlane, namespace: &Namespace) -> Result<()> {
    // The webhooks would refuse them anywhere else.
    let (home, client) = (plane.in_namespace(HOME)?, plane.client()?);
    let sweeps = Request::new(format!("/apis/{API}/namespaces/{HOME}/sweeps"));
    let nested = ["[".repeat(DEPTH), "]".repeat(DEPTH)].concat();
    for (name, size) in [("mistyped", r#"{"of":"many"}"#), ("nested", &nested)] {
        let text = sweep(name, "SIZE").to_string().replace(r#""SIZE""#, size);
        let request = sweeps.create(&PostParams::default(), text.into_bytes())?;
        client.request_text(request).await?;
        let warns =
            |event: &Value| event["type"] == "Warning" && event["involvedObject"]["name"] == name;
        (home.wait_for_list("v1", "Event", "", |events| events.iter().any(warns))).await?;
    }

    let sound = sweep("sound", 1);
    load::create(namespace, &sound).await?;
    let is_started = |sweep: &Value| sweep["spec"]["suspend"] == false;
    namespace.wait_for(API, KIND, "sound", is_started).await?;
    let success = json!({"succeeded": 1});
    let finish = || namespace.patch_status(&sound, &success);
    eventually("a Sweep to finish", finish, |_| true).await?;
    Ok(())
}

fn sweep(name: &str, size: impl Into<Value>) -> Value {
    json!({
        "apiVersion": API,
        "kind": KIND,
        "metadata": {"name": name, "labels": {QUEUE_NAME: QUEUE, PRIORITY_CLASS: URGENT}},
        "spec": {"suspend": true, "size": size.into(), "template": {"spec": pod_spec()}},
    })
}
