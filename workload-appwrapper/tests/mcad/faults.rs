//! The same ends are reached through crashes, lost replies and stale caches.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use serde_json::{Value, json};
use workload_core::reconcile::{ApiError, ApiErrorKind};
use workload_testkit::simulation::{Change, Cluster, Object, PodFate, Script, Simulation};

use crate::support::{
    Edit, GPU, INFO, ITEM, MAX_REQUEUINGS, MIN_AVAILABLE, SOON, WRAPPER, get, in_team, job, mcad,
    object, pausing, stage, stage_of, succeed, wrapper, wrapping,
};

const SCHEDULES: u64 = 60;

fn reserves(wrapper: &Object) -> bool {
    *wrapper.gvk() == WRAPPER && wrapper["status"]["step"].is_string()
}

fn within_capacity(capacity: u64) -> impl Fn(&Cluster, &Change) -> Result<(), String> {
    move |cluster, change| {
        if !change.became(reserves) {
            return Ok(());
        }
        let declared = |wrapper: Object| {
            wrapper["spec"]["resources"]["GenericItems"][0]["custompodresources"][0]["requests"]
                [GPU]
                .as_u64()
        };
        let reserved: u64 = cluster
            .list(&WRAPPER)
            .into_iter()
            .filter(reserves)
            .filter_map(declared)
            .sum();
        if reserved > capacity {
            Err(format!("{reserved} GPUs are reserved"))
        } else {
            Ok(())
        }
    }
}

/// Each wrapper's outcome, and what else is left.
fn outcomes(cluster: &Cluster) -> Value {
    let describe = |object: &Object| match object.gvk() {
        gvk if *gvk == WRAPPER => format!(
            "{object} {} after {} restarts",
            stage(&object["status"]),
            object["status"]["restarts"]
        ),
        gvk => gvk.kind().to_owned(),
    };
    let mut all: Vec<_> = cluster
        .objects()
        .filter(|object| *object.gvk() != INFO)
        .map(describe)
        .collect();
    all.sort();
    json!(all)
}

fn checked(
    capacity: u32,
    fate: impl Fn(&Cluster, &Object) -> PodFate + Send + Sync + 'static,
) -> Simulation {
    let frees_cleanly = |cluster: &Cluster, change: &Change| {
        let wrapper = change.object();
        let is_freed = change.ceased(reserves) && wrapper["status"]["state"] != "Completed";
        let left = is_freed.then(|| cluster.objects().find(|object| object.is_owned_by(wrapper)));
        left.flatten()
            .map_or(Ok(()), |object| Err(format!("{object} is left")))
    };
    mcad(capacity, fate)
        .invariant(
            "capacity is never over-committed",
            within_capacity(capacity.into()),
        )
        .invariant(
            "capacity is freed only once the objects are gone",
            frees_cleanly,
        )
        .end_state(outcomes)
}

#[test]
fn rivals_share_the_capacity_and_all_complete() {
    let sizes = [("a", 5), ("b", 4), ("c", 8), ("d", 3)];
    let user = sizes.iter().fold(Script::new(), |user, (name, gpus)| {
        user.create(wrapper(name, *gpus))
    });
    let all_complete = |cluster: &Cluster| {
        cluster
            .list(&WRAPPER)
            .iter()
            .all(|wrapper| stage(&wrapper["status"]) == "Completed/")
    };
    checked(8, succeed)
        .actor(user.until("all have completed", all_complete))
        .explore(SCHEDULES)
        .unwrap();
}

/// A wrapper whose pause ends needs no event to jump the queue, so it can meet a cache that still
/// shows its rival as queued.
#[test]
fn a_cache_that_hides_a_dispatch_does_not_hand_the_capacity_out_again() {
    let paused = pausing(wrapper("older", 8), 5);
    let user = Script::new()
        .wait(Duration::from_secs(4))
        .create(wrapper("newer", 8));
    checked(8, succeed)
        .object(paused)
        .actor(user)
        .longest_delay(Duration::from_secs(45))
        .explore(4 * SCHEDULES)
        .unwrap();
}

#[test]
fn a_job_and_a_service_are_requeued_to_their_limit_and_removed() {
    let templates = [job("a", 2, 1), object("v1", "Service", "a")];
    let wrapper = in_team(wrapping("a", 2, &templates))
        .with(MIN_AVAILABLE, 3)
        .with(MAX_REQUEUINGS, 1);
    let wrapper = wrapper.with(
        "spec.schedulingSpec.requeuing.forceDeletionTimeInSeconds",
        20,
    );
    let user = Script::new()
        .create(wrapper)
        .until("it has failed", |cluster| {
            stage_of(cluster, "a") == "Failed/"
        });
    checked(2, |_, _| PodFate::LosesNode)
        .actor(user)
        .explore(SCHEDULES)
        .unwrap();
}

#[test]
fn a_job_completes_only_when_all_its_pods_have() {
    let wrapper = in_team(wrapping("a", 2, &[job("a", 2, 1)]))
        .with(&format!("{ITEM}.completionstatus"), "Complete");
    let user = Script::new()
        .create(wrapper)
        .until("it has completed", |cluster| {
            stage_of(cluster, "a") == "Completed/"
        });
    checked(2, succeed).actor(user).explore(SCHEDULES).unwrap();
}

#[test]
fn a_wrapper_that_is_deleted_at_any_moment_leaves_nothing_and_makes_room() {
    for pause in [Duration::ZERO, Duration::from_millis(100), SOON] {
        let user = Script::new()
            .create(in_team(wrapping("a", 8, &[job("a", 1, 8)])))
            .wait(pause)
            .then("delete", |cluster| cluster.delete(&get(cluster, "a")))
            .create(wrapper("b", 8))
            .until("the other runs", |cluster| {
                stage_of(cluster, "b") == "Running/created"
            });
        checked(8, |_, _| PodFate::Runs)
            .actor(user)
            .explore(SCHEDULES / 2)
            .unwrap();
    }
}

#[test]
fn a_wrapper_whose_dispatch_is_refused_backs_off_alone_and_keeps_its_share() {
    let has_completed = |name| move |cluster: &Cluster| stage_of(cluster, name) == "Completed/";
    let user = Script::new()
        .create(wrapper("stuck", 4))
        .wait(Duration::from_mins(10));
    let user = ["a", "b", "c"].into_iter().fold(user, |user, name| {
        user.create(wrapper(name, 4))
            .until("it has completed", has_completed(name))
    });
    let refusals = Arc::new(AtomicUsize::new(0));
    let counter = refusals.clone();
    let simulation = checked(8, succeed)
        .actor(user.create(wrapper("whole", 8)))
        .refuse(move |cluster, write| {
            let is_stuck = write.object().name == "stuck"
                && write.body()["status"]["step"] == "dispatching"
                && stage_of(cluster, "whole").is_empty();
            is_stuck.then(|| {
                counter.fetch_add(1, Ordering::Relaxed);
                ApiError::new(ApiErrorKind::Forbidden, "denied by a policy")
            })
        });
    let end = simulation.run().unwrap();
    assert!(has_completed("stuck")(&end) && has_completed("whole")(&end));
    // Ten minutes of doubling from 10 ms. The others' rounds add none.
    assert!(
        (1..=18).contains(&refusals.load(Ordering::Relaxed)),
        "{refusals:?}"
    );
    simulation.explore(SCHEDULES / 4).unwrap();
}
