//! Each reason that the real Kueue can give, and a run through a preemption.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::keys::{ADMISSION_GATED_BY, PRIORITY_CLASS, QUEUE_NAME};
use workload_core::kueue::pod::keys::{GROUP_NAME, GROUP_TOTAL_COUNT};
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{ExplainClient, Explanation, Reason, RunClient, RunEvent};
use workload_testkit::kueue::{API_VERSION, Flavor, Integration, Kueue, Queue, Release};
use workload_testkit::{Behavior, ControlPlane, Pods, condition};

use crate::example::session;
use crate::network::{Fate, through};
use crate::run::Events;
use crate::support::Bench;

fn queue() -> Queue {
    let flavor = Flavor::new("any").quota("cpu", "2");
    Queue::new("main").flavor(flavor).preempt_lower_priority()
}

async fn bench() -> Bench {
    let backoff = json!({"requeuingStrategy": {"backoffBaseSeconds": 3000}});
    let kueue = Kueue::builder()
        .release(Release::V0_19)
        .integrations([Integration::Job, Integration::Deployment])
        .wait_for_pods_ready(Duration::from_secs(20))
        .configure(json!({"waitForPodsReady": backoff}));
    let kueue = kueue.shared(ControlPlane::builder()).await.unwrap();
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    let bench = Bench::on(kueue.plane().clone()).await;
    // Kueue's own integrations free quota while pods terminate.
    bench.objects.skip_quota_audit();
    queue().apply(&bench.objects).await.unwrap();
    bench
}

fn pod_spec(cpus: u32) -> Value {
    let container = json!({"name": "main", "image": "i", "resources": {"requests": {"cpu": cpus}}});
    json!({"restartPolicy": "Never", "containers": [container]})
}

impl Bench {
    async fn submit(&self, name: &str, cpus: u32, metadata: Value) -> Value {
        let mut job = json!({
            "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "labels": {QUEUE_NAME: "main"}},
            "spec": {"backoffLimit": 0, "template": {"spec": pod_spec(cpus)}},
        });
        json_patch::merge(&mut job["metadata"], &metadata);
        self.objects.create(&job).await.unwrap()
    }

    /// Waits for a sentence, and checks what it costs.
    async fn says(&self, object: &Value, part: &str) -> Explanation {
        let ObjectRef { gvk, name, .. } = ObjectRef::of_json(object).unwrap();
        let accept = |it: &Explanation| it.to_string().contains(part);
        let told =
            (self.objects).wait_for_explanation(gvk.api_version(), gvk.kind(), &name, accept);
        let told = told.await.unwrap();

        let requests = Arc::new(AtomicUsize::new(0));
        let counter = Arc::clone(&requests);
        let counting = through(self.user.client().unwrap(), move |_| {
            counter.fetch_add(1, Ordering::Relaxed);
            Fate::Passes
        });
        counting
            .explain(&ObjectRef::namespaced(gvk, self.ns(), name))
            .await
            .unwrap();
        assert!((1..=8).contains(&requests.load(Ordering::Relaxed)));
        told
    }

    async fn workload_of(&self, job: &Value) -> Value {
        let selector = format!(
            "kueue.x-k8s.io/job-uid={}",
            job["metadata"]["uid"].as_str().unwrap()
        );
        let found =
            (self.objects).wait_for_list(API_VERSION, "Workload", &selector, |all| all.len() == 1);
        found.await.unwrap().remove(0)
    }
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_full_a_small_a_mistyped_and_a_stopped_queue_read_differently() {
    let bench = bench().await;
    let running = bench.submit("running", 2, json!({})).await;
    bench.says(&running, "nothing holds it back").await;
    let next = bench.submit("next", 1, json!({})).await;
    let told = bench.says(&next, "insufficient unused quota for cpu").await;
    assert!(matches!(told.reason, Reason::OverQuota { .. }) && told.place.is_none());
    let twin = bench.submit("twin", 1, json!({})).await;
    bench
        .says(&twin, "it waits for quota in the queue \"main\"")
        .await;
    let huge = bench.submit("huge", 3, json!({})).await;
    bench
        .says(&huge, "it can never fit the queue \"main\"")
        .await;
    let lost = bench
        .submit("lost", 1, json!({"labels": {QUEUE_NAME: "mian"}}))
        .await;
    bench
        .says(&lost, "its namespace has no queue \"mian\"")
        .await;
    let gated = json!({"annotations": {ADMISSION_GATED_BY: "example.com/review"}});
    let gated = bench.submit("gated", 1, gated).await;
    bench
        .says(&gated, "out of its queue: example.com/review")
        .await;

    let (workload, off) = (
        bench.workload_of(&running).await,
        json!({"spec": {"active": false}}),
    );
    bench.objects.patch(&workload, &off).await.unwrap();
    bench.says(&running, "it is deactivated").await;

    let name = format!("{}-main", bench.ns());
    let cluster_queue = bench.objects.get(API_VERSION, "ClusterQueue", &name).await;
    let hold = json!({"spec": {"stopPolicy": "Hold"}});
    bench
        .objects
        .patch(&cluster_queue.unwrap(), &hold)
        .await
        .unwrap();
    let late = bench.submit("late", 1, json!({})).await;
    let told = bench.says(&late, "is stopped").await;
    assert!(
        matches!(told.reason, Reason::InactiveQueue { .. }),
        "{told}"
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_check_holds_a_job() {
    let bench = bench().await;
    let check = json!({
        "apiVersion": API_VERSION, "kind": "AdmissionCheck", "metadata": {"name": bench.ns()},
        "spec": {"controllerName": "example.com/nobody"},
    });
    let check = bench.objects.create(&check).await.unwrap();
    let active = json!({"type": "Active", "status": "True", "reason": "Active", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let status = json!({"conditions": [active]});
    bench.objects.patch_status(&check, &status).await.unwrap();
    let checks = json!({"admissionChecksStrategy": {"admissionChecks": [{"name": bench.ns()}]}});
    queue()
        .configure(checks)
        .apply(&bench.objects)
        .await
        .unwrap();
    let job = bench.submit("held", 1, json!({})).await;
    bench
        .says(
            &job,
            &format!("it has quota, and waits for the check {:?}", bench.ns()),
        )
        .await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_that_was_never_ready_backs_off() {
    let bench = bench().await;
    bench.pods_will(Behavior::Creating);
    let job = bench.submit("slow", 1, json!({})).await;
    let told = bench.says(&job, "it backs off until").await;
    assert_eq!(told.eviction.unwrap().reason, "PodsReadyTimeout");
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_kind_that_nobody_queues_has_no_workload() {
    let bench = bench().await;
    let crd =
        workload_testkit::stand_in_crd("ray.io/v1", "RayJob", workload_testkit::Scope::Namespaced);
    bench.cluster.install_crd(&crd).await.unwrap();
    let metadata = json!({"name": "r", "labels": {QUEUE_NAME: "main"}});
    let job = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "metadata": metadata, "spec": {"suspend": true}});
    let job = bench.objects.create(&job).await.unwrap();
    bench
        .says(&job, "check that an integration for its kind is running")
        .await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn pods_groups_and_deployments_are_explained_by_their_workloads() {
    let bench = bench().await;
    let member = async |name: &str| {
        let labels = json!({QUEUE_NAME: "main", GROUP_NAME: "mpi"});
        let metadata =
            json!({"name": name, "labels": labels, "annotations": {GROUP_TOTAL_COUNT: "2"}});
        let pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec(2)});
        bench.objects.create(&pod).await.unwrap()
    };
    let why = async || session(Some(&bench), &["why", "podgroup/mpi"]).await.stdout;
    let first = member("a").await;
    bench.says(&first, "its group lacks pods").await;
    assert!(String::from_utf8_lossy(&why().await).contains("its group lacks pods"));
    member("b").await;
    bench.says(&first, "it can never fit").await;
    assert!(String::from_utf8_lossy(&why().await).contains("it can never fit"));

    let mut spec = pod_spec(2);
    spec["restartPolicy"] = json!("Always");
    let template = json!({"metadata": {"labels": {"a": "b"}}, "spec": spec});
    let deployment = json!({
        "apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "web", "labels": {QUEUE_NAME: "main"}},
        "spec": {"replicas": 2, "selector": {"matchLabels": {"a": "b"}}, "template": template},
    });
    let deployment = bench.objects.create(&deployment).await.unwrap();
    bench.says(&deployment, "it waits for quota").await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_run_outlasts_a_preemption_and_says_by_whom() {
    let bench = bench().await;
    let pods_of = |job| Pods::in_namespace(bench.ns()).labeled("job-name", job);
    let kubelets = bench.cluster.kubelets();
    kubelets.log(pods_of("train"), "main", "hello");
    let train = bench.submit("train", 2, json!({})).await;
    bench.workload_of(&train).await;
    let mut events = Events(bench.client.follow(&ObjectRef::of_json(&train).unwrap()));
    assert_eq!(events.next().await.to_string(), "queued in \"main\"");
    assert_eq!(
        events
            .until(|it| matches!(it, RunEvent::Log(_)))
            .await
            .to_string(),
        "hello"
    );

    let urgent = bench
        .submit("urgent", 2, json!({"labels": {PRIORITY_CLASS: "urgent"}}))
        .await;
    events
        .until(|it| matches!(it, RunEvent::Preempted(why) if why.is_preemption()))
        .await;
    let by = Some(ObjectRef::namespaced(
        Gvk::new("batch/v1", "Job"),
        bench.ns(),
        "urgent",
    ));
    let names_it = |it: &RunEvent| {
        matches!(it, RunEvent::Blocked(why) if matches!(why.reason, Reason::OverQuota { .. })
            && why.eviction.as_ref().is_some_and(|eviction| eviction.by == by))
    };
    events.until(names_it).await;

    kubelets.run(pods_of("urgent"), Behavior::Succeed);
    events
        .until(|it| matches!(it, RunEvent::Started { .. }))
        .await;
    kubelets.run(pods_of("train"), Behavior::Succeed);
    let (lines, exit_code) = events.rest().await;
    assert!(matches!(&*lines, [line] if line.starts_with("[train-") && line.ends_with("] hello")));
    assert_eq!(exit_code, 0);
    let urgent = bench.objects.refresh(&urgent).await.unwrap();
    assert_eq!(condition(&urgent, "Complete")["status"], "True");
}
