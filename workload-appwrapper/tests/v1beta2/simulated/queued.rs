use workload_appwrapper::v1beta2::{
    AppWrapperWebhook, ChildWorkloadReconciler, WorkloadReconciler,
};
use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options};
use workload_core::resources::Quantity;
use workload_testkit::conformance::JobConformance;
use workload_testkit::simulation::Kueue;

use super::*;
use crate::fixtures::{pod, training};

fn queued_cluster(kubelet: Kubelet) -> Simulation {
    let quota = "2".parse::<Quantity>().unwrap();
    cluster(kubelet)
        .reconciler(|| WorkloadReconciler::new(JobKind::of(), Options::new()))
        .webhook(AppWrapperWebhook::defaulting(Config::new()))
        .webhook(AppWrapperWebhook::validating(Config::new()))
        .actor(Kueue::new().quota("cpu", quota).node_label("pool", "a"))
        .invariant("the quota is kept", |cluster, _| {
            let running = cluster
                .list(&POD)
                .into_iter()
                .filter(|pod| pod["status"]["phase"] == "Running")
                .count();
            if running <= 2 {
                Ok(())
            } else {
                Err(format!("{running} pods run"))
            }
        })
}

fn second_wrapper(script: Script) -> Script {
    // Not `PodsReady`: after a long outage the pods may have ended before the operator sees them.
    let has_started = |cluster: &Cluster| cluster.list(&POD).iter().any(|pod| pod.is_true("Ready"));
    script
        .until("a pod is ready", has_started)
        .create(manifest(training("next").namespace("a").queue("main")))
}

#[test]
fn a_wrapper_conforms_as_a_job() {
    let status = |phase: &str, holding: &[&str]| {
        let conditions = holding
            .iter()
            .map(|type_| json!({"type": type_, "status": "True"}));
        json!({"phase": phase, "conditions": conditions.collect::<Value>()})
    };
    let sample = manifest(training("train").component(&pod("driver")));
    JobConformance::new(JobKind::<AppWrapper>::of(), sample)
        .starting(status("Resuming", &["QuotaReserved", "ResourcesDeployed"]))
        .ready(status(
            "Running",
            &["QuotaReserved", "ResourcesDeployed", "PodsReady"],
        ))
        .stopped(status("Suspended", &[]))
        .succeeded(status("Succeeded", &["ResourcesDeployed"]))
        .failed(status("Failed", &["Unhealthy"]))
        .check()
        .unwrap();
}

#[test]
fn an_evicted_wrapper_holds_its_quota_until_its_pods_are_gone() {
    let user =
        second_wrapper(submit(training("train").queue("main"))).then("evict it", |cluster| {
            let workloads = cluster.owned_by(&wrapper(cluster), &Kueue::WORKLOAD);
            Kueue::evict(cluster, &workloads[0], "Preempted")
        });
    let end = settle(
        &queued_cluster(all_pods(PodFate::Succeeds(Duration::from_mins(3))).stop_time(SHORT))
            .actor(user),
    );
    assert_eq!(created(&end, &JOB).len(), 3);
    assert_eq!(entered(&end, "Succeeded").len(), 2);
}

#[test]
fn a_failing_wrapper_keeps_its_quota_through_retries_and_then_frees_it() {
    let kubelet = Kubelet::new().fates(|_, pod| match pod.label(keys::OWNER_LABEL) {
        Some("train") => PodFate::Fails(Duration::from_mins(1), 1),
        _ => PodFate::Runs,
    });
    let user = second_wrapper(submit(
        training("train")
            .queue("main")
            .annotation(keys::RETRY_LIMIT, "1"),
    ));
    let end = settle(&queued_cluster(kubelet).actor(user));
    assert_eq!(outcome(&end), json!(["Failed", 1, "FailedComponent"]));
    let jobs = created(&end, &JOB);
    assert!(matches!(jobs[..], [0, 150, 210..=215]), "{jobs:?}");
}

#[test]
fn a_child_with_a_workload_of_its_own_is_admitted_and_runs() {
    let simulation = cluster_with(patient().label_children(), Kubelet::new())
        .reconciler(ChildWorkloadReconciler::default)
        .reconciler(|| JobReconciler::new(JobKind::batch(), Options::new().only_queued_owners([])))
        .webhook(JobWebhook::defaulting(
            JobKind::batch(),
            Options::new().only_queued_owners([]),
        ))
        .actor(submit(training("train")));
    let end = settle(&simulation);
    assert!(is_ready(&end));
    assert!(end.list(&Kueue::WORKLOAD)[0].is_true("Admitted"));
}

#[test]
fn a_copy_of_a_wrapper_that_has_run_keeps_nothing_of_that_admission() {
    let copy = |cluster: &mut Cluster| {
        let mut spec = wrapper(cluster)["spec"].clone();
        assert!(spec["components"][0]["podSetInfos"].is_array());
        spec["components"].as_array_mut().unwrap().pop();
        spec["components"][0]["template"]["metadata"]["name"] = json!("again");
        let mut copy = manifest(training("again").namespace("a").queue("main"));
        copy["spec"] = spec;
        copy["metadata"]["finalizers"] = json!([keys::FINALIZER]);
        cluster.create(copy)
    };
    let user = submit(training("train").queue("main"))
        .until("it is ready", is_ready)
        .then("copy it", copy);
    let simulation = queued_cluster(Kubelet::new())
        .webhook(JobWebhook::defaulting(
            JobKind::<AppWrapper>::of(),
            Options::new(),
        ))
        .actor(user);
    let waiting = settle(&simulation).get(&AppWrapper::GVK, "a", "again");
    let waiting = waiting.unwrap();
    assert_eq!(waiting["status"]["phase"], "Suspended");
    assert!(waiting["spec"]["components"][0]["podSetInfos"].is_null());
}

#[test]
fn a_deleted_wrapper_holds_its_quota_until_its_pods_are_gone() {
    let user = second_wrapper(submit(training("train").queue("main")))
        .then("delete it", |cluster| cluster.delete(&wrapper(cluster)));
    let simulation = queued_cluster(Kubelet::new().stop_time(SHORT)).actor(user);
    assert_eq!(created(&simulation.run().unwrap(), &JOB), [0, 20]);
}
