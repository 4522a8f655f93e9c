//! Either integration takes over the other's groups, running or waiting.

use serde_json::{Value, json};
use workload_core::kueue::pod::keys::WAITING_FOR_REPLACEMENT_PODS;
use workload_core::kueue::{Options, keys};
use workload_testkit::kueue::{API_VERSION, Integration, Kueue};
use workload_testkit::{Behavior, ControlPlane, Namespace};

use crate::support::{
    add_queue, create_group, finish, is_gated, is_released, member, members, name, operator,
    running, webhooks, workload,
};

/// Each group takes up all the quota.
const SIZE: usize = 3;

/// Queues a group behind the one that runs.
async fn enqueue(ns: &Namespace, group: &str) -> Value {
    create_group(ns, group, SIZE).await;
    workload(ns, group, "QuotaReserved", "False").await
}

/// Sees a running group to its end, through the loss of a member, and then starts the waiting one.
async fn take_over(ns: &Namespace, started: &[Value], waiting: &Value) -> Vec<Value> {
    let group = started[0]["metadata"]["annotations"][keys::WORKLOAD]
        .as_str()
        .unwrap();
    ns.set_pod(name(&started[0]), Behavior::Fail(1))
        .await
        .unwrap();
    workload(ns, group, WAITING_FOR_REPLACEMENT_PODS, "True").await;
    ns.create(&member(group, SIZE, SIZE)).await.unwrap();
    let now = running(ns, group, SIZE).await;
    assert_eq!(started[1..], now[..SIZE - 1], "a running pod has changed");
    let queued = members(ns, name(waiting), |_| true).await;
    assert!(queued.iter().all(is_gated));

    finish(ns, group, SIZE).await;
    let next = running(ns, name(waiting), SIZE).await;
    let uid = |object: &Value| object["metadata"]["uid"].clone();
    assert!(next.iter().map(uid).eq(queued.iter().map(uid)));
    assert_eq!(uid(&ns.refresh(waiting).await.unwrap()), uid(waiting));
    next
}

/// What starting did to a pod, less the name of its group.
fn placement(pod: &Value) -> String {
    let (metadata, spec) = (&pod["metadata"], &pod["spec"]);
    let group = metadata["annotations"][keys::WORKLOAD].as_str().unwrap();
    let marks = json!([
        metadata["labels"],
        metadata["annotations"],
        metadata["finalizers"],
        spec
    ]);
    marks.to_string().replace(group, "GROUP")
}

/// Ours can be registered before Kueue's are gone, so that no new pod slips through.
async fn webhooks_may_overlap(plane: &ControlPlane, ns: &Namespace) {
    let review = async || {
        let pod = ns.dry_run(&member("any", SIZE, 0)).await.unwrap();
        let marks = ["labels", "annotations", "finalizers"].map(|field| &pod["metadata"][field]);
        json!([marks, pod["spec"]])
    };
    let by_kueue = review().await;
    let ours = plane.run_operator(|| webhooks(&Options::new())).await;
    assert_eq!(review().await, by_kueue);
    drop(ours.unwrap());
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn groups_pass_from_kueue_to_us_and_back() {
    let plane = ControlPlane::builder()
        .without_controllers()
        .start()
        .await
        .unwrap();
    let with_pods = || Kueue::builder().integrations([Integration::Pod]);
    let kueue = with_pods().start(&plane).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    add_queue(&ns).await;
    create_group(&ns, "first", SIZE).await;
    let first = running(&ns, "first", SIZE).await;
    let waiting = enqueue(&ns, "second").await;
    webhooks_may_overlap(&plane, &ns).await;

    kueue.restart(Kueue::builder()).await.unwrap();
    let mut ours = plane
        .run_operator(|| operator(&Options::new()))
        .await
        .unwrap();
    let second = take_over(&ns, &first, &waiting).await;
    assert_eq!(placement(&second[0]), placement(&first[0]));
    let waiting = enqueue(&ns, "third").await;

    ours.stop().await.unwrap();
    drop(ours);
    kueue.restart(with_pods()).await.unwrap();
    take_over(&ns, &second, &waiting).await;
    finish(&ns, "third", SIZE).await;

    let mut deletions = plane.writes().unwrap();
    deletions.retain(|write| write.verb == "delete" && write.namespace == ns.name());
    assert_eq!(deletions, []);
    let workloads = ns.list(API_VERSION, "Workload", "").await.unwrap();
    assert_eq!(workloads.len(), 3);
    assert!(
        ns.list("v1", "Pod", "")
            .await
            .unwrap()
            .iter()
            .all(is_released)
    );
}
