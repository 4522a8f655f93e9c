//! What Kueue v0.19 asks of an integration and v0.17 did not.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_testkit::kueue::{API_VERSION, Flavor, Kueue, Queue, Release};
use workload_testkit::{Behavior, ControlPlane, Pods, condition};

use crate::support::{Bench, batch, holds, is_running, job};

const PODS_READY_TIMEOUT: Duration = Duration::from_secs(20);

/// With a queue `main` of 4 CPUs, whichever release the other tests run with.
async fn bench() -> Bench {
    let kueue = Kueue::builder()
        .release(Release::V0_19)
        .wait_for_pods_ready(PODS_READY_TIMEOUT);
    let kueue = kueue.shared(ControlPlane::builder()).await.unwrap();
    let bench = Bench::on(kueue.plane(), batch()).await;
    let queue = Queue::new("main").flavor(Flavor::new("cpu").quota("cpu", "4"));
    queue.apply(&bench.ns).await.unwrap();
    bench
}

fn gated_by(gates: impl Into<Value>) -> Value {
    json!({"metadata": {"annotations": {keys::ADMISSION_GATED_BY: gates.into()}}})
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn only_a_job_whose_pods_are_not_ready_times_out() {
    let bench = bench().await;
    let healthy = bench.create(&job("healthy", 1)).await;
    bench.workload(&healthy, holds("PodsReady")).await;

    let pods = Pods::in_namespace(bench.ns.name()).labeled("job-name", "stuck");
    bench.plane.kubelets().run(pods, Behavior::Creating);
    let stuck = bench.create(&job("stuck", 1)).await;
    let evicted = bench.workload(&stuck, holds("Evicted")).await;
    assert_eq!(condition(&evicted, "Evicted")["reason"], "PodsReadyTimeout");

    // It was admitted first, so its time has run out too.
    let kept = bench.workload(&healthy, |_| true).await;
    assert!(
        holds("Admitted")(&kept) && !holds("Evicted")(&kept),
        "{kept}"
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_gated_job_takes_no_quota_until_its_last_gate_is_removed() {
    let bench = bench().await;
    let mut manifest = job("gated", 1);
    json_patch::merge(&mut manifest, &gated_by("example.com/a, example.com/b"));
    let job = bench.create(&manifest).await;
    let is_gated =
        |workload: &Value| condition(workload, "QuotaReserved")["reason"] == "AdmissionGated";
    let first = bench.workload(&job, is_gated).await;

    let refused = bench
        .ns
        .patch(&job, &gated_by("example.com/c"))
        .await
        .unwrap_err();
    assert!(
        refused
            .status()
            .unwrap()
            .message
            .contains("can only be removed"),
        "{refused}"
    );
    bench
        .ns
        .patch(&job, &gated_by("example.com/b"))
        .await
        .unwrap();
    let gates =
        |workload: &Value| workload["metadata"]["annotations"][keys::ADMISSION_GATED_BY].clone();
    assert!(is_gated(
        &bench
            .workload(&job, |workload| gates(workload) == "example.com/b")
            .await
    ));
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));

    let mut last = gated_by(Value::Null);
    last["spec"] = json!({"template": {"spec": {"nodeSelector": {"kubernetes.io/os": "linux"}}}});
    bench.ns.patch(&job, &last).await.unwrap();
    bench.until(&job, is_running).await;
    let admitted = bench.workload(&job, holds("Admitted")).await;
    assert_eq!(admitted["metadata"]["uid"], first["metadata"]["uid"]);
    assert_eq!(
        admitted["spec"]["podSets"][0]["template"]["spec"]["nodeSelector"],
        last["spec"]["template"]["spec"]["nodeSelector"]
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn malformed_gates_and_slice_constraints_are_refused() {
    let bench = bench().await;
    let sliced = |layers: Value| {
        let annotations = json!({keys::SLICE_CONSTRAINTS: layers.to_string()});
        json!({"spec": {"template": {"metadata": {"annotations": annotations}}}})
    };
    let layer = |topology, size| json!({"topology": topology, "size": size});
    let with = |change: &Value| {
        let mut manifest = job("marked", 4);
        json_patch::merge(&mut manifest, change);
        manifest
    };
    for (change, key) in [
        (gated_by("plain"), keys::ADMISSION_GATED_BY),
        (gated_by("a.io/x,,a.io/y"), keys::ADMISSION_GATED_BY),
        (gated_by("a.io/x, a.io/x"), keys::ADMISSION_GATED_BY),
        (
            gated_by(format!("a.io/{}", "x".repeat(59))),
            keys::ADMISSION_GATED_BY,
        ),
        (sliced(json!([])), keys::SLICE_CONSTRAINTS),
        (sliced(json!([layer("rack", 0)])), keys::SLICE_CONSTRAINTS),
        (
            sliced(json!([layer("rack", 4), layer("rack", 2)])),
            keys::SLICE_CONSTRAINTS,
        ),
        (
            sliced(json!([layer("rack", 4), layer("host", 3)])),
            keys::SLICE_CONSTRAINTS,
        ),
    ] {
        let error = bench.ns.dry_run(&with(&change)).await.unwrap_err();
        assert!(
            error.status().unwrap().message.contains(key),
            "{change}: {error}"
        );
    }

    let layers = json!([layer("rack", 4), layer("host", 2)]);
    let job = bench.create(&with(&sliced(layers.clone()))).await;
    let workload = bench.workload(&job, |_| true).await;
    let request = &workload["spec"]["podSets"][0]["topologyRequest"];
    assert_eq!(request["podsetSliceRequiredTopologyConstraints"], layers);
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_annotation_names_a_prebuilt_workload_and_wins_over_the_label() {
    let bench = bench().await;
    let name = "long".repeat(30);
    let mut manifest = job("early", 1);
    manifest["metadata"]["labels"][keys::PREBUILT_WORKLOAD] = json!("other");
    manifest["metadata"]["annotations"] = json!({keys::PREBUILT_WORKLOAD: name});
    let early = bench.create(&manifest).await;

    let sets = json!([{"name": "main", "count": 1, "template": early["spec"]["template"]}]);
    let spec = json!({"queueName": "main", "podSets": sets});
    let prebuilt = json!({"apiVersion": API_VERSION, "kind": "Workload", "metadata": {"name": name}, "spec": spec});
    bench.create(&prebuilt).await;
    bench.until(&early, is_running).await;
    assert_eq!(
        bench.workload(&early, |_| true).await["metadata"]["name"],
        name
    );
}
