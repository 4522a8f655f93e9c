//! What must hold for queued pods, and proof that each rule can fail.

use serde_json::json;
use workload_core::kueue::pod::keys;
use workload_testkit::simulation::{Change, Cluster, Kueue, Object, Script, Simulation};

use super::scenario::{TRAIN, has_ended, is_gated, is_held, playing, pod, single};
use crate::{POD, broken_rule, ensure};

const ADMISSION: &str = "no pod is ungated without admission";
const WANTED: &str = "no wanted pod is deleted";
const QUOTA: &str = "no quota is released under running pods";
const FINALIZERS: &str = "no finalizer is stranded";

pub(super) fn added_to(simulation: Simulation) -> Simulation {
    simulation
        .invariant(ADMISSION, starts_when_admitted)
        .invariant(WANTED, deletes_for_a_reason)
        .invariant(QUOTA, releases_when_stopped)
        .finally(FINALIZERS, holds_only_what_is_open)
}

fn workload_of(cluster: &Cluster, pod: &Object) -> Option<Object> {
    match pod.label(keys::GROUP_NAME) {
        Some(group) => cluster.get(&Kueue::WORKLOAD, pod.namespace(), group),
        None => cluster.owned_by(pod, &Kueue::WORKLOAD).pop(),
    }
}

fn holds_quota(workload: &Object) -> bool {
    workload.is_true("QuotaReserved") && !workload.is_true("Finished")
}

/// The pods that were started for `workload`, and have not been stopped.
fn started(cluster: &Cluster, workload: &Object) -> Vec<Object> {
    let mut pods = cluster.list(&POD);
    pods.retain(|pod| {
        let group = pod.label(keys::GROUP_NAME);
        let is_its = group.map_or(workload.is_owned_by(pod), |name| name == workload.name());
        is_its && !is_gated(pod) && !has_ended(pod) && !pod.is_deleting()
    });
    pods
}

fn starts_when_admitted(cluster: &Cluster, change: &Change) -> Result<(), String> {
    let Some(pod) = change.after().filter(|_| change.ceased(is_gated)) else {
        return Ok(());
    };
    let workload = workload_of(cluster, pod).filter(|w| w.is_true("Admitted") && holds_quota(w));
    let workload = workload.ok_or_else(|| format!("{pod} is not admitted"))?;
    let role = |pod: &Object| pod["metadata"]["annotations"][keys::ROLE_HASH].clone();
    let mut sets = workload["spec"]["podSets"].as_array().unwrap().iter();
    let set = sets.find(|set| pod.label(keys::GROUP_NAME).is_none() || set["name"] == role(pod));
    let places = set.map_or(0, |set| set["count"].as_u64().unwrap());
    let mut peers = started(cluster, &workload);
    peers.retain(|peer| role(peer) == role(pod));
    ensure(peers.len() as u64 <= places, format!("{pod} has no place"))
}

/// Scripts call each pod that is one too many `spare`.
fn deletes_for_a_reason(cluster: &Cluster, change: &Change) -> Result<(), String> {
    let pod = change.object();
    let is_deleted = *pod.gvk() == POD && change.ceased(|pod| !pod.is_deleting());
    if !is_deleted || change.author() == "script" || pod.name().contains("spare") {
        return Ok(());
    }
    let is_ordered =
        workload_of(cluster, pod).is_some_and(|w| w.is_true("Evicted") || w.is_deleting());
    ensure(
        is_ordered && pod.is_true(keys::TERMINATION_TARGET),
        format!("{} deletes {pod}", change.author()),
    )
}

fn releases_when_stopped(cluster: &Cluster, change: &Change) -> Result<(), String> {
    if !change.ceased(holds_quota) {
        return Ok(());
    }
    let running = started(cluster, change.object());
    ensure(running.is_empty(), format!("{running:?}"))
}

fn holds_only_what_is_open(cluster: &Cluster) -> Result<(), String> {
    for pod in cluster.list(&POD).iter().filter(|pod| is_held(pod)) {
        let is_wanted = match workload_of(cluster, pod) {
            Some(workload) => !workload.is_true("Finished"),
            None => !has_ended(pod) && !pod.is_deleting(),
        };
        ensure(is_wanted, format!("{pod} is held"))?;
    }
    for workload in cluster.list(&Kueue::WORKLOAD) {
        let is_stranded = workload.is_true("Finished") && workload.finalizers().count() > 0;
        ensure(!is_stranded, format!("{workload} is held"))?;
    }
    Ok(())
}

fn broken_by(simulation: &Simulation) -> String {
    broken_rule(&simulation.run().unwrap_err()).to_owned()
}

#[test]
fn each_rule_finds_what_it_is_for() {
    let ungate = TRAIN
        .running()
        .create(single("late"))
        .then("ungate", |cluster| {
            let patch = json!({"spec": {"schedulingGates": null}});
            cluster.patch(&pod(cluster, "late").unwrap(), patch)
        });
    assert_eq!(broken_by(&playing(ungate)), ADMISSION);

    let deleting = playing(TRAIN.created()).actor_fn("rogue", |cluster| {
        if TRAIN.runs()(cluster) {
            cluster.delete(&TRAIN.members(cluster)[0])?;
        }
        Ok(())
    });
    assert_eq!(broken_by(&deleting), WANTED);

    let release = TRAIN.running().then("release", |cluster| {
        let workload = TRAIN.workload(cluster).unwrap();
        cluster.patch_status(&workload, json!({"conditions": []}))
    });
    assert_eq!(broken_by(&playing(release)), QUOTA);

    let mut unwatched = single("unwatched");
    unwatched["metadata"]["finalizers"] = json!([keys::MANAGED]);
    unwatched["metadata"]["labels"] = json!({});
    unwatched["status"] = json!({"phase": "Succeeded"});
    assert_eq!(
        broken_by(&playing(Script::new()).object(unwatched)),
        FINALIZERS
    );
}
