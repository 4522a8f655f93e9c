//! Today's `operator` example on what the release stored in mid-flight.
//!
//! Each fixture has one object a line, as `cargo run -p workload-benches --bin capture` read them
//! from a cluster with the released operator and Kueue v0.17.0.
#![allow(clippy::unwrap_used, clippy::panic)]

use std::time::Duration;

use serde_json::{Value, json};
use tokio::process::{Child, Command};
use workload_testkit::kueue::{API_VERSION, stand_in_crds};
use workload_testkit::{
    Behavior, ControlPlane, Namespace, Pods, Scope, condition, eventually, stand_in_crd,
};

const OPERATOR: &str = "upgraded";

/// A cluster in which only the operator acts, so that every change is its doing.
struct Upgrade {
    /// First, so that it ends before its API server.
    _operator: Child,
    plane: ControlPlane,
    ns: Namespace,
    stored: Vec<Value>,
}

impl Upgrade {
    async fn of(fixture: &str, integrations: &str, kinds: &[(&str, &str)]) -> Self {
        let crds = kinds.iter().map(|(api_version, kind)| {
            let crd = stand_in_crd(api_version, kind, Scope::Namespaced).to_string();
            serde_json::from_str(&crd.replace("clusterinfos", "clusterinfo")).unwrap()
        });
        // The release let some of these groups run beyond their charge.
        let plane = ControlPlane::builder()
            .api_server_only()
            .without_quota_audit();
        let plane = plane
            .crds(stand_in_crds())
            .crds(crds)
            .start()
            .await
            .unwrap();
        plane.kubelets().run(Pods::all(), Behavior::Manual);
        let (ns, stored) = restore(&plane, fixture).await;

        let tests = std::env::current_exe().unwrap();
        let operator = Command::new(tests.ancestors().nth(2).unwrap().join("examples/operator"))
            .args(["--integrations", integrations])
            .env(
                "KUBECONFIG",
                plane.admin_user(OPERATOR).unwrap().kubeconfig(),
            )
            .kill_on_drop(true)
            .spawn()
            .unwrap();
        Self {
            _operator: operator,
            plane,
            ns,
            stored,
        }
    }

    /// Waits until the operator has stopped writing, and returns the objects that are gone or have
    /// another spec.
    async fn changed(&self) -> Vec<String> {
        let new_writes = || async {
            let before = self.plane.writes_by(OPERATOR)?.len();
            tokio::time::sleep(Duration::from_secs(2)).await;
            let after = self.plane.writes_by(OPERATOR);
            after.map(|writes| writes.len() - before)
        };
        eventually("the operator to settle", new_writes, |count| *count == 0)
            .await
            .unwrap();
        let mut changed = Vec::new();
        for old in &self.stored {
            let text = |pointer| old.pointer(pointer).unwrap().as_str().unwrap();
            let now = self
                .ns
                .find(text("/apiVersion"), text("/kind"), text("/metadata/name"));
            let essence = |object: &Value| {
                json!([
                    object["spec"],
                    object["metadata"]["uid"],
                    object["metadata"]["deletionTimestamp"]
                ])
            };
            if now.await.unwrap().as_ref().map(essence) != Some(essence(old)) {
                changed.push(format!("{} {}", text("/kind"), text("/metadata/name")));
            }
        }
        changed
    }

    fn status_of(&self, kind: &str, name: &str) -> &Value {
        let mut all = self.stored.iter();
        &all.find(|object| object["kind"] == kind && object["metadata"]["name"] == name)
            .unwrap()["status"]
    }
}

/// Creates the objects in order. Each gets a new UID, which the later ones are then made to name.
async fn restore(plane: &ControlPlane, fixture: &str) -> (Namespace, Vec<Value>) {
    let first: Value = serde_json::from_str(fixture.lines().next().unwrap()).unwrap();
    let name = first["metadata"]["namespace"].as_str().unwrap();
    let ns = plane.in_namespace(name).unwrap();
    ns.create(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}))
        .await
        .unwrap();

    let (mut uids, mut stored) = (Vec::<[String; 2]>::new(), Vec::new());
    for line in fixture.lines() {
        let line = uids
            .iter()
            .fold(line.to_owned(), |line, [old, new]| line.replace(old, new));
        let captured: Value = serde_json::from_str(&line).unwrap();
        let mut object = captured.clone();
        let assigned = json!({"uid": null, "resourceVersion": null, "deletionTimestamp": null, "deletionGracePeriodSeconds": null});
        json_patch::merge(&mut object, &json!({"metadata": assigned}));
        if object["kind"] == "Job" {
            object["spec"]["manualSelector"] = json!(true);
        }
        let created = ns.create(&object).await.unwrap();
        if captured["status"].is_object() {
            ns.patch_status(&created, &captured["status"])
                .await
                .unwrap();
        }
        if captured["metadata"]["deletionTimestamp"].is_string() {
            ns.delete(&created).await.unwrap();
        }
        uids.push(
            [&captured, &created]
                .map(|object| object["metadata"]["uid"].as_str().unwrap().to_owned()),
        );
        stored.push(ns.refresh(&created).await.unwrap());
    }
    (ns, stored)
}

#[tokio::test]
async fn what_kueue_queued_keeps_running_or_waiting() {
    let (wrappers, kaiwo) = (
        "workload.codeflare.dev/v1beta2",
        "kaiwo.silogen.ai/v1alpha1",
    );
    let upgrade = Upgrade::of(
        include_str!("format-1/queued.jsonl"),
        "job,pod,appwrapper,appwrapper-queue,kaiwo",
        &[(wrappers, "AppWrapper"), (kaiwo, "KaiwoService")],
    )
    .await;
    let ns = &upgrade.ns;
    let is_reported = |workload: &Value| {
        let is_admitted = condition(workload, "Admitted")["status"] == "True";
        !is_admitted || condition(workload, "PodsReady")["status"] == "True"
    };
    ns.wait_for_list(API_VERSION, "Workload", "", |all| {
        all.iter().all(is_reported)
    })
    .await
    .unwrap();

    // The release held these two until they were replaced.
    assert_eq!(upgrade.changed().await, ["Pod evicted-0", "Pod evicted-1"]);
    let workloads = ns.list(API_VERSION, "Workload", "").await.unwrap();
    assert_eq!(
        workloads.len(),
        upgrade
            .stored
            .iter()
            .filter(|object| object["kind"] == "Workload")
            .count()
    );
    for workload in &workloads {
        let before = upgrade.status_of("Workload", workload["metadata"]["name"].as_str().unwrap());
        for field in ["admission", "reclaimablePods"] {
            assert_eq!(workload["status"][field], before[field], "{workload}");
        }
        assert!(condition(workload, "Finished").is_null(), "{workload}");
    }
    assert_eq!(
        ns.get(wrappers, "AppWrapper", "wrapper").await.unwrap()["status"]["phase"],
        "Running"
    );
    assert_eq!(
        ns.get(kaiwo, "KaiwoService", "service").await.unwrap()["status"]["status"],
        "RUNNING"
    );
}

#[tokio::test]
async fn what_mcad_dispatched_keeps_running_and_can_be_deleted() {
    let mcad = "workload.codeflare.dev/v1beta1";
    let kinds = [(mcad, "AppWrapper"), (mcad, "ClusterInfo")];
    let upgrade = Upgrade::of(include_str!("format-1/mcad.jsonl"), "mcad", &kinds).await;
    let ns = &upgrade.ns;
    eventually(
        "a first write",
        || async { upgrade.plane.writes_by(OPERATOR) },
        |writes| {
            writes
                .iter()
                .any(|write| write.resource.starts_with("clusterinfo"))
        },
    )
    .await
    .unwrap();

    assert_eq!(upgrade.changed().await, [""; 0]);
    for name in ["running", "waiting"] {
        let status = &ns.get(mcad, "AppWrapper", name).await.unwrap()["status"];
        let before = upgrade.status_of("AppWrapper", name);
        for field in ["state", "step", "restarts"] {
            assert_eq!(status[field], before[field], "{name}");
        }
    }
    // Its Job is still known to be its own.
    ns.delete(&ns.get(mcad, "AppWrapper", "running").await.unwrap())
        .await
        .unwrap();
    ns.wait_until_gone("batch/v1", "Job", "running")
        .await
        .unwrap();
}
