//! What completes a wrapper, and which pods have a say in it.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::object::Gvk;
use workload_testkit::simulation::{Cluster, Kubelet, Object, PodFate, Script};

use crate::support::{
    Edit, ITEM, JOB, MAX_REQUEUINGS, MIN_AVAILABLE, POD, SOON, get, in_team, job, labels_of, mcad,
    object, pod, run_on, stage_of, succeed, wrapper, wrapping,
};

fn is_created(cluster: &Cluster) -> bool {
    stage_of(cluster, "a") == "Running/created"
}

fn end_of(cluster: &Cluster) -> (String, Value) {
    let restarts = get(cluster, "a")["status"]["restarts"].clone();
    (stage_of(cluster, "a"), restarts)
}

#[test]
fn a_pod_that_is_deleted_and_exits_cleanly_is_no_success() {
    let slow = pod("a", 1).with("metadata.finalizers", json!(["example.com/slow"]));
    let user = Script::new()
        .wait(SOON)
        .then("drain the node", |cluster| {
            let pod = cluster.delete(&cluster.list(&POD)[0])?;
            Kubelet::exit(cluster, &pod, 0)
        })
        .wait(SOON)
        .then("let the pod go", |cluster| {
            let released = json!({"metadata": {"finalizers": []}});
            cluster.patch(&cluster.list(&POD)[0], released)
        });
    let simulation = mcad(1, run_on).object(in_team(wrapping("a", 1, &[slow])));
    let cluster = simulation.actor(user).run().unwrap();
    assert_eq!(end_of(&cluster), ("Running/created".to_owned(), json!(1)));
}

#[test]
fn a_pod_that_only_shares_the_labels_completes_nothing_and_holds_up_nothing() {
    for (finisher, end) in [("theirs", "Failed/"), ("a", "Completed/")] {
        let fate = move |_: &Cluster, pod: &Object| match pod.name() {
            name if name == finisher => PodFate::Succeeds(SOON),
            "a" => PodFate::Unschedulable,
            _ => PodFate::Runs,
        };
        let theirs = in_team(pod("theirs", 0)).with("metadata.labels", labels_of("a"));
        let simulation = mcad(1, fate).object(theirs);
        let cluster = simulation.object(wrapper("a", 1).with(MAX_REQUEUINGS, 1));
        assert_eq!(stage_of(&cluster.run().unwrap(), "a"), end);
    }
}

#[test]
fn a_job_that_would_delete_itself_at_once_completes_and_is_then_deleted() {
    let fleeting = job("a", 1, 1).with("spec.ttlSecondsAfterFinished", 0);
    let wrapper = in_team(wrapping("a", 1, &[fleeting])).with(MAX_REQUEUINGS, 1);
    let cluster = mcad(1, succeed)
        .object(wrapper.with(&format!("{ITEM}.completionstatus"), "Complete"))
        .actor_fn("ttl-after-finished", |cluster| {
            for job in cluster.list(&JOB) {
                if job.is_true("Complete") && job["spec"]["ttlSecondsAfterFinished"] == 0 {
                    cluster.delete(&job)?;
                }
            }
            Ok(())
        })
        .run()
        .unwrap();
    assert_eq!(end_of(&cluster), ("Completed/".to_owned(), json!(0)));
    assert!(cluster.list(&JOB).is_empty());
}

#[test]
fn a_kind_that_completes_without_some_of_its_pods_is_not_requeued() {
    const JOB_SET: Gvk = Gvk::from_static("jobset.x-k8s.io/v1alpha2", "JobSet");
    let jobs = json!([{"name": "all", "template": {"spec": job("a", 2, 0)["spec"]}}]);
    let job_set = object(JOB_SET.api_version(), "JobSet", "a").with("spec.replicatedJobs", jobs);
    for keywords in ["", "Completed"] {
        let controller = Script::new()
            .until("it is created", is_created)
            .then("make its pods", |cluster| {
                let owners = json!([cluster.list(&JOB_SET)[0].pinned().controller_reference()]);
                ["driver", "worker"].iter().try_for_each(|name| {
                    let pod = in_team(pod(name, 0)).with("metadata.labels", labels_of("a"));
                    let pod = pod.with("metadata.ownerReferences", owners.clone());
                    cluster.create(pod).map(drop)
                })
            })
            .wait(Duration::from_mins(5))
            .then("complete it", |cluster| {
                let pods = cluster.list(&POD);
                Kubelet::exit(cluster, &pods[0], 0)?;
                let completed = json!({"conditions": [{"type": "Completed", "status": "True"}]});
                cluster.patch_status(&cluster.list(&JOB_SET)[0], completed)?;
                cluster.delete(&pods[1])
            });
        let wrapper = in_team(wrapping("a", 1, std::slice::from_ref(&job_set)))
            .with(MIN_AVAILABLE, 2)
            .with(MAX_REQUEUINGS, 1)
            .with(&format!("{ITEM}.completionstatus"), keywords);
        let cluster = mcad(1, run_on).object(wrapper).actor(controller);
        assert_eq!(
            end_of(&cluster.run().unwrap()),
            ("Completed/".to_owned(), json!(0)),
            "{keywords:?}"
        );
    }
}
