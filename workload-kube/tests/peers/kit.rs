//! The test kit's own handling of controllers.

use std::collections::BTreeSet;
use std::fs;

use serde_json::{Value, json};
use workload_testkit::peers::{Controller, Peer};
use workload_testkit::{ControlPlane, Namespace};

/// The addresses that a process listens on, as Linux prints them.
fn listeners(peer: &Peer) -> Vec<String> {
    let process = format!("/proc/{}", peer.pid().unwrap());
    let files = fs::read_dir(format!("{process}/fd")).unwrap();
    let targets = files.filter_map(|file| fs::read_link(file.ok()?.path()).ok());
    let open: BTreeSet<_> = targets.map(|path| path.display().to_string()).collect();
    // A kernel without IPv6 has no second table.
    let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("{process}/net/{table}")));
    let rows = tables.iter().flatten().flat_map(|table| table.lines());
    rows.map(|row| row.split_whitespace().collect::<Vec<_>>())
        .filter(|row| row[3] == "0A" && open.contains(&format!("socket:[{}]", row[9])))
        .map(|row| row[1].to_owned())
        .collect()
}

async fn start(controller: Controller, ports: usize) -> (Peer, Namespace) {
    let plane = ControlPlane::builder()
        .api_server_only()
        .start()
        .await
        .unwrap();
    let peer = controller.start(&plane).await.unwrap();
    let addresses = listeners(&peer);
    assert_eq!(addresses.len(), ports, "{addresses:?}");
    let on_loopback = |address: &String| address.starts_with("0100007F:");
    assert!(addresses.iter().all(on_loopback), "{addresses:?}");
    (peer, plane.namespace().await.unwrap())
}

#[tokio::test]
async fn kuberay_listens_on_loopback_only() {
    let (peer, _ns) = start(Controller::KubeRay, 1).await;
    peer.ray_dashboard().unwrap();
}

#[tokio::test]
async fn kubeflow_listens_on_loopback_only() {
    let (peer, _ns) = start(Controller::TrainingOperator, 1).await;
    peer.ray_dashboard().unwrap_err();
}

#[tokio::test]
async fn jobset_listens_on_loopback_only() {
    let (_peer, ns) = start(Controller::JobSet, 2).await;
    let set = json!({"apiVersion": "jobset.x-k8s.io/v1alpha2", "kind": "JobSet", "metadata": {"name": "s"}, "spec": {}});
    let defaulted = ns.dry_run(&set).await.unwrap();
    assert_eq!(defaulted["spec"]["successPolicy"]["operator"], "All");
}

#[tokio::test]
async fn leader_worker_set_listens_on_loopback_only() {
    start(Controller::LeaderWorkerSet, 2).await;
}

#[tokio::test]
async fn appwrapper_can_be_stopped_and_restarted_with_its_webhooks() {
    let (peer, ns) = start(Controller::AppWrapper, 2).await;
    let spec = json!({"containers": [{"name": "main", "image": "app"}]});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": spec});
    let wrapper = json!({
        "apiVersion": "workload.codeflare.dev/v1beta2",
        "kind": "AppWrapper",
        "metadata": {"name": "w"},
        "spec": {"components": [{"template": pod}]},
    });
    let is_labelled = |wrapper: Value| wrapper["metadata"]["labels"].is_object();
    assert!(is_labelled(ns.dry_run(&wrapper).await.unwrap()));

    peer.stop().await.unwrap();
    assert_eq!(peer.pid(), None);
    assert!(!is_labelled(ns.create(&wrapper).await.unwrap()));

    peer.restart().await.unwrap();
    ns.wait_for("v1", "Pod", "p", |_| true).await.unwrap();
    let mut second = wrapper;
    second["metadata"]["name"] = json!("second");
    assert!(is_labelled(ns.dry_run(&second).await.unwrap()));
}
