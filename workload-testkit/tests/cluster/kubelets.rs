use std::time::Duration;

use serde_json::{Value, json};
use workload_testkit::{Behavior, Namespace, Node, Pods, Termination};

use crate::{condition, holds, job, pod, shared, wait_for_pod};

fn in_phase(phase: &str) -> impl Fn(&Value) -> bool {
    move |pod| pod["status"]["phase"] == phase
}

fn main_container(pod: &Value) -> &Value {
    &pod["status"]["containerStatuses"][0]
}

/// The kubelets see pods in order, so once a new one is ready they have judged all earlier changes.
async fn let_kubelets_catch_up(ns: &Namespace) {
    ns.create(&pod("marker")).await.unwrap();
    wait_for_pod(ns, "marker", holds("Ready")).await;
}

#[tokio::test]
async fn a_deployment_becomes_available_and_its_pods_go_with_it() {
    let (_, ns) = shared().await;
    let deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": "web"},
        "spec": {
            "replicas": 3,
            "selector": {"matchLabels": {"app": "web"}},
            "template": {
                "metadata": {"labels": {"app": "web"}},
                "spec": {
                    "initContainers": [
                        {"name": "setup", "image": "setup"},
                        {"name": "proxy", "image": "proxy", "restartPolicy": "Always"},
                    ],
                    "containers": [{"name": "main", "image": "app"}],
                },
            },
        },
    });
    ns.create(&deployment).await.unwrap();
    let available = |d: &Value| d["status"]["availableReplicas"] == 3;
    ns.wait_for("apps/v1", "Deployment", "web", available)
        .await
        .unwrap();
    let pods = ns.list("v1", "Pod", "app=web").await.unwrap();
    let init = &pods[0]["status"]["initContainerStatuses"];
    assert_eq!(init[0]["state"]["terminated"]["exitCode"], 0);
    assert!(init[1]["state"]["running"].is_object());
    assert_ne!(pods[0]["status"]["podIP"], pods[1]["status"]["podIP"]);

    ns.delete(&deployment).await.unwrap();
    ns.wait_for_list("v1", "Pod", "", <[_]>::is_empty)
        .await
        .unwrap();
}

#[tokio::test]
async fn each_behavior_shows_in_the_status_as_a_kubelet_would_put_it() {
    let (plane, ns) = shared().await;
    let cases = [
        (
            Behavior::Creating,
            "Pending",
            "/state/waiting/reason",
            json!("ContainerCreating"),
        ),
        (
            Behavior::ImagePullFailure,
            "Pending",
            "/state/waiting/reason",
            json!("ImagePullBackOff"),
        ),
        (
            Behavior::CrashLoop,
            "Running",
            "/state/waiting/reason",
            json!("CrashLoopBackOff"),
        ),
        (Behavior::Unready, "Running", "/started", json!(true)),
        (
            Behavior::Fail(42),
            "Failed",
            "/state/terminated/exitCode",
            json!(42),
        ),
        (
            Behavior::Succeed,
            "Succeeded",
            "/state/terminated/exitCode",
            json!(0),
        ),
    ];
    for (index, (behavior, phase, field, expected)) in cases.into_iter().enumerate() {
        let name = format!("pod-{index}");
        let pods = Pods::in_namespace(ns.name()).labeled("app", &name);
        plane.kubelets().run(pods, behavior);
        ns.create(&pod(&name)).await.unwrap();
        let seen = wait_for_pod(&ns, &name, |pod| main_container(pod).is_object()).await;
        assert_eq!(seen["status"]["phase"], phase, "{behavior:?}");
        assert_eq!(
            main_container(&seen).pointer(field),
            Some(&expected),
            "{behavior:?}"
        );
        assert_eq!(condition(&seen, "Ready")["status"], "False", "{behavior:?}");
    }

    // A later rule revives those that are stuck, and not those that have ended.
    plane
        .kubelets()
        .run(Pods::in_namespace(ns.name()), Behavior::Ready);
    for stuck in ["pod-0", "pod-1", "pod-2", "pod-3"] {
        let seen = wait_for_pod(&ns, stuck, holds("Ready")).await;
        assert!(condition(&seen, "Ready")["reason"].is_null());
    }
    assert!(in_phase("Failed")(
        &ns.get("v1", "Pod", "pod-4").await.unwrap()
    ));
}

#[tokio::test]
async fn a_slow_pod_is_creating_until_its_time_has_come() {
    let (plane, ns) = shared().await;
    let slow = |delay| Behavior::ReadyAfter(delay);
    plane
        .kubelets()
        .run(Pods::in_namespace(ns.name()), slow(Duration::MAX));
    ns.create(&pod("slow")).await.unwrap();
    let seen = wait_for_pod(&ns, "slow", |pod| main_container(pod).is_object()).await;
    assert_eq!(seen["status"]["phase"], "Pending");

    ns.set_pod("slow", slow(Duration::from_secs(1)))
        .await
        .unwrap();
    wait_for_pod(&ns, "slow", holds("Ready")).await;
}

#[tokio::test]
async fn an_order_for_one_pod_leaves_its_namesake_alone() {
    let (_, ns) = shared().await;
    ns.create(&pod("twin")).await.unwrap();
    ns.set_pod("twin", Behavior::Fail(1)).await.unwrap();
    let failed = wait_for_pod(&ns, "twin", in_phase("Failed")).await;
    ns.delete(&failed).await.unwrap();
    ns.wait_until_gone("v1", "Pod", "twin").await.unwrap();

    ns.create(&pod("twin")).await.unwrap();
    wait_for_pod(&ns, "twin", holds("Ready")).await;
}

#[tokio::test]
async fn a_job_completes_when_its_pod_succeeds() {
    let (plane, ns) = shared().await;
    plane
        .kubelets()
        .run(Pods::in_namespace(ns.name()), Behavior::Succeed);
    ns.create(&job("once")).await.unwrap();
    ns.wait_for("batch/v1", "Job", "once", holds("Complete"))
        .await
        .unwrap();
}

#[tokio::test]
async fn a_pod_on_a_lost_node_stays_terminating_until_released() {
    let (plane, ns) = shared().await;
    let lost = Pods::in_namespace(ns.name()).named("lost");
    plane.kubelets().terminate(lost.clone(), Termination::Never);
    ns.create(&pod("lost")).await.unwrap();
    let ready = wait_for_pod(&ns, "lost", holds("Ready")).await;
    ns.delete(&ready).await.unwrap();
    let_kubelets_catch_up(&ns).await;
    let seen = ns.refresh(&ready).await.unwrap();
    assert!(seen["metadata"]["deletionTimestamp"].is_string());
    assert_eq!(seen["status"]["phase"], "Running");

    plane
        .kubelets()
        .terminate(lost, Termination::After(Duration::from_secs(1)));
    ns.wait_until_gone("v1", "Pod", "lost").await.unwrap();
}

#[tokio::test]
async fn a_deleted_pod_that_a_finalizer_keeps_is_reported_killed() {
    let (_, ns) = shared().await;
    let mut kept = pod("kept");
    kept["metadata"]["finalizers"] = json!(["example.com/keep"]);
    ns.create(&kept).await.unwrap();
    wait_for_pod(&ns, "kept", holds("Ready")).await;
    ns.delete(&kept).await.unwrap();
    let released = |pod: &Value| pod["metadata"]["deletionGracePeriodSeconds"] == 0;
    let seen = wait_for_pod(&ns, "kept", released).await;
    assert_eq!(seen["status"]["phase"], "Failed");
    assert_eq!(
        main_container(&seen)["state"]["terminated"]["exitCode"],
        143
    );

    ns.patch(&kept, &json!({"metadata": {"finalizers": null}}))
        .await
        .unwrap();
    ns.wait_until_gone("v1", "Pod", "kept").await.unwrap();
}

#[tokio::test]
async fn manual_pods_and_pods_of_unknown_nodes_are_left_alone() {
    let (plane, ns) = shared().await;
    let manual = Pods::in_namespace(ns.name())
        .on_node("node-1")
        .named("manual");
    plane.kubelets().run(manual, Behavior::Manual);
    for (name, node) in [("manual", "node-1"), ("astray", "elsewhere")] {
        let mut bound = pod(name);
        bound["spec"]["nodeName"] = node.into();
        ns.create(&bound).await.unwrap();
    }
    let_kubelets_catch_up(&ns).await;
    for name in ["manual", "astray"] {
        assert!(main_container(&ns.get("v1", "Pod", name).await.unwrap()).is_null());
    }
}

#[tokio::test]
async fn the_scheduler_honours_gpus_labels_and_taints() {
    let (plane, ns) = shared().await;
    let node = Node::new("gpu")
        .label("accelerator", "big")
        .taint("gpu", "only");
    plane.add_node(&node.clone().gpus(1)).await.unwrap();
    let trainer = |name| {
        let mut trainer = pod(name);
        trainer["spec"]["nodeSelector"] = json!({"accelerator": "big"});
        trainer["spec"]["containers"][0]["resources"] = json!({"limits": {"nvidia.com/gpu": 1}});
        if name != "intolerant" {
            trainer["spec"]["tolerations"] = json!([{"key": "gpu", "value": "only"}]);
        }
        trainer
    };
    let refused_for = |reason: &'static str| {
        move |pod: &Value| {
            condition(pod, "PodScheduled")["message"]
                .to_string()
                .contains(reason)
        }
    };
    ns.create(&trainer("intolerant")).await.unwrap();
    wait_for_pod(&ns, "intolerant", refused_for("untolerated taint")).await;
    ns.create(&trainer("first")).await.unwrap();
    let first = wait_for_pod(&ns, "first", holds("Ready")).await;
    assert_eq!(first["spec"]["nodeName"], "gpu");
    ns.create(&trainer("second")).await.unwrap();
    wait_for_pod(&ns, "second", refused_for("Insufficient nvidia.com/gpu")).await;

    plane.add_node(&node).await.unwrap();
    let stripped = ns.get("v1", "Node", "gpu").await.unwrap();
    assert!(stripped["status"]["allocatable"]["nvidia.com/gpu"].is_null());
}

#[tokio::test]
async fn a_deleted_pod_can_shut_down_cleanly() {
    let (plane, ns) = shared().await;
    let clean = Termination::Exit(Duration::ZERO, 0);
    plane
        .kubelets()
        .terminate(Pods::in_namespace(ns.name()), clean);
    let mut kept = pod("kept");
    kept["metadata"]["finalizers"] = json!(["example.com/keep"]);
    ns.create(&kept).await.unwrap();
    wait_for_pod(&ns, "kept", holds("Ready")).await;
    ns.delete(&kept).await.unwrap();
    let seen = wait_for_pod(&ns, "kept", |pod| pod["status"]["phase"] != "Running").await;
    assert_eq!(seen["status"]["phase"], "Succeeded");
}
