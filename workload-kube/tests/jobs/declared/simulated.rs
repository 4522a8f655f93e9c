//! The conformance check, and each kind under faults.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::object::Gvk;
use workload_core::reconcile::ApiError;
use workload_core::resources::Quantity;
use workload_testkit::conformance::JobConformance;
use workload_testkit::simulation::{Cluster, Kubelet, Kueue, Object, Script, Simulation};

use super::projects::{Project, STOP, Stage, flink, notebook, spark, sweep};
use super::stand_in::StandIn;

const POD: Gvk = Gvk::from_static("v1", "Pod");

#[test]
fn each_kind_conforms() {
    for project in [spark(), flink(), notebook(), sweep()] {
        let status = |stage| (project.status)(stage, 0);
        let outcome = JobConformance::new(project.kind(), project.job.clone())
            .starting(status(Stage::Busy))
            .ready(status(Stage::Ready))
            .stopped(status(Stage::Stopped))
            .check();
        outcome.unwrap_or_else(|error| panic!("{}: {error}", project.job["kind"]));
    }
}

/// A queue of four CPUs, and a user who has submitted the job.
fn explore(project: &Project, script: impl FnOnce(Script) -> Script) {
    let mut job = project.job.clone();
    job["metadata"]["namespace"] = json!("team");
    let (kind, played) = (project.kind(), project.clone());
    Simulation::new()
        .reconciler(move || JobReconciler::new(kind.clone(), Options::new()))
        .reconciler(move || StandIn(played.clone()))
        .job_invariants(project.kind())
        .actor(
            Kueue::new()
                .quota("cpu", Quantity::from_units(4))
                .node_label("pool", "a"),
        )
        .actor(Kubelet::new())
        .actor(script(Script::new().create(job)))
        .end_state(|_| Value::Null)
        .explore(30)
        .unwrap();
}

fn workload(cluster: &Cluster) -> Option<Object> {
    let all = cluster.list(&Kueue::WORKLOAD);
    all.into_iter().find(|workload| !workload.is_deleting())
}

fn runs(count: usize) -> impl Fn(&Cluster) -> bool {
    move |cluster| {
        let pods = cluster.list(&POD);
        let is_placed =
            |pod: &Object| pod["spec"]["nodeSelector"]["pool"] == "a" && !pod.is_deleting();
        let is_up = |it: Object| {
            it.is_true("PodsReady") && it.is_true("Admitted") && !it.is_true("Evicted")
        };
        pods.len() == count && pods.iter().all(is_placed) && workload(cluster).is_some_and(is_up)
    }
}

fn evict(cluster: &mut Cluster) -> Result<Object, ApiError> {
    Kueue::evict(cluster, &workload(cluster).unwrap(), "Preempted")
}

#[test]
fn each_kind_is_evicted_and_runs_again() {
    for project in [spark(), flink(), notebook(), sweep()] {
        let pods = project.pod_count().min(4);
        explore(&project, |script| {
            script
                .until("it runs", runs(pods))
                .then("evict", evict)
                .until("it runs again", runs(pods))
        });
    }
}

#[test]
fn a_notebook_that_its_user_stops_stays_stopped_and_holds_nothing() {
    let set_stop = |value: Value| {
        move |cluster: &mut Cluster| {
            let notebook = cluster.list(notebook().kind().resource().gvk()).remove(0);
            cluster.patch(
                &notebook,
                json!({"metadata": {"annotations": {STOP: value}}}),
            )
        }
    };
    let rests = |cluster: &Cluster| {
        let is_empty = |it: Object| it["spec"]["podSets"][0]["count"] == 0;
        cluster.list(&POD).is_empty() && workload(cluster).is_some_and(is_empty)
    };
    explore(&notebook(), |script| {
        script
            .until("it runs", runs(1))
            .then("stop", set_stop("2026-01-01T00:00:00Z".into()))
            .wait(Duration::from_mins(2))
            .until("it rests", rests)
            .then("start", set_stop(Value::Null))
            .until("it runs again", runs(1))
    });
}

#[test]
fn a_partly_admitted_job_gives_back_the_pods_that_are_done() {
    explore(&sweep(), |script| {
        script
            .until("four of six run", runs(4))
            .then("one ends", |cluster| {
                Kubelet::exit(cluster, &cluster.list(&POD)[0], 0)
            })
            .until("three are left", |cluster| {
                workload(cluster).is_some_and(|it| it["status"]["reclaimablePods"][0]["count"] == 3)
            })
    });
}
