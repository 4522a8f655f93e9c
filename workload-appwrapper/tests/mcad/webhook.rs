use serde_json::{Value, json};
use workload_appwrapper::ComponentKinds;
use workload_appwrapper::v1beta1::AppWrapperWebhook;
use workload_testkit::simulation::{Cluster, Simulation};

use crate::support::{Edit, ITEM, get, in_team, job, pod, queued, wrapper, wrapping};

/// A cluster that holds `stored`, where anything but a Job may be created.
fn guarded(stored: Value) -> Cluster {
    let simulation = Simulation::new()
        .webhook(AppWrapperWebhook::validating(ComponentKinds::default()))
        .authorizer(|query| query.resource.plural() != "jobs");
    simulation.object(stored).run().unwrap()
}

#[test]
fn every_fault_of_a_new_wrapper_is_reported_with_its_field() {
    let templates = [
        pod("a", 0).with("metadata.namespace", "other"),
        wrapper("inner", 0),
        job("a", 1, 0),
        json!(null),
    ];
    let bad = in_team(wrapping(&"a".repeat(64), 1, &templates))
        .with(&format!("{ITEM}.custompodresources[0].replicas"), -1);
    let message = guarded(wrapper("b", 0)).create(bad).unwrap_err().message;
    for expected in [
        "metadata.name: Invalid value",
        "GenericItems[0].custompodresources[0].replicas: Invalid value",
        "GenericItems[0].generictemplate.metadata.namespace: Forbidden",
        "GenericItems[1].generictemplate: Forbidden: an AppWrapper cannot hold another",
        "GenericItems[2].generictemplate: Forbidden: user",
        "GenericItems[3].generictemplate: Invalid value",
    ] {
        assert!(message.contains(expected), "{expected} is not in {message}");
    }
}

#[test]
fn items_change_only_in_the_queue_and_are_reviewed_again() {
    let holding = |template| json!({"spec": wrapping("a", 1, &[template])["spec"]});
    let mut cluster = guarded(queued(wrapper("a", 1)));
    let stored = get(&cluster, "a");
    cluster.patch(&stored, holding(pod("renamed", 1))).unwrap();
    assert!(
        cluster
            .patch(&stored, holding(job("a", 1, 1)))
            .unwrap_err()
            .message
            .contains("may not create jobs.batch")
    );

    cluster
        .patch_status(&stored, json!({"state": "Running", "step": "created"}))
        .unwrap();
    assert!(
        cluster
            .patch(&stored, holding(pod("again", 1)))
            .unwrap_err()
            .message
            .contains("only while the AppWrapper is queued")
    );
    cluster
        .patch(&stored, json!({"spec": {"priority": 3}}))
        .unwrap();
}

#[test]
fn the_metadata_of_a_stored_wrapper_can_be_edited_whatever_it_holds() {
    let mut cluster =
        guarded(in_team(wrapping("a", 1, &[job("a", 1, 1)])).with("spec.priority", 1_i64 << 40));
    let stored = get(&cluster, "a");
    let edited = cluster
        .patch(&stored, json!({"metadata": {"finalizers": ["a/b"]}}))
        .unwrap();
    assert_eq!(edited.finalizers().count(), 1);
}

#[test]
fn a_wrapper_that_is_too_large_to_decode_safely_is_refused() {
    let env = vec![json!({"name": "A"}); 20_000];
    let huge = pod("a", 0).with("spec.containers[0].env", env);
    let refused = guarded(wrapper("b", 0)).create(in_team(wrapping("a", 1, &[huge])));
    assert!(refused.unwrap_err().message.contains("at most 50000"));
}
