//! Checks under crashes, lost replies and stale caches.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::checks::CheckReconciler;
use workload_core::kueue::{JobKind, JobReconciler, Options};
use workload_core::object::Gvk;
use workload_core::reconcile::{ApiError, Scope, ServedKind};
use workload_testkit::simulation::{
    Cluster, JobController, Kubelet, Kueue, Object, PodFate, Script, Simulation,
};

use super::{Obedient, budget, budget_check, check_object, entry, gpu_job, order};
use crate::budget::{BUDGETS, BudgetCheck};

const POD: Gvk = Gvk::from_static("v1", "Pod");

fn queueing(kueue: Kueue, kubelet: Kubelet) -> Simulation {
    Simulation::new()
        .reconciler(|| JobReconciler::new(JobKind::batch(), Options::new()))
        .job_invariants(JobKind::batch())
        .actor(kueue)
        .actor(JobController::new())
        .actor(kubelet)
        .end_state(|_| Value::Null)
}

fn submitted(name: &str, gpus: u32) -> Value {
    let mut job = gpu_job(name, gpus);
    job["metadata"]["namespace"] = json!("team");
    job
}

fn workload_is(holds: impl Fn(&Object) -> bool) -> impl Fn(&Cluster) -> bool {
    move |cluster| cluster.list(&Kueue::WORKLOAD).iter().any(&holds)
}

fn tell(what: &'static str) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> {
    move |cluster| cluster.patch(&cluster.list(&Kueue::WORKLOAD)[0], order(what))
}

fn runs_with(labels: [Option<&'static str>; 2]) -> impl Fn(&Cluster) -> bool {
    move |cluster| {
        let has = |pod: &Object| ["first", "second"].map(|key| pod.label(key)) == labels;
        (cluster.list(&POD).iter()).any(|pod| pod.is_true("Ready") && has(pod))
    }
}

#[test]
fn each_answer_is_followed_and_none_outlives_its_reservation() {
    let waits = |retries: u32| {
        let message = format!("No order after {retries} retries");
        workload_is(move |workload| entry(workload)["message"] == message)
    };
    let script = Script::new()
        .create(submitted("train", 1))
        .until("it waits", waits(0))
        .then("approve with labels", tell("label"))
        .until("it runs with them", runs_with([Some("passed"); 2]))
        .then("send it back", tell("retry"))
        .until("it waits again", waits(2))
        .then("approve without labels", tell("ready"))
        .until("it runs without", runs_with([None; 2]))
        .then("reject", tell("reject"))
        .until(
            "it is deactivated",
            workload_is(|it| it["spec"]["active"] == false),
        );
    let spec = json!({"controllerName": "example.com/obedient"});
    let kueue = Kueue::new()
        .admission_check("first")
        .admission_check("second");
    queueing(kueue, Kubelet::new())
        .reconciler(|| CheckReconciler::new(Obedient("example.com/obedient".to_owned())))
        .object(check_object("first", &spec))
        .object(check_object("second", &spec))
        .object(check_object(
            "theirs",
            &json!({"controllerName": "example.com/other"}),
        ))
        .actor(script)
        .invariant(
            "only what is ours, and holds quota, is written",
            |_, change| {
                let Some(before) = change
                    .before()
                    .filter(|_| change.author() == "example.com/obedient")
                else {
                    return Ok(());
                };
                let is_open = before.is_true("QuotaReserved") && !before.is_true("Evicted");
                let is_allowed = is_open || ["first", "second"].contains(&before.name());
                is_allowed.then_some(()).ok_or_else(|| before.to_string())
            },
        )
        .finally("nothing runs", |cluster| {
            (cluster.list(&POD).first()).map_or(Ok(()), |pod| Err(pod.to_string()))
        })
        .explore(60)
        .unwrap();
}

fn budgeted(hours: f64, kubelet: Kubelet, script: Script) -> Simulation {
    queueing(Kueue::new().admission_check("gpus"), kubelet)
        .reconciler(|| CheckReconciler::new(BudgetCheck))
        .serve(ServedKind::new(BUDGETS, Scope::Cluster))
        .object(budget_check("gpus"))
        .object(budget("gpus", Kueue::NAME, hours))
        .actor(script)
        .invariant("no job starts off the books", |cluster, change| {
            let books = &cluster.list(BUDGETS.gvk());
            let is_listed = |it: &Object| !it["status"]["holders"][change.object().uid()].is_null();
            let starts = change.became(|it| it.is_true("Admitted"));
            (!starts || books.iter().any(is_listed))
                .then_some(())
                .ok_or_else(|| change.object().to_string())
        })
}

fn has_spent(range: std::ops::Range<i64>) -> impl Fn(&Cluster) -> Result<(), String> {
    move |cluster| {
        let status = &cluster.list(BUDGETS.gvk())[0]["status"];
        let spent = status["gpuSeconds"][Kueue::NAME].as_i64().unwrap();
        (range.contains(&spent) && status["holders"] == json!({}))
            .then_some(())
            .ok_or_else(|| status.to_string())
    }
}

#[test]
fn each_gpu_second_is_counted_once() {
    let kubelet = Kubelet::new().fates(|_, _| PodFate::Succeeds(Duration::from_secs(200)));
    let script = Script::new()
        .create(submitted("first", 4))
        .wait(Duration::from_secs(90))
        .create(submitted("second", 1));
    // Faults can keep a Workload in its quota for some seconds before and after its pod runs.
    let simulation = || budgeted(10.0, kubelet.clone(), script.clone());
    let exact = simulation().finally("it is exact", has_spent(1000..1006));
    exact.run().unwrap();
    let close = simulation().finally("it is close", has_spent(1000..1150));
    close.explore(40).unwrap();
}

#[test]
fn a_queue_that_runs_out_stops_its_jobs_and_starts_no_more() {
    let count = |cluster: &Cluster| {
        let workloads = cluster.list(&Kueue::WORKLOAD).into_iter();
        workloads
            .filter(|it| it["spec"]["active"] == false && !it.is_true("QuotaReserved"))
            .count()
    };
    let script = Script::new()
        .create(submitted("first", 4))
        .create(submitted("second", 2))
        .until("both are stopped", move |cluster| count(cluster) == 2)
        .create(submitted("late", 1))
        .until("it is rejected", move |cluster| count(cluster) == 3);
    budgeted(0.25, Kubelet::new(), script)
        .invariant("the late job gets no pod", |_, change| {
            let is_late =
                *change.object().gvk() == POD && change.object().name().starts_with("late");
            (!is_late).then_some(()).ok_or_else(String::new)
        })
        .finally("little more than 900 is spent", has_spent(900..1100))
        .explore(40)
        .unwrap();
}
