//! A StatefulSet under faults.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::serving::{ServingGroupReconciler, ServingKind, ServingWebhook};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::object::Gvk;
use workload_core::reconcile::ApiError;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{
    Cluster, Kubelet, Kueue, Object, Script, Simulation, StatefulSetController,
};

use super::{scaled, serving};
use crate::support::{is_gated, merged};

const POD: Gvk = Gvk::from_static("v1", "Pod");
const SET: Gvk = Gvk::from_static("apps/v1", "StatefulSet");

/// Without the validating webhook, a change of `replicas` is what `kubectl scale` would make.
fn explore(policy: &str, script: impl FnOnce(Script) -> Script) {
    let fields =
        json!({"metadata": {"namespace": "team"}, "spec": {"podManagementPolicy": policy}});
    let script = script(Script::new().create(merged(serving("StatefulSet", 2), &fields)));
    Simulation::new()
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .reconciler(|| ServingGroupReconciler::stateful_sets(Options::new()))
        .webhook(PodWebhook::defaulting(Options::new()))
        .webhook(PodWebhook::validating(Options::new()))
        .webhook(ServingWebhook::defaulting(
            ServingKind::StatefulSet,
            Options::new(),
        ))
        .actor(Kueue::new().quota("cpu", Quantity::from_units(3)))
        .actor(StatefulSetController::new())
        .actor(Kubelet::new())
        .actor(script.then("delete it", |cluster| {
            cluster.delete(&cluster.list(&SET)[0])
        }))
        .invariant("no more pods run than are admitted", |cluster, _| {
            let workloads = cluster
                .list(&Kueue::WORKLOAD)
                .into_iter()
                .filter(|it| it.is_true("Admitted"));
            let admitted = workloads
                .filter_map(|it| it["spec"]["podSets"][0]["count"].as_u64())
                .sum::<u64>();
            let pods = cluster.list(&POD).into_iter();
            let started = pods
                .filter(|pod| !is_gated(pod) && !pod.is_deleting())
                .count();
            (started as u64 <= admitted)
                .then_some(())
                .ok_or_else(|| format!("{started} run"))
        })
        .finally("no Workload is left", |cluster| {
            (cluster.list(&Kueue::WORKLOAD).first()).map_or(Ok(()), |it| Err(it.to_string()))
        })
        .end_state(|_| Value::Null)
        .explore(25)
        .unwrap();
}

fn runs(count: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| {
        let is_up = |it: &Object| it.is_true("PodsReady") && !it.is_true("Evicted");
        let ready = cluster
            .list(&POD)
            .into_iter()
            .filter(|pod| pod.is_true("Ready") && !pod.is_deleting());
        ready.count() == count && cluster.list(&Kueue::WORKLOAD).iter().any(is_up)
    }
}

fn scale(replicas: u32) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| cluster.patch(&cluster.list(&SET)[0], scaled(replicas))
}

fn evict(cluster: &mut Cluster) -> Result<Object, ApiError> {
    Kueue::evict(cluster, &cluster.list(&Kueue::WORKLOAD)[0], "Preempted")
}

#[test]
fn it_is_evicted_and_scaled_through_zero() {
    for policy in ["OrderedReady", "Parallel"] {
        explore(policy, |script| {
            script
                .until("it runs", runs(2))
                .then("evict", evict)
                .until("it runs again", runs(2))
                .then("scale to zero", scale(0))
                .until("its Workload is gone", |cluster| {
                    cluster.list(&Kueue::WORKLOAD).is_empty()
                })
                .then("scale up", scale(3))
                .until("three run", runs(3))
        });
    }
}

#[test]
fn pods_beyond_its_workload_wait_until_it_is_queued_anew() {
    explore("Parallel", |script| {
        script
            .until("it runs", runs(2))
            .then("scale up", scale(3))
            .wait(Duration::from_mins(2))
            .until("it has been told", |cluster| {
                cluster
                    .events()
                    .iter()
                    .any(|it| it.reason == "ReplicasChanged")
            })
            .until("one waits", |cluster| {
                cluster
                    .list(&POD)
                    .iter()
                    .filter(|pod| is_gated(pod))
                    .count()
                    == 1
            })
            .then("scale to zero", scale(0))
            .until("its Workload is gone", |cluster| {
                cluster.list(&Kueue::WORKLOAD).is_empty()
            })
            .then("ask for more than the quota", scale(4))
            .until("it waits", |cluster| cluster.list(&POD).len() == 4)
            .then("ask for less", scale(1))
            .until("one runs", runs(1))
    });
}

#[test]
fn one_that_is_deleted_at_once_leaves_nothing() {
    explore("Parallel", |script| {
        script.until("it has a Workload", |cluster| {
            !cluster.list(&Kueue::WORKLOAD).is_empty()
        })
    });
}

#[test]
fn one_that_gets_no_pods_gives_its_quota_back_when_it_is_evicted() {
    let is = |type_, holds| {
        move |cluster: &Cluster| {
            cluster
                .list(&Kueue::WORKLOAD)
                .iter()
                .any(|it| it.is_true(type_) == holds)
        }
    };
    let script = Script::new()
        .create(merged(
            serving("StatefulSet", 2),
            &json!({"metadata": {"namespace": "team"}}),
        ))
        .until("it is admitted", is("Admitted", true))
        .then("deactivate", |cluster| {
            cluster.patch(
                &cluster.list(&Kueue::WORKLOAD)[0],
                json!({"spec": {"active": false}}),
            )
        })
        .until("it has no quota", is("QuotaReserved", false));
    Simulation::new()
        .reconciler(|| JobReconciler::new(PodIntegration::new(), Options::new()))
        .reconciler(|| ServingGroupReconciler::stateful_sets(Options::new()))
        .webhook(ServingWebhook::defaulting(
            ServingKind::StatefulSet,
            Options::new(),
        ))
        .actor(Kueue::new())
        .actor(script)
        .end_state(|_| Value::Null)
        .explore(25)
        .unwrap();
}
