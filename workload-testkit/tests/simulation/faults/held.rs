//! Quota, objects and jobs that are held for ever.

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind};
use workload_core::object::Gvk;
use workload_testkit::simulation::{Cluster, Kubelet, Script};

use super::scenario::{
    JOB, MINUTE, charged_cpus, cluster, create, evict, expect, fill_queue, fixture, is_queued,
    kueue, make_room, member, patch, queueing, running, runs, variant, workloads,
};
use crate::{NAMESPACE, POD};

#[test]
fn a_job_that_is_deleted_with_orphaning_frees_its_quota() {
    for kueue in [kueue(2), kueue(2).v0_17()] {
        let script = create(fixture("orphan-deletion"))
            .until("it runs", runs(2))
            .then("delete it", |cluster| {
                cluster.delete_orphaning(&cluster.list(&JOB)[0])
            })
            .wait(MINUTE)
            .then("its pods end", |cluster| {
                (running(cluster).iter())
                    .try_for_each(|pod| Kubelet::exit(cluster, pod, 0).map(drop))
            });
        expect(cluster(kueue), script, "no quota is in use", |end| {
            end.list(&POD).len() == 2 && charged_cpus(end) == 0
        });
    }
}

fn is_charged_for_its_last_index(job: Value, admitted: u8) {
    let script = create([job]).until("it runs", runs(admitted.into())).then(
        "one index succeeds and two fail",
        |cluster| {
            let mut ends = running(cluster).into_iter().zip([0, 1, 1]);
            ends.try_for_each(|(pod, code)| Kubelet::exit(cluster, &pod, code).map(drop))
        },
    );
    expect(
        cluster(kueue(admitted.into())),
        script,
        "one pod is charged",
        |end| runs(1)(end) && charged_cpus(end) == 1,
    );
}

#[test]
fn indexes_that_have_failed_for_good_free_their_quota() {
    is_charged_for_its_last_index(fixture("job-reclaimable").remove(0), 4);
}

#[test]
fn indexes_that_have_failed_for_good_free_their_quota_under_partial_admission() {
    let partial = json!({"metadata": {"annotations": {"kueue.x-k8s.io/job-min-parallelism": "2"}}});
    is_charged_for_its_last_index(variant("job-reclaimable", &partial), 3);
}

#[test]
fn a_namespace_with_a_waiting_group_finishes_deleting() {
    let kind = Gvk::from_static("v1", "Namespace");
    let script = create([member("a"), member("b")])
        .until("it waits", is_queued)
        .then("delete the namespace", move |cluster| {
            cluster.delete(&cluster.require(&kind, "", NAMESPACE)?)
        });
    expect(cluster(kueue(1)), script, "it is gone", |end| {
        end.objects().all(|object| object.name() != NAMESPACE)
    });
}

#[test]
fn the_pods_of_an_evicted_serving_group_are_made_again() {
    let script = create(fixture("serving-group-eviction"))
        .until("it runs", runs(2))
        .then("evict it", evict);
    expect(cluster(kueue(2)), script, "new pods run", |end| {
        let removed = end
            .history()
            .iter()
            .filter(|change| change.ceased(|object| *object.gvk() == POD));
        removed.count() >= 2 && runs(2)(end) && charged_cpus(end) == 2
    });
}

#[test]
fn a_job_in_an_unmanaged_namespace_runs_untouched() {
    let script = create(fixture("unmanaged-namespace"));
    expect(cluster(kueue(0)), script, "it runs", runs(1));
}

#[test]
fn a_job_with_a_repeated_key_in_a_list_is_queued() {
    let secrets = json!({"imagePullSecrets": [{"name": "registry"}, {"name": "registry"}]});
    let job = variant(
        "orphan-deletion",
        &json!({"spec": {"template": {"spec": secrets}}}),
    );
    expect(cluster(kueue(2)), create([job]), "it runs", |end| {
        runs(2)(end) && charged_cpus(end) == 2
    });
}

fn selectors(cluster: &Cluster) -> Vec<Value> {
    let [workload] = workloads(cluster).try_into().unwrap();
    let sets = workload["spec"]["podSets"].as_array().unwrap().iter();
    sets.map(|set| set["template"]["spec"]["nodeSelector"]["pool"].clone())
        .collect()
}

#[test]
fn a_corrected_node_selector_reaches_a_waiting_workload() {
    let corrected = json!({"spec": {"template": {"spec": {"nodeSelector": {"pool": "a"}}}}});
    let script = create(fixture("waiting-job-selector"))
        .until("it waits", is_queued)
        .then("correct it", patch(JOB, "train", corrected));
    expect(
        cluster(kueue(0)),
        script,
        "its Workload has pool=a",
        |end| selectors(end) == ["a"],
    );
}

#[test]
fn a_ray_cluster_that_gains_a_worker_group_is_queued_without_its_old_flavor() {
    const RAY: Gvk = Gvk::from_static("ray.io/v1", "RayCluster");
    let mut shipped = JobDescription::shipped().into_iter();
    let description = shipped.find(|kind| *kind.resource().gvk() == RAY).unwrap();
    let manifest = fixture("raycluster").remove(0);
    let mut added = manifest["spec"]["workerGroupSpecs"][0].clone();
    added["groupName"] = json!("more");
    let script = Script::new()
        .create(manifest)
        .until("it runs", |cluster| {
            cluster.list(&RAY)[0]["spec"]["suspend"] == false
        })
        .then("add a group", move |cluster| {
            let ray = cluster.list(&RAY).remove(0);
            let groups = [&ray["spec"]["workerGroupSpecs"][0], &added];
            cluster.patch(&ray, json!({"spec": {"workerGroupSpecs": groups}}))
        })
        .until("it is suspended", |cluster| {
            cluster.list(&RAY)[0]["spec"]["suspend"] == true
        })
        .then("KubeRay confirms it", |cluster| {
            let conditions = [json!({"type": "RayClusterSuspended", "status": "True"})];
            cluster.patch_status(
                &cluster.list(&RAY)[0],
                json!({"state": "suspended", "conditions": conditions}),
            )
        });
    let simulation = cluster(kueue(3).node_label("pool", "old"));
    let simulation = queueing(simulation, JobKind::declared(description));
    expect(simulation, script, "it may go to any flavor", |end| {
        selectors(end) == vec![Value::Null; 3]
    });
}

#[test]
fn a_fast_admission_group_that_has_had_to_wait_is_admitted() {
    let script = fill_queue(3)
        .create(fixture("fast-admission-not-waiting").remove(0))
        .until("it waits", is_queued)
        .wait(MINUTE)
        .then("make room", make_room);
    expect(cluster(kueue(3)), script, "it runs", runs(3));
}
