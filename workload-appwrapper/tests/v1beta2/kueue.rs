//! With the real Kueue manager.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, Config, keys};
use workload_core::kueue::keys::PRIORITY_CLASS;
use workload_core::kueue::{GenericJob, JobKind, Options};
use workload_core::session::Explanation;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{self, Flavor, Integration, Kueue, Queue};
use workload_testkit::{Behavior, Namespace, Pods};

use crate::children::operator_with_children;
use crate::fixtures::*;

async fn kueue_with_its_integration() -> &'static Kueue {
    let options = Kueue::builder().integrations([Integration::AppWrapper, Integration::Job]);
    options.shared(plane_with_crd()).await.unwrap()
}

fn lifecycle_only(namespace: &str) -> Operator {
    operator(namespace, &Config::new())
}

fn with_our_integration(namespace: &str) -> Operator {
    lifecycle_only(namespace).queue_jobs(JobKind::<AppWrapper>::of(), Options::new())
}

async fn until_workload(ns: &Namespace, wrapper: &str, accept: impl Fn(&Value) -> bool) -> Value {
    let wanted = |w: &Value| w["metadata"]["ownerReferences"][0]["name"] == wrapper && accept(w);
    let all = ns
        .wait_for_list(kueue::API_VERSION, "Workload", "", |all| {
            all.iter().any(wanted)
        })
        .await
        .unwrap();
    all.into_iter().find(wanted).unwrap()
}

async fn set_quota(ns: &Namespace, cpus: &str) {
    let flavor = Flavor::new("linux")
        .quota("cpu", cpus)
        .node_label("kubernetes.io/os", "linux");
    Queue::new("main")
        .flavor(flavor)
        .preempt_lower_priority()
        .apply(ns)
        .await
        .unwrap();
}

async fn is_queued_preempted_and_succeeds(kueue: &Kueue, ns: &Namespace) {
    let finish = |name| {
        let pods = Pods::in_namespace(ns.name()).labeled(keys::OWNER_LABEL, name);
        kueue.plane().kubelets().run(pods, Behavior::Succeed);
    };
    set_quota(ns, "1").await;
    let says = async |part: &str| {
        let accept = |told: &Explanation| told.to_string().contains(part);
        let told = ns.wait_for_explanation(
            "workload.codeflare.dev/v1beta2",
            "AppWrapper",
            "train",
            accept,
        );
        told.await.unwrap();
    };
    let mut wrapper = manifest(training("train").queue("main"));
    wrapper["spec"]["suspend"] = json!(false);
    assert_eq!(ns.create(&wrapper).await.unwrap()["spec"]["suspend"], true);
    until_workload(ns, "train", |w| {
        condition(w, "QuotaReserved")["status"] == "False"
    })
    .await;
    until_phase(ns, "train", "Suspended").await;
    assert!(ns.find("batch/v1", "Job", "train").await.unwrap().is_none());
    says("it can never fit").await;

    set_quota(ns, "2").await;
    until_ready(ns, "train").await;
    says("nothing holds it back").await;
    let first = ns.get("batch/v1", "Job", "train").await.unwrap();
    assert_eq!(
        first["spec"]["template"]["spec"]["nodeSelector"],
        json!({"kubernetes.io/os": "linux"})
    );
    assert_eq!(
        ns.list(kueue::API_VERSION, "Workload", "")
            .await
            .unwrap()
            .len(),
        1
    );

    kueue.workload_priority_class("urgent", 100).await.unwrap();
    ns.create(&manifest(
        training("urgent")
            .queue("main")
            .label(PRIORITY_CLASS, "urgent"),
    ))
    .await
    .unwrap();
    until_ready(ns, "urgent").await;
    let preempted = ns.refresh(&wrapper).await.unwrap();
    assert_eq!(preempted["status"]["phase"], "Suspended");
    assert!(preempted["spec"]["components"][0]["podSetInfos"].is_null());
    assert!(ns.find("v1", "Service", "train").await.unwrap().is_none());
    assert_eq!(ns.list("v1", "Pod", "").await.unwrap().len(), 2);
    says(&format!("preempted by AppWrapper {}/urgent", ns.name())).await;

    finish("urgent");
    until_ready(ns, "train").await;
    assert_ne!(
        ns.refresh(&first).await.unwrap()["metadata"]["uid"],
        first["metadata"]["uid"]
    );
    finish("train");
    assert!(until_phase(ns, "train", "Succeeded").await["status"]["resettingCount"].is_null());
    let workload = until_workload(ns, "train", |w| holds(w, "Finished")).await;
    assert_eq!(condition(&workload, "Finished")["reason"], "Succeeded");
}

async fn is_retried_and_frees_its_quota(kueue: &Kueue, ns: &Namespace) {
    let doomed = training("doomed")
        .queue("main")
        .annotation(keys::RETRY_LIMIT, "2")
        .annotation(keys::RETRY_PAUSE_PERIOD, "0");
    ns.create(&manifest(doomed)).await.unwrap();
    until_ready(ns, "doomed").await;
    ns.create(&manifest(training("next").queue("main")))
        .await
        .unwrap();
    until_workload(ns, "next", |w| {
        condition(w, "QuotaReserved")["status"] == "False"
    })
    .await;

    let pods = Pods::in_namespace(ns.name()).labeled(keys::OWNER_LABEL, "doomed");
    kueue.plane().kubelets().run(pods, Behavior::Fail(1));
    until_ready(ns, "next").await;
    let failed = ns.get(API_VERSION, "AppWrapper", "doomed").await.unwrap();
    assert_eq!(
        (
            &failed["status"]["phase"],
            &failed["status"]["resettingCount"]
        ),
        (&json!("Failed"), &json!(2))
    );
    assert!(
        ns.find("batch/v1", "Job", "doomed")
            .await
            .unwrap()
            .is_none()
    );
    let workload = until_workload(ns, "doomed", |w| holds(w, "Finished")).await;
    assert_eq!(condition(&workload, "Finished")["reason"], "Failed");
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn kueues_own_integration_queues_preempts_and_finishes_wrappers() {
    let kueue = kueue_with_its_integration().await;
    let (ns, _operator) = start(kueue.plane(), lifecycle_only).await;
    is_queued_preempted_and_succeeds(kueue, &ns).await;
    is_retried_and_frees_its_quota(kueue, &ns).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn our_integration_queues_preempts_and_finishes_wrappers() {
    let plane = plane_with_crd().start().await.unwrap();
    let kueue = Kueue::builder().start(&plane).await.unwrap();
    let (ns, _operator) = start(&plane, with_our_integration).await;
    is_queued_preempted_and_succeeds(&kueue, &ns).await;
    is_retried_and_frees_its_quota(&kueue, &ns).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_kueue_that_knows_only_jobs_starts_a_child_that_we_admit() {
    let plane = plane_with_crd().start().await.unwrap();
    let _kueue = Kueue::builder()
        .integrations([Integration::Job])
        .start(&plane)
        .await
        .unwrap();
    let (ns, _operator) = start(&plane, operator_with_children).await;
    ns.create(&manifest(training("train"))).await.unwrap();
    until_ready(&ns, "train").await;
    let workload = until_workload(&ns, "train", |w| holds(w, "Admitted")).await;
    assert_eq!(workload["metadata"]["ownerReferences"][0]["kind"], "Job");
    assert_eq!(
        workload["status"]["admission"]["clusterQueue"],
        keys::ADMITTED_QUEUE
    );
}

/// A pod template that tries each copied field and each default.
fn varied_template() -> Value {
    let digest = format!("sha256:{}", "a".repeat(64));
    let images = [
        "app",
        "app:latest",
        "app:1",
        "App",
        "localhost:5000/a/b",
        "Host.example/a__b--c:latest",
        "[::1]:80/app",
        "a..b",
        "a/b/",
        "a_b.c/d",
        "",
        &"a".repeat(64),
        &format!("app@{digest}"),
        &format!("app:latest@{digest}"),
        "app:latest@sha256:1",
    ];
    let containers = images
        .iter()
        .enumerate()
        .map(|(n, image)| json!({"name": format!("c{n}"), "image": image}));
    json!({
        "metadata": {"name": "dropped", "labels": {"app": "a"}, "annotations": {"note": "b"}},
        "spec": {
            "containers": containers.collect::<Value>(),
            "initContainers": [{
                "name": "init", "image": "a", "command": ["sh"], "args": ["-c"], "imagePullPolicy": "Never",
                "env": [{"name": "A", "value": "1"}], "securityContext": {}, "terminationMessagePath": "/log",
                "resources": {"requests": {"cpu": "0.0001", "memory": "1.5Gi"}, "limits": {"cpu": 2}},
            }],
            "terminationGracePeriodSeconds": 5, "nodeSelector": {"pool": "a"}, "hostNetwork": true,
            "tolerations": [{"key": "gpu", "operator": "Exists"}], "securityContext": {"runAsUser": 1},
        },
    })
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn our_pod_sets_are_those_of_kueues_own_integration() {
    let ns = kueue_with_its_integration()
        .await
        .plane()
        .namespace()
        .await
        .unwrap();
    let object = |api_version, kind, spec| json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "a"}, "spec": spec});
    let mut plain = json!({"spec": pod_spec()});
    // More than the init container of a Ray worker requests, which only we would charge for.
    plain["spec"]["containers"][0]["resources"]["requests"]["memory"] = json!("1Gi");
    let jobs = json!([{"name": "a", "replicas": 3, "template": {"spec": {"parallelism": 4, "completions": 2, "template": plain}}}]);
    let ray = json!({"headGroupSpec": {"template": plain}, "workerGroupSpecs": [{"replicas": 2, "template": plain}]});
    let wrapper = AppWrapper::builder("all")
        .queue("absent")
        .component(&job("a", 2))
        .component(&pod("a"))
        .component(&object(
            "apps/v1",
            "Deployment",
            json!({"replicas": 3, "template": varied_template()}),
        ))
        .component(&object(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": jobs}),
        ))
        .component(&object(
            "kubeflow.org/v1",
            "PyTorchJob",
            json!({"pytorchReplicaSpecs": {"Worker": {"replicas": 5, "template": plain}}}),
        ))
        .component(&object(
            "ray.io/v1",
            "RayJob",
            json!({"rayClusterSpec": ray, "submissionMode": "HTTPMode"}),
        ))
        .build()
        .unwrap();
    ns.create(&json!(wrapper)).await.unwrap();
    let theirs = until_workload(&ns, "all", |_| true).await;

    // Stored the same way, so that only what the two builders do can differ.
    let spec = json!({"podSets": wrapper.pod_sets().unwrap()});
    let ours = ns
        .dry_run(&object(kueue::API_VERSION, "Workload", spec))
        .await
        .unwrap();
    let [ours, theirs] =
        [ours, theirs].map(|workload| without_empty_resources(&workload["spec"]["podSets"]));
    assert_eq!(ours.as_array().unwrap().len(), 7);
    assert_eq!(ours, theirs);
}

/// Go writes a container's `resources` even if there are none.
fn without_empty_resources(pod_sets: &Value) -> Value {
    serde_json::from_str(&pod_sets.to_string().replace(r#""resources":{},"#, "")).unwrap()
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn what_a_wrapper_asks_of_kueue_reaches_its_workload() {
    let plane = plane_with_crd().start().await.unwrap();
    // The earlier release has no admission gates.
    let kueue = Kueue::builder().release(kueue::Release::V0_19);
    let _kueue = kueue.start(&plane).await.unwrap();
    let (ns, _operator) = start(&plane, with_our_integration).await;
    set_quota(&ns, "2").await;
    waits_at_its_gate_and_runs_on_a_repetitive_template(&ns).await;
    runs_on_a_prebuilt_workload_that_an_annotation_names(&ns).await;
}

async fn waits_at_its_gate_and_runs_on_a_repetitive_template(ns: &Namespace) {
    const GATES: &str = "kueue.x-k8s.io/admission-gated-by";
    let mut large = pod("large");
    large["spec"]["resources"] = json!({"requests": {"cpu": "2"}});
    large["spec"]["imagePullSecrets"] = json!([{"name": "key"}, {"name": "key"}]);
    large["spec"]["containers"][0]["env"] = json!([{"name": "A"}, {"name": "A"}]);
    let gated = AppWrapper::builder("gated")
        .queue("main")
        .annotation(GATES, "example.com/review");
    let gated = ns.create(&manifest(gated.component(&large))).await.unwrap();
    until_workload(ns, "gated", |w| {
        condition(w, "QuotaReserved")["reason"] == "AdmissionGated"
    })
    .await;

    ns.patch(&gated, &json!({"metadata": {"annotations": {GATES: null}}}))
        .await
        .unwrap();
    let workload = until_workload(ns, "gated", |w| holds(w, "PodsReady")).await;
    let assignment = &workload["status"]["admission"]["podSetAssignments"][0];
    assert_eq!(assignment["resourceUsage"]["cpu"], "2");
    ns.delete(&gated).await.unwrap();
}

async fn runs_on_a_prebuilt_workload_that_an_annotation_names(ns: &Namespace) {
    let wrapper = AppWrapper::builder("many")
        .queue("main")
        .annotation("kueue.x-k8s.io/prebuilt-workload-name", "built");
    let wrapper = (0..18).fold(wrapper, |wrapper, n| {
        wrapper.component(&job(&format!("j{n}"), i32::from(n == 17)))
    });
    let wrapper = wrapper.build().unwrap();
    let spec = json!({"queueName": "main", "podSets": wrapper.pod_sets().unwrap()});
    ns.create(&object(kueue::API_VERSION, "Workload", "built", &spec))
        .await
        .unwrap();
    ns.create(&json!(wrapper)).await.unwrap();
    let workload = until_workload(ns, "many", |w| holds(w, "PodsReady")).await;
    assert_eq!(workload["metadata"]["name"], "built");
}
