//! Pods and groups from queueing to their end.

use serde_json::json;
use workload_core::kueue::keys::{PREBUILT_WORKLOAD, QUEUE_NAME};
use workload_core::kueue::pod::{PodIntegration, keys};
use workload_testkit::simulation::{Cluster, Kueue, Script};

use super::SCHEDULES;
use super::scenario::{
    Group, Setup, TRAIN, annotated, counts, delete, exit, explore, is, is_gone, is_held, labeled,
    merged, messages, playing, pod, runs, single, urgent, workloads,
};
use crate::{NAMESPACE, POD};

fn alone() -> Script {
    Script::new()
        .create(single("solo"))
        .until("it runs", is("solo", runs))
}

#[test]
fn a_single_pod_finishes_its_workload_as_it_ends() {
    for (code, reason) in [(0, "Succeeded"), (1, "Failed")] {
        let cluster = explore(alone().then("exit", exit("solo", code)));
        let workload = cluster.list(&Kueue::WORKLOAD).remove(0);
        assert!(workload.name().starts_with("pod-solo-"));
        assert_eq!(workload.condition("Finished").unwrap()["reason"], reason);
    }
}

#[test]
fn a_single_pod_that_is_deleted_or_preempted_leaves_nothing() {
    let deleted = explore(alone().then("delete", delete("solo")));
    assert_eq!(workloads(&deleted), json!([]));
    assert_eq!(deleted.list(&POD).len(), 0);

    let script = TRAIN.create(alone(), |_| urgent());
    let preempted = explore(
        script
            .until("it is gone", is_gone("solo"))
            .until("the group runs", TRAIN.runs()),
    );
    assert_eq!(preempted.list(&Kueue::WORKLOAD).len(), 1);
}

#[test]
fn a_group_gives_back_quota_as_its_members_succeed() {
    let leader = |rank| match rank {
        0 => json!({"spec": {"nodeSelector": {"zone": "a"}}}),
        _ => json!({}),
    };
    let script = TRAIN
        .create(Script::new(), leader)
        .until("the group runs", TRAIN.runs())
        .create(single("next"))
        .then("one succeeds", exit("train-1", 0))
        .until("the next pod has its quota", is("next", runs))
        .then("the others succeed", TRAIN.succeed());
    let workload = TRAIN.workload(&explore(script)).unwrap();
    let mut sizes = counts(&workload);
    sizes.sort_unstable();
    assert_eq!(sizes, [1, 2]);
    let finished = workload.condition("Finished").unwrap();
    assert_eq!(finished["message"], "Pods succeeded: 3/3.");
}

/// The second group comes at the first's admission, so the eviction may land in mid-start.
#[test]
fn a_preempted_group_is_readmitted_with_replacements() {
    let rush = Group {
        name: "rush",
        size: 2,
    };
    let script = TRAIN
        .created()
        .until("it is admitted", TRAIN.is("Admitted"));
    let script = rush.run_to_its_end(rush.create(script, |_| urgent()));
    let simulation = TRAIN.replaced_in(playing(TRAIN.run_to_its_end(script)));
    simulation
        .end_state(workloads)
        .explore(4 * SCHEDULES)
        .unwrap();
}

#[test]
fn deleting_the_workload_ends_the_group() {
    for script in [
        TRAIN
            .created()
            .until("it is admitted", TRAIN.is("Admitted")),
        TRAIN.running(),
    ] {
        let cluster = explore(script.then("delete", |cluster| {
            cluster.delete(&TRAIN.workload(cluster).unwrap())
        }));
        assert_eq!(cluster.list(&POD).len(), 0);
        assert_eq!(workloads(&cluster), json!([]));
    }
}

#[test]
fn an_unretriable_group_finishes_despite_a_failure() {
    let script = TRAIN
        .create(Script::new(), |_| {
            annotated(keys::RETRIABLE_IN_GROUP, "false")
        })
        .until("the group runs", TRAIN.runs())
        .then("one fails", exit("train-0", 1))
        .then("the others succeed", TRAIN.succeed());
    let workload = TRAIN.workload(&explore(script)).unwrap();
    let finished = workload.condition("Finished").unwrap();
    assert_eq!(finished["reason"], "Succeeded");
    assert_eq!(finished["message"], "Pods succeeded: 2/3.");
}

#[test]
fn a_serving_group_keeps_its_quota_and_never_finishes() {
    let script = TRAIN
        .create(Script::new(), |_| annotated(keys::GROUP_SERVING, "true"))
        .until("the group runs", TRAIN.runs())
        .then("all succeed", TRAIN.succeed());
    let workload = TRAIN.workload(&explore(script)).unwrap();
    assert!(workload.is_true("Admitted") && !workload.is_true("Finished"));
    assert!(workload["status"]["reclaimablePods"].is_null());
}

#[test]
fn a_group_takes_the_name_of_one_that_has_finished_and_gone() {
    let script = TRAIN
        .run_to_its_end(TRAIN.created())
        .then("delete the pods", TRAIN.each(Cluster::delete))
        .until("they are gone", |cluster| TRAIN.members(cluster).is_empty());
    let script = TRAIN.create(script, |_| json!({}));
    explore(script.until("the new group runs", TRAIN.runs()));
}

#[test]
fn a_waiting_group_moves_to_another_queue() {
    let large = Group {
        name: "large",
        size: 4,
    };
    let script = large
        .created()
        .until("it is queued", move |cluster| {
            large.workload(cluster).is_some()
        })
        .then(
            "move",
            large.each(|cluster, pod| cluster.patch(pod, labeled(QUEUE_NAME, "other"))),
        );
    let workload = large.workload(&explore(script)).unwrap();
    assert_eq!(workload["spec"]["queueName"], "other");
}

#[test]
fn a_group_waits_for_its_prebuilt_workload_and_adopts_it() {
    let template = json!({"spec": single("")["spec"]});
    let prebuilt = json!({
        "apiVersion": Kueue::WORKLOAD.api_version(),
        "kind": "Workload",
        "metadata": {"namespace": NAMESPACE, "name": TRAIN.name},
        "spec": {"queueName": "q", "podSets": [{"name": "workers", "count": 3, "template": template}]},
    });
    let marks = |_| {
        merged(
            labeled(PREBUILT_WORKLOAD, TRAIN.name),
            &annotated(keys::ROLE_HASH, "workers"),
        )
    };
    let cluster =
        explore(TRAIN.run_to_its_end(TRAIN.create(Script::new(), marks).create(prebuilt)));
    let workload = TRAIN.workload(&cluster).unwrap();
    for pod in TRAIN.members(&cluster) {
        assert!(workload.is_owned_by(&pod) && !is_held(&pod));
    }
}

#[test]
fn a_start_that_contradicts_the_pod_finishes_the_workload() {
    let elsewhere = merged(
        single("solo"),
        &json!({"spec": {"nodeSelector": {"pool": "cpu"}}}),
    );
    let cluster = explore(Script::new().create(elsewhere));
    let workload = cluster.list(&Kueue::WORKLOAD).remove(0);
    assert_eq!(
        workload.condition("Finished").unwrap()["reason"],
        "FailedToStart"
    );
    assert!(!runs(&pod(&cluster, "solo").unwrap()));
}

#[test]
fn starting_a_group_takes_one_write_for_each_pod_and_one_event() {
    let cluster = playing(TRAIN.running()).run().unwrap();
    let ours = cluster
        .history()
        .iter()
        .filter(|change| change.author() == "kueue-pod");
    let written: Vec<_> = ours.map(|change| change.object().name()).collect();
    // The Workload is created, and told twice whether the pods are ready.
    assert_eq!(written.len(), 6, "{written:?}");
    assert_eq!(messages(&cluster, "Started").len(), 1);

    let talkative = Setup {
        integration: PodIntegration::new().event_per_pod().writes_in_flight(1),
        ..Setup::default()
    };
    let cluster = talkative.playing(TRAIN.running()).run().unwrap();
    assert_eq!(messages(&cluster, "Started").len(), 3);
}
