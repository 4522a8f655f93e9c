use std::time::Duration;

use serde_json::{Value, json};
use workload_testkit::{
    Behavior, ControlPlane, Error, Namespace, Node, Pods,
    kueue::{API_VERSION, Flavor, Integration, Kueue, KueueBuilder, Queue, Release},
};

use crate::{condition, holds, job, pod, wait_for_pod};

const V1BETA1: &str = "kueue.x-k8s.io/v1beta1";

async fn shared() -> (&'static Kueue, Namespace) {
    let spot = Node::new("spot").label("pool", "spot").taint("spot", "yes");
    let plane = ControlPlane::builder().nodes([Node::new("plain"), spot]);
    let options = Kueue::builder()
        .integrations([Integration::Job, Integration::Deployment])
        .external_framework("Widget.v1.example.com")
        .without_rate_limit();
    let kueue = options.shared(plane).await.unwrap();
    (kueue, kueue.plane().namespace().await.unwrap())
}

fn queued(mut object: Value) -> Value {
    object["metadata"]["labels"]["kueue.x-k8s.io/queue-name"] = "main".into();
    object
}

fn queue_of(cpus: &str) -> Queue {
    Queue::new("main").flavor(Flavor::new("plain").quota("cpu", cpus))
}

async fn wait_for_suspend(ns: &Namespace, name: &str, suspend: bool) -> Value {
    let accept = |job: &Value| job["spec"]["suspend"] == suspend;
    ns.wait_for("batch/v1", "Job", name, accept).await.unwrap()
}

async fn wait_for_workload(ns: &Namespace, accept: impl Fn(&Value) -> bool) {
    let any = |workloads: &[Value]| workloads.iter().any(&accept);
    ns.wait_for_list(API_VERSION, "Workload", "", any)
        .await
        .unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_runs_on_its_flavor_and_yields_to_a_higher_priority() {
    let (kueue, ns) = shared().await;
    // Kueue's own integration frees the quota while the preempted pod terminates.
    ns.skip_quota_audit();
    let spot = Flavor::new("spot")
        .node_label("pool", "spot")
        .toleration("spot", "yes");
    let queue = Queue::new("main")
        .flavor(Flavor::new("memory-only").quota("memory", "1Gi"))
        .flavor(spot.quota("cpu", "1"))
        .preempt_lower_priority();
    queue.apply(&ns).await.unwrap();
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    kueue.pod_priority_class("modest", 10).await.unwrap();

    let mut modest = queued(job("modest"));
    modest["spec"]["template"]["spec"]["priorityClassName"] = "modest".into();
    assert_eq!(ns.create(&modest).await.unwrap()["spec"]["suspend"], true);
    let on_spot = |pods: &[Value]| pods.iter().any(|pod| pod["spec"]["nodeName"] == "spot");
    ns.wait_for_list("v1", "Pod", "", on_spot).await.unwrap();

    let mut urgent = queued(job("urgent"));
    urgent["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
    ns.create(&urgent).await.unwrap();
    wait_for_suspend(&ns, "modest", true).await;
    wait_for_suspend(&ns, "urgent", false).await;
    assert!(!kueue.plane().writes_by("kueue").unwrap().is_empty());
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn the_crds_are_those_of_the_release_that_the_environment_names() {
    let (kueue, ns) = shared().await;
    let named = std::env::var("KUEUE_VERSION").unwrap_or_else(|_| "v0.19.2".to_owned());
    assert_eq!(kueue.release().to_string(), named);
    let (api, name) = ("apiextensions.k8s.io/v1", "workloads.kueue.x-k8s.io");
    let crd = ns.get(api, "CustomResourceDefinition", name).await.unwrap();
    let spec = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"];
    let most_pod_sets = if named == "v0.17.0" { 8 } else { 18 };
    assert_eq!(spec["properties"]["podSets"]["maxItems"], most_pod_sets);
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_pod_stays_gated_until_its_quota_is_raised() {
    let (_, ns) = shared().await;
    queue_of("500m").apply(&ns).await.unwrap();
    let created = ns.create(&queued(pod("big"))).await.unwrap();
    assert_eq!(
        created["spec"]["schedulingGates"][0]["name"],
        "kueue.x-k8s.io/admission"
    );
    wait_for_workload(&ns, |w| condition(w, "QuotaReserved")["status"] == "False").await;

    queue_of("1").apply(&ns).await.unwrap();
    wait_for_pod(&ns, "big", holds("Ready")).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn the_workload_webhook_refuses_what_the_schema_allows() {
    let (_, ns) = shared().await;
    let mut spec = pod("greedy")["spec"].take();
    spec["containers"][0]["resources"]["requests"]["pods"] = "1".into();
    let workload = json!({
        "apiVersion": API_VERSION,
        "kind": "Workload",
        "metadata": {"name": "reserved"},
        "spec": {"podSets": [{"name": "main", "count": 1, "template": {"spec": spec}}]},
    });
    let error = ns.create(&workload).await.unwrap_err();
    assert!(
        error.status().unwrap().message.contains("vworkload.kb.io"),
        "{error:?}"
    );
    let old = ns.list(V1BETA1, "Workload", "").await;
    assert!(matches!(old, Err(Error::UnknownKind { .. })), "{old:?}");
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_restart_changes_integrations_webhooks_and_served_versions() {
    let plane = ControlPlane::start().await.unwrap();
    let with_jobs = || Kueue::builder().integrations([Integration::Job]);
    let kueue = with_jobs().start(&plane).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    // Kueue's own integration frees the quota while the pod that timed out terminates.
    ns.skip_quota_audit();
    queue_of("1").apply(&ns).await.unwrap();
    let is_intercepted =
        async || ns.dry_run(&queued(job("probe"))).await.unwrap()["spec"]["suspend"] == true;
    assert!(is_intercepted().await);

    kueue.stop().await.unwrap();
    assert_eq!(kueue.pid(), None);
    assert!(!is_intercepted().await);

    kueue.restart(KueueBuilder::default()).await.unwrap();
    assert!(kueue.pid().is_some());
    assert!(!is_intercepted().await);

    let impatient = with_jobs().wait_for_pods_ready(Duration::from_secs(1));
    kueue.restart(impatient.serve_v1beta1()).await.unwrap();
    assert!(is_intercepted().await);
    plane.kubelets().run(Pods::all(), Behavior::Unready);
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    let mut stuck = queued(job("stuck"));
    stuck["metadata"]["labels"]["kueue.x-k8s.io/priority-class"] = "urgent".into();
    ns.create(&stuck).await.unwrap();
    wait_for_workload(&ns, |w| {
        condition(w, "Evicted")["reason"] == "PodsReadyTimeout"
    })
    .await;
    // Only a real conversion knows this field's former name.
    let old = ns.list(V1BETA1, "Workload", "").await.unwrap();
    assert_eq!(old[0]["spec"]["priorityClassName"], "urgent");

    let other = match kueue.release() {
        Release::V0_17 => Release::V0_19,
        _ => Release::V0_17,
    };
    let error = kueue.restart(Kueue::builder().release(other)).await;
    assert!(matches!(error, Err(Error::Invalid { .. })), "{error:?}");

    let misspelt = Kueue::builder().configure(json!({"waitForPodsRaedy": {}}));
    let error = kueue.restart(misspelt).await.unwrap_err().to_string();
    assert!(error.contains("waitForPodsRaedy"), "{error}");
}
