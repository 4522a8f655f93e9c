//! The pod webhooks, called by a real API server.

use serde_json::{Value, json};
use workload_core::kueue::Options;
use workload_core::kueue::keys::{
    MAX_EXECUTION_TIME, PREBUILT_WORKLOAD, QUEUE_NAME, SLICE_SIZE, TOPOLOGY_GATE,
};
use workload_core::kueue::pod::PodWebhook;
use workload_core::kueue::pod::keys::{
    self, GROUP_NAME, GROUP_TOTAL_COUNT, MANAGED, RETRIABLE_IN_GROUP,
};
use workload_kube::operator::Operator;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{
    ControlPlane, ControlPlaneBuilder, Namespace, RunningOperator, Scope, eventually, stand_in_crd,
};

use crate::support::{
    annotated, is_gated, labeled, marks, member, merged, plain, single, webhooks,
};

fn plane() -> ControlPlaneBuilder {
    let queues = stand_in_crd(API_VERSION, "LocalQueue", Scope::Namespaced);
    ControlPlane::builder().api_server_only().crds([queues])
}

async fn serve(ns: &Namespace) -> RunningOperator {
    let name = ns.name().to_owned();
    let build = move || webhooks(&Options::new()).namespace(&name);
    plane()
        .shared()
        .await
        .unwrap()
        .run_operator(build)
        .await
        .unwrap()
}

async fn namespace() -> Namespace {
    plane().shared().await.unwrap().namespace().await.unwrap()
}

fn refusal(answer: workload_testkit::Result<Value>) -> String {
    answer.unwrap_err().status().unwrap().message.clone()
}

fn owned_by(owner: &Value) -> Value {
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": owner["metadata"]["uid"],
        "controller": true,
    });
    json!({"metadata": {"ownerReferences": [reference]}})
}

fn job(name: &str) -> Value {
    let spec = json!({"template": {"spec": plain("")["spec"]}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

#[tokio::test]
async fn a_queued_pod_gains_its_marks_and_nothing_else_changes() {
    let ns = namespace().await;
    let own = json!({
        "metadata": {"finalizers": ["example.com/logs"]},
        "spec": {"schedulingGates": [{"name": "example.com/own"}]},
    });
    let pod = merged(single("pod"), &own);
    let unreviewed = ns.dry_run(&pod).await.unwrap();
    let _operator = serve(&ns).await;
    let reviewed = ns.dry_run(&pod).await.unwrap();

    let gates = ["example.com/own", keys::ADMISSION_GATE, TOPOLOGY_GATE];
    let added = json!({
        "metadata": {
            "labels": {MANAGED: "true"},
            "annotations": {keys::ROLE_HASH: "4b0469f7"},
            "finalizers": ["example.com/logs", MANAGED],
        },
        "spec": {"schedulingGates": gates.map(|name| json!({"name": name}))},
    });
    let expected = merged(unreviewed, &added);
    for field in [
        "/metadata/labels",
        "/metadata/annotations",
        "/metadata/finalizers",
        "/spec",
    ] {
        assert_eq!(reviewed.pointer(field), expected.pointer(field));
    }
}

#[tokio::test]
async fn a_pod_without_a_queue_is_left_alone_unless_there_is_a_default() {
    let ns = namespace().await;
    let _operator = serve(&ns).await;
    let pod = plain("pod");
    let stored = ns.dry_run(&pod).await.unwrap();
    assert!(!is_gated(&stored) && stored["metadata"]["labels"].is_null());

    let queue =
        json!({"apiVersion": API_VERSION, "kind": "LocalQueue", "metadata": {"name": "default"}});
    ns.create(&queue).await.unwrap();
    let stored = eventually("the default queue", || ns.dry_run(&pod), is_gated)
        .await
        .unwrap();
    assert_eq!(
        stored["metadata"]["labels"],
        json!({QUEUE_NAME: "default", MANAGED: "true"})
    );
}

#[tokio::test]
async fn the_pod_of_a_queued_job_is_not_queued_again() {
    let ns = namespace().await;
    let _operator = serve(&ns).await;
    let queued = merged(job("queued"), &labeled(QUEUE_NAME, "main"));
    let queued = ns.create(&queued).await.unwrap();
    let child = merged(single("pod"), &owned_by(&queued));
    assert!(!is_gated(&ns.dry_run(&child).await.unwrap()));

    let orphan = merged(
        child,
        &owned_by(&merged(queued, &json!({"metadata": {"name": "gone"}}))),
    );
    let refusal = refusal(ns.dry_run(&orphan).await);
    assert!(refusal.contains("does not exist"), "{refusal}");
}

#[tokio::test]
async fn a_queued_pod_of_a_job_draws_a_warning() {
    let ns = namespace().await;
    let _operator = serve(&ns).await;
    let owner = ns.create(&job("unqueued")).await.unwrap();
    let client = plane().shared().await.unwrap().client().unwrap();
    let pods = kube::core::Request::new(format!("/api/v1/namespaces/{}/pods", ns.name()));
    let warnings = async |pod: Value| {
        let request = pods.create(
            &kube::api::PostParams::default(),
            pod.to_string().into_bytes(),
        );
        let answer = client.send(request.unwrap().map(Into::into)).await.unwrap();
        assert_eq!(answer.status(), 201);
        answer.headers().get_all("warning").iter().count()
    };
    assert_eq!(
        warnings(merged(single("child"), &owned_by(&owner))).await,
        1
    );
    assert_eq!(warnings(single("alone")).await, 0);

    let change = kube::api::Patch::Merge(labeled("any", "change"));
    let update = pods.patch("child", &kube::api::PatchParams::default(), &change);
    let answer = client.send(update.unwrap().map(Into::into)).await.unwrap();
    assert!(answer.headers().contains_key("warning"));
}

#[tokio::test]
async fn all_faults_of_a_new_pod_are_named_together() {
    let ns = namespace().await;
    let _operator = serve(&ns).await;
    let faults = marks(
        &json!({MANAGED: "false", GROUP_NAME: "Not_A_Name"}),
        &json!({GROUP_TOTAL_COUNT: "0"}),
    );
    let refusal = refusal(ns.dry_run(&merged(plain("pod"), &faults)).await);
    for fault in [
        format!("metadata.labels[{MANAGED}]: Forbidden"),
        format!("metadata.labels[{GROUP_NAME}]: Invalid"),
        format!("metadata.annotations[{GROUP_TOTAL_COUNT}]: Invalid"),
    ] {
        assert!(refusal.contains(&fault), "{refusal}");
    }
}

#[tokio::test]
async fn a_pod_can_join_a_group_but_not_leave_it() {
    let ns = namespace().await;
    let _operator = serve(&ns).await;
    let pod = ns.create(&single("group-0")).await.unwrap();
    let joining = json!({"metadata": member("group", 2, 0)["metadata"]});
    let joined = ns.patch(&pod, &joining).await.unwrap();
    assert_eq!(
        joined["metadata"]["annotations"][keys::ROLE_HASH],
        "4b0469f7"
    );

    for accepted in [
        annotated(RETRIABLE_IN_GROUP, "false"),
        labeled(QUEUE_NAME, "other"),
        json!({"spec": {"schedulingGates": null}}),
    ] {
        ns.patch(&pod, &accepted).await.unwrap();
    }
    for (refused, field) in [
        (labeled(GROUP_NAME, "other"), GROUP_NAME),
        (annotated(GROUP_TOTAL_COUNT, Value::Null), GROUP_TOTAL_COUNT),
        (
            annotated(RETRIABLE_IN_GROUP, Value::Null),
            RETRIABLE_IN_GROUP,
        ),
        (labeled(QUEUE_NAME, "main"), QUEUE_NAME),
    ] {
        let refusal = refusal(ns.patch(&pod, &refused).await);
        assert!(refusal.contains(&format!("[{field}]")), "{refusal}");
    }
}

#[tokio::test]
async fn a_pod_that_got_in_with_a_fault_can_still_lose_its_finalizer() {
    let ns = namespace().await;
    let faulty = json!({"metadata": {"finalizers": [MANAGED], "labels": {GROUP_NAME: "no-count"}}});
    let pod = ns.create(&merged(single("pod"), &faulty)).await.unwrap();
    let _operator = serve(&ns).await;
    ns.patch(&pod, &labeled(QUEUE_NAME, "other"))
        .await
        .unwrap_err();
    ns.patch(&pod, &json!({"metadata": {"finalizers": null}}))
        .await
        .unwrap();
}

#[tokio::test]
async fn only_a_new_pod_with_plain_marks_skips_the_validator() {
    let ns = namespace().await;
    let name = ns.name().to_owned();
    let validator = move || {
        Operator::new()
            .namespace(&name)
            .webhook(PodWebhook::validating(Options::new()))
    };
    let plane = plane().shared().await.unwrap();
    let mut operator = plane.run_operator(validator).await.unwrap();
    operator.kill();

    let group = merged(member("group", 2, 0), &labeled(MANAGED, "true"));
    for pod in [&plain("plain"), &single("single"), &group] {
        ns.dry_run(pod).await.unwrap();
    }
    let odd = [
        labeled(MANAGED, "false"),
        labeled(QUEUE_NAME, "Main"),
        labeled(GROUP_NAME, "a_b"),
        labeled(GROUP_NAME, Value::Null),
        labeled(MAX_EXECUTION_TIME, "1"),
        labeled(PREBUILT_WORKLOAD, "other"),
        annotated(GROUP_TOTAL_COUNT, Value::Null),
        annotated(GROUP_TOTAL_COUNT, "0"),
        annotated(GROUP_TOTAL_COUNT, "2\n"),
        annotated(GROUP_TOTAL_COUNT, "2147483648"),
        annotated(SLICE_SIZE, "1"),
    ];
    for change in odd {
        let refusal = refusal(ns.dry_run(&merged(group.clone(), &change)).await);
        assert!(
            refusal.contains("failed calling webhook"),
            "{change}: {refusal}"
        );
    }
}

#[tokio::test]
async fn an_update_that_changes_no_mark_needs_no_operator() {
    let ns = namespace().await;
    let mut operator = serve(&ns).await;
    let pods = [plain("plain"), member("group", 2, 0)];
    let mut stored = Vec::new();
    for pod in &pods {
        stored.push(ns.create(pod).await.unwrap());
    }
    operator.kill();
    let start = merged(
        labeled("any", "change"),
        &json!({"spec": {"schedulingGates": null}}),
    );
    for pod in &stored {
        ns.patch(pod, &start).await.unwrap();
        let refusal = refusal(ns.patch(pod, &labeled(QUEUE_NAME, "other")).await);
        assert!(refusal.contains("failed calling webhook"), "{refusal}");
    }
}

#[tokio::test]
async fn the_pods_of_the_operator_and_the_system_never_wait_for_it() {
    let plane = plane().start().await.unwrap();
    let build = || webhooks(&Options::new().manage_jobs_without_queue_name());
    let mut operator = plane.run_operator(build).await.unwrap();
    let (ns, pod) = (plane.namespace().await.unwrap(), plain("pod"));
    assert!(is_gated(&ns.dry_run(&pod).await.unwrap()));

    operator.kill();
    ns.dry_run(&pod).await.unwrap_err();
    for excluded in ["workload-system", "kube-system"] {
        let stored = plane.in_namespace(excluded).unwrap().dry_run(&pod).await;
        assert!(!is_gated(&stored.unwrap()));
    }
}
