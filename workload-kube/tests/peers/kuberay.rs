use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kinds::{ExpectedPods, KnownKind};
use workload_core::kueue::{JobDescription, JobKind, JobReconciler, Options, PodSet};
use workload_core::object::Gvk;
use workload_core::session::{Applied, OnChange};
use workload_kube::operator::Operator;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::peers::{Controller, RayJobStatus};
use workload_testkit::{Behavior, Pods, RunningOperator, Termination};

use crate::bench::{Bench, shipped};
use crate::objects::{has_ended, holds, merged, queued, requests, template, text};

const RAY: &str = "ray.io/v1";

fn cluster_spec(groups: &[Value]) -> Value {
    let group = |(index, counts)| {
        let group = json!({"groupName": format!("g{index}"), "template": template("ray")});
        merged(group, counts)
    };
    let groups: Vec<_> = groups.iter().enumerate().map(group).collect();
    json!({"headGroupSpec": {"template": template("ray")}, "workerGroupSpecs": groups})
}

fn cluster(groups: &[Value]) -> Value {
    queued(RAY, "RayCluster", &cluster_spec(groups))
}

/// A head and two workers.
fn ray_job(mode: &str) -> Value {
    let spec = json!({
        "entrypoint": "python main.py",
        "submissionMode": mode,
        "shutdownAfterJobFinishes": true,
        "rayClusterSpec": cluster_spec(&[json!({"minReplicas": 2})]),
    });
    queued(RAY, "RayJob", &spec)
}

async fn bench() -> (Bench, RunningOperator) {
    let bench = Bench::new(Controller::KubeRay).await;
    let operator = bench
        .operator(&[shipped("RayCluster"), shipped("RayJob")])
        .await;
    (bench, operator)
}

async fn end(bench: &Bench, job: &Value, status: RayJobStatus) {
    let job = bench
        .until(job, |job| job["status"]["jobStatus"] == "RUNNING")
        .await;
    bench.allow_pods_to_outlast_the_job().await;
    bench
        .peer
        .ray_dashboard()
        .unwrap()
        .set_job(&job, status)
        .unwrap();
}

/// Waits until our operator has seen everything that exists now.
async fn catch_up(bench: &Bench) -> Value {
    let later = merged(cluster(&[]), &json!({"metadata": {"name": "later"}}));
    bench.ns.create(&later).await.unwrap();
    bench
        .until(&later, |later| later["status"]["state"] == "ready")
        .await
}

#[tokio::test]
async fn a_cluster_is_charged_for_the_workers_that_it_really_has() {
    let (bench, mut operator) = bench().await;
    let cluster = cluster(&[
        json!({"replicas": 1, "minReplicas": 2}),
        json!({"replicas": 9, "maxReplicas": 1, "numOfHosts": 2}),
        json!({}),
    ]);
    bench.start(&cluster, 5).await;
    bench.evict_and_resume(&cluster, 5).await;

    // A higher minimum adds a worker, although `replicas` stays as it is.
    let mut groups = bench.ns.refresh(&cluster).await.unwrap()["spec"]["workerGroupSpecs"].take();
    let old = bench.workload(|_| true).await;
    groups[0]["minReplicas"] = json!(3);
    let patch = json!({"spec": {"workerGroupSpecs": groups}});
    bench.ns.patch(&cluster, &patch).await.unwrap();
    bench
        .workload(|new| new["metadata"]["uid"] != old["metadata"]["uid"])
        .await;
    bench.runs_as_charged(&cluster, 6).await;
    bench.delete(&cluster).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_cluster_that_was_never_ready_keeps_its_quota_until_its_pods_are_gone() {
    let (bench, mut operator) = bench().await;
    let (kubelets, ours) = (bench.plane.kubelets(), Pods::in_namespace(bench.ns.name()));
    kubelets.run(
        ours.clone().labeled("ray.io/group", "g0"),
        Behavior::Creating,
    );
    kubelets.terminate(
        ours.clone().labeled("ray.io/node-type", "head"),
        Termination::Never,
    );
    let mut cluster = cluster(&[json!({"replicas": 2})]);
    let head = &mut cluster["spec"]["headGroupSpec"]["template"]["spec"];
    head["terminationGracePeriodSeconds"] = json!(600);
    bench.ns.create(&cluster).await.unwrap();
    let is_bound = |pod: &Value| pod["spec"]["nodeName"].is_string();
    bench
        .pods(|pods| pods.len() == 3 && pods.iter().all(is_bound))
        .await;

    bench.set_active(false).await;
    let is_going = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    bench
        .pods(|pods| matches!(pods, [head] if is_going(head)))
        .await;
    assert!(bench.workload(|_| true).await["status"]["admission"].is_object());

    kubelets.terminate(ours, Termination::Immediate);
    bench.released().await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_cluster_that_was_charged_as_written_keeps_running() {
    let bench = Bench::new(Controller::KubeRay).await;
    // It runs more than it is charged, until it is next admitted.
    bench.ns.skip_quota_audit();
    let as_written = json!({
        "apiVersion": RAY,
        "kind": "RayCluster",
        "suspend": "spec.suspend",
        "active": {"field": "status.state", "in": ["ready"]},
        "podSets": [
            {"name": "head", "template": "spec.headGroupSpec.template"},
            {
                "nameFrom": "spec.workerGroupSpecs[*].groupName",
                "template": "spec.workerGroupSpecs[*].template",
                "count": [{"path": "spec.workerGroupSpecs[*].replicas"}],
            },
        ],
    });
    let kind = JobKind::declared(JobDescription::from_json(&as_written).unwrap());
    let name = bench.ns.name().to_owned();
    let old = bench.plane.run_operator(move || {
        let reconciler = JobReconciler::new(kind.clone(), Options::new());
        Operator::new().namespace(&name).reconciler(reconciler)
    });
    let mut old = old.await.unwrap();
    let cluster = cluster(&[json!({"replicas": 1, "minReplicas": 2})]);
    let cluster = merged(cluster, &json!({"spec": {"suspend": true}}));
    bench.apply(&cluster, OnChange::Refuse).await.unwrap();
    let workload = bench.workload(holds("PodsReady")).await;
    assert_eq!(workload["spec"]["podSets"][1]["count"], 1);
    let running = bench.ns.refresh(&cluster).await.unwrap();
    old.stop().await.unwrap();

    let mut new = bench.operator(&[shipped("RayCluster")]).await;
    let later = catch_up(&bench).await;
    let kept = bench.ns.refresh(&cluster).await.unwrap();
    assert_eq!(
        kept["metadata"]["generation"],
        running["metadata"]["generation"]
    );
    bench.ns.delete(&later).await.unwrap();
    let kept = bench.workload(holds("Admitted")).await;
    assert_eq!(kept["metadata"]["uid"], workload["metadata"]["uid"]);

    let mut groups = running["spec"]["workerGroupSpecs"].clone();
    groups[0]["minReplicas"] = json!(50);
    let grown = json!({"spec": {"workerGroupSpecs": groups}});
    let refusal = bench.ns.patch(&cluster, &grown).await.unwrap_err();
    assert!(refusal.to_string().contains("suspend"), "{refusal}");

    bench.evict_and_resume(&cluster, 3).await;
    new.stop().await.unwrap();
}

#[tokio::test]
async fn a_job_with_a_submitter_is_evicted_resumed_and_completed() {
    let ((bench, mut operator), job) = (bench().await, ray_job("K8sJobMode"));
    bench.start(&job, 4).await;
    bench.evict_and_resume(&job, 4).await;
    end(&bench, &job, RayJobStatus::Succeeded).await;
    bench.set_pods("submitter", Behavior::Succeed).await;
    bench.ends(&job, "Succeeded").await;
    bench.delete(&job).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_job_with_a_sidecar_is_evicted_resumed_and_deleted() {
    let ((bench, mut operator), job) = (bench().await, ray_job("SidecarMode"));
    bench.start(&job, 3).await;
    bench.evict_and_resume(&job, 3).await;
    bench.delete(&job).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_job_that_fails_or_is_stopped_has_failed() {
    let ((bench, mut operator), job) = (bench().await, ray_job("HTTPMode"));
    for status in [RayJobStatus::Failed, RayJobStatus::Stopped] {
        bench.start(&job, 3).await;
        end(&bench, &job, status).await;
        bench.ends(&job, "Failed").await;
        bench.delete(&job).await;
    }
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn redis_is_cleaned_up_after_an_eviction_and_after_the_end() {
    let (bench, mut operator) = bench().await;
    let tolerant = json!({"gcsFaultToleranceOptions": {"redisAddress": "127.0.0.1:6379"}});
    let mut job = merged(
        ray_job("HTTPMode"),
        &json!({"spec": {"rayClusterSpec": tolerant}}),
    );
    job["spec"]["rayClusterSpec"]["workerGroupSpecs"] = json!([]);
    let is_cleaner = |pod: &Value| pod["metadata"]["labels"]["ray.io/node-type"] == "redis-cleanup";
    let clean_up = async || {
        let pod = bench
            .pods(|pods| matches!(pods, [pod] if is_cleaner(pod)))
            .await
            .remove(0);
        let workload = bench.workload(|_| true).await;
        let head = requests(&workload["spec"]["podSets"][0]["template"]);
        assert_eq!(requests(&pod).exceeding(&head).next(), None);
        let name = text(&pod, "/metadata/name");
        bench.ns.set_pod(name, Behavior::Succeed).await.unwrap();
        let gone = bench
            .ns
            .wait_for_list(RAY, "RayCluster", "", <[Value]>::is_empty);
        gone.await.unwrap();
        workload
    };
    bench.ns.create(&job).await.unwrap();
    bench.workload(holds("PodsReady")).await;

    bench.set_active(false).await;
    assert!(clean_up().await["status"]["admission"].is_object());
    bench.released().await;
    bench.set_active(true).await;

    end(&bench, &job, RayJobStatus::Succeeded).await;
    clean_up().await;
    bench.workload(holds("Finished")).await;
    operator.stop().await.unwrap();
}

/// The table's pods for an object that no operator of ours starts, once they are the real ones.
async fn runs_as_the_table_says(bench: &Bench, object: &Value) -> Vec<PodSet> {
    let kind = KnownKind::find(&Gvk::of_json(object).unwrap()).unwrap();
    let expected = kind.pods(object).unwrap();
    let total: i32 = expected.iter().map(|pods| pods.located.count).sum();
    let pods = bench
        .pods(|pods| pods.len() == total.unsigned_abs() as usize)
        .await;
    let check = |set: &ExpectedPods| {
        let (name, count) = (&set.located.name, set.located.count);
        let group = if name == "head" { "headgroup" } else { name };
        let real = pods
            .iter()
            .filter(|pod| pod["metadata"]["labels"]["ray.io/group"] == group);
        let real: Vec<_> = real.filter(|pod| !has_ended(pod)).map(requests).collect();
        assert_eq!(
            real,
            vec![requests(&set.template); count.unsigned_abs() as usize],
            "{name}"
        );
        PodSet::new(name, count, &set.template).unwrap()
    };
    expected.iter().map(check).collect()
}

#[tokio::test]
async fn autoscaling_is_refused_and_its_container_is_known() {
    let (bench, mut operator) = bench().await;
    let scaling = json!({"spec": {"enableInTreeAutoscaling": true}});
    let mut cluster = merged(cluster(&[json!({"replicas": 1})]), &scaling);
    let refusal = bench.ns.create(&cluster).await.unwrap_err().to_string();
    assert!(refusal.contains("enableInTreeAutoscaling"), "{refusal}");

    cluster["metadata"]["labels"] = json!({});
    bench.ns.create(&cluster).await.unwrap();
    runs_as_the_table_says(&bench, &cluster).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_v1alpha1_cluster_has_the_same_pods() {
    let bench = Bench::new(Controller::KubeRay).await;
    let old = json!({"apiVersion": "ray.io/v1alpha1", "metadata": {"labels": null}});
    let mut cluster = merged(
        cluster(&[json!({"minReplicas": 2, "rayStartParams": {}})]),
        &old,
    );
    cluster["spec"]["headGroupSpec"]["rayStartParams"] = json!({});
    bench.ns.create(&cluster).await.unwrap();
    runs_as_the_table_says(&bench, &cluster).await;
}

#[tokio::test]
async fn the_cluster_of_a_queued_service_is_not_charged_again() {
    let bench = Bench::new(Controller::KubeRay).await;
    let spec = json!({
        "serveConfigV2": "applications: [{name: app, import_path: 'app:main'}]",
        "rayClusterConfig": cluster_spec(&[json!({"replicas": 1})]),
    });
    let service = bench
        .ns
        .create(&queued(RAY, "RayService", &spec))
        .await
        .unwrap();
    // The test stands in for the integration that queues the service.
    let owner = json!({"apiVersion": RAY, "kind": "RayService", "name": "work", "uid": service["metadata"]["uid"], "controller": true});
    let workload = json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": {"name": "service", "ownerReferences": [owner]},
        "spec": {"queueName": "main", "podSets": runs_as_the_table_says(&bench, &service).await},
    });
    bench.ns.create(&workload).await.unwrap();
    bench.workload(holds("Admitted")).await;

    let mut operator = bench.operator(&[shipped("RayCluster")]).await;
    catch_up(&bench).await;
    let workloads = bench.ns.list(API_VERSION, "Workload", "").await.unwrap();
    assert_eq!(workloads.len(), 2);
    let clusters = bench.ns.list(RAY, "RayCluster", "").await.unwrap();
    assert!(
        clusters
            .iter()
            .all(|cluster| cluster["spec"]["suspend"] != true)
    );
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_session_on_a_service_is_ready_and_serves() {
    let bench = Bench::new(Controller::KubeRay).await;
    let spec = json!({
        "serveConfigV2": "applications: [{name: app, import_path: 'app:main'}]",
        "rayClusterConfig": cluster_spec(&[json!({"minReplicas": 1})]),
    });
    let service = merged(
        queued(RAY, "RayService", &spec),
        &json!({"metadata": {"labels": null}}),
    );
    bench.apply(&service, OnChange::Refuse).await.unwrap();
    bench
        .wait_ready(&service, Duration::from_mins(2))
        .await
        .unwrap();
    let kind = KnownKind::find(&Gvk::new(RAY, "RayService")).unwrap();
    let is_deployed = |service: &Value| {
        service["status"]["activeServiceStatus"]["applicationStatuses"]["app"]["status"]
            == "RUNNING"
            || service["status"]["pendingServiceStatus"]["applicationStatuses"]["app"]["status"]
                == "RUNNING"
    };
    assert!(kind.is_active(&bench.until(&service, is_deployed).await));
}

#[tokio::test]
async fn a_session_on_a_cluster_is_scaled_in_place_and_otherwise_replaced() {
    let bench = Bench::new(Controller::KubeRay).await;
    bench
        .replaces_its_pods(&cluster(&[json!({"replicas": 1})]))
        .await;

    let larger = merged(
        cluster(&[json!({"replicas": 2})]),
        &json!({"metadata": {"labels": null}}),
    );
    let larger = serde_json::from_str(&larger.to_string().replace("app:1", "app:2")).unwrap();
    let applied = bench.apply(&larger, OnChange::Replace).await.unwrap();
    assert_eq!(applied, Applied::Updated);
    bench.pods(|pods| pods.len() == 3).await;
}

#[tokio::test]
async fn a_session_on_a_job_is_replaced() {
    let bench = Bench::new(Controller::KubeRay).await;
    bench.replaces_its_pods(&ray_job("HTTPMode")).await;
}
