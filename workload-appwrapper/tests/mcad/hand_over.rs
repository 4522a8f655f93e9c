//! Wrappers that Go's MCAD dispatched. Their objects have no owner, and labels only on pod templates.

use serde_json::{Value, json};
use workload_appwrapper::v1beta1::keys::{
    DISPATCHER_FINALIZER, NAME_LABEL, NAMESPACE_LABEL, RUNNER_FINALIZER,
};
use workload_core::object::Gvk;
use workload_testkit::simulation::{Cluster, Object, PodFate, Script, Simulation};

use crate::support::{
    Edit, ITEM, JOB, POD, SOON, TEAM, WRAPPER, get, in_team, job, labels_of, mcad, object, pod,
    run_on, stage_of, succeed, wrapping,
};

const SERVICE: Gvk = Gvk::from_static("v1", "Service");

fn dispatched_by_go(templates: &[Value]) -> Value {
    let status = json!({
        "state": "Running", "step": "created", "restarts": 0, "transitionCount": 5,
        "dispatchTimestamp": "2030-01-01T00:00:00Z",
    });
    let finalizers = json!([DISPATCHER_FINALIZER, RUNNER_FINALIZER]);
    in_team(wrapping("a", 1, templates))
        .with("metadata.finalizers", finalizers)
        .with("status", status)
}

fn job_labelled(labels: Value) -> Value {
    in_team(job("a", 1, 1)).with("spec.template.metadata.labels", labels)
}

fn running(simulation: Simulation) -> Simulation {
    let service = object("v1", "Service", "a");
    let wrapper = dispatched_by_go(&[job("a", 1, 1), service.clone(), pod("driver", 0)]);
    simulation
        .object(wrapper.with(&format!("{ITEM}.completionstatus"), "Complete"))
        .object(job_labelled(labels_of("a")))
        .object(in_team(service))
        .object(in_team(pod("driver", 0)).with("metadata.labels", labels_of("a")))
}

fn delete_it() -> Script {
    Script::new()
        .wait(SOON)
        .then("delete", |cluster| cluster.delete(&get(cluster, "a")))
        .wait(SOON)
        .until("it has gone", |cluster| cluster.list(&WRAPPER).is_empty())
}

#[test]
fn it_completes() {
    let cluster = running(mcad(1, succeed)).run().unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Completed/");
    assert_eq!(get(&cluster, "a")["status"]["restarts"], 0);
}

#[test]
fn it_is_retried_with_new_objects_beside_the_service_that_has_no_label() {
    let second_time_lucky = |cluster: &Cluster, _: &Object| {
        if get(cluster, "a")["status"]["restarts"] == 0 {
            PodFate::Unschedulable
        } else {
            PodFate::Succeeds(SOON)
        }
    };
    let simulation = running(mcad(1, second_time_lucky));
    let cluster = simulation.run().unwrap();
    assert_eq!(stage_of(&cluster, "a"), "Completed/");
    assert!(cluster.list(&JOB)[0].is_owned_by(&get(&cluster, "a")));
    assert!(cluster.list(&SERVICE)[0]["metadata"]["ownerReferences"].is_null());
    let outcome = |cluster: &Cluster| json!(stage_of(cluster, "a"));
    simulation.end_state(outcome).explore(20).unwrap();
}

#[test]
fn its_deletion_removes_what_has_its_labels() {
    let cluster = running(mcad(1, run_on)).actor(delete_it()).run().unwrap();
    assert!(cluster.list(&JOB).is_empty() && cluster.list(&POD).is_empty());
    assert_eq!(cluster.list(&SERVICE).len(), 1);
}

#[test]
fn an_object_with_its_items_name_is_left_unless_all_signs_agree() {
    let elsewhere = json!({NAME_LABEL: "a", NAMESPACE_LABEL: "team-b"});
    let boss = in_team(object("v1", "ConfigMap", "boss"));
    for (labels, is_owned) in [
        (json!({}), false),
        (labels_of("b"), false),
        (elsewhere, false),
        (labels_of("a"), true),
    ] {
        let other = Script::new().then("create a Job", move |cluster| {
            let boss = cluster.require(&Gvk::new("v1", "ConfigMap"), TEAM, "boss")?;
            let owners = Vec::from_iter(is_owned.then(|| boss.pinned().controller_reference()));
            let job = job_labelled(labels.clone());
            cluster.create(job.with("metadata.ownerReferences", json!(owners)))
        });
        let cluster = mcad(1, run_on)
            .object(boss.clone())
            .object(dispatched_by_go(&[job("a", 1, 1)]))
            .actor(other)
            .actor(delete_it())
            .run()
            .unwrap();
        assert_eq!((cluster.list(&JOB).len(), cluster.list(&POD).len()), (1, 1));
    }
}

#[test]
fn a_labelled_object_that_is_older_than_the_wrapper_is_left() {
    let wrapper = dispatched_by_go(&[job("a", 1, 1)]);
    let user = Script::new()
        .wait(SOON)
        .then("dispatch a namesake", move |cluster| {
            let stored = cluster.create(wrapper.clone())?;
            cluster.patch_status(&stored, wrapper["status"].clone())?;
            cluster.delete(&stored)
        });
    let simulation = mcad(1, run_on).object(job_labelled(labels_of("a")));
    let cluster = simulation.actor(user).run().unwrap();
    assert!(cluster.list(&WRAPPER).is_empty());
    assert_eq!(cluster.list(&JOB).len(), 1);
}

#[test]
fn what_we_dispatch_has_the_names_labels_and_finalizers_that_go_reads() {
    let wrapper = in_team(wrapping("a", 1, &[job("a", 1, 1)]));
    let cluster = mcad(1, run_on).object(wrapper).run().unwrap();
    let (wrapper, job) = (
        get(&cluster, "a"),
        cluster.require(&JOB, TEAM, "a").unwrap(),
    );
    let gos = dispatched_by_go(&[pod("a", 0)]);
    for (field, value) in gos["status"].as_object().unwrap() {
        assert_eq!(wrapper["status"][field], *value, "{field}");
    }
    assert_eq!(
        wrapper["metadata"]["finalizers"],
        gos["metadata"]["finalizers"]
    );
    let labels = &job["spec"]["template"]["metadata"]["labels"];
    assert_eq!([&labels[NAME_LABEL], &labels[NAMESPACE_LABEL]], ["a", TEAM]);
}
