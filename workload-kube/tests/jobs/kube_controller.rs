//! The `kube_controller` example: a derived CRD whose controller computes its pods.

#[path = "../../examples/kube_controller/controller.rs"]
mod controller;
#[path = "../../examples/kube_controller/queueing.rs"]
mod queueing;
#[path = "../../examples/kube_controller/training.rs"]
mod training;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kube::CustomResourceExt;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, Options, PodSet, PodSetInfo, keys,
};
use workload_core::object::ApiResource;
use workload_core::reconcile::{Permission, Verb};
use workload_kube::operator::{LeaderTask, Operator};
use workload_testkit::conformance::{JobConformance, Requirement};
use workload_testkit::kueue::{Flavor, Queue, stand_in_crds};
use workload_testkit::{Behavior, ControlPlane};

use crate::examples::example;
use crate::support::{Bench, HOSTNAME, condition, holds, is_running, kueue, queued};
use training::Training;

fn spec(workers: i32) -> Value {
    json!({"image": "trainer:1", "workers": workers, "cpu": "1"})
}

fn manifest(name: &str, workers: i32) -> Value {
    queued("example.com/v1", "Training", name, &spec(workers))
}

async fn bench(
    plane: &'static ControlPlane,
    build: impl Fn(String) -> Operator + Send + Sync + 'static,
) -> Bench {
    plane.install_crd(&json!(Training::crd())).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let name = ns.name().to_owned();
    let operator = plane.run_operator(move || build(name.clone()));
    let operator = operator.await.unwrap();
    Bench {
        plane,
        ns,
        operator,
    }
}

/// Waits until exactly `count` pods of a Training exist, and all run.
async fn running_pods(bench: &Bench, training: &Value, count: usize) -> Vec<Value> {
    let uid = training["metadata"]["uid"].as_str().unwrap();
    let owned = format!("example.com/training={uid}");
    let runs = |pod: &Value| {
        pod["status"]["phase"] == "Running" && pod["metadata"]["deletionTimestamp"].is_null()
    };
    let all_run = |pods: &[Value]| pods.len() == count && pods.iter().all(runs);
    let pods = bench.ns.wait_for_list("v1", "Pod", &owned, all_run).await;
    pods.unwrap()
}

fn uids(objects: &[Value]) -> Vec<&Value> {
    objects.iter().map(|it| &it["metadata"]["uid"]).collect()
}

#[test]
fn it_prints_its_crd() {
    let printed = example("kube_controller").arg("--print-crd").output();
    let printed: Value = serde_json::from_slice(&printed.unwrap().stdout).unwrap();
    assert_eq!(printed, json!(Training::crd()));
}

#[test]
fn it_conforms_unless_an_upgrade_changes_what_is_charged() {
    let check = || JobConformance::new(JobKind::<Training>::of(), json!({"spec": spec(2)}));
    let sound = check()
        .starting(json!({"active": 3, "running": 2}))
        .ready(json!({"active": 3, "running": 3}))
        .stopped(json!({"active": 0}))
        .succeeded(json!({"succeeded": true}))
        .failed(json!({"succeeded": false}));
    sound.check().unwrap();

    let mut cheaper = Training::new("sample", serde_json::from_value(spec(2)).unwrap());
    cheaper.spec.cpu = "500m".into();
    let upgrade = check().earlier_pod_sets(cheaper.pod_sets().unwrap());
    let failure = upgrade.check().unwrap_err();
    assert_eq!(failure.requirement, Requirement::Upgrade);
    assert!(failure.problem.contains("earlier ones"), "{failure}");
}

#[tokio::test]
#[ignore = "needs Go, to build Kueue"]
async fn a_training_is_preempted_and_runs_again_beside_the_real_kueue() {
    let kueue = kueue().await;
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    let mut bench = bench(kueue.plane(), |name| queueing::operator(Some(name))).await;
    let flavor = Flavor::new("cpu").quota("cpu", "4");
    let queue = Queue::new("main").flavor(
        flavor
            .node_label(HOSTNAME, "node-1")
            .toleration("pool", "batch"),
    );
    queue
        .preempt_lower_priority()
        .apply(&bench.ns)
        .await
        .unwrap();

    let low = bench.create(&manifest("low", 3)).await;
    for pod in running_pods(&bench, &low, 4).await {
        assert_eq!(pod["spec"]["nodeSelector"][HOSTNAME], "node-1");
        assert!(pod["spec"]["tolerations"].to_string().contains("batch"));
    }
    bench.workload(&low, holds("PodsReady")).await;

    let mut urgent = manifest("urgent", 2);
    urgent["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("urgent");
    let urgent = bench.create(&urgent).await;
    bench.workload(&low, holds("Evicted")).await;
    bench.operator.restart().await.unwrap();
    running_pods(&bench, &urgent, 3).await;
    running_pods(&bench, &low, 0).await;
    let stopped = bench.ns.refresh(&low).await.unwrap();
    assert_eq!(stopped["spec"]["placement"], json!([]));

    let launcher = bench.ns.set_pod("urgent-launcher-0", Behavior::Succeed);
    launcher.await.unwrap();
    let finished = bench.workload(&urgent, holds("Finished")).await;
    assert_eq!(condition(&finished, "Finished")["reason"], "Succeeded");
    running_pods(&bench, &low, 4).await;
    bench.operator.stop().await.unwrap();
}

/// A Training as the next version of the operator sees it: every container has one more variable.
#[derive(Clone, Serialize, Deserialize)]
struct Newer(Training);

impl GenericJob for Newer {
    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let mut sets = self.0.pod_sets()?;
        for set in &mut sets {
            let env = set.template["spec"]["containers"][0]["env"].as_array_mut();
            env.unwrap().push(json!({"name": "NEW", "value": "1"}));
        }
        Ok(sets)
    }

    fn is_suspended(&self) -> bool {
        self.0.is_suspended()
    }

    fn suspend(&mut self) {
        self.0.suspend();
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        self.0.run(infos)
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        self.0.restore(infos)
    }

    fn finished(&self) -> Option<Completion> {
        self.0.finished()
    }

    fn is_active(&self) -> bool {
        self.0.is_active()
    }

    fn pods_ready(&self) -> bool {
        self.0.pods_ready()
    }
}

fn newer_operator(namespace: String) -> Operator {
    let (operator, kind) = (
        Operator::new().namespace(&namespace),
        ApiResource::of_kube::<Training>(),
    );
    let pods = ApiResource::from_static("v1", "Pod", "pods");
    let run = move |client| controller::run(client, Some(namespace.clone()));
    let task = LeaderTask::new("training", run).permit(Permission::new(&pods, [Verb::List]));
    operator
        .task(task)
        .queue_jobs(JobKind::<Newer>::new(kind), Options::new())
}

#[tokio::test]
async fn an_upgrade_that_adds_a_variable_restarts_nothing_but_a_dearer_edit_does() {
    let plane = ControlPlane::builder().crds(stand_in_crds()).shared().await;
    let is_upgraded = Arc::new(AtomicBool::new(false));
    let upgraded = is_upgraded.clone();
    let mut bench = bench(plane.unwrap(), move |name| {
        if upgraded.load(Ordering::SeqCst) {
            newer_operator(name)
        } else {
            queueing::operator(Some(name))
        }
    })
    .await;
    let flavor = Flavor::new("one").node_label(HOSTNAME, "node-1");
    let running = bench.create(&manifest("running", 1)).await;
    let waiting = bench.create(&manifest("waiting", 1)).await;
    let workload = bench.workload(&running, |_| true).await;
    bench.workload(&waiting, |_| true).await;
    bench.ns.admit_on(&workload, &flavor).await.unwrap();
    let before = running_pods(&bench, &running, 2).await;
    assert_eq!(before[0]["spec"]["nodeSelector"][HOSTNAME], "node-1");
    bench.workload(&running, holds("PodsReady")).await;

    is_upgraded.store(true, Ordering::SeqCst);
    bench.operator.restart().await.unwrap();
    let is_new = |workload: &Value| workload["spec"].to_string().contains("NEW");
    bench.workload(&waiting, is_new).await;
    // Only a pass over the running job, on its old Workload, can put this back.
    let now = bench.workload(&running, |_| true).await;
    let unready =
        json!({"conditions": [condition(&now, "QuotaReserved"), condition(&now, "Admitted")]});
    bench.ns.patch_status(&workload, &unready).await.unwrap();
    let kept = bench.workload(&running, holds("PodsReady")).await;
    assert_eq!(kept["metadata"]["uid"], workload["metadata"]["uid"]);
    assert_eq!(
        uids(&running_pods(&bench, &running, 2).await),
        uids(&before)
    );

    bench.ns.evict(&workload).await.unwrap();
    running_pods(&bench, &running, 0).await;
    let requeued = bench.workload(&running, is_new).await;
    assert_eq!(requeued["metadata"]["uid"], workload["metadata"]["uid"]);
    bench.ns.evict(&requeued).await.unwrap_err();
    bench.ns.admit(&requeued).await.unwrap();
    running_pods(&bench, &running, 2).await;

    let dearer = json!({"spec": {"cpu": "2"}});
    bench.ns.patch(&running, &dearer).await.unwrap();
    bench.until(&running, |job| !is_running(job)).await;
    bench
        .workload(&running, |it| {
            it["metadata"]["uid"] != workload["metadata"]["uid"]
        })
        .await;
    bench.operator.stop().await.unwrap();
}
