//! Cases that Kueue's own integration has got wrong.

use std::time::Duration;

use serde_json::json;
use workload_core::kueue::Options;
use workload_core::kueue::keys::RESOURCE_IN_USE;
use workload_core::kueue::pod::keys::{self, WAITING_FOR_REPLACEMENT_PODS};
use workload_testkit::simulation::{Check, Cluster, Kubelet, Kueue, Object, PodFate, Script};

use super::SCHEDULES;
use super::scenario::{
    Group, Setup, TRAIN, annotated, counts, delete, exit, explore, is, is_gated, is_gone, merged,
    messages, playing, pod, runs, single, workloads,
};
use crate::{NAMESPACE, POD, ensure};

fn with_fate(name: &'static str, fate: PodFate) -> Setup {
    let fates = move |_: &Cluster, pod: &Object| {
        if pod.name() == name {
            fate
        } else {
            PodFate::Runs
        }
    };
    Setup {
        kubelet: Kubelet::new().fates(fates),
        ..Setup::default()
    }
}

#[test]
fn members_that_differ_in_volumes_images_and_labels_have_one_role() {
    let nine = Group {
        name: "nine",
        size: 9,
    };
    let script = nine.create(Script::new(), |rank| {
        let own = format!("own-{rank}");
        let volume = json!({"name": "data", "persistentVolumeClaim": {"claimName": own}});
        json!({
            "metadata": {"labels": {"rank": own}},
            "spec": {"volumes": [volume], "containers": [{"name": "c", "image": own}]},
        })
    });
    let cluster = playing(script).run().unwrap();
    assert_eq!(counts(&nine.workload(&cluster).unwrap()), [9]);
}

#[test]
fn members_that_succeed_and_are_deleted_at_once_are_all_released() {
    let script = TRAIN
        .running()
        .then("all succeed", TRAIN.succeed())
        .then("all are deleted", TRAIN.each(Cluster::delete));
    let cluster = explore(script);
    assert_eq!(cluster.list(&POD).len(), 0);
    assert_eq!(workloads(&cluster), json!([]));
}

#[test]
fn a_finalizer_that_is_added_while_ours_is_removed_survives() {
    const THEIRS: &str = "example.com/logs";
    let script = TRAIN.run_to_its_end(TRAIN.created()).then(
        "another controller adds its finalizer",
        TRAIN.each(|cluster, pod| {
            let finalizers: Vec<_> = pod.finalizers().chain([THEIRS]).collect();
            cluster.patch(pod, json!({"metadata": {"finalizers": finalizers}}))
        }),
    );
    let simulation = playing(script).finally("only theirs is left", |cluster| {
        let is_kept = |pod: &Object| pod.finalizers().eq([THEIRS]);
        ensure(TRAIN.members(cluster).iter().all(is_kept), "it is lost")
    });
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn a_member_on_a_lost_node_holds_quota_only_for_its_grace_period() {
    let script = TRAIN
        .running()
        .then("deactivate", TRAIN.deactivate())
        .until("its quota is free", TRAIN.has_no_quota());
    let simulation = with_fate("train-0", PodFate::LosesNode)
        .playing(script)
        // The members hold their places for as long as the Workload lasts.
        .skip(Check::NoFinalizerLeft)
        .invariant("the grace period is waited out", |cluster, change| {
            if !change.ceased(|workload| workload.is_true("QuotaReserved")) {
                return Ok(());
            }
            let lost = pod(cluster, "train-0").unwrap();
            let due = lost["metadata"]["deletionTimestamp"].as_str().unwrap();
            ensure(cluster.now() >= due.parse().unwrap(), "it may still run")
        });
    simulation.explore(SCHEDULES).unwrap();
    let lost = pod(&simulation.run().unwrap(), "train-0").unwrap();
    assert_eq!(lost["status"]["phase"], "Running");
}

#[test]
fn a_member_that_is_deleted_before_it_has_a_node_is_replaced() {
    let script = TRAIN
        .created()
        .until("it is ungated", is("train-0", |pod| !is_gated(pod)))
        .then("delete it", delete("train-0"))
        .create(TRAIN.member(3))
        .until("the group runs", TRAIN.runs())
        .until("it is gone", is_gone("train-0"));
    let simulation = with_fate("train-0", PodFate::Unschedulable).playing(script);
    simulation.explore(SCHEDULES).unwrap();
}

#[test]
fn fields_from_a_newer_kubernetes_survive() {
    let newer = |_| json!({"spec": {"newer": {"field": 1}}});
    let script = TRAIN
        .create(Script::new(), newer)
        .until("it runs", TRAIN.runs());
    let cluster = playing(script).run().unwrap();
    let workload = TRAIN.workload(&cluster).unwrap();
    let template = &workload["spec"]["podSets"][0]["template"];
    for object in [template, &pod(&cluster, "train-0").unwrap()] {
        assert_eq!(object["spec"]["newer"]["field"], 1);
    }
}

#[test]
fn a_waiting_pod_can_join_a_group() {
    let pair = Group {
        name: "pair",
        size: 2,
    };
    let script = TRAIN
        .running()
        .create(single("pair-0"))
        .until("it has a Workload", |cluster| {
            cluster.list(&Kueue::WORKLOAD).len() == 2
        })
        .then("join", move |cluster| {
            let marks = json!({"metadata": pair.member(0)["metadata"]});
            cluster.patch(&pod(cluster, "pair-0").unwrap(), marks)
        })
        .create(pair.member(1))
        .until("the group is queued", move |cluster| {
            pair.workload(cluster).is_some()
        })
        .then("the first group succeeds", TRAIN.succeed())
        .until("the group runs", pair.runs());
    let cluster = explore(script);
    assert_eq!(counts(&pair.workload(&cluster).unwrap()), [2]);
    assert_eq!(cluster.list(&Kueue::WORKLOAD).len(), 2);
}

#[test]
fn a_fast_group_is_not_ready_until_it_is_whole() {
    let fast = |rank| {
        merged(
            TRAIN.member(rank),
            &annotated(keys::GROUP_FAST_ADMISSION, "true"),
        )
    };
    let script = Script::new()
        .create(fast(0))
        .until("the first runs", is("train-0", runs))
        .wait(Duration::from_mins(1))
        .create(fast(1))
        .create(fast(2))
        .until("the group is ready", TRAIN.is("PodsReady"));
    let options = Options::new().wait_for_pods_ready();
    let simulation = Setup {
        options,
        ..Setup::default()
    }
    .playing(script);
    simulation
        .invariant("only a whole group is ready", |cluster, _| {
            ensure(
                !TRAIN.is("PodsReady")(cluster) || TRAIN.runs()(cluster),
                "it is not",
            )
        })
        .explore(SCHEDULES)
        .unwrap();
}

#[test]
fn the_workload_of_another_job_with_the_name_of_a_group_is_left_alone() {
    let theirs = json!({
        "apiVersion": Kueue::WORKLOAD.api_version(),
        "kind": "Workload",
        "metadata": {"namespace": NAMESPACE, "name": TRAIN.name, "finalizers": [RESOURCE_IN_USE]},
        "spec": {"podSets": [{"name": "main", "count": 1, "template": {"spec": single("")["spec"]}}]},
    });
    let script = TRAIN
        .created()
        .wait(Duration::from_secs(10))
        .then("delete one", delete("train-0"))
        .until("it is gone", is_gone("train-0"))
        .then("delete the rest", TRAIN.each(Cluster::delete));
    let simulation = playing(script)
        .object(theirs)
        .invariant("it is left alone", |_, change| {
            let is_touched =
                *change.object().gvk() == Kueue::WORKLOAD && change.author() == "kueue-pod";
            ensure(!is_touched, "it is written to")
        });
    simulation.explore(SCHEDULES).unwrap();
    let cluster = simulation.run().unwrap();
    assert!(messages(&cluster, "WorkloadNameConflict")[0].contains("belongs to another job"));
}

#[test]
fn a_group_that_is_deactivated_while_it_lacks_members_gives_up_its_quota() {
    let script = TRAIN
        .running()
        .then("one fails", exit("train-1", 1))
        .until("it is missed", TRAIN.is(WAITING_FOR_REPLACEMENT_PODS))
        .then("deactivate", TRAIN.deactivate())
        .until("its quota is free", TRAIN.has_no_quota());
    let simulation = playing(script).skip(Check::NoFinalizerLeft);
    simulation.explore(SCHEDULES).unwrap();
    let workload = TRAIN.workload(&simulation.run().unwrap()).unwrap();
    let waiting = workload.condition(WAITING_FOR_REPLACEMENT_PODS).unwrap();
    assert_eq!(waiting["reason"], "Deactivated");
}
