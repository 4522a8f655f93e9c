//! A cluster that serves only v1beta1, under Kueue's own schema. The test plays the scheduler.

use serde_json::{Value, json};
use workload_core::kueue::{JobKind, KueueVersion, Options};
use workload_core::manifest;
use workload_testkit::ControlPlane;

use crate::definitions::module_dir;
use crate::support::{Bench, condition, is_running, job, queueing};

const V1BETA1: &str = "kueue.x-k8s.io/v1beta1";

fn workload_crd() -> Value {
    let file = "config/components/crd/bases/kueue.x-k8s.io_workloads.yaml";
    let mut crd = manifest::read(module_dir("sigs.k8s.io/kueue").join(file))
        .unwrap()
        .remove(0);
    let versions = crd["spec"]["versions"].as_array_mut().unwrap();
    versions.retain(|version| version["name"] == "v1beta1");
    versions[0]["storage"] = json!(true);
    crd
}

#[tokio::test]
#[ignore = "needs Go to fetch the definitions"]
async fn a_job_without_a_priority_class_starts_and_gives_its_quota_back() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds([workload_crd()])
        .shared()
        .await
        .unwrap();
    let options = Options::new().kueue_version(KueueVersion::V1Beta1);
    let bench = Bench::on(plane, queueing(JobKind::batch(), options)).await;

    let job = bench.create(&job("old", 1)).await;
    let found = bench
        .ns
        .wait_for_list(V1BETA1, "Workload", "", |found| found.len() == 1);
    let workload = found.await.unwrap().remove(0);
    let mut admitted = bench.ns.admit(&workload).await.unwrap();
    bench.until(&job, is_running).await;

    let conditions = admitted["status"]["conditions"].as_array_mut().unwrap();
    let mut evicted = conditions[0].clone();
    (evicted["type"], evicted["reason"]) = (json!("Evicted"), json!("Preempted"));
    evicted["status"] = json!("True");
    conditions.push(evicted);
    bench
        .ns
        .patch_status(&workload, &json!({"conditions": conditions}))
        .await
        .unwrap();
    let released = bench
        .until(&workload, |workload| {
            workload["status"]["admission"].is_null()
        })
        .await;
    assert_eq!(condition(&released, "Requeued")["status"], "True");
    assert!(released["status"]["accumulatedPastExexcutionTimeSeconds"].is_i64());
}
