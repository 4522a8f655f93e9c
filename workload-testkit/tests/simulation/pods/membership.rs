//! Which pods make up a group: too few, too many, replacements and unknown roles.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::Options;
use workload_core::kueue::keys::{MAX_EXECUTION_TIME, QUEUE_NAME};
use workload_core::kueue::pod::keys::{self, WAITING_FOR_REPLACEMENT_PODS};
use workload_testkit::simulation::Script;

use super::scenario::{
    Group, Setup, TRAIN, annotated, counts, delete, exit, explore, is, is_gated, is_gone, is_held,
    labeled, merged, messages, playing, pod, runs, workloads,
};

#[test]
fn a_failed_member_is_held_until_it_is_replaced() {
    let script = TRAIN
        .running()
        .then("one fails", exit("train-1", 1))
        .until("it is missed", TRAIN.is(WAITING_FOR_REPLACEMENT_PODS))
        .wait(Duration::from_mins(1))
        .until("it is still held", is("train-1", is_held))
        .create(TRAIN.member(3))
        .until("the group runs again", TRAIN.runs());
    let cluster = explore(script);
    let workload = TRAIN.workload(&cluster).unwrap();
    let waiting = workload.condition(WAITING_FOR_REPLACEMENT_PODS).unwrap();
    assert_eq!(
        [&waiting["status"], &waiting["reason"]],
        ["False", "PodsReady"]
    );
    assert!(workload.is_owned_by(&pod(&cluster, "train-3").unwrap()));
    assert!(!is_held(&pod(&cluster, "train-1").unwrap()));
    assert_eq!(messages(&cluster, keys::OWNER_REFERENCES_ADDED).len(), 1);
}

#[test]
fn a_group_whose_members_all_failed_waits_for_replacements() {
    let fail = |script: Script, name| script.then("one fails", exit(name, 1));
    let script = ["train-0", "train-1", "train-2"]
        .into_iter()
        .fold(TRAIN.running(), fail);
    let replacements = (3..6).map(|rank| TRAIN.member(rank));
    let script = replacements.fold(script.wait(Duration::from_secs(5)), Script::create);
    explore(TRAIN.run_to_its_end(script));
}

#[test]
fn of_two_replacements_for_one_member_the_later_is_deleted() {
    let script = TRAIN
        .running()
        .then("one fails", exit("train-1", 1))
        .create(TRAIN.member(3))
        .create(TRAIN.named("train-spare"))
        .until("the spare is gone", is_gone("train-spare"))
        .until("the group runs again", TRAIN.runs());
    assert_eq!(
        messages(&explore(script), keys::EXCESS_POD_DELETED).len(),
        1
    );
}

#[test]
fn a_pod_too_many_is_deleted_whether_or_not_the_group_is_queued_yet() {
    let script = TRAIN.created().create(TRAIN.named("train-spare"));
    let cluster = explore(script.until("the group runs", TRAIN.runs()));
    assert_eq!(TRAIN.members(&cluster).len(), 3);
    assert_eq!(counts(&TRAIN.workload(&cluster).unwrap()), [3]);
}

#[test]
fn a_newcomer_with_other_labels_does_not_upset_a_running_group() {
    let limited = labeled(MAX_EXECUTION_TIME, "5");
    let stranger = merged(
        TRAIN.named("a-stranger"),
        &annotated(keys::ROLE_HASH, "other"),
    );
    let script = TRAIN
        .running()
        .create(merged(TRAIN.named("a-spare"), &limited))
        .create(merged(stranger, &limited))
        .until("the spare is gone", is_gone("a-spare"));
    let cluster = explore(TRAIN.run_to_its_end(script));
    assert!(is("a-stranger", is_gated)(&cluster));
}

#[test]
fn an_incomplete_group_waits_and_lets_deleted_members_go() {
    let script = Script::new()
        .create(TRAIN.member(0))
        .create(TRAIN.member(1))
        .wait(Duration::from_mins(1))
        .then("delete one", delete("train-1"))
        .until("it is gone", is_gone("train-1"));
    let cluster = explore(script);
    assert_eq!(workloads(&cluster), json!([]));
    assert!(messages(&cluster, "ErrWorkloadCompose")[0].contains("fewer runnable pods"));
}

#[test]
fn a_group_that_is_still_being_created_draws_no_warning() {
    let slowly = |script: Script, rank| {
        script
            .create(TRAIN.member(rank))
            .wait(Duration::from_secs(2))
    };
    let script = (0..3)
        .fold(Script::new(), slowly)
        .until("it runs", TRAIN.runs());
    let cluster = playing(script).run().unwrap();
    assert_eq!(messages(&cluster, "ErrWorkloadCompose"), [""; 0]);
}

#[test]
fn a_group_that_makes_no_workload_is_told_why_and_loses_no_pod() {
    let last = |change: Value| move |rank| if rank == 2 { change.clone() } else { json!({}) };
    let many = Group {
        name: "many",
        size: 19,
    };
    let create = |change| TRAIN.create(Script::new(), last(change));
    let roles = |rank| annotated(keys::ROLE_HASH, &format!("role-{rank}"));
    let teams = |rank| labeled("team", &format!("team-{rank}"));
    for (script, complaint) in [
        (create(labeled(QUEUE_NAME, "other")), QUEUE_NAME),
        (
            create(annotated(keys::GROUP_TOTAL_COUNT, "2")),
            keys::GROUP_TOTAL_COUNT,
        ),
        (
            create(annotated(keys::ROLE_HASH, "Not_A_Label")),
            "the name of a pod set",
        ),
        (
            TRAIN.create(Script::new(), |_| labeled(keys::GROUP_POD_INDEX, "3")),
            "below 3",
        ),
        (TRAIN.create(Script::new(), teams), "team=team-1"),
        (many.create(Script::new(), roles), "19 pod sets"),
    ] {
        let options = Options::new().copy_label("team");
        let cluster = Setup {
            options,
            ..Setup::default()
        }
        .playing(script)
        .run()
        .unwrap();
        assert_eq!(workloads(&cluster), json!([]));
        let said = messages(&cluster, "ErrWorkloadCompose");
        assert!(said.last().unwrap().contains(complaint), "{said:?}");
    }
}

#[test]
fn with_fast_admission_members_start_as_they_come() {
    let fast = |rank| {
        merged(
            TRAIN.member(rank),
            &annotated(keys::GROUP_FAST_ADMISSION, "true"),
        )
    };
    let script = Script::new()
        .create(fast(0))
        .until("the first runs", is("train-0", runs))
        .create(fast(1))
        .create(fast(2));
    let cluster = explore(TRAIN.run_to_its_end(script));
    assert_eq!(counts(&TRAIN.workload(&cluster).unwrap()), [3]);
}
