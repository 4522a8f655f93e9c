//! Elastic Jobs under faults.

mod scenario;

use std::time::Duration;

use serde_json::json;
use workload_core::kueue::keys;
use workload_testkit::simulation::{Check, Cluster, Kubelet, Kueue, Object, RandomUsers, Script};

use crate::{NAMESPACE, ensure};
use scenario::{
    JOB, Steps, cluster, job, kueue, live_pods, running_with_two, slices, undisturbed,
    with_webhooks, without_webhooks,
};

const SCHEDULES: u64 = 40;

#[test]
fn a_job_grows_and_shrinks_without_a_stop() {
    let checked = kueue().admitting_after(Duration::from_secs(5));
    for kueue in [kueue(), checked] {
        let script = running_with_two()
            .scale(4)
            .until_it_has(&[4], 4, 0)
            .scale(1)
            .until_it_has(&[1], 1, 0)
            .scale(3)
            .until_it_has(&[3], 3, 0);
        undisturbed(kueue).actor(script).explore(SCHEDULES).unwrap();
    }
}

#[test]
fn a_job_that_is_scaled_many_times_at_once_ends_on_one_slice() {
    let script = [3, 6, 1, 4, 0, 5, 3]
        .into_iter()
        .fold(running_with_two(), Script::scale)
        .until_it_has(&[3], 3, 0);
    let simulation = undisturbed(kueue()).actor(script);
    simulation.explore(3 * SCHEDULES).unwrap();
}

#[test]
fn a_job_without_room_to_grow_stays_admitted_and_ready() {
    let mut classed = job("train", 2);
    classed["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("usual");
    let script = Script::new()
        .create(classed)
        .until_it_has(&[2], 2, 0)
        .scale(6)
        .until_it_has(&[2, -6], 2, 4)
        .scale(5)
        .until_it_has(&[2, -5], 2, 3)
        .then("a pod fails", |cluster| {
            let mut pods = live_pods(cluster).into_iter();
            let pod = pods.find(|pod| pod.is_true("Ready")).unwrap();
            Kubelet::exit(cluster, &pod, 1)
        })
        .until_it_has(&[2, -5], 2, 3)
        .edit(json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent"}}}));
    let class = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": "usual"}, "value": 0});
    undisturbed(kueue())
        .object(class)
        .actor(script)
        .finally("it counts as ready, at its new priority", |cluster| {
            let slices = slices(cluster);
            let are_urgent = slices.iter().all(|slice| slice["spec"]["priority"] == 1);
            ensure(slices[0].is_true("PodsReady") && are_urgent, "it does not")
        })
        .explore(SCHEDULES)
        .unwrap();
}

#[test]
fn a_job_that_gives_up_growing_withdraws_its_replacement() {
    let script = running_with_two()
        .scale(6)
        .until_it_has(&[2, -6], 2, 4)
        .scale(2)
        .until_it_has(&[2], 2, 0);
    let simulation = undisturbed(kueue()).actor(script);
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn a_job_that_is_evicted_after_scaling_starts_again() {
    let evict = |cluster: &mut Cluster| Kueue::evict(cluster, &slices(cluster)[0], "Preempted");
    let script = running_with_two()
        .scale(3)
        .until_it_has(&[3], 3, 0)
        .then("evict", evict)
        .until_it_has(&[3], 3, 0)
        .scale(6)
        .until_it_has(&[3, -6], 3, 3)
        .then("evict", evict)
        // It then waits at its new size, unless Kueue is quick to admit the old one again.
        .wait(Duration::from_mins(1))
        .scale(4)
        .until_it_has(&[4], 4, 0);
    cluster(kueue()).actor(script).explore(SCHEDULES).unwrap();
}

#[test]
fn a_job_that_is_deactivated_while_it_grows_stays_stopped() {
    let script = running_with_two()
        .scale(6)
        .until_it_has(&[2, -6], 2, 4)
        .then("deactivate", |cluster| {
            cluster.patch(&slices(cluster)[0], json!({"spec": {"active": false}}))
        })
        .until_it_has(&[-6], 0, 0)
        .until("it is restored", |cluster| {
            let job = cluster.require(&JOB, NAMESPACE, "train").unwrap();
            job["spec"]["template"]["spec"]["nodeSelector"].is_null()
        })
        .scale(1)
        .wait(Duration::from_mins(1))
        .until_it_has(&[-1], 0, 0);
    cluster(kueue()).actor(script).explore(SCHEDULES).unwrap();
}

#[test]
fn pods_are_ungated_after_the_first_slice_is_deleted() {
    let script = running_with_two()
        .scale(3)
        .until_it_has(&[3], 3, 0)
        .then("delete the first slice", |cluster| {
            let mut all = cluster.list(&Kueue::WORKLOAD).into_iter();
            cluster.delete(&all.find(|slice| slice.is_true("Finished")).unwrap())
        })
        .scale(4)
        .until_it_has(&[4], 4, 0);
    let simulation = undisturbed(kueue()).actor(script);
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn a_job_shrinks_below_its_succeeded_count() {
    let mut indexed = job("train", 4);
    let spec = json!({"spec": {"completionMode": "Indexed", "completions": 4}});
    json_patch::merge(&mut indexed, &spec);
    let script = Script::new()
        .create(indexed)
        .until_it_has(&[4], 4, 0)
        .then("all but the first succeed", |cluster| {
            let mut pods = live_pods(cluster).into_iter();
            pods.try_for_each(|pod| match pod.name() {
                name if name.starts_with("train-0-") => Ok(()),
                _ => Kubelet::exit(cluster, &pod, 0).map(drop),
            })
        })
        .until("they are reclaimed", |cluster| {
            slices(cluster)[0]["status"]["reclaimablePods"][0]["count"] == 3
        })
        .edit(json!({"spec": {"parallelism": 2, "completions": 2}}))
        .until_it_has(&[2], 1, 0)
        .until("one is reclaimed", |cluster| {
            slices(cluster)[0]["status"]["reclaimablePods"][0]["count"] == 1
        });
    let simulation = undisturbed(kueue()).actor(script);
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn without_webhooks_the_reconciler_adds_the_gate() {
    let script = running_with_two().scale(6).until_it_has(&[2, -6], 2, 4);
    let simulation = without_webhooks(kueue(), Kubelet::new()).actor(script);
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn elastic_jobs_keep_to_their_quota() {
    let mut urgent = job("sweep", 2);
    urgent["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("urgent");
    urgent["spec"]["completions"] = json!(4);
    let is_idle = |slice: &Object| {
        slice.is_true("Finished") || !slice.is_true("Admitted") || slice.is_true("Evicted")
    };
    with_webhooks(kueue(), Kubelet::random())
        .actor(RandomUsers::new([job("train", 1), urgent]).actions(8))
        .finally("no pod waits for a slice that is there", move |cluster| {
            let waits = scenario::pods(cluster).1 > 0;
            let slices = slices(cluster);
            ensure(
                !waits || slices.is_empty() || slices.iter().any(is_idle),
                "one does",
            )
        })
        .skip(Check::SameEndState)
        .explore(SCHEDULES)
        .unwrap();
}
