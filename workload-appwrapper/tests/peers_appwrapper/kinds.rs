//! Each kind, wrapped and queued, beside its own controller. Ray's dashboard is the kit's stand-in.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, Config, keys};
use workload_core::kueue::{JobKind, Options};
use workload_core::resources::{PodRequests, ResourceList};
use workload_testkit::kueue::{self, Flavor, Integration, Kueue, Queue};
use workload_testkit::peers::{Controller, Peer, RayJobStatus};
use workload_testkit::{Behavior, ControlPlane, Namespace, eventually};

use crate::fixtures::*;

/// Who makes the wrappers' Workloads.
#[derive(Clone, Copy, PartialEq)]
enum Queueing {
    Kueues,
    Ours,
}

struct Site {
    plane: ControlPlane,
    peer: Peer,
    queueing: Queueing,
    _kueue: Kueue,
}

/// A wrapped object named `train`.
struct Kind {
    object: Value,
    pods: usize,
    /// The label of the pod whose end is the object's, if it can end.
    leader: Option<(&'static str, &'static str)>,
}

impl Site {
    async fn start(controller: Controller, queueing: Queueing) -> Self {
        let crds = controller.crds().await.unwrap();
        let plane = plane_with_crd().crds(crds).start().await.unwrap();
        let peer = controller.start(&plane).await.unwrap();
        let kueue = match queueing {
            Queueing::Kueues => {
                Kueue::builder().integrations([Integration::AppWrapper, Integration::Job])
            }
            Queueing::Ours => Kueue::builder(),
        };
        Self {
            _kueue: kueue.start(&plane).await.unwrap(),
            plane,
            peer,
            queueing,
        }
    }

    async fn run(&self, kind: &Kind) {
        let queueing = self.queueing;
        let build = move |ns: &str| match queueing {
            Queueing::Kueues => operator(ns, &Config::new()),
            Queueing::Ours => {
                operator(ns, &Config::new()).queue_jobs(JobKind::<AppWrapper>::of(), Options::new())
            }
        };
        let (ns, mut operator) = start(&self.plane, build).await;
        Box::pin(self.go_through_each_ending(ns, kind)).await;
        operator.stop().await.unwrap();
    }

    async fn go_through_each_ending(&self, ns: Namespace, kind: &Kind) {
        let flavor = Flavor::new("linux")
            .quota("cpu", "8")
            .quota("memory", "8Gi");
        let flavor = flavor.node_label("kubernetes.io/os", "linux");
        Queue::new("main").flavor(flavor).apply(&ns).await.unwrap();
        let wrapper = AppWrapper::builder("train")
            .queue("main")
            .annotation(keys::RETRY_LIMIT, "1")
            .annotation(keys::RETRY_PAUSE_PERIOD, "0")
            .component(&kind.object);
        let wrapper = manifest(wrapper);

        ns.create(&wrapper).await.unwrap();
        let workload = until_pods_equal_charge(&ns, kind).await;
        ns.patch(&workload, &json!({"spec": {"active": false}}))
            .await
            .unwrap();
        until_workload(&ns, |it| !holds(it, "QuotaReserved")).await;
        assert_eq!(live_pods(&ns).await, [] as [Value; 0]);
        ns.patch(&workload, &json!({"spec": {"active": true}}))
            .await
            .unwrap();
        until_pods_equal_charge(&ns, kind).await;
        delete(&ns, &wrapper).await;

        ns.create(&wrapper).await.unwrap();
        until_pods_equal_charge(&ns, kind).await;
        ns.delete(&kind.object).await.unwrap();
        assert_eq!(
            ending(&ns).await,
            json!(["Failed", null, "MissingComponent"])
        );
        delete(&ns, &wrapper).await;

        let Some(leader) = kind.leader else { return };
        ns.create(&wrapper).await.unwrap();
        until_pods_equal_charge(&ns, kind).await;
        self.end(&ns, kind, leader, true).await;
        assert_eq!(ending(&ns).await, json!(["Succeeded", null, "Resuming"]));
        delete(&ns, &wrapper).await;

        ns.create(&wrapper).await.unwrap();
        until_pods_equal_charge(&ns, kind).await;
        self.end(&ns, kind, leader, false).await;
        until(&ns, "train", |it| {
            it["status"]["resettingCount"] == 1 && it["status"]["phase"] == "Running"
        })
        .await;
        until_pods_equal_charge(&ns, kind).await;
        self.end(&ns, kind, leader, false).await;
        assert_eq!(ending(&ns).await, json!(["Failed", 1, "FailedComponent"]));
        delete(&ns, &wrapper).await;
    }

    async fn end(&self, ns: &Namespace, kind: &Kind, (key, value): (&str, &str), succeeds: bool) {
        let mut behavior = if succeeds {
            Behavior::Succeed
        } else {
            Behavior::Fail(1)
        };
        if kind.object["kind"] == "RayJob" {
            let status = if succeeds {
                RayJobStatus::Succeeded
            } else {
                RayJobStatus::Failed
            };
            let job = ns.refresh(&kind.object).await.unwrap();
            self.peer
                .ray_dashboard()
                .unwrap()
                .set_job(&job, status)
                .unwrap();
            // The submitter only follows the job's log.
            behavior = Behavior::Succeed;
        }
        let leaders = ns
            .list("v1", "Pod", &format!("{key}={value}"))
            .await
            .unwrap();
        let leader = leaders[0]["metadata"]["name"].as_str().unwrap();
        ns.set_pod(leader, behavior).await.unwrap();
    }
}

async fn live_pods(ns: &Namespace) -> Vec<Value> {
    let mut pods = ns.list("v1", "Pod", "").await.unwrap();
    pods.retain(|pod| pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed");
    pods
}

async fn until_workload(ns: &Namespace, accept: impl Fn(&Value) -> bool) -> Value {
    let is_only = |all: &[Value]| matches!(all, [only] if accept(only));
    let all = ns.wait_for_list(kueue::API_VERSION, "Workload", "", is_only);
    all.await.unwrap().remove(0)
}

/// Waits for the wrapper to run, and returns its Workload.
async fn until_pods_equal_charge(ns: &Namespace, kind: &Kind) -> Value {
    until_ready(ns, "train").await;
    let list = || async { Ok::<_, ()>(live_pods(ns).await) };
    let pods = eventually("all pods", list, |pods| pods.len() >= kind.pods)
        .await
        .unwrap();
    let workload = until_workload(ns, |it| holds(it, "Admitted") && holds(it, "PodsReady")).await;

    let add = |sum: ResourceList, more: ResourceList| sum.checked_add(&more).unwrap();
    let requests = pods
        .iter()
        .map(|pod| PodRequests::from_spec(&pod["spec"]).unwrap().0);
    let sets = workload["status"]["admission"]["podSetAssignments"]
        .as_array()
        .unwrap();
    let usage = sets
        .iter()
        .map(|set| serde_json::from_value(set["resourceUsage"].clone()).unwrap());
    let count: u64 = sets.iter().map(|set| set["count"].as_u64().unwrap()).sum();
    assert_eq!(
        (pods.len() as u64, requests.fold(ResourceList::new(), add)),
        (count, usage.fold(ResourceList::new(), add)),
        "{workload}"
    );
    for pod in &pods {
        assert_eq!(pod["spec"]["nodeSelector"]["kubernetes.io/os"], "linux");
    }
    workload
}

/// Waits for the Workload to finish, and returns the wrapper's phase, retries and health.
async fn ending(ns: &Namespace) -> Value {
    until_workload(ns, |it| holds(it, "Finished")).await;
    assert_eq!(live_pods(ns).await, [] as [Value; 0]);
    let wrapper = until(ns, "train", |_| true).await;
    let status = &wrapper["status"];
    json!([
        status["phase"],
        status["resettingCount"],
        condition(&wrapper, "Unhealthy")["reason"]
    ])
}

async fn delete(ns: &Namespace, wrapper: &Value) {
    ns.delete(wrapper).await.unwrap();
    ns.wait_until_gone(API_VERSION, "AppWrapper", "train")
        .await
        .unwrap();
    assert_eq!(live_pods(ns).await, [] as [Value; 0]);
    let workloads = ns.wait_for_list(kueue::API_VERSION, "Workload", "", <[Value]>::is_empty);
    workloads.await.unwrap();
}

/// With more than the init containers of Kubeflow and KubeRay request, which Kueue's own integration
/// does not know of.
fn template(container: &str) -> Value {
    let resources = json!({"requests": {"cpu": "250m", "memory": "256Mi"}});
    let container = json!({"name": container, "image": "trainer:1", "resources": resources});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

fn job_set() -> Kind {
    let jobs = |name, replicas| json!({"name": name, "replicas": replicas, "template": {"spec": {"backoffLimit": 0, "template": template("main")}}});
    let spec = json!({
        "successPolicy": {"operator": "Any", "targetReplicatedJobs": ["driver"]},
        "replicatedJobs": [jobs("driver", 1), jobs("workers", 2)],
        "ttlSecondsAfterFinished": 0,
    });
    Kind {
        object: object("jobset.x-k8s.io/v1alpha2", "JobSet", "train", &spec),
        pods: 3,
        leader: Some(("jobset.sigs.k8s.io/replicatedjob-name", "driver")),
    }
}

fn kubeflow(kind: &str, specs: &str, container: &str, (role, label): (&str, &'static str)) -> Kind {
    let replicas = |count| json!({"replicas": count, "restartPolicy": "Never", "template": template(container)});
    let spec = json!({
        "runPolicy": {"cleanPodPolicy": "Running"},
        specs: {role: replicas(1), "Worker": replicas(2)},
    });
    Kind {
        object: object("kubeflow.org/v1", kind, "train", &spec),
        pods: 3,
        leader: Some(("training.kubeflow.org/replica-type", label)),
    }
}

/// Its workers are raised to `minReplicas`, and have two hosts each.
fn ray_spec() -> Value {
    let mut spec = ray_cluster_spec();
    spec["headGroupSpec"]["template"] = template("ray");
    let workers = &mut spec["workerGroupSpecs"][0];
    workers["template"] = template("ray");
    workers["minReplicas"] = json!(2);
    spec
}

async fn run_job_set(queueing: Queueing) {
    Site::start(Controller::JobSet, queueing)
        .await
        .run(&job_set())
        .await;
}

async fn run_kubeflow(queueing: Queueing) {
    let site = Site::start(Controller::TrainingOperator, queueing).await;
    let pytorch = kubeflow(
        "PyTorchJob",
        "pytorchReplicaSpecs",
        "pytorch",
        ("Master", "master"),
    );
    let tensorflow = kubeflow("TFJob", "tfReplicaSpecs", "tensorflow", ("Chief", "chief"));
    tokio::join!(
        Box::pin(site.run(&pytorch)),
        Box::pin(site.run(&tensorflow))
    );
}

async fn run_ray(queueing: Queueing) {
    let site = Site::start(Controller::KubeRay, queueing).await;
    let cluster = Kind {
        object: object("ray.io/v1", "RayCluster", "train", &ray_spec()),
        pods: 5,
        leader: None,
    };
    let mut job = Kind {
        object: ray_job("train"),
        pods: 6,
        leader: Some(("batch.kubernetes.io/job-name", "train")),
    };
    job.object["spec"]["rayClusterSpec"] = ray_spec();
    tokio::join!(Box::pin(site.run(&cluster)), Box::pin(site.run(&job)));
}

#[tokio::test]
async fn a_job_set_runs_on_kueues_integration() {
    Box::pin(run_job_set(Queueing::Kueues)).await;
}

#[tokio::test]
async fn a_job_set_runs_on_ours() {
    Box::pin(run_job_set(Queueing::Ours)).await;
}

#[tokio::test]
async fn kubeflow_jobs_run_on_kueues_integration() {
    Box::pin(run_kubeflow(Queueing::Kueues)).await;
}

#[tokio::test]
async fn kubeflow_jobs_run_on_ours() {
    Box::pin(run_kubeflow(Queueing::Ours)).await;
}

#[tokio::test]
async fn ray_runs_on_kueues_integration() {
    Box::pin(run_ray(Queueing::Kueues)).await;
}

#[tokio::test]
async fn ray_runs_on_ours() {
    Box::pin(run_ray(Queueing::Ours)).await;
}
