//! The quota audit, fed by a real control plane. The test plays Kueue and the integration.

use serde_json::{Value, json};
use workload_testkit::kueue::{API_VERSION, stand_in_crds};
use workload_testkit::quota::Rule;
use workload_testkit::{ControlPlane, Error, Namespace, Pods, Termination};

use crate::{holds, job};

/// A Job that runs one pod, and its admitted Workload.
async fn running() -> (&'static ControlPlane, Namespace, Value, Value) {
    let plane = ControlPlane::builder().crds(stand_in_crds());
    let plane = plane.shared().await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let mut job = job("train");
    job["spec"]["suspend"] = json!(true);
    let job = ns.create(&job).await.unwrap();
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": job["metadata"]["uid"], "controller": true});
    let workload = json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": {"name": "train", "ownerReferences": [owner]},
        "spec": {"podSets": [{"name": "main", "count": 1, "template": job["spec"]["template"]}]},
    });
    ns.admit(&ns.create(&workload).await.unwrap())
        .await
        .unwrap();
    let template = json!({"metadata": {"annotations": {"kueue.x-k8s.io/workload": "train"}}});
    let start = json!({"spec": {"suspend": false, "template": template}});
    ns.patch(&job, &start).await.unwrap();
    let is_ready = |pods: &[Value]| pods.iter().any(holds("Ready"));
    ns.wait_for_list("v1", "Pod", "", is_ready).await.unwrap();
    (plane, ns, job, workload)
}

async fn suspend(ns: &Namespace, job: &Value, until: impl FnMut(&[Value]) -> bool) {
    ns.patch(job, &json!({"spec": {"suspend": true}}))
        .await
        .unwrap();
    ns.wait_for_list("v1", "Pod", "", until).await.unwrap();
}

#[tokio::test]
async fn quota_that_is_released_after_the_pods_passes() {
    let (_, ns, job, workload) = running().await;
    suspend(&ns, &job, <[Value]>::is_empty).await;
    ns.patch_status(&workload, &json!({"conditions": []}))
        .await
        .unwrap();
    ns.audit_quota().await.unwrap();
}

#[tokio::test]
async fn quota_that_is_released_under_a_terminating_pod_fails_the_next_wait() {
    let (plane, ns, job, workload) = running().await;
    let pods = Pods::in_namespace(ns.name());
    plane.kubelets().terminate(pods.clone(), Termination::Never);
    suspend(&ns, &job, |pods| {
        pods[0]["metadata"]["deletionTimestamp"].is_string()
    })
    .await;
    ns.patch_status(&workload, &json!({"conditions": []}))
        .await
        .unwrap();
    plane.kubelets().terminate(pods, Termination::Immediate);

    let wait = || ns.wait_for_list("v1", "Pod", "", <[Value]>::is_empty);
    let outcome = wait().await;
    assert!(
        matches!(&outcome, Err(Error::Quota(breach)) if breach.rule == Rule::PodsAreCharged),
        "{outcome:?}"
    );
    ns.skip_quota_audit();
    wait().await.unwrap();
}
