//! A queued RayService, beside the KubeRay that can suspend one and the one that cannot.

use serde_json::{Value, json};
use workload_testkit::peers::Controller;
use workload_testkit::{RunningOperator, eventually};

use crate::bench::{Bench, known};
use crate::objects::{holds, queued, template};

const RAY: &str = "ray.io/v1";

async fn submit(controller: Controller) -> (Bench, RunningOperator, Value) {
    let bench = Bench::new(controller).await;
    let kinds = [known(RAY, "RayService"), known(RAY, "RayCluster")];
    let operator = bench.operator(&kinds).await;
    let workers = json!({"groupName": "workers", "replicas": 2, "template": template("ray")});
    let spec = json!({
        "serveConfigV2": "applications: [{name: app, import_path: 'app:main'}]",
        "rayClusterConfig": {"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": [workers]},
    });
    bench.set_queue("Hold").await;
    let service = bench.ns.create(&queued(RAY, "RayService", &spec)).await;
    let one = |clusters: &[Value]| clusters.len() == 1;
    bench
        .ns
        .wait_for_list(RAY, "RayCluster", "", one)
        .await
        .unwrap();
    bench.set_queue("None").await;
    (bench, operator, service.unwrap())
}

/// Simulated pods are no Service's endpoints, so the service never reports that it is ready.
async fn serves(bench: &Bench, service: &Value) {
    bench
        .pods_are_as_charged(&bench.workload(holds("Admitted")).await, 3)
        .await;
    let is_active = |it: &Value| it["status"]["activeServiceStatus"]["rayClusterName"].is_string();
    bench.until(service, is_active).await;
}

#[tokio::test]
async fn it_is_evicted_resumed_and_edited() {
    let (bench, mut operator, service) = submit(Controller::KubeRayV1_6).await;
    serves(&bench, &service).await;
    bench.set_queue("HoldAndDrain").await;
    bench.released().await;
    bench.set_queue("None").await;
    serves(&bench, &service).await;

    let edit = |suspend: bool| json!({"spec": {"rayClusterConfig": {"rayVersion": "2.50.0", "suspend": suspend}}});
    let refusal = bench.ns.patch(&service, &edit(false)).await.unwrap_err();
    assert!(
        refusal.to_string().contains("new pods would start"),
        "{refusal}"
    );
    bench.ns.patch(&service, &edit(true)).await.unwrap();
    let is_resumed =
        |it: &Value| it["spec"]["rayVersion"] == "2.50.0" && it["spec"]["suspend"] == false;
    let resumed = bench.ns.wait_for_list(
        RAY,
        "RayCluster",
        "",
        |all| matches!(all, [one] if is_resumed(one)),
    );
    resumed.await.unwrap();
    serves(&bench, &service).await;

    bench.delete(&service).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn kuberay_v1_5_never_starts_it() {
    let (bench, _operator, service) = submit(Controller::KubeRay).await;
    let is_resumed = |it: &Value| it["spec"]["rayClusterConfig"]["suspend"] == false;
    bench.until(&service, is_resumed).await;

    let attempts = || async {
        let log = bench.peer.log();
        let failures = log
            .lines()
            .filter(|line| line.contains("found 0 head") && line.contains(bench.ns.name()));
        workload_testkit::Result::<_>::Ok(failures.count())
    };
    let before = attempts().await.unwrap();
    eventually("KubeRay to try again", attempts, |count| {
        *count > before + 1
    })
    .await
    .unwrap();
    let clusters = bench.ns.list(RAY, "RayCluster", "").await.unwrap();
    assert!(
        matches!(&clusters[..], [only] if only["spec"]["suspend"] == true),
        "{clusters:?}"
    );
}
