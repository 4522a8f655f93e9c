//! A cluster that serves only v1beta1, under Kueue's own schema. The test plays the scheduler.

use kube::core::Request;
use kube::core::params::{Patch, PatchParams};
use serde_json::{Value, json};
use workload_core::kueue::{JobKind, KueueVersion, Options};
use workload_core::manifest;
use workload_testkit::{ControlPlane, Scope, stand_in_crd};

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

async fn admit(bench: &Bench, name: &str, conditions: &[(&str, &str)]) {
    let conditions: Vec<_> = conditions
        .iter()
        .map(|(type_, reason)| json!({"type": type_, "status": "True", "reason": reason, "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"}))
        .collect();
    let assignment = json!({"name": "main", "count": 1, "flavors": {"cpu": "spot"}});
    let admission = json!({"clusterQueue": "all", "podSetAssignments": [assignment]});
    let body = json!({"apiVersion": V1BETA1, "kind": "Workload", "status": {"admission": admission, "conditions": conditions}});
    let workloads = Request::new(format!(
        "/apis/{V1BETA1}/namespaces/{}/workloads",
        bench.ns.name()
    ));
    let manager = PatchParams::apply("kueue-admission").force();
    let request = workloads.patch_subresource("status", name, &manager, &Patch::Apply(body));
    bench
        .plane
        .client()
        .unwrap()
        .request_text(request.unwrap())
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Go to fetch the definitions"]
async fn a_job_without_a_priority_class_starts_and_gives_its_quota_back() {
    let crds = [
        workload_crd(),
        stand_in_crd(V1BETA1, "ResourceFlavor", Scope::Cluster),
    ];
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds(crds)
        .shared()
        .await
        .unwrap();
    let options = Options::new().kueue_version(KueueVersion::V1Beta1);
    let bench = Bench::on(plane, queueing(JobKind::batch(), options)).await;
    bench
        .create(
            &json!({"apiVersion": V1BETA1, "kind": "ResourceFlavor", "metadata": {"name": "spot"}}),
        )
        .await;

    let job = bench.create(&job("old", 1)).await;
    let found = bench
        .ns
        .wait_for_list(V1BETA1, "Workload", "", |found| found.len() == 1);
    let workload = found.await.unwrap().remove(0);
    let name = workload["metadata"]["name"].as_str().unwrap();
    let conditions = [
        ("QuotaReserved", "QuotaReserved"),
        ("Admitted", "Admitted"),
        ("Evicted", "Preempted"),
    ];
    admit(&bench, name, &conditions[..2]).await;
    bench.until(&job, is_running).await;

    admit(&bench, name, &conditions).await;
    let released = bench
        .until(&workload, |workload| {
            workload["status"]["admission"].is_null()
        })
        .await;
    assert_eq!(condition(&released, "Requeued")["status"], "True");
    assert!(released["status"]["accumulatedPastExexcutionTimeSeconds"].as_i64() > Some(0));
}
