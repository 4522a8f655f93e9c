//! Each kind beside the real Kueue, under the quota audit.

use serde_json::{Value, json};
use workload_core::kueue::Options;
use workload_core::manifest;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Flavor, Queue};
use workload_testkit::{Behavior, RunningOperator, Scope, stand_in_crd};

use super::projects::{Project, STOP, flink, notebook, spark, sweep};
use super::stand_in::StandIn;
use crate::definitions::module_dir;
use crate::support::{Bench, HOSTNAME, condition, holds, kueue, queueing};

/// A queue of four CPUs and eight GPUs, with the project's controller running.
async fn bench(project: &Project, crd: Option<Value>) -> (Bench, RunningOperator) {
    let (plane, kind) = (kueue().await.plane(), project.kind());
    let gvk = kind.resource().gvk();
    let crd = crd.unwrap_or_else(|| stand_in_crd(gvk.api_version(), gvk.kind(), Scope::Namespaced));
    plane.install_crd(&crd).await.unwrap();
    let bench = Bench::on(plane, queueing(kind, Options::new())).await;
    let flavor = Flavor::new("any")
        .quota("cpu", "4")
        .quota("memory", "1Ti")
        .quota("nvidia.com/gpu", "8");
    let flavor = flavor
        .node_label(HOSTNAME, "node-1")
        .toleration("pool", "batch");
    Queue::new("main")
        .flavor(flavor)
        .apply(&bench.ns)
        .await
        .unwrap();
    let (namespace, played) = (bench.ns.name().to_owned(), project.clone());
    let build = move || {
        Operator::new()
            .namespace(&namespace)
            .reconciler(StandIn(played.clone()))
    };
    (bench, plane.run_operator(build).await.unwrap())
}

async fn runs(bench: &Bench, job: &Value, count: usize) -> Value {
    let is_placed =
        |pod: &Value| pod["spec"]["nodeSelector"][HOSTNAME] == "node-1" && holds("Ready")(pod);
    let all = |pods: &[Value]| pods.len() == count && pods.iter().all(is_placed);
    bench.ns.wait_for_list("v1", "Pod", "", all).await.unwrap();
    let is_up = |it: &Value| holds("PodsReady")(it) && it["spec"]["podSets"][0]["count"] != 0;
    bench.workload(job, is_up).await
}

async fn is_evicted_and_runs_again(bench: &Bench, job: &Value, count: usize) {
    let workload = runs(bench, job, count).await;
    let set_active = async |active: bool| {
        bench
            .ns
            .patch(&workload, &json!({"spec": {"active": active}}))
            .await
            .unwrap();
    };
    set_active(false).await;
    bench
        .until(&workload, |it| it["status"]["admission"].is_null())
        .await;
    assert_eq!(
        bench.ns.list("v1", "Pod", "").await.unwrap(),
        [] as [Value; 0]
    );
    set_active(true).await;
    let again = runs(bench, job, count).await;
    assert_eq!(again["metadata"]["uid"], workload["metadata"]["uid"]);
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn spark_runs_under_its_own_crd_and_fifty_gpus_do_not_fit_in_eight() {
    let file = "config/crd/bases/sparkoperator.k8s.io_sparkapplications.yaml";
    let crd = manifest::read(module_dir("github.com/kubeflow/spark-operator/v2").join(file));
    let (mut bench, _controller) = bench(&spark(), crd.unwrap().pop()).await;

    let mut large = spark().job;
    let executor = json!({"instances": 50, "coreRequest": "1m", "gpu": {"name": "nvidia.com/gpu", "quantity": 1}});
    let change =
        json!({"metadata": {"name": "large"}, "spec": {"suspend": null, "executor": executor}});
    json_patch::merge(&mut large, &change);
    let large = bench.create(&large).await;
    assert_eq!(large["spec"]["suspend"], true);
    let lacks_gpus = |it: &Value| {
        condition(it, "QuotaReserved")["message"]
            .to_string()
            .contains("nvidia.com/gpu")
    };
    bench.workload(&large, lacks_gpus).await;

    let job = bench.create(&spark().job).await;
    is_evicted_and_runs_again(&bench, &job, 3).await;
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn flink_runs_and_a_session_cluster_is_refused() {
    let (mut bench, _controller) = bench(&flink(), None).await;
    let mut session = flink().job;
    json_patch::merge(&mut session, &json!({"spec": {"job": null}}));
    let refusal = bench.ns.create(&session).await.unwrap_err().to_string();
    assert!(refusal.contains("session cluster"), "{refusal}");

    let job = bench.create(&flink().job).await;
    is_evicted_and_runs_again(&bench, &job, 3).await;
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_notebook_is_evicted_stopped_and_started() {
    let (mut bench, _controller) = bench(&notebook(), None).await;
    let job = bench.create(&notebook().job).await;
    is_evicted_and_runs_again(&bench, &job, 1).await;

    let stop = |value: Value| json!({"metadata": {"annotations": {STOP: value}}});
    bench
        .ns
        .patch(&job, &stop("2026-01-01T00:00:00Z".into()))
        .await
        .unwrap();
    let is_free = |it: &Value| it["spec"]["podSets"][0]["count"] == 0 && holds("PodsReady")(it);
    bench.workload(&job, is_free).await;
    let stopped = bench.ns.refresh(&job).await.unwrap();
    assert_eq!(
        stopped["metadata"]["annotations"][STOP],
        "2026-01-01T00:00:00Z"
    );
    assert_eq!(stopped["spec"], job["spec"]);

    bench.ns.patch(&job, &stop(Value::Null)).await.unwrap();
    runs(&bench, &job, 1).await;
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_described_job_is_partly_admitted_and_gives_back_a_pod() {
    let (mut bench, _controller) = bench(&sweep(), None).await;
    let job = bench.create(&sweep().job).await;
    is_evicted_and_runs_again(&bench, &job, 4).await;

    bench
        .ns
        .set_pod("work-0-0", Behavior::Succeed)
        .await
        .unwrap();
    let uses_three =
        |queue: &Value| queue["status"]["flavorsReservation"][0]["resources"][0]["total"] == "3";
    bench
        .ns
        .wait_for(API_VERSION, "LocalQueue", "main", uses_three)
        .await
        .unwrap();
    bench.operator.stop().await.unwrap();
}
