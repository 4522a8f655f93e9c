//! Interrupted work is no success.

use std::time::Duration;

use workload_testkit::condition;
use workload_testkit::simulation::{Kubelet, Simulation};

use super::scenario::{MINUTE, cluster_with, create, evict, expect, kueue, member, runs, single};
use crate::POD;

fn cluster_whose_pods_shut_down_cleanly() -> Simulation {
    let kubelet = Kubelet::new().shutdowns(|_, _| (Duration::from_secs(5), 0));
    cluster_with(kueue(2), kubelet)
}

#[test]
fn a_preempted_group_that_shuts_down_cleanly_runs_again() {
    let script = create([member("a"), member("b")])
        .until("it runs", runs(2))
        .then("preempt it", evict)
        .until("its pods have exited", |cluster| {
            (cluster.list(&POD).iter()).all(|pod| pod["status"]["phase"] == "Succeeded")
        })
        .wait(MINUTE)
        .create(member("c"))
        .create(member("d"));
    expect(
        cluster_whose_pods_shut_down_cleanly(),
        script,
        "it never finishes, and runs",
        |end| {
            runs(2)(end)
                && !end
                    .history()
                    .iter()
                    .any(|change| change.object().is_true("Finished"))
        },
    );
}

#[test]
fn a_deleted_pod_that_shuts_down_cleanly_has_not_succeeded() {
    let script = create([single("solo")])
        .until("it runs", runs(1))
        .then("delete it", |cluster| {
            cluster.delete(&cluster.list(&POD)[0])
        });
    expect(
        cluster_whose_pods_shut_down_cleanly(),
        script,
        "no success is reported",
        |end| {
            (end.history().iter())
                .all(|change| condition(change.object(), "Finished")["reason"] != "Succeeded")
        },
    );
}
