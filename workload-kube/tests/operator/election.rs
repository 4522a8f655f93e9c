use serde_json::{Value, json};
use workload_core::admission::{Operation, Response, Route};
use workload_kube::operator::LeaderElection;
use workload_testkit::{ControlPlane, Namespace, RunningOperator};

use crate::support::{API, Hook, WIDGETS, Widgets, cluster, reconciled, run, until, widget};

/// Longer than any test, so that only a release can explain a hand-over.
const LONG: u16 = 150;

async fn replica(plane: &ControlPlane, ns: &Namespace, seconds: u16) -> RunningOperator {
    let election = LeaderElection::new(ns.name(), "lock").lease_seconds(seconds);
    run(plane, ns, move |operator| {
        let operator = operator.leader_election(election.clone());
        operator.reconciler(Widgets::mirror())
    })
    .await
}

async fn lease(ns: &Namespace) -> Value {
    ns.get("coordination.k8s.io/v1", "Lease", "lock")
        .await
        .unwrap()
}

fn widget_writes(operator: &RunningOperator) -> usize {
    let writes = operator.writes().unwrap();
    writes
        .iter()
        .filter(|w| w.resource == "widgets/status")
        .count()
}

#[tokio::test]
async fn only_the_leader_writes_and_a_clean_shutdown_hands_over() {
    let (plane, ns) = cluster().await;
    let mut first = replica(plane, &ns, LONG).await;
    until("a leader", || first.is_leader()).await;
    let second = replica(plane, &ns, 6).await;
    ns.create(&widget("a", 1)).await.unwrap();
    reconciled(&ns, "a", 1).await;
    assert!(!second.is_leader());
    assert_eq!(widget_writes(&second), 0);

    first.stop().await.unwrap();
    ns.create(&widget("b", 1)).await.unwrap();
    reconciled(&ns, "b", 1).await;
    assert_eq!(lease(&ns).await["spec"]["leaseTransitions"], 1);
}

#[tokio::test]
async fn work_that_arrives_while_the_leader_is_dead_is_done_by_its_successor() {
    let (plane, ns) = cluster().await;
    let mut first = replica(plane, &ns, 4).await;
    until("a leader", || first.is_leader()).await;
    let _second = replica(plane, &ns, 4).await;
    first.kill();
    ns.create(&widget("orphan", 1)).await.unwrap();
    reconciled(&ns, "orphan", 1).await;
}

#[tokio::test]
async fn a_leader_that_cannot_renew_stops_writing_and_later_leads_again() {
    let (plane, ns) = cluster().await;
    let operator = replica(plane, &ns, 4).await;
    until("a leader", || operator.is_leader()).await;
    let roles = ns
        .list("rbac.authorization.k8s.io/v1", "Role", "")
        .await
        .unwrap();
    ns.patch(&roles[0], &json!({"rules": []})).await.unwrap();
    until("the leader to step down", || !operator.is_leader()).await;

    ns.create(&widget("waiting", 1)).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(500)).await;
    assert!(ns.get(API, "Widget", "waiting").await.unwrap()["status"].is_null());
    ns.patch(&roles[0], &json!({"rules": roles[0]["rules"]}))
        .await
        .unwrap();
    reconciled(&ns, "waiting", 1).await;
}

#[tokio::test]
async fn a_standby_answers_webhooks_and_leaves_a_live_lease_with_an_ancient_time_alone() {
    let (plane, ns) = cluster().await;
    let held = json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {"name": "lock"},
        "spec": {"holderIdentity": "other", "leaseDurationSeconds": LONG, "renewTime": "1999-01-01T00:00:00.000000Z"},
    });
    let held = ns.create(&held).await.unwrap();
    let election = LeaderElection::new(ns.name(), "lock").lease_seconds(1);
    let mut standby = run(plane, &ns, move |operator| {
        let route = Route::validating(WIDGETS, [Operation::Create]);
        let hook = Hook(route, |_, _| Ok(Response::allowed()));
        operator.leader_election(election.clone()).webhook(hook)
    })
    .await;
    ns.create(&widget("admitted", 1)).await.unwrap();
    tokio::time::sleep(std::time::Duration::from_millis(1500)).await;
    standby.stop().await.unwrap();
    assert_eq!(lease(&ns).await, held);
}
