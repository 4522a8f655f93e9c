//! Beside the real Kueue and Kubernetes' controllers, and against Kueue's own integrations.

use serde_json::{Value, json};
use workload_core::kueue::Options;
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::serving::ServingKind;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Integration, Kueue, Release};
use workload_testkit::{ControlPlane, Namespace, RunningOperator};

use super::{running_as, scaled, serving};
use crate::support::{add_queue, condition, is_running, labeled, merged, name, operator};

fn ours() -> Operator {
    operator(&Options::new())
        .queue_serving(ServingKind::Deployment, Options::new())
        .queue_serving(ServingKind::StatefulSet, Options::new())
}

async fn start() -> (Namespace, RunningOperator) {
    let kueue = Kueue::builder().release(Release::V0_19);
    let plane = kueue.shared(ControlPlane::builder()).await.unwrap().plane();
    let ns = plane.namespace().await.unwrap();
    add_queue(&ns).await;
    let name = ns.name().to_owned();
    (
        ns,
        plane
            .run_operator(move || ours().namespace(&name))
            .await
            .unwrap(),
    )
}

/// Waits until the object has just `count` pods, which run `image`.
async fn runs(ns: &Namespace, object: &Value, count: usize, image: &str) -> Vec<Value> {
    let is_up = |pod: &Value| is_running(pod) && pod["spec"]["containers"][0]["image"] == image;
    let all = |pods: &[Value]| pods.len() == count && pods.iter().all(is_up);
    let selector = format!("app={}", name(object));
    ns.wait_for_list("v1", "Pod", &selector, all).await.unwrap()
}

async fn workloads(ns: &Namespace, accept: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
    ns.wait_for_list(API_VERSION, "Workload", "", accept)
        .await
        .unwrap()
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_stateful_set_rolls_out_within_a_full_quota_and_is_resized_through_zero() {
    let (ns, mut operator) = start().await;
    let set = ns.create(&serving("StatefulSet", 3)).await.unwrap();
    runs(&ns, &set, 3, "app:1").await;
    let first = workloads(&ns, |all| all.len() == 1).await.remove(0);
    ns.patch(&set, &running_as("app:2", "1")).await.unwrap();
    runs(&ns, &set, 3, "app:2").await;

    for (edit, field) in [
        (scaled(2), "spec.replicas"),
        (running_as("app:2", "2"), "spec.template.spec"),
        (labeled(QUEUE_NAME, Value::Null), QUEUE_NAME),
    ] {
        let refusal = ns.patch(&set, &edit).await.unwrap_err().to_string();
        assert!(refusal.contains(field), "{refusal}");
    }

    // A rollout that begins while it has no quota starts no pod, and ends once it has.
    ns.patch(&first, &json!({"spec": {"active": false}}))
        .await
        .unwrap();
    workloads(&ns, |all| all[0]["status"]["admission"].is_null()).await;
    ns.patch(&set, &running_as("app:3", "1")).await.unwrap();
    ns.patch(&first, &json!({"spec": {"active": true}}))
        .await
        .unwrap();
    runs(&ns, &set, 3, "app:3").await;
    assert_eq!(
        ns.refresh(&first).await.unwrap()["metadata"]["uid"],
        first["metadata"]["uid"]
    );

    ns.patch(&set, &scaled(0)).await.unwrap();
    workloads(&ns, <[Value]>::is_empty).await;
    let is_empty = |set: &Value| set["status"]["replicas"] == 0;
    ns.wait_for("apps/v1", "StatefulSet", name(&set), is_empty)
        .await
        .unwrap();
    ns.patch(&set, &merged(running_as("app:4", "2"), &scaled(1)))
        .await
        .unwrap();
    runs(&ns, &set, 1, "app:4").await;

    ns.delete(&set).await.unwrap();
    workloads(&ns, |all| {
        all.iter()
            .all(|it| condition(it, "Finished")["status"] == "True")
    })
    .await;
    operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_deployment_runs_as_many_pods_as_fit_and_rolls_out() {
    let (ns, mut operator) = start().await;
    let strategy = json!({"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 1}}}});
    let deployment = ns
        .create(&merged(serving("Deployment", 4), &strategy))
        .await
        .unwrap();
    let count = |all: &[Value], status| {
        all.iter()
            .filter(|it| condition(it, "QuotaReserved")["status"] == status)
            .count()
    };
    workloads(&ns, |all| {
        (count(all, "True"), count(all, "False")) == (3, 1)
    })
    .await;

    ns.patch(&deployment, &scaled(3)).await.unwrap();
    runs(&ns, &deployment, 3, "app:1").await;
    ns.patch(&deployment, &running_as("app:2", "1"))
        .await
        .unwrap();
    runs(&ns, &deployment, 3, "app:2").await;
    let refusal = ns
        .patch(&deployment, &labeled(QUEUE_NAME, "other"))
        .await
        .unwrap_err();
    assert!(refusal.to_string().contains(QUEUE_NAME), "{refusal}");
    operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_deployment_that_fills_its_queue_rolls_out_by_default() {
    let (ns, mut operator) = start().await;
    let large = merged(serving("Deployment", 1), &running_as("app:1", "3"));
    let deployment = ns.create(&large).await.unwrap();
    runs(&ns, &deployment, 1, "app:1").await;
    ns.patch(&deployment, &running_as("app:2", "3"))
        .await
        .unwrap();
    runs(&ns, &deployment, 1, "app:2").await;
    let explains = |events: &[Value]| events.iter().any(|it| it["reason"] == "MadeRoomForRollout");
    ns.wait_for_list("v1", "Event", "", explains).await.unwrap();
    operator.stop().await.unwrap();
}

/// What an integration gives a pod.
fn marks(pod: &Value) -> Value {
    let metadata = ["labels", "annotations", "finalizers"].map(|field| &pod["metadata"][field]);
    json!([metadata, pod["spec"]])
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn both_pass_from_kueue_to_us_and_back_without_a_restart() {
    let plane = ControlPlane::start().await.unwrap();
    let admitting = || Kueue::builder().release(Release::V0_19);
    let queueing = || admitting().integrations([Integration::Deployment, Integration::StatefulSet]);
    let kueue = queueing().start(&plane).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    add_queue(&ns).await;
    let (set, deployment) = (serving("StatefulSet", 2), serving("Deployment", 1));
    let templates = async || {
        let mut found = Vec::new();
        for object in [&set, &deployment] {
            let other = merged(object.clone(), &json!({"metadata": {"name": "other"}}));
            found.push(ns.dry_run(&other).await.unwrap()["spec"].take());
        }
        found
    };
    let pods = async || {
        [
            runs(&ns, &set, 2, "app:1").await,
            runs(&ns, &deployment, 1, "app:1").await,
        ]
        .concat()
    };
    let uids = |pods: &[Value]| {
        pods.iter()
            .map(|pod| pod["metadata"]["uid"].clone())
            .collect::<Vec<_>>()
    };
    let of_set = async || {
        let mut all = ns.list(API_VERSION, "Workload", "").await.unwrap();
        all.retain(|workload| name(workload).starts_with("statefulset-"));
        let metadata = ["name", "labels", "annotations"].map(|field| &all[0]["metadata"][field]);
        json!([
            metadata,
            all[0]["metadata"]["ownerReferences"][0],
            all[0]["spec"]
        ])
    };
    // Whoever runs the integration has to start the pod's replacement.
    let replace = async |pod: &Value| {
        ns.delete(pod).await.unwrap();
        let is_new = |it: &Value| it["metadata"]["uid"] != pod["metadata"]["uid"] && is_running(it);
        ns.wait_for("v1", "Pod", name(pod), is_new).await.unwrap()
    };
    ns.create(&set).await.unwrap();
    ns.create(&deployment).await.unwrap();
    let (started, marked, workload) = (pods().await, templates().await, of_set().await);

    kueue.restart(admitting()).await.unwrap();
    let mut operator = plane.run_operator(ours).await.unwrap();
    assert_eq!(templates().await, marked);
    assert_eq!(marks(&replace(&started[0]).await), marks(&started[0]));
    assert_eq!(uids(&pods().await[1..]), uids(&started[1..]));

    ns.patch(&set, &scaled(0)).await.unwrap();
    workloads(&ns, |all| all.len() == 1).await;
    let is_empty = |set: &Value| set["status"]["replicas"] == 0;
    ns.wait_for("apps/v1", "StatefulSet", name(&set), is_empty)
        .await
        .unwrap();
    ns.patch(&set, &scaled(2)).await.unwrap();
    let remade = pods().await;
    assert_eq!(of_set().await, workload);

    operator.stop().await.unwrap();
    drop(operator);
    kueue.restart(queueing()).await.unwrap();
    replace(&remade[0]).await;
    assert_eq!(uids(&pods().await[1..]), uids(&remade[1..]));
}
