//! Checks beside the real Kueue, with only the permissions that they declare.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::crd::Crd;
use workload_core::kueue::checks::CheckReconciler;
use workload_core::reconcile::Scope;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{Flavor, Queue};
use workload_testkit::{Behavior, RunningOperator};

use super::{GPU, Obedient, budget, budget_check, check_object, entry, gpu_job, order};
use crate::budget::{BUDGETS, Budget, BudgetCheck};
use crate::support::{Bench, batch, condition, holds, is_running, job, kueue};

async fn queue(bench: &Bench, checks: &[&str]) {
    let checks: Vec<_> = checks.iter().map(|name| json!({"name": name})).collect();
    Queue::new("main")
        .flavor(Flavor::new("any").quota("cpu", "4").quota(GPU, "8"))
        .configure(json!({"admissionChecksStrategy": {"admissionChecks": checks}}))
        .apply(&bench.ns)
        .await
        .unwrap();
}

/// A queue with two checks of one [`Obedient`] controller, and their names.
async fn obedient() -> (Bench, RunningOperator, [String; 2]) {
    let bench = Bench::on(kueue().await.plane(), batch()).await;
    let namespace = bench.ns.name().to_owned();
    let names = ["first", "second"].map(|name| format!("{namespace}-{name}"));
    let controller = format!("example.com/{namespace}");
    for name in &names {
        (bench.create(&check_object(name, &json!({"controllerName": controller})))).await;
    }
    let build = move || {
        let check = CheckReconciler::new(Obedient(controller.clone()));
        Operator::new().namespace(&namespace).reconciler(check)
    };
    let operator = bench.plane.run_operator(build).await.unwrap();
    queue(&bench, &names.each_ref().map(String::as_str)).await;
    (bench, operator, names)
}

fn says(message: &str) -> impl Fn(&Value) -> bool {
    move |workload| entry(workload)["message"] == message
}

fn is_rejected(workload: &Value) -> bool {
    condition(workload, "Evicted")["reason"] == "DeactivatedDueToAdmissionCheck"
        && workload["status"]["admission"].is_null()
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn kueue_follows_each_answer() {
    let (mut bench, mut checks, names) = obedient().await;
    let job = bench.create(&job("train", 1)).await;
    let workload = bench.workload(&job, says("No order after 0 retries")).await;
    assert!(holds("QuotaReserved")(&workload) && !holds("Admitted")(&workload));
    let labels = |job: Value| {
        (names.each_ref()).map(|name| job["spec"]["template"]["metadata"]["labels"][name].clone())
    };

    bench.ns.patch(&workload, &order("label")).await.unwrap();
    assert_eq!(labels(bench.until(&job, is_running).await), ["passed"; 2]);

    // The first retry stops the job, and the second is delayed.
    bench.ns.patch(&workload, &order("retry")).await.unwrap();
    let waiting = bench
        .until(&workload, says("No order after 2 retries"))
        .await;
    assert_eq!(
        waiting["status"]["schedulingStats"]["evictions"][0]["reason"],
        "AdmissionCheck"
    );
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));

    // The first round's updates do not come back.
    bench.ns.patch(&workload, &order("ready")).await.unwrap();
    assert_eq!(
        labels(bench.until(&job, is_running).await),
        [Value::Null, Value::Null]
    );

    bench.ns.patch(&workload, &order("reject")).await.unwrap();
    bench.until(&workload, is_rejected).await;
    let mut again = order("ready");
    again["spec"] = json!({"active": true});
    bench.ns.patch(&workload, &again).await.unwrap();
    bench.until(&job, is_running).await;

    checks.stop().await.unwrap();
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_answer_that_the_server_refuses_is_reported() {
    let (bench, _checks, _) = obedient().await;
    let job = bench.create(&job("train", 1)).await;
    let workload = bench.workload(&job, holds("QuotaReserved")).await;
    bench
        .ns
        .patch(&workload, &order("bad toleration"))
        .await
        .unwrap();
    let warning = bench.event("UnusableAnswer").await;
    assert!(
        warning["message"]
            .as_str()
            .unwrap()
            .contains("podSetUpdates[0].tolerations"),
        "{warning}"
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_budget_is_counted_across_a_restart_and_then_runs_out() {
    let mut bench = Bench::on(kueue().await.plane(), batch()).await;
    let (plane, name) = (bench.plane, bench.ns.name().to_owned());
    let crd = Crd::new::<Budget>(BUDGETS, Scope::Cluster);
    plane.install_crd(&crd.to_json()).await.unwrap();
    let build = || Operator::new().reconciler(CheckReconciler::new(BudgetCheck));
    let mut operator = plane.run_operator(build).await.unwrap();

    let check = bench.create(&budget_check(&name)).await;
    let is_bad = |check: &Value| condition(check, "Active")["reason"] == "BadParametersRef";
    bench.until(&check, is_bad).await;
    let cluster_queue = format!("{name}-main");
    let books = bench.create(&budget(&name, &cluster_queue, 100.0)).await;
    queue(&bench, &[&name]).await;

    // The test's nodes have no GPUs, so the pod is bound by hand.
    let submit = async |name| {
        let mut job = gpu_job(name, 4);
        job["spec"]["template"]["spec"]["nodeName"] = json!("node-1");
        bench.create(&job).await
    };
    let first = submit("first").await;
    let pods = bench
        .ns
        .wait_for_list("v1", "Pod", "", |pods| !pods.is_empty());
    let pod = pods.await.unwrap().remove(0);
    let entered = bench.ns.refresh(&books).await.unwrap()["status"].take();
    operator.kill();

    // The job ends while nobody counts, and is charged up to its end.
    tokio::time::sleep(Duration::from_secs(2)).await;
    let pod = pod["metadata"]["name"].as_str().unwrap();
    bench.ns.set_pod(pod, Behavior::Succeed).await.unwrap();
    let finished = bench.workload(&first, holds("Finished")).await;
    tokio::time::sleep(Duration::from_secs(2)).await;
    operator.restart().await.unwrap();
    let is_settled = |books: &Value| {
        books["status"]["holders"]
            .as_object()
            .is_none_or(serde_json::Map::is_empty)
    };
    let settled = bench.until(&books, is_settled).await;
    let end = condition(&finished, "Finished")["lastTransitionTime"]
        .as_str()
        .unwrap();
    let end = end
        .parse::<k8s_openapi::jiff::Timestamp>()
        .unwrap()
        .as_second();
    let before = entered["gpuSeconds"][&cluster_queue].as_i64().unwrap_or(0);
    let spent = before + 4 * (end - entered["countedAt"].as_i64().unwrap());
    assert!(spent >= 8);
    assert_eq!(settled["status"]["gpuSeconds"][&cluster_queue], spent);

    let second = submit("second").await;
    bench.until(&second, is_running).await;
    let hours = f64::from(i32::try_from(spent + 12).unwrap()) / 3600.0;
    let lowered = json!({"spec": {"gpuHours": {&cluster_queue: hours}}});
    bench.ns.patch(&books, &lowered).await.unwrap();
    bench.workload(&second, is_rejected).await;

    let without_gpus = bench.create(&job("third", 1)).await;
    bench.until(&without_gpus, is_running).await;
    operator.stop().await.unwrap();
    bench.operator.stop().await.unwrap();
}
