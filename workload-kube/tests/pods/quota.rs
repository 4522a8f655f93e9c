//! What is charged and what is let go, with Kueue v0.19 and Kubernetes' own controllers.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::pod::keys;
use workload_core::kueue::{JobReconciler, Options, pod::PodIntegration};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Kueue, Release};
use workload_testkit::{
    Behavior, ControlPlane, Namespace, Pods, RunningOperator, Termination, condition,
};

use crate::support::{
    add_queue, annotated, create_group, finish, is_gated, is_running, labeled, member, members,
    merged, operator, running, single, workload,
};

async fn start_with(
    build: fn() -> Operator,
) -> (&'static ControlPlane, Namespace, RunningOperator) {
    let kueue = Kueue::builder().release(Release::V0_19);
    let plane = kueue.shared(ControlPlane::builder()).await.unwrap().plane();
    let ns = plane.namespace().await.unwrap();
    add_queue(&ns).await;
    let name = ns.name().to_owned();
    let ours = plane.run_operator(move || build().namespace(&name)).await;
    (plane, ns, ours.unwrap())
}

async fn start() -> (&'static ControlPlane, Namespace, RunningOperator) {
    start_with(|| operator(&Options::new())).await
}

fn requesting(cpu: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}}]}})
}

/// Two pods of the group `db`, with this annotation set to true.
fn stateful_set(policy: &str, annotation: &str) -> Value {
    let mut pod = merged(member("db", 2, 0), &annotated(annotation, "true"));
    pod["spec"]["restartPolicy"] = json!("Always");
    let (labels, annotations) = (&pod["metadata"]["labels"], &pod["metadata"]["annotations"]);
    let template =
        json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod["spec"]});
    let spec = json!({"replicas": 2, "podManagementPolicy": policy, "selector": {"matchLabels": labels}, "template": template});
    json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": {"name": "db"}, "spec": spec})
}

async fn set_active(ns: &Namespace, workload: &Value, active: bool) {
    ns.patch(workload, &json!({"spec": {"active": active}}))
        .await
        .unwrap();
}

fn exit_cleanly(plane: &ControlPlane, ns: &Namespace) {
    let exit = Termination::Exit(Duration::from_secs(2), 0);
    plane
        .kubelets()
        .terminate(Pods::in_namespace(ns.name()), exit);
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_group_that_an_annotation_names_has_18_roles_and_waits_at_its_gate() {
    let (_, ns, _ours) = start().await;
    let (group, gate) = (
        "long".repeat(30),
        workload_core::kueue::keys::ADMISSION_GATED_BY,
    );
    let marks =
        json!({keys::GROUP_NAME: group, keys::GROUP_TOTAL_COUNT: "18", gate: "example.com/review"});
    let mut pods = Vec::new();
    for rank in 1..=18 {
        let pod = merged(
            single(&format!("pod-{rank}")),
            &requesting(&format!("{rank}m")),
        );
        pods.push(
            ns.create(&merged(pod, &json!({"metadata": {"annotations": marks}})))
                .await
                .unwrap(),
        );
    }
    let gated = workload(&ns, &group, "QuotaReserved", "False").await;
    assert_eq!(
        condition(&gated, "QuotaReserved")["reason"],
        "AdmissionGated"
    );
    assert_eq!(gated["spec"]["podSets"].as_array().unwrap().len(), 18);

    for pod in &pods {
        ns.patch(pod, &annotated(gate, Value::Null)).await.unwrap();
    }
    workload(&ns, &group, "PodsReady", "True").await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn each_member_is_charged_its_own_size() {
    let (_, ns, _ours) = start().await;
    let pod_level = |cpu| json!({"spec": {"resources": {"requests": {"cpu": cpu}}, "containers": [{"name": "main", "image": "app"}]}});
    let named = |cpu| merged(requesting(cpu), &annotated(keys::ROLE_HASH, "worker"));
    let sizes = [
        pod_level("100m"),
        pod_level("1600m"),
        named("100m"),
        named("800m"),
    ];
    for (rank, size) in sizes.iter().enumerate() {
        ns.create(&merged(member("mixed", 4, rank), size))
            .await
            .unwrap();
    }
    let admitted = workload(&ns, "mixed", "PodsReady", "True").await;
    let assignments = admitted["status"]["admission"]["podSetAssignments"]
        .as_array()
        .unwrap();
    let mut usage: Vec<_> = assignments
        .iter()
        .map(|set| set["resourceUsage"]["cpu"].as_str().unwrap())
        .collect();
    usage.sort_unstable();
    assert_eq!(usage, ["100m", "100m", "1600m", "800m"]);

    // A replacement takes the place that has its size, and one that fits none stays gated.
    ns.set_pod("mixed-3", Behavior::Fail(1)).await.unwrap();
    workload(&ns, "mixed", keys::WAITING_FOR_REPLACEMENT_PODS, "True").await;
    let oversized = ns
        .create(&merged(member("mixed", 4, 4), &named("900m")))
        .await
        .unwrap();
    ns.create(&merged(member("mixed", 4, 5), &named("800m")))
        .await
        .unwrap();
    ns.wait_for("v1", "Pod", "mixed-5", is_running)
        .await
        .unwrap();
    assert!(is_gated(&ns.refresh(&oversized).await.unwrap()));
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_fast_admission_group_that_has_had_to_wait_is_admitted() {
    let (_, ns, _ours) = start().await;
    create_group(&ns, "first", 3).await;
    running(&ns, "first", 3).await;
    ns.create(&stateful_set("OrderedReady", keys::GROUP_FAST_ADMISSION))
        .await
        .unwrap();
    workload(&ns, "db", "QuotaReserved", "False").await;
    finish(&ns, "first", 3).await;
    running(&ns, "db", 2).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_stateful_set_replaces_the_pods_of_its_evicted_group() {
    let (_, ns, _ours) = start().await;
    ns.create(&stateful_set("Parallel", keys::GROUP_SERVING))
        .await
        .unwrap();
    running(&ns, "db", 2).await;
    let first = workload(&ns, "db", "Admitted", "True").await;
    set_active(&ns, &first, false).await;
    members(&ns, "db", |pods| {
        pods.len() == 2 && pods.iter().all(is_gated)
    })
    .await;

    let waiting = workload(&ns, "db", "QuotaReserved", "False").await;
    assert_eq!(waiting["metadata"]["uid"], first["metadata"]["uid"]);
    set_active(&ns, &waiting, true).await;
    running(&ns, "db", 2).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_evicted_group_that_exits_with_0_runs_again() {
    let (plane, ns, _ours) = start().await;
    exit_cleanly(plane, &ns);
    create_group(&ns, "train", 2).await;
    running(&ns, "train", 2).await;
    let first = workload(&ns, "train", "Admitted", "True").await;
    set_active(&ns, &first, false).await;
    members(&ns, "train", <[Value]>::is_empty).await;

    let waiting = workload(&ns, "train", "QuotaReserved", "False").await;
    assert_eq!(waiting["metadata"]["uid"], first["metadata"]["uid"]);
    assert!(condition(&waiting, "Finished").is_null(), "{waiting}");
    set_active(&ns, &waiting, true).await;
    create_group(&ns, "train", 2).await;
    finish(&ns, "train", 2).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_group_whose_pods_are_deleted_has_not_succeeded_and_leaves_nothing() {
    let (plane, ns, _ours) = start().await;
    exit_cleanly(plane, &ns);
    create_group(&ns, "train", 2).await;
    for pod in running(&ns, "train", 2).await {
        ns.delete(&pod).await.unwrap();
    }
    let vacant = workload(&ns, "train", keys::WAITING_FOR_REPLACEMENT_PODS, "True").await;
    assert!(
        condition(&vacant, "Finished").is_null() && vacant["status"]["reclaimablePods"].is_null(),
        "{vacant}"
    );
    members(&ns, "train", <[Value]>::is_empty).await;
    ns.wait_until_gone(API_VERSION, "Workload", "train")
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_namespace_with_a_waiting_and_a_running_group_finishes_deleting() {
    let (plane, ns, _ours) = start().await;
    create_group(&ns, "running", 3).await;
    running(&ns, "running", 3).await;
    ns.set_pod("running-0", Behavior::Succeed).await.unwrap();
    create_group(&ns, "waiting", 3).await;
    workload(&ns, "waiting", "QuotaReserved", "False").await;

    ns.delete(&ns.get("v1", "Namespace", ns.name()).await.unwrap())
        .await
        .unwrap();
    let outside = plane.in_namespace("default").unwrap();
    outside
        .wait_until_gone("v1", "Namespace", ns.name())
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn the_managed_label_cannot_be_removed_and_is_put_back_if_it_was() {
    let unlabel = labeled(keys::MANAGED, Value::Null);
    let (_, ns, _ours) = start().await;
    let pod = ns.create(&single("solo")).await.unwrap();
    let refused = ns.patch(&pod, &unlabel).await.unwrap_err();
    assert!(
        refused
            .status()
            .unwrap()
            .message
            .contains("cannot be removed"),
        "{refused}"
    );

    let unguarded =
        || Operator::new().reconciler(JobReconciler::new(PodIntegration::new(), Options::new()));
    let (_, ns, _ours) = start_with(unguarded).await;
    let gated = json!({"metadata": {"finalizers": [keys::MANAGED]}, "spec": {"schedulingGates": [{"name": keys::ADMISSION_GATE}]}});
    ns.create(&merged(single("solo"), &gated)).await.unwrap();
    let started = ns.wait_for("v1", "Pod", "solo", is_running).await.unwrap();
    assert_eq!(started["metadata"]["labels"][keys::MANAGED], keys::TRUE);
    ns.delete(&started).await.unwrap();
    ns.wait_until_gone("v1", "Pod", "solo").await.unwrap();
}
