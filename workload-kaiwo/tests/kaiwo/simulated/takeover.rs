//! Taking over services from Kaiwo's own operator.

use super::*;
use crate::original;

/// The end of a run in which the original made the child, and `edit` came before the switch.
fn switch(ray: bool, edit: Value) -> Cluster {
    let env = json!([{"name": "A", "value": "1"}, {"name": "A", "value": "2"}]);
    let metadata = json!({"labels": {"team": "a"}, "annotations": {"kubectl.kubernetes.io/last-applied-configuration": "{}"}});
    // The reconciler ignores a service with this status, as if it did not run yet.
    let ignored = json!({"metadata": metadata, "status": {"status": "COMPLETE"}});
    let stored = service("chat", json!({"ray": ray, "gpus": 1, "env": env}));
    let user = Script::new()
        .then("the original makes the child", |cluster| {
            cluster.create(original::child(&chat(cluster)))
        })
        .wait(MINUTE)
        .then("edit", move |cluster| {
            cluster.patch(&chat(cluster), edit.clone())
        })
        .set_status(SERVICE, "chat", original::running_status());
    let simulation = if ray { ray_cluster() } else { cluster() };
    let end = settle(
        &simulation
            .object(merged(in_team(stored), ignored))
            .actor(user),
    );
    assert!(has_status(&chat(&end), "RUNNING"));
    end
}

#[test]
fn a_service_whose_child_is_as_it_asks_keeps_its_pods() {
    for (ray, pods) in [(false, 1), (true, 2)] {
        for edit in [json!({}), json!({"spec": {"version": "2"}})] {
            assert_eq!(created(&switch(ray, edit), &POD).len(), pods);
        }
    }
}

#[test]
fn an_edit_from_before_the_switch_is_applied() {
    for ray in [false, true] {
        for (edit, pointer, expected) in [
            (
                json!({"spec": {"image": "app:2"}}),
                "/spec/containers/0/image",
                "app:2",
            ),
            (
                json!({"spec": {"env": null}}),
                "/spec/containers/0/env/0/name",
                "NUM_GPUS",
            ),
            (
                json!({"metadata": {"labels": {"team": "b"}}}),
                "/metadata/labels/team",
                "b",
            ),
        ] {
            let pods = switch(ray, edit).list(&POD);
            assert_ne!(pods.len(), 0);
            for pod in pods {
                assert_eq!(pod.pointer(pointer).unwrap(), expected);
            }
        }
    }
}
