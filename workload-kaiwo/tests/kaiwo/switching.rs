//! Switching from Kaiwo's own operator and back, on a real API server that fills in its defaults.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};
use workload_kaiwo::{KaiwoReconciler, KaiwoService};
use workload_kube::operator::Operator;
use workload_testkit::{ControlPlane, Node, kueue};

use crate::original;
use crate::support::*;

/// Runs the guide's commands for switching back.
async fn switch_back(plane: &ControlPlane) {
    let guide = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs/kaiwo.md");
    let guide = std::fs::read_to_string(guide).unwrap();
    let (_, section) = guide.split_once("## Switching").unwrap();
    let (_, script) = section.split_once("```sh\n").unwrap();
    let (script, _) = script.split_once("```").unwrap();

    let kubectl = plane.kubectl().await.unwrap();
    let settings = kubectl
        .get_envs()
        .filter_map(|(name, value)| Some((name, value?)));
    let done = Command::new("sh")
        .arg("-ec")
        .arg(format!("kubectl() {{ \"$0\" \"$@\"; }}\n{script}"))
        .arg(kubectl.get_program())
        .envs(settings)
        .output()
        .unwrap();
    assert!(done.status.success(), "{done:?}");
}

#[tokio::test]
async fn a_switch_applies_only_real_edits_and_the_guide_leads_back() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .nodes([Node::new("a").capacity(GPU, "8")])
        .crds([KaiwoService::crd().to_json()])
        .crds(kueue::stand_in_crds());
    let plane = plane.start().await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let queue = json!({"apiVersion": kueue::API_VERSION, "kind": "ClusterQueue", "metadata": {"name": "kaiwo"}});
    ns.apply(&queue).await.unwrap();

    let from_field =
        json!([{"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}}]);
    let edits = [
        ("unedited", json!({})),
        ("harmless", json!({"version": "2"})),
        ("edited", json!({"image": "app:2"})),
    ];
    let mut children = Vec::new();
    for (name, change) in &edits {
        let manifest = service(name, json!({"gpus": 1, "env": from_field}));
        let stored = ns.create(&manifest).await.unwrap();
        children.push(ns.create(&original::child(&stored)).await.unwrap());
        ns.patch_status(&stored, &original::running_status())
            .await
            .unwrap();
        edit(&ns, name, change.clone()).await;
    }
    let ended = ns.create(&service("ended", json!({}))).await.unwrap();
    let status = merged(original::running_status(), json!({"status": "TERMINATED"}));
    let ended = ns.patch_status(&ended, &status).await.unwrap();

    let ours = || Operator::new().reconciler(KaiwoReconciler::new());
    let mut operator = plane.run_operator(ours).await.unwrap();
    for ((name, _), before) in edits.iter().zip(&children) {
        let is_taken = |child: &Value| {
            child["metadata"]["annotations"]["kaiwo.silogen.ai/spec-hash"].is_string()
        };
        let after = ns
            .wait_for("apps/v1", "Deployment", name, is_taken)
            .await
            .unwrap();
        if *name == "edited" {
            assert_eq!(image(&after["spec"]["template"]), "app:2");
        } else {
            assert_eq!(after["spec"], before["spec"]);
        }
        assert!(!original::would_create_children(
            &until(&ns, name, "PENDING").await
        ));
    }

    operator.stop().await.unwrap();
    switch_back(&plane).await;
    for (name, _) in edits {
        let service = until(&ns, name, "PENDING").await;
        assert!(original::would_create_children(&service));
        assert_eq!(service["status"]["startTime"], status["startTime"]);
    }
    assert_eq!(ns.refresh(&ended).await.unwrap(), ended);
}
