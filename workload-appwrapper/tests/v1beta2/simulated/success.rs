//! What counts as success, and which pods have a say in it.

use super::*;
use crate::fixtures::{job, object, pod, pod_spec, training};

const STATEFUL_SET: Gvk = Gvk::from_static("apps/v1", "StatefulSet");

fn replicated(kind: &str) -> Builder {
    let spec = json!({"replicas": 1, "template": {"spec": pod_spec()}});
    AppWrapper::builder("train").component(&object("apps/v1", kind, "train", &spec))
}

fn labelled(name: &str) -> Value {
    let mut pod = pod(name);
    pod["metadata"]["namespace"] = json!("a");
    pod["metadata"]["labels"] = json!({keys::OWNER_LABEL: "train"});
    pod
}

/// Plays the controller of the only object of this kind.
fn make_pod(script: Script, owner: Gvk, pod: Value) -> Script {
    script.then("make a pod", move |cluster| {
        let mut pod = pod.clone();
        let owner = cluster.list(&owner)[0].pinned().controller_reference();
        pod["metadata"]["ownerReferences"] = json!([owner]);
        cluster.create(pod)
    })
}

#[test]
fn a_pod_that_is_deleted_and_exits_cleanly_is_no_success() {
    let mut held = labelled("train-0");
    held["metadata"]["finalizers"] = json!(["example.com/slow"]);
    let user = submit(replicated("StatefulSet")).until("it runs", is_in("Running"));
    let user = make_pod(user, STATEFUL_SET, held)
        .until("it is ready", is_ready)
        .then("drain the node", |cluster| {
            let pod = cluster.delete(&cluster.list(&POD)[0])?;
            Kubelet::exit(cluster, &pod, 0)
        })
        .wait(SHORT)
        .then("let the pod go", |cluster| {
            let released = json!({"metadata": {"finalizers": []}});
            cluster.patch(&cluster.list(&POD)[0], released)
        })
        .until("it is gone", |cluster| cluster.list(&POD).is_empty());
    let user = make_pod(user, STATEFUL_SET, labelled("train-0"));
    let end = settle(&cluster(Kubelet::new()).actor(user));
    assert!(is_ready(&end), "{}", outcome(&end));
}

#[test]
fn a_pod_that_exits_cleanly_as_its_node_shuts_down_runs_again() {
    let user = submit(AppWrapper::builder("train").component(&pod("worker")))
        .until("it is ready", is_ready)
        .then("shut the node down", |cluster| {
            let disrupted = json!({"conditions": [{"type": "DisruptionTarget", "status": "True"}]});
            let pod = cluster.patch_status(&cluster.list(&POD)[0], disrupted)?;
            Kubelet::exit(cluster, &pod, 0)
        });
    let end = settle(&cluster(Kubelet::new()).actor(user));
    assert_eq!(outcome(&end), json!(["Running", 1, "Resuming"]));
}

#[test]
fn a_job_that_would_delete_itself_at_once_succeeds_and_is_then_deleted() {
    let mut fleeting = job("train", 1);
    fleeting["spec"]["ttlSecondsAfterFinished"] = json!(0);
    let simulation = cluster(all_pods(PodFate::Succeeds(SHORT)))
        .actor(submit(AppWrapper::builder("train").component(&fleeting)))
        .actor_fn("ttl-after-finished", |cluster| {
            for job in cluster.list(&JOB) {
                if job.is_true("Complete") && job["spec"]["ttlSecondsAfterFinished"] == 0 {
                    cluster.delete(&job)?;
                }
            }
            Ok(())
        });
    let end = settle(&simulation);
    assert_eq!(outcome(&end), json!(["Succeeded", 0, "Resuming"]));
    assert_eq!(removed(&end, &JOB), [20]);
}

#[test]
fn a_job_that_has_completed_may_be_deleted_while_the_rest_runs() {
    let kubelet = Kubelet::new().fates(|_, pod| match pod.name() {
        "driver" => PodFate::Succeeds(Duration::from_mins(5)),
        _ => PodFate::Succeeds(SHORT),
    });
    let user = submit(training("train").component(&pod("driver")))
        .wait(Duration::from_mins(1))
        .then("clean up", |cluster| cluster.delete(&cluster.list(&JOB)[0]));
    let end = cluster(kubelet).actor(user).run().unwrap();
    assert_eq!(entered(&end, "Succeeded"), [300]);
}

#[test]
fn pods_that_only_share_the_label_have_no_say() {
    let mut theirs = job("train-copy", 1);
    theirs["metadata"]["namespace"] = json!("a");
    theirs["spec"]["template"]["metadata"] = json!({"labels": {keys::OWNER_LABEL: "train"}});
    let (stays, fails) = (PodFate::Runs, PodFate::Fails(Duration::ZERO, 1));
    for (fate, other) in [
        (stays, labelled("train-copy")),
        (fails, labelled("train-copy")),
        (stays, theirs),
    ] {
        let kubelet = Kubelet::new().fates(move |_, pod| {
            if pod.name().starts_with("train-copy") {
                fate
            } else {
                PodFate::Succeeds(Duration::from_mins(2))
            }
        });
        let simulation = Simulation::new()
            .reconciler(LifecycleReconciler::default)
            .actor(JobController::new())
            .actor(kubelet)
            .actor(submit(training("train")).create(other));
        let end = simulation.run().unwrap();
        assert_eq!(outcome(&end), json!(["Succeeded", 0, "Resuming"]));
    }
}

#[test]
fn a_pod_counts_through_a_replica_set_of_its_own_deployment_only() {
    for (replica_set, counts) in [("train-5d8f", true), ("other-5d8f", false)] {
        let mut between = object("apps/v1", "ReplicaSet", replica_set, &json!({}));
        between["metadata"]["namespace"] = json!("a");
        let user = submit(replicated("Deployment").annotation(keys::RETRY_LIMIT, "0"))
            .until("it runs", is_in("Running"))
            .create(between);
        let user = make_pod(user, Gvk::new("apps/v1", "ReplicaSet"), labelled("web"));
        let end = cluster(Kubelet::new()).actor(user).run().unwrap();
        assert_eq!(is_ready(&end), counts, "{replica_set}");
    }
}

#[test]
fn a_job_set_that_completes_without_its_workers_succeeds_once_they_are_gone() {
    const JOB_SET: Gvk = Gvk::from_static("jobset.x-k8s.io/v1alpha2", "JobSet");
    let mut case = crate::fixtures::case("wrapped-kind-completes");
    case["metadata"] = json!({"name": "train", "namespace": "a"});
    let started = Script::new()
        .create(case)
        .until("it runs", is_in("Running"));
    let user = ["driver", "worker-0", "worker-1"]
        .iter()
        .fold(started, |user, name| {
            make_pod(user, JOB_SET, labelled(name))
        })
        .until("it is ready", is_ready)
        .then("complete it", |cluster| {
            let [driver, first, second] = &cluster.list(&POD)[..] else {
                panic!("three pods were made");
            };
            Kubelet::exit(cluster, driver, 0)?;
            let completed = json!({"conditions": [{"type": "Completed", "status": "True"}]});
            cluster.patch_status(&cluster.list(&JOB_SET)[0], completed)?;
            cluster.delete(first).and(cluster.delete(second))
        });
    let end = settle(&cluster(Kubelet::new().stop_time(SHORT)).actor(user));
    assert_eq!(outcome(&end), json!(["Succeeded", 0, "Resuming"]));
    assert_eq!(entered(&end, "Succeeded"), [20]);
}
