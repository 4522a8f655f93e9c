//! The lifecycle reconciler on a real API server, under its generated role.

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::ComponentKinds;
use workload_appwrapper::v1beta2::{AppWrapper, Config, LifecycleReconciler, keys};
use workload_kube::operator::Operator;
use workload_testkit::{Behavior, Node, Pods, Termination};

use crate::fixtures::*;

fn default_operator(namespace: &str) -> Operator {
    operator(namespace, &Config::new())
}

#[tokio::test]
async fn a_wrapper_runs_survives_a_restart_succeeds_and_is_deleted() {
    let plane = shared_plane().await;
    let (ns, mut operator) = start(plane, default_operator).await;
    let wrapper = ns.create(&manifest(training("train"))).await.unwrap();
    until_ready(&ns, "train").await;
    let job = ns.get("batch/v1", "Job", "train").await.unwrap();
    assert_eq!(
        job["metadata"]["ownerReferences"][0]["uid"],
        wrapper["metadata"]["uid"]
    );

    operator.restart().await.unwrap();
    plane
        .kubelets()
        .run(Pods::in_namespace(ns.name()), Behavior::Succeed);
    let done = until_phase(&ns, "train", "Succeeded").await;
    assert!(!holds(&done, "QuotaReserved") && holds(&done, "ResourcesDeployed"));
    assert_eq!(
        ns.refresh(&job).await.unwrap()["metadata"]["uid"],
        job["metadata"]["uid"]
    );

    ns.delete(&wrapper).await.unwrap();
    ns.wait_until_gone(API_VERSION, "AppWrapper", "train")
        .await
        .unwrap();
    for (api_version, kind) in [("batch/v1", "Job"), ("v1", "Service"), ("v1", "Pod")] {
        assert!(
            ns.list(api_version, kind, "").await.unwrap().is_empty(),
            "{kind}"
        );
    }
}

#[tokio::test]
async fn an_unrelated_job_with_the_same_name_is_neither_adopted_nor_deleted() {
    let (ns, _operator) = start(shared_plane().await, default_operator).await;
    let theirs = ns.create(&job("train", 1)).await.unwrap();
    let wrapper = AppWrapper::builder("train")
        .component(&service("train"))
        .component(&job("train", 2));
    let wrapper = ns.create(&manifest(wrapper)).await.unwrap();

    let failed = until_failed(&ns, "train").await;
    assert_eq!(condition(&failed, "Unhealthy")["reason"], "CreateFailed");
    assert!(ns.find("v1", "Service", "train").await.unwrap().is_none());
    ns.delete(&wrapper).await.unwrap();
    ns.wait_until_gone(API_VERSION, "AppWrapper", "train")
        .await
        .unwrap();
    let metadata = &ns.refresh(&theirs).await.unwrap()["metadata"];
    assert_eq!(metadata["uid"], theirs["metadata"]["uid"]);
    assert!(metadata["ownerReferences"].is_null() && metadata["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn pods_on_a_lost_node_are_forced_and_a_pod_that_copies_the_label_is_not() {
    let plane = shared_plane().await;
    let (ns, _operator) = start(plane, default_operator).await;
    plane
        .kubelets()
        .terminate(Pods::in_namespace(ns.name()), Termination::Never);
    let wrapper = training("train").annotation(keys::FORCEFUL_DELETION_GRACE_PERIOD, "2s");
    let wrapper = ns.create(&manifest(wrapper)).await.unwrap();
    until_ready(&ns, "train").await;
    let mut unrelated = pod("unrelated");
    unrelated["metadata"]["labels"] = json!({keys::OWNER_LABEL: "train"});
    ns.create(&unrelated).await.unwrap();

    ns.patch(&wrapper, &json!({"spec": {"suspend": true}}))
        .await
        .unwrap();
    until_phase(&ns, "train", "Suspended").await;
    let pods = ns.list("v1", "Pod", "").await.unwrap();
    assert_eq!(pods.len(), 1);
    assert_eq!(pods[0]["metadata"]["name"], "unrelated");
    assert!(pods[0]["metadata"]["deletionTimestamp"].is_null());
}

#[tokio::test]
async fn a_wrapper_leaves_a_node_whose_gpu_fails_without_using_up_a_retry() {
    let plane = shared_plane().await;
    let (ns, _operator) = start(plane, default_operator).await;
    for name in ["gpu-1", "gpu-2"] {
        plane.add_node(&Node::new(name).gpus(8)).await.unwrap();
    }
    let mut worker = pod("worker");
    worker["spec"]["containers"][0]["resources"]["limits"] = json!({"nvidia.com/gpu": 1});
    let wrapper = AppWrapper::builder("train")
        .component(&worker)
        .annotation(keys::RETRY_PAUSE_PERIOD, "0");
    ns.create(&manifest(wrapper)).await.unwrap();
    until_ready(&ns, "train").await;

    let first = ns.get("v1", "Pod", "worker").await.unwrap()["spec"]["nodeName"].clone();
    let node = json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": first}});
    ns.patch(
        &node,
        &json!({"metadata": {"labels": {"autopilot.ibm.com/gpuhealth": "EVICT"}}}),
    )
    .await
    .unwrap();
    ns.wait_for("v1", "Pod", "worker", |pod| {
        pod["spec"]["nodeName"].is_string() && pod["spec"]["nodeName"] != first
    })
    .await
    .unwrap();
    assert!(until_ready(&ns, "train").await["status"]["resettingCount"].is_null());
}

#[tokio::test]
async fn without_webhooks_a_bad_wrapper_fails_and_names_the_component() {
    let kinds = ComponentKinds::default().with_unlisted();
    let config = Config::new().component_kinds(kinds);
    let build = move |ns: &str| {
        Operator::new()
            .namespace(ns)
            .reconciler(LifecycleReconciler::new(config.clone()))
    };
    let (ns, _operator) = start(shared_plane().await, build).await;
    let named = |api_version, kind| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "x"}});
    let (mut foreign, mut portless) = (service("x"), service("x"));
    foreign["metadata"]["namespace"] = json!("default");
    portless["spec"] = json!({});
    let cases = [
        ("foreign", foreign, "template.metadata.namespace"),
        ("negative", job("x", -1), "template.spec.completions"),
        ("invalid", portless, "spec.ports"),
        (
            "unserved",
            named("example.com/v1", "Widget"),
            "does not serve",
        ),
        (
            "global",
            named("rbac.authorization.k8s.io/v1", "ClusterRole"),
            "cluster-scoped",
        ),
        ("forbidden", named("v1", "Secret"), "is forbidden"),
    ];
    for (name, template, _) in &cases {
        let annotations = json!({keys::ADMISSION_GRACE_PERIOD: "0", keys::RETRY_LIMIT: "0"});
        let wrapper = json!({
            "apiVersion": API_VERSION, "kind": "AppWrapper", "metadata": {"name": name, "annotations": annotations},
            "spec": {"components": [{"template": pod(name)}, {"template": template}]},
        });
        ns.create(&wrapper).await.unwrap();
    }
    for (name, _, cause) in cases {
        let failed = until_failed(&ns, name).await;
        let message = condition(&failed, "Unhealthy")["message"].as_str().unwrap();
        assert!(
            message.starts_with("spec.components[1]") && message.contains(cause),
            "{message}"
        );
    }
    assert!(ns.list("v1", "Pod", "").await.unwrap().is_empty());
}

#[tokio::test]
async fn a_wrapper_that_is_deleted_with_orphaning_goes_and_leaves_its_objects() {
    let plane = shared_plane().await;
    let (ns, _operator) = start(plane, default_operator).await;
    ns.create(&manifest(training("train"))).await.unwrap();
    until_ready(&ns, "train").await;

    kube::Api::<AppWrapper>::namespaced(plane.client().unwrap(), ns.name())
        .delete("train", &kube::api::DeleteParams::orphan())
        .await
        .unwrap();
    ns.wait_until_gone(API_VERSION, "AppWrapper", "train")
        .await
        .unwrap();
    for (api_version, kind, count) in [("batch/v1", "Job", 1), ("v1", "Pod", 2)] {
        let left = ns.list(api_version, kind, "").await.unwrap();
        let kept = left
            .iter()
            .filter(|object| object["metadata"]["deletionTimestamp"].is_null());
        assert_eq!(kept.count(), count, "{kind}");
    }
}

#[tokio::test]
async fn a_namespace_with_running_and_waiting_wrappers_can_be_deleted() {
    let (ns, _operator) = start(shared_plane().await, default_operator).await;
    for wrapper in [training("train"), training("waits").queue("main")] {
        ns.create(&manifest(wrapper)).await.unwrap();
    }
    until_ready(&ns, "train").await;
    let namespace = ns.get("v1", "Namespace", ns.name()).await.unwrap();
    ns.delete(&namespace).await.unwrap();
    ns.wait_until_gone("v1", "Namespace", ns.name())
        .await
        .unwrap();
}

#[tokio::test]
async fn a_stateful_set_whose_pod_is_drained_and_exits_cleanly_runs_on() {
    let plane = shared_plane().await;
    let (ns, _operator) = start(plane, default_operator).await;
    let clean_exit = Termination::Exit(Duration::ZERO, 0);
    plane
        .kubelets()
        .terminate(Pods::in_namespace(ns.name()), clean_exit);
    let labels = json!({"app": "db"});
    // The finalizer keeps the pod in sight once it has exited.
    let metadata = json!({"labels": labels, "finalizers": ["example.com/slow"]});
    let mut spec = json!({"selector": {"matchLabels": labels}, "template": {"metadata": metadata, "spec": pod_spec()}});
    spec["template"]["spec"]["restartPolicy"] = json!("Always");
    let wrapper =
        AppWrapper::builder("db").component(&object("apps/v1", "StatefulSet", "db", &spec));
    ns.create(&manifest(
        wrapper.annotation(keys::ADMISSION_GRACE_PERIOD, "1h"),
    ))
    .await
    .unwrap();
    until_ready(&ns, "db").await;

    ns.delete(&pod("db-0")).await.unwrap();
    let has_exited = |pod: &Value| pod["status"]["phase"] == "Succeeded";
    let drained = ns.wait_for("v1", "Pod", "db-0", has_exited).await.unwrap();
    until(&ns, "db", |wrapper| !holds(wrapper, "PodsReady")).await;
    ns.patch(&drained, &json!({"metadata": {"finalizers": []}}))
        .await
        .unwrap();
    assert!(until_ready(&ns, "db").await["status"]["resettingCount"].is_null());
}
