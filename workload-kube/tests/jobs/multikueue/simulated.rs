//! The conformance check, and a manager and a worker under faults.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, JobWebhook, Options};
use workload_core::object::Gvk;
use workload_core::reconcile::ApiError;
use workload_testkit::conformance::JobConformance;
use workload_testkit::simulation::{
    Cluster, Kubelet, Kueue, MultiKueue, Object, Script, Simulation,
};

use super::kinds::{declared, render, typed};
use crate::controller::Controller;
use crate::render::RENDERS;

const POD: Gvk = Gvk::from_static("v1", "Pod");
const MANAGER: &str = "team";
const WORKER: &str = MultiKueue::WORKER;
/// Longer than the manager waits for a status that never comes.
const SETTLING: Duration = Duration::from_mins(2);

/// Explores what follows once a Render of two pods runs, and then has that succeed.
fn explore<J: GenericJob>(kind: &JobKind<J>, script: impl FnOnce(Script) -> Script) {
    let mut job = render("film", 2);
    job["metadata"]["namespace"] = json!(MANAGER);
    let script = script(Script::new().create(job).until("it runs", runs(2)))
        .then("the pods succeed", |cluster| {
            let pods = cluster.list(&POD);
            (pods.iter()).try_for_each(|pod| Kubelet::exit(cluster, pod, 0).map(drop))
        })
        .until("it has finished", |cluster| {
            let own = workload(cluster, MANAGER);
            let end = own.and_then(|own| own.condition("Finished").cloned());
            end.is_some_and(|end| end["reason"] == "Succeeded")
        });
    let (own, options) = (kind.clone(), Options::new().multikueue_manager());
    Simulation::new()
        .webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
        .webhook(JobWebhook::validating(kind.clone(), options.clone()))
        .reconciler(move || JobReconciler::new(own.clone(), options.clone()))
        .reconciler(Controller::new)
        .job_invariants(kind.clone())
        .multikueue(RENDERS.gvk(), MANAGER, "main")
        .actor(Kueue::new().admission_check(MultiKueue::CHECK))
        .actor(Kubelet::new())
        .actor(script)
        .end_state(|_| Value::Null)
        .finally("nothing is left on the worker", |cluster| {
            let left = cluster.objects().find(|it| it.namespace() == WORKER);
            left.map_or(Ok(()), |left| Err(left.to_string()))
        })
        .explore(20)
        .unwrap();
}

fn workload(cluster: &Cluster, namespace: &str) -> Option<Object> {
    let mut all = cluster.list(&Kueue::WORKLOAD).into_iter();
    all.find(|workload| workload.namespace() == namespace)
}

fn runs(count: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| {
        let is_up = |it: Object| {
            it.is_true("PodsReady")
                && !it.is_true("Evicted")
                && it["spec"]["podSets"][0]["count"] == count
        };
        let copy = cluster.get(RENDERS.gvk(), WORKER, "film");
        let pods = copy.map_or_else(Vec::new, |copy| cluster.owned_by(&copy, &POD));
        ([MANAGER, WORKER].iter()).all(|side| workload(cluster, side).is_some_and(is_up))
            && pods.len() == count
            && cluster.list(&POD).len() == count
            && (pods.iter()).all(|pod| pod.is_true("Ready") && !pod.is_deleting())
    }
}

fn evict(side: &'static str) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| Kueue::evict(cluster, &workload(cluster, side).unwrap(), "Preempted")
}

/// Whether the manager has given its quota back at some time.
fn was_released(cluster: &Cluster) -> bool {
    let is_held = |it: &Object| it.namespace() == MANAGER && it.is_true("QuotaReserved");
    (cluster.history().iter()).any(|change| change.ceased(is_held))
}

#[test]
fn both_kinds_conform() {
    let sample = render("film", 2);
    JobConformance::new(typed(), sample.clone())
        .check()
        .unwrap();
    JobConformance::new(declared(), sample).check().unwrap();
}

#[test]
fn an_eviction_on_the_manager_waits_for_the_workers_pods() {
    let pods_went_first = |cluster: &Cluster| {
        let is_held = |it: &Object| it.namespace() == MANAGER && it.is_true("QuotaReserved");
        let earlier = (cluster.history().iter()).take_while(|change| !change.ceased(is_held));
        let ended = earlier.filter(|change| change.ceased(|it| *it.gvk() == POD));
        was_released(cluster) && ended.count() == 2
    };
    explore(&typed(), |script| {
        script
            .then("evict", evict(MANAGER))
            .until("the pods end, then the quota is free", pods_went_first)
            .until("it runs again", runs(2))
    });
}

#[test]
fn a_job_that_is_evicted_on_the_worker_runs_again() {
    explore(&declared(), |script| {
        script
            .then("evict", evict(WORKER))
            .wait(SETTLING)
            .until("it runs again", runs(2))
    });
}

#[test]
fn a_lost_worker_holds_no_quota_whether_or_not_the_job_is_evicted_meanwhile() {
    for is_evicted in [false, true] {
        explore(&typed(), |script| {
            let lost = script.then("lose", |cluster| MultiKueue::set_reachable(cluster, false));
            let lost = if is_evicted {
                lost.then("evict", evict(MANAGER))
            } else {
                lost
            };
            lost.until("the quota is free", was_released)
                .then("return", |cluster| MultiKueue::set_reachable(cluster, true))
                .wait(SETTLING)
                .until("it runs again", runs(2))
        });
    }
}

#[test]
fn an_edit_on_the_manager_reaches_the_worker() {
    explore(&typed(), |script| {
        script
            .then("grow", |cluster| {
                let job = cluster.require(RENDERS.gvk(), MANAGER, "film")?;
                cluster.patch(&job, json!({"spec": {"workers": 3}}))
            })
            .until("three run", runs(3))
    });
}

#[test]
fn a_job_that_is_deleted_on_the_worker_is_dispatched_again() {
    explore(&typed(), |script| {
        script
            .then("delete", |cluster| {
                let copy = cluster.require(RENDERS.gvk(), WORKER, "film")?;
                cluster.delete(&copy)
            })
            .wait(SETTLING)
            .until("it runs again", runs(2))
    });
}
