//! The events and messages that alerts are built on.

use workload_core::reconcile::EventType;

use super::*;
use crate::fixtures::training;

fn messages<'a>(cluster: &'a Cluster, reason: &str) -> Vec<&'a str> {
    let events = cluster.events().iter();
    events
        .filter(|event| event.reason == reason && event.type_ == EventType::Normal)
        .map(|event| event.message.as_str())
        .collect()
}

#[test]
fn a_failure_is_reported_as_unhealthy() {
    let user = submit(training("train").annotation(keys::RETRY_LIMIT, "0"));
    let simulation = cluster(all_pods(PodFate::Fails(SHORT, 1))).actor(user);
    assert_eq!(
        messages(&simulation.run().unwrap(), "Unhealthy"),
        ["FailedComponent: Job train has failed"]
    );
}

#[test]
fn a_suspension_is_reported_with_the_phase_that_it_ends() {
    let user = submit(training("train"))
        .until("it is ready", is_ready)
        .then("suspend it", |cluster| {
            cluster.patch(&wrapper(cluster), json!({"spec": {"suspend": true}}))
        });
    let end = cluster(Kubelet::new()).actor(user).run().unwrap();
    assert_eq!(messages(&end, "Suspending"), ["Suspended while Running"]);
}

#[test]
fn pods_ready_gives_the_counts() {
    let simulation = cluster(Kubelet::new()).actor(submit(training("train")));
    assert_eq!(
        condition(&wrapper(&simulation.run().unwrap()), "PodsReady")["message"],
        "2 pods running; 0 pods succeeded"
    );
}
