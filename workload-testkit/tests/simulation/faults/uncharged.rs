//! More runs than is charged.

use serde_json::{Value, json};
use workload_testkit::simulation::{Change, Cluster, Object, Script};

use super::scenario::{
    JOB, MINUTE, charged_cpus, cluster, create, expect, fill_queue, fixture, is_queued, kueue,
    make_room, patch, running, runs, single, variant, workloads,
};
use crate::{NAMESPACE, POD};

#[test]
fn pod_level_resources_tell_roles_apart() {
    let script = create(fixture("pod-level-resources"));
    expect(cluster(kueue(20)), script, "17 CPUs are charged", |end| {
        runs(2)(end) && charged_cpus(end) == 17
    });
}

#[test]
fn a_waiting_workload_follows_pod_level_resources() {
    let asking =
        |cpu| json!({"spec": {"template": {"spec": {"resources": {"requests": {"cpu": cpu}}}}}});
    let script = fill_queue(20)
        .create(variant("waiting-job-selector", &asking("1")))
        .until("it waits", is_queued)
        .then("ask for more", patch(JOB, "train", asking("16")))
        .wait(MINUTE)
        .then("make room", make_room);
    expect(cluster(kueue(20)), script, "16 CPUs are charged", |end| {
        runs(1)(end) && charged_cpus(end) == 16
    });
}

#[test]
fn a_member_never_starts_on_a_smaller_one_of_its_role() {
    let [small, large] = fixture("named-role-sizes").try_into().unwrap();
    let script = create([small]).then("try the large one", move |cluster| {
        Ok(cluster.create(large.clone()).is_ok())
    });
    expect(
        cluster(kueue(20)),
        script,
        "b is charged or does not run",
        |end| charged_cpus(end) >= 9 || running(end).iter().all(|pod| pod.name() != "b"),
    );
}

/// Beside a queued Job, submits an object that names it as its controller, under another UID.
fn is_held_back_despite_a_false_owner(mut object: Value, is_held_back: fn(&Object) -> bool) {
    object["metadata"]["name"] = json!("impostor");
    let script = create(fixture("orphan-deletion"))
        .until("the Job runs", runs(2))
        .then("submit", move |cluster| {
            let mut owner = json!(cluster.require(&JOB, NAMESPACE, "train")?.pinned().controller_reference());
            owner["uid"] = json!("another");
            // A second owner keeps it from the garbage collector.
            let metadata = json!({"namespace": NAMESPACE, "name": "keeper"});
            let keeper = cluster.create(json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}))?;
            let keeper = json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "keeper", "uid": keeper.uid()});
            let mut object = object.clone();
            object["metadata"]["ownerReferences"] = json!([owner, keeper]);
            cluster.create(object)
        });
    expect(
        cluster(kueue(2)),
        script,
        "it is held back from the start, and has its own Workload",
        move |end| {
            let mut versions = end.history().iter().map(Change::object);
            versions.all(|object| object.name() != "impostor" || is_held_back(object))
                && workloads(end).len() == 2
        },
    );
}

#[test]
fn a_job_whose_owner_has_another_uid_is_queued() {
    let job = fixture("orphan-deletion").remove(0);
    is_held_back_despite_a_false_owner(job, |job| job["spec"]["suspend"] == true);
}

#[test]
fn a_pod_whose_owner_has_another_uid_is_queued() {
    is_held_back_despite_a_false_owner(single(""), |pod| {
        pod["spec"]["schedulingGates"][0].is_object()
    });
}

fn resumed_by_hand(script: Script, name: &'static str) -> Script {
    let resume = patch(JOB, name, json!({"spec": {"suspend": false}}));
    script.wait(MINUTE).then("resume it by hand", resume)
}

#[test]
fn a_copy_of_a_job_that_has_run_starts() {
    let script = resumed_by_hand(create(fixture("copied-job")), "again");
    expect(cluster(kueue(2)), script, "it runs on its quota", |end| {
        runs(1)(end) && charged_cpus(end) == 1
    });
}

#[test]
fn no_job_runs_on_a_finished_workload() {
    // The flavor contradicts the Job's selector, so that it fails to start.
    let kueue = kueue(2).node_label("pool", "gpu");
    let has_failed = |cluster: &Cluster| workloads(cluster).iter().any(|w| w.is_true("Finished"));
    let script = create(fixture("waiting-job-selector")).until("it fails to start", has_failed);
    expect(
        cluster(kueue),
        resumed_by_hand(script, "train"),
        "it has no pod",
        runs(0),
    );
}

#[test]
fn a_pod_that_loses_the_managed_label_is_still_let_go() {
    let unlabel = patch(
        POD,
        "solo",
        json!({"metadata": {"labels": {"kueue.x-k8s.io/managed": null}}}),
    );
    let script = create([single("solo")])
        .until("it runs", runs(1))
        .then("try to remove the label", move |cluster| {
            Ok(unlabel(cluster).is_ok())
        })
        .wait(MINUTE)
        .then("delete it", |cluster| {
            cluster.delete(&cluster.list(&POD)[0])
        });
    expect(cluster(kueue(2)), script, "nothing is left", |end| {
        end.list(&POD).is_empty() && charged_cpus(end) == 0
    });
}
