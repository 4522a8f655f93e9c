//! Our integration with the real Kueue admitting and evicting.

use serde_json::{Value, json};
use workload_core::kueue::Options;
use workload_core::kueue::keys::PRIORITY_CLASS;
use workload_core::kueue::pod::keys;
use workload_testkit::kueue::{API_VERSION, Kueue};
use workload_testkit::{Behavior, ControlPlane, Namespace, Pods, RunningOperator, Termination};

use crate::support::{
    HOSTNAME, add_queue, condition, create_group, finish, is_released, is_running, labeled, member,
    members, merged, operator, running, single, workload,
};

async fn start() -> (&'static ControlPlane, Namespace, RunningOperator) {
    let kueue = Kueue::builder()
        .shared(ControlPlane::builder())
        .await
        .unwrap();
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    let (plane, ns) = (kueue.plane(), kueue.plane().namespace().await.unwrap());
    add_queue(&ns).await;
    let name = ns.name().to_owned();
    let build = move || operator(&Options::new()).namespace(&name);
    (plane, ns, plane.run_operator(build).await.unwrap())
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_group_starts_with_one_write_for_each_pod_and_loses_a_spare() {
    let (_, ns, ours) = start().await;
    create_group(&ns, "train", 3).await;
    for pod in running(&ns, "train", 3).await {
        assert_eq!(pod["spec"]["nodeSelector"], json!({HOSTNAME: "node-1"}));
        assert_eq!(pod["spec"]["tolerations"][2]["key"], "pool");
    }
    ns.create(&member("train", 3, 3)).await.unwrap();
    ns.wait_until_gone("v1", "Pod", "train-3").await.unwrap();

    let mut writes = ours.writes().unwrap();
    writes.retain(|write| write.resource == "pods" && write.name != "train-3");
    assert_eq!(writes.len(), 3, "{writes:?}");
    finish(&ns, "train", 3).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_preempted_group_holds_its_quota_until_its_pods_have_stopped() {
    let (plane, ns, mut ours) = start().await;
    let terminate = |how| {
        plane
            .kubelets()
            .terminate(Pods::in_namespace(ns.name()), how);
    };
    terminate(Termination::Never);
    for rank in 0..3 {
        let patient = json!({"spec": {"terminationGracePeriodSeconds": 3600}});
        ns.create(&merged(member("train", 3, rank), &patient))
            .await
            .unwrap();
    }
    running(&ns, "train", 3).await;
    let rush = merged(single("rush"), &labeled(PRIORITY_CLASS, "urgent"));
    ns.create(&rush).await.unwrap();

    let is_deleted = |pod: &Value| !pod["metadata"]["deletionTimestamp"].is_null();
    for pod in members(&ns, "train", |pods| pods.iter().all(is_deleted)).await {
        let target = condition(&pod, keys::TERMINATION_TARGET);
        assert_eq!(target["reason"], "WorkloadEvictedDueToPreempted");
    }
    ours.restart().await.unwrap();
    let evicted = workload(&ns, "train", "Evicted", "True").await;
    assert_eq!(condition(&evicted, "QuotaReserved")["status"], "True");

    terminate(Termination::Immediate);
    ns.wait_for("v1", "Pod", "rush", is_running).await.unwrap();
    for rank in 3..6 {
        ns.create(&member("train", 3, rank)).await.unwrap();
    }
    members(&ns, "train", |pods| {
        pods.len() == 3 && !pods.iter().any(is_deleted)
    })
    .await;
    ns.set_pod("rush", Behavior::Succeed).await.unwrap();
    ns.wait_for("v1", "Pod", "rush", is_released).await.unwrap();
    finish(&ns, "train", 3).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn deleting_the_workload_of_a_group_deletes_its_pods() {
    let (_, ns, _ours) = start().await;
    create_group(&ns, "running", 3).await;
    running(&ns, "running", 3).await;
    create_group(&ns, "waiting", 3).await;
    for (group, reserved) in [("waiting", "False"), ("running", "True")] {
        ns.delete(&workload(&ns, group, "QuotaReserved", reserved).await)
            .await
            .unwrap();
        members(&ns, group, <[Value]>::is_empty).await;
        ns.wait_until_gone(API_VERSION, "Workload", group)
            .await
            .unwrap();
    }
}
