//! Elastic Ray clusters. The test does what Ray's autoscaler would: it sets `replicas` in the cluster.

use serde_json::{Value, json};
use workload_core::kueue::{JobKind, Options, keys};
use workload_kube::operator::Operator;
use workload_testkit::RunningOperator;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::peers::Controller;

use crate::bench::{Bench, known};
use crate::objects::{holds, merged, queued, template, text};

const RAY: &str = "ray.io/v1";

async fn bench(controller: Controller) -> (Bench, RunningOperator) {
    let bench = Bench::new(controller).await;
    let name = bench.ns.name().to_owned();
    let operator = move || {
        let options = Options::new().elastic_jobs();
        let jobs = (Operator::new().namespace(&name)).queue_jobs(JobKind::batch(), options.clone());
        let kinds = ["RayCluster", "RayJob", "RayService"].map(|kind| known(RAY, kind));
        (kinds.into_iter()).fold(jobs, |operator, kind| {
            operator.queue_jobs(JobKind::declared(kind), options.clone())
        })
    };
    let operator = bench.plane.run_operator(operator).await.unwrap();
    (bench, operator)
}

/// A head, a worker, and an empty group of which one pod would exceed the quota.
fn cluster_spec() -> Value {
    let mut huge = template("ray");
    huge["spec"]["containers"][0]["resources"]["requests"]["cpu"] = json!("100");
    json!({
        "enableInTreeAutoscaling": true,
        "headGroupSpec": {"template": template("ray")},
        "workerGroupSpecs": [
            {"groupName": "small", "replicas": 1, "template": template("ray")},
            {"groupName": "huge", "replicas": 0, "template": huge},
        ],
    })
}

fn elastic(kind: &str, spec: &Value) -> Value {
    let marked = json!({"metadata": {"annotations": {keys::ELASTIC_JOB: "true"}}});
    merged(queued(RAY, kind, spec), &marked)
}

async fn the_cluster(bench: &Bench) -> Value {
    let one = |clusters: &[Value]| clusters.len() == 1;
    let found = bench.ns.wait_for_list(RAY, "RayCluster", "", one).await;
    found.unwrap().remove(0)
}

/// The autoscaler names the workers that are to go.
async fn scale(bench: &Bench, group: usize, replicas: i32, doomed: &[&Value]) {
    let cluster = the_cluster(bench).await;
    let mut groups = cluster["spec"]["workerGroupSpecs"].clone();
    let doomed: Vec<_> = doomed.iter().map(|pod| &pod["metadata"]["name"]).collect();
    groups[group]["replicas"] = json!(replicas);
    groups[group]["scaleStrategy"] = json!({"workersToDelete": doomed});
    let patch = json!({"spec": {"workerGroupSpecs": groups}});
    bench.ns.patch(&cluster, &patch).await.unwrap();
}

/// Waits until the unfinished slices have these workers, the admitted one first, and the cluster's
/// pods are just theirs.
async fn settles(bench: &Bench, expected: &[[usize; 2]]) -> Vec<Value> {
    let fits = |all: &[Value]| {
        let mut open: Vec<_> = all.iter().filter(|it| !holds("Finished")(it)).collect();
        open.sort_by_key(|slice| !holds("Admitted")(slice));
        let workers = |it: &&Value| json!([1, 2].map(|set| &it["spec"]["podSets"][set]["count"]));
        json!(open.iter().map(workers).collect::<Vec<_>>()) == json!(expected)
            && holds("Admitted")(open[0])
    };
    let slices = bench.ns.wait_for_list(API_VERSION, "Workload", "", fits);
    slices.await.unwrap();

    let [admitted, wanted] = [expected[0], *expected.last().unwrap()].map(|[a, b]| 1 + a + b);
    let is_gated = |pod: &&Value| pod["spec"]["schedulingGates"].is_array();
    let fit = |pods: &[Value]| {
        pods.len() == wanted
            && pods.iter().filter(|pod| holds("Ready")(pod)).count() == admitted
            && pods.iter().filter(is_gated).count() == wanted - admitted
    };
    let pods = bench.ns.wait_for_list("v1", "Pod", "ray.io/group", fit);
    pods.await.unwrap()
}

fn beyond<'a>(pods: &'a [Value], earlier: &[Value]) -> Vec<&'a Value> {
    let is_earlier = |pod: &Value| {
        let uid = text(pod, "/metadata/uid");
        earlier.iter().any(|old| text(old, "/metadata/uid") == uid)
    };
    pods.iter().filter(|pod| !is_earlier(pod)).collect()
}

async fn grows_and_shrinks(bench: &Bench) {
    let first = settles(bench, &[[1, 0]]).await;
    scale(bench, 0, 3, &[]).await;
    let grown = settles(bench, &[[3, 0]]).await;
    scale(bench, 1, 1, &[]).await;
    let waiting = settles(bench, &[[3, 0], [3, 1]]).await;
    scale(bench, 1, 0, &beyond(&waiting, &grown)).await;
    settles(bench, &[[3, 0]]).await;
    scale(bench, 0, 1, &beyond(&grown, &first)).await;
    let last = settles(bench, &[[1, 0]]).await;
    assert!(beyond(&last, &first).is_empty(), "a pod was restarted");
}

#[tokio::test]
async fn a_cluster_with_an_autoscaler_grows_and_shrinks() {
    let (bench, mut operator) = bench(Controller::KubeRay).await;
    let cluster = elastic("RayCluster", &cluster_spec());
    let tolerant = json!({"spec": {"gcsFaultToleranceOptions": {"redisAddress": "redis:6379"}}});
    let refusal = bench.ns.dry_run(&merged(cluster.clone(), &tolerant)).await;
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("fault tolerance"), "{refusal}");

    bench.ns.create(&cluster).await.unwrap();
    grows_and_shrinks(&bench).await;
    // As applying the manifest again would.
    let refusal = bench
        .ns
        .patch(&cluster, &json!({"spec": cluster_spec()}))
        .await;
    let refusal = refusal.unwrap_err().to_string();
    assert!(refusal.contains("patch its count alone"), "{refusal}");

    bench.set_queue("HoldAndDrain").await;
    bench.pods(<[Value]>::is_empty).await;
    bench.set_queue("None").await;
    settles(&bench, &[[1, 0]]).await;
    bench.delete(&cluster).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_job_follows_the_size_of_its_cluster() {
    let (bench, mut operator) = bench(Controller::KubeRay).await;
    let spec = json!({"entrypoint": "python main.py", "shutdownAfterJobFinishes": true, "rayClusterSpec": cluster_spec()});
    let job = bench.ns.create(&elastic("RayJob", &spec)).await.unwrap();
    let submits = |pod: &Value| {
        pod["metadata"]["labels"][keys::POD_SET] == "submitter" && holds("Ready")(pod)
    };
    bench.pods(|pods| pods.iter().any(submits)).await;
    grows_and_shrinks(&bench).await;
    bench.delete(&job).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_service_follows_the_size_of_its_cluster() {
    let (bench, mut operator) = bench(Controller::KubeRayV1_6).await;
    let spec = json!({
        "serveConfigV2": "applications: [{name: app, import_path: 'app:main'}]",
        "rayClusterConfig": cluster_spec(),
    });
    let service = bench.ns.create(&elastic("RayService", &spec)).await;
    grows_and_shrinks(&bench).await;
    bench.delete(&service.unwrap()).await;
    operator.stop().await.unwrap();
}
