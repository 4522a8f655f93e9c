//! What is charged for kinds whose controllers make more than their templates say.

use workload_appwrapper::v1beta2::WorkloadReconciler;
use workload_core::kueue::{GenericJob, JobKind, Options};
use workload_core::resources::Quantity;
use workload_testkit::simulation::Kueue;

use super::*;
use crate::fixtures::{case, object, ray_cluster_spec, ray_job};

const RAY_JOB: Gvk = Gvk::from_static("ray.io/v1", "RayJob");

/// No controller makes Ray's pods here, so the wrapper has to be patient.
fn queued_cluster() -> Simulation {
    let plenty = "100Gi".parse::<Quantity>().unwrap();
    let kueue = Kueue::new().quota("cpu", plenty).quota("memory", plenty);
    cluster(Kubelet::new())
        .reconciler(|| WorkloadReconciler::new(JobKind::of(), Options::new()))
        .actor(kueue.node_label("pool", "a"))
}

fn charged_counts(cluster: &Cluster) -> Value {
    let workloads = cluster.list(&Kueue::WORKLOAD);
    let pod_sets = workloads[0]["spec"]["podSets"].as_array().unwrap();
    pod_sets.iter().map(|set| set["count"].clone()).collect()
}

fn queued_ray_job() -> Builder {
    AppWrapper::builder("train")
        .queue("main")
        .component(&ray_job("train"))
}

#[test]
fn each_host_and_the_submitter_are_charged_and_placed() {
    let end = settle(&queued_cluster().actor(submit(queued_ray_job())));
    assert_eq!(charged_counts(&end), json!([1, 2, 1]));
    let submitter = &end.list(&RAY_JOB)[0]["spec"]["submitterPodTemplate"];
    assert_eq!(submitter["spec"]["nodeSelector"], json!({"pool": "a"}));
    assert_eq!(submitter["metadata"]["labels"][keys::OWNER_LABEL], "train");
}

#[test]
fn a_submitter_that_runs_beside_the_head_is_charged_with_it() {
    let mut job = ray_job("train");
    job["spec"]["submissionMode"] = json!("SidecarMode");
    let wrapper = AppWrapper::builder("train")
        .component(&job)
        .build()
        .unwrap();
    let pod_sets = wrapper.pod_sets().unwrap();
    let cpus = pod_sets
        .iter()
        .map(|set| set.requests_per_pod().unwrap().amount("cpu").to_string());
    assert_eq!(cpus.collect::<Vec<_>>(), ["1500m", "1"]);
}

#[test]
fn an_autoscaler_is_refused_in_a_queue_and_warned_of_outside_one() {
    const FIELD: &str = "spec.components[0].template.spec.enableInTreeAutoscaling";
    let mut scaling = case("wrapped-autoscaler");
    let mut typed = AppWrapper::from_json(&scaling).unwrap();
    assert_eq!(typed.validate().unwrap_err().errors[0].field, FIELD);
    typed.metadata.labels = None;
    typed.validate().unwrap();
    assert!(typed.warnings(&FaultTolerance::default())[0].starts_with(FIELD));

    // Without webhooks.
    scaling["metadata"]["name"] = json!("train");
    scaling["metadata"]["namespace"] = json!("a");
    let end = settle(
        &queued_cluster()
            .actor(Script::new().create(scaling))
            .end_state(outcome),
    );
    assert_eq!(outcome(&end), json!(["Failed", 0, "CreateFailed"]));
    assert!(created(&end, &Gvk::new("ray.io/v1", "RayCluster")).is_empty());
}

#[test]
fn a_wrapper_that_was_admitted_for_fewer_pods_goes_back_to_kueue() {
    let cluster_of_hosts = object("ray.io/v1", "RayCluster", "train", &ray_cluster_spec());
    let wrapper_of = AppWrapper::builder("train")
        .namespace("a")
        .component(&cluster_of_hosts);
    let mut admitted = manifest(wrapper_of);
    admitted["spec"]["components"][0]["podSetInfos"] = json!([{}, {}]);
    let end = settle(&cluster(Kubelet::new()).actor(Script::new().create(admitted)));
    assert!(is_in("Suspended")(&end) && wrapper(&end)["spec"]["suspend"] == true);
}

/// Stores a running wrapper of a RayJob as version 0.1 and Go's controller do: with one pod for each
/// replica, no submitter and no added containers.
fn running_on_the_written_counts(mode: &'static str) -> Script {
    let mut job = ray_job("train");
    job["spec"]["submissionMode"] = json!(mode);
    let wrapper_of = AppWrapper::builder("train")
        .namespace("a")
        .queue("main")
        .component(&job);
    let mut waiting = manifest(wrapper_of);
    let pod_sets = ["headGroupSpec", "workerGroupSpecs[0]"]
        .map(|group| json!({"path": format!("template.spec.rayClusterSpec.{group}.template"), "replicas": 1}));
    let deployed = json!({"type": "ResourcesDeployed", "status": "True", "lastTransitionTime": "2030-01-01T00:00:00Z"});
    let mut reserved = deployed.clone();
    reserved["type"] = json!("QuotaReserved");
    let component = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "train", "podSets": pod_sets, "conditions": [deployed]});
    let status = json!({"phase": "Running", "conditions": [reserved, deployed], "componentStatus": [component]});
    waiting["spec"]["suspend"] = json!(false);
    waiting["spec"]["components"][0]["podSetInfos"] = json!([{}, {}]);
    waiting["metadata"]["finalizers"] = json!([keys::FINALIZER]);
    job["metadata"]["namespace"] = json!("a");

    Script::new().then("store it", move |cluster| {
        let stored = cluster.create(waiting.clone())?;
        cluster.patch_status(&stored, status.clone())?;
        let owners = json!([stored.pinned().controller_reference()]);
        let mut job = job.clone();
        job["metadata"]["ownerReferences"] = owners.clone();
        job["metadata"]["labels"] = json!({keys::OWNER_LABEL: "train"});
        cluster.create(job)?;

        let container = json!({
            "name": "main", "image": "trainer:1", "imagePullPolicy": "IfNotPresent", "resources": {"requests": {"cpu": "1"}},
            "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
        });
        let names = ["train-0", "train-1"];
        let pod_sets = names.map(|name| json!({"name": name, "count": 1, "template": {"spec": {"containers": [container]}}}));
        let workload = cluster.create(json!({
            "apiVersion": Kueue::WORKLOAD.api_version(), "kind": "Workload",
            "metadata": {"name": "appwrapper-train-00000", "namespace": "a", "ownerReferences": owners},
            "spec": {"queueName": "main", "podSets": pod_sets},
        }))?;
        let assignments = names.map(|name| json!({"name": name, "count": 1, "resourceUsage": {"cpu": "1"}}));
        let conditions = ["QuotaReserved", "Admitted"].map(|type_| json!({"type": type_, "status": "True", "reason": type_}));
        let admission = json!({"clusterQueue": "main", "podSetAssignments": assignments});
        cluster.patch_status(&workload, json!({"admission": admission, "conditions": conditions}))
    })
}

#[test]
fn a_wrapper_that_runs_on_an_older_count_keeps_running_until_it_is_evicted() {
    for (mode, corrected) in [
        ("K8sJobMode", json!([1, 2, 1])),
        ("SidecarMode", json!([1, 2])),
    ] {
        let user = running_on_the_written_counts(mode);
        let end = queued_cluster().actor(user.clone()).run().unwrap();
        assert!(
            is_in("Running")(&end) && removed(&end, &RAY_JOB).is_empty(),
            "{mode}"
        );
        assert_eq!(charged_counts(&end), json!([1, 1]));

        let user = user.wait(SHORT).then("evict it", |cluster| {
            Kueue::evict(cluster, &cluster.list(&Kueue::WORKLOAD)[0], "Preempted")
        });
        let end = queued_cluster().actor(user).run().unwrap();
        assert!(is_in("Running")(&end), "{mode}");
        assert_eq!(charged_counts(&end), corrected);
    }
}
