//! Queueing a LeaderWorkerSet beside its controller, and against Kueue's own integration.

use serde_json::{Value, json};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::serving::ServingKind;
use workload_core::kueue::{JobReconciler, Options};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{
    API_VERSION, Flavor, Integration, Kueue, KueueBuilder, Queue, Release,
};
use workload_testkit::peers::{Controller, Peer};
use workload_testkit::{ControlPlane, Namespace, condition};

use crate::objects::{merged, queued, text};

fn template(image: &str, cpu: &str) -> Value {
    json!({"spec": {"containers": [{"name": "main", "image": image, "resources": {"requests": {"cpu": cpu}}}]}})
}

fn templates(image: &str) -> Value {
    let group =
        json!({"leaderTemplate": template(image, "1"), "workerTemplate": template(image, "2")});
    json!({"spec": {"leaderWorkerTemplate": group}})
}

/// Replicas of three pods and five CPUs.
fn set(replicas: u32) -> Value {
    let spec = json!({"replicas": replicas, "leaderWorkerTemplate": {"size": 3}});
    merged(
        queued("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", &spec),
        &templates("app:1"),
    )
}

fn ours() -> Operator {
    Operator::new()
        .reconciler(JobReconciler::new(PodIntegration::new(), Options::new()))
        .webhook(PodWebhook::defaulting(Options::new()))
        .webhook(PodWebhook::validating(Options::new()))
        .queue_serving(ServingKind::StatefulSet, Options::new())
        .queue_serving(ServingKind::LeaderWorkerSet, Options::new())
}

fn admitting() -> KueueBuilder {
    Kueue::builder().release(Release::V0_19)
}

/// A cluster with a queue that two replicas fill.
struct Site {
    plane: ControlPlane,
    kueue: Kueue,
    _controller: Peer,
    ns: Namespace,
}

impl Site {
    async fn start(kueue: KueueBuilder) -> Self {
        let crds = Controller::LeaderWorkerSet.crds().await.unwrap();
        let plane = ControlPlane::builder().crds(crds).start().await.unwrap();
        let kueue = kueue.start(&plane).await.unwrap();
        let controller = Controller::LeaderWorkerSet.start(&plane).await.unwrap();
        let ns = plane.namespace().await.unwrap();
        let queue = Queue::new("main").flavor(Flavor::new("all").quota("cpu", "10"));
        queue.apply(&ns).await.unwrap();
        Self {
            plane,
            kueue,
            _controller: controller,
            ns,
        }
    }

    /// Waits until `running` pods run `image`, `gated` wait, and there are no others.
    async fn pods(&self, running: usize, gated: usize, image: &str) -> Vec<Value> {
        let runs = |pod: &&Value| {
            pod["status"]["phase"] == "Running"
                && pod["metadata"]["deletionTimestamp"].is_null()
                && pod["spec"]["containers"][0]["image"] == image
        };
        let waits = |pod: &&Value| pod["spec"]["schedulingGates"].is_array();
        let accept = |pods: &[Value]| {
            let counts = (
                pods.iter().filter(runs).count(),
                pods.iter().filter(waits).count(),
            );
            counts == (running, gated) && pods.len() == running + gated
        };
        self.ns
            .wait_for_list("v1", "Pod", "", accept)
            .await
            .unwrap()
    }

    async fn workloads(&self, accept: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        self.ns
            .wait_for_list(API_VERSION, "Workload", "", accept)
            .await
            .unwrap()
    }

    async fn change(&self, object: &Value, spec: Value) {
        self.ns.patch(object, &json!({"spec": spec})).await.unwrap();
    }
}

fn uids(objects: &[Value]) -> Vec<&str> {
    objects.iter().map(|it| text(it, "/metadata/uid")).collect()
}

#[tokio::test]
async fn it_scales_and_rolls_out_in_a_full_queue() {
    let site = Site::start(admitting()).await;
    let mut operator = site.plane.run_operator(ours).await.unwrap();
    let set = site.ns.create(&set(2)).await.unwrap();
    let first = site.pods(6, 0, "app:1").await;
    site.change(&set, json!({"replicas": 3})).await;
    site.pods(6, 3, "app:1").await;
    site.workloads(|all| all.len() == 3).await;
    site.change(&set, json!({"replicas": 2})).await;
    let kept = site.workloads(|all| all.len() == 2).await;
    assert_eq!(uids(&site.pods(6, 0, "app:1").await), uids(&first));

    site.ns.patch(&set, &templates("app:2")).await.unwrap();
    site.pods(6, 0, "app:2").await;
    assert_eq!(uids(&site.workloads(|_| true).await), uids(&kept));

    site.change(&kept[1], json!({"active": false})).await;
    site.workloads(|all| all[1]["status"]["admission"].is_null())
        .await;
    site.pods(3, 3, "app:2").await;
    site.change(&kept[1], json!({"active": true})).await;
    site.pods(6, 0, "app:2").await;

    for (group, field) in [
        (json!({"size": 4}), "size"),
        (
            json!({"workerTemplate": template("app:2", "3")}),
            "workerTemplate.spec",
        ),
        (json!({"leaderTemplate": null}), "leaderTemplate.spec"),
    ] {
        let edit = json!({"spec": {"leaderWorkerTemplate": group}});
        let refusal = site.ns.patch(&set, &edit).await.unwrap_err().to_string();
        assert!(refusal.contains(field), "{refusal}");
    }

    // A surge gets a Workload of its own, for as long as it lasts.
    site.change(&set, json!({"replicas": 1})).await;
    site.pods(3, 0, "app:2").await;
    let surge = json!({"rollingUpdateConfiguration": {"maxSurge": 1, "maxUnavailable": 0}});
    site.change(&set, json!({"rolloutStrategy": surge})).await;
    site.ns.patch(&set, &templates("app:3")).await.unwrap();
    site.pods(3, 0, "app:3").await;
    site.workloads(|all| all.len() == 1).await;

    site.ns.delete(&set).await.unwrap();
    site.workloads(<[Value]>::is_empty).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn workers_that_wait_for_their_leader_start_on_one_template() {
    let site = Site::start(admitting()).await;
    let mut operator = site.plane.run_operator(ours).await.unwrap();
    let spec =
        json!({"startupPolicy": "LeaderReady", "leaderWorkerTemplate": {"leaderTemplate": null}});
    site.ns
        .create(&merged(set(1), &json!({"spec": spec})))
        .await
        .unwrap();
    site.pods(3, 0, "app:1").await;
    let is_ready = |it: &Value| condition(it, "PodsReady")["status"] == "True";
    let all = site.workloads(|all| all.iter().any(is_ready)).await;
    assert_eq!(all[0]["spec"]["podSets"][0]["name"], "main");
    assert_eq!(all[0]["spec"]["podSets"][0]["count"], 3);
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn it_passes_from_kueue_to_us_and_back_without_a_restart() {
    let queueing = || admitting().integrations([Integration::LeaderWorkerSet]);
    let site = Site::start(queueing()).await;
    let other = merged(set(1), &json!({"metadata": {"name": "other"}}));
    let marked = site.ns.dry_run(&other).await.unwrap()["spec"].take();
    let set = site.ns.create(&set(2)).await.unwrap();
    // The second replica is made anew by whoever runs the integration.
    let remake = async || {
        site.change(&set, json!({"replicas": 1})).await;
        site.workloads(|all| all.len() == 1).await;
        site.pods(3, 0, "app:1").await;
        site.change(&set, json!({"replicas": 2})).await;
    };
    let written = async || {
        let pods = site.pods(6, 0, "app:1").await;
        let workloads = site.workloads(|all| all.len() == 2).await;
        let parts = |it: &Value| {
            let metadata = ["name", "labels", "annotations"].map(|field| &it["metadata"][field]);
            let mut parts = json!([metadata, it["spec"]]);
            parts[1]["nodeName"].take();
            parts
        };
        let first = uids(&pods[..3]).join(" ");
        (
            first,
            pods.iter().chain(&workloads).map(parts).collect::<Vec<_>>(),
        )
    };
    let theirs = written().await;

    site.kueue.restart(admitting()).await.unwrap();
    let mut operator = site.plane.run_operator(ours).await.unwrap();
    assert_eq!(site.ns.dry_run(&other).await.unwrap()["spec"], marked);
    remake().await;
    assert_eq!(written().await, theirs);

    let running = site.pods(6, 0, "app:1").await;
    operator.stop().await.unwrap();
    drop(operator);
    site.kueue.restart(queueing()).await.unwrap();
    site.change(&set, json!({"replicas": 3})).await;
    site.workloads(|all| all.len() == 3).await;
    assert_eq!(uids(&site.pods(6, 3, "app:1").await[..6]), uids(&running));
}
