use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, JobReconciler, Options, keys};
use workload_core::reconcile::Key;

use crate::support::{ADMITTED, Case, EVICTED, NOW, RUNNING, merged, object, pod_spec};

/// A suspended Render of two pods.
fn job(changes: &[&Value]) -> Value {
    let spec = json!({"suspend": true, "size": 2, "template": {"spec": pod_spec("1")}});
    let queued = json!({"metadata": {"labels": {keys::QUEUE_NAME: "q"}}, "spec": spec});
    let job = merged(object("example.com/v1", "Render", "ns", "a"), &queued);
    changes.iter().copied().fold(job, merged)
}

fn workload(conditions: &[&str], changes: &[&Value]) -> Value {
    let owner = json!({"apiVersion": "example.com/v1", "kind": "Render", "name": "a", "uid": "a", "controller": true});
    let adoption = json!({"metadata": {"ownerReferences": [owner]}});
    let workload = merged(crate::support::workload("w", conditions), &adoption);
    changes.iter().copied().fold(workload, merged)
}

fn check(controller_name: Option<&str>, table: &[Case<'_>]) {
    let pods = json!({"template": "spec.template", "count": [{"path": "spec.size"}], "reclaimable": "status.done"});
    let description = json!({
        "apiVersion": "example.com/v1", "kind": "Render", "plural": "renders", "controllerName": controller_name,
        "suspend": "spec.suspend", "podSets": [pods], "active": {"field": "status.active"},
    });
    let kind = JobKind::declared(JobDescription::from_json(&description).unwrap());
    let options = Options::new().delete_deactivated_after(Duration::ZERO);
    let reconciler = JobReconciler::new(kind, options);
    crate::support::check(&reconciler, &Key::new("ns", "a"), table);
}

const OWN: Option<&str> = Some("example.com/render");
const START: &[&str] = &[r#"patch a|"suspend":false"#];
const RELEASE: &[&str] = &[r#"patch w|"QuotaReserved"|"reason":"Pending""#];

#[test]
fn a_dispatched_job_is_resumed_only_if_its_controller_will_leave_it_alone() {
    let remote = json!({"spec": {"managedBy": keys::MULTIKUEUE}});
    let sent = json!({"status": {"clusterName": "east"}});
    let resumed = json!({"spec": {"suspend": false}});
    let admitted = workload(ADMITTED, &[&sent]);
    let held = &["refuse|AdmittedElsewhere|east"][..];
    let stop = &[r#"patch a|"suspend":true"#][..];
    let astray = vec![job(&[&remote]), workload(ADMITTED, &[])];
    check(
        OWN,
        &[
            ("left to it", vec![job(&[&remote]), admitted.clone()], START),
            ("taken back", vec![job(&[]), admitted.clone()], held),
            ("running", vec![job(&[&resumed]), admitted.clone()], stop),
            ("no worker", astray.clone(), &["refuse|NotDispatched"]),
        ],
    );
    check(
        None,
        &[
            ("no promise", vec![job(&[&remote]), admitted], held),
            ("a field like any other", astray, START),
        ],
    );
}

#[test]
fn the_workers_pods_count_only_for_a_while_after_an_eviction() {
    let busy = json!({"spec": {"managedBy": keys::MULTIKUEUE}, "status": {"active": 2}});
    let (idle, done) = (
        json!({"status": {"active": 0}}),
        json!({"status": {"done": 1}}),
    );
    let sent = json!({"status": {"clusterName": "east"}});
    let (resumed, grown) = (
        json!({"spec": {"suspend": false}}),
        json!({"spec": {"size": 3}}),
    );
    let evicted = workload(&[EVICTED, &["PodsReady"]].concat(), &[]);
    let just_evicted = |mut workload: Value| {
        workload["status"]["conditions"][2]["lastTransitionTime"] = json!(NOW);
        workload
    };
    let running = workload(RUNNING, &[&sent]);
    let deadline = "wake 2026-01-01T12:00:45Z";
    check(
        OWN,
        &[
            (
                "the status is first",
                vec![job(&[&busy]), running.clone()],
                START,
            ),
            (
                "nothing is reclaimed",
                vec![job(&[&busy, &resumed, &done]), running.clone()],
                &[],
            ),
            (
                "stopping",
                vec![job(&[&busy]), just_evicted(evicted.clone())],
                &[deadline],
            ),
            (
                "stopped",
                vec![job(&[&busy, &idle]), just_evicted(workload(EVICTED, &[]))],
                &[RELEASE[0], deadline],
            ),
            ("no word", vec![job(&[&busy]), evicted], RELEASE),
            (
                "waiting again",
                vec![job(&[&busy]), workload(&[], &[])],
                &[],
            ),
            (
                "edited",
                vec![job(&[&busy, &grown]), running],
                &[r#"patch w|"finalizers":[]"#, "delete w"],
            ),
        ],
    );
}

#[test]
fn a_worker_follows_the_copy_and_leaves_its_spec_and_its_end_to_the_manager() {
    let origin = json!({"metadata": {"labels": {keys::MULTIKUEUE_ORIGIN: "m"}}});
    let prebuilt = json!({"metadata": {"annotations": {keys::PREBUILT_WORKLOAD: "w"}}});
    let unowned = json!({"metadata": {"ownerReferences": null, "finalizers": null}});
    let moved = json!({"metadata": {"labels": {keys::QUEUE_NAME: "other"}}});
    let (inactive, free) = (
        json!({"spec": {"active": false}}),
        json!({"metadata": {"finalizers": null}}),
    );
    let copy = job(&[&origin, &prebuilt]);
    let recalled = ["Evicted=DeactivatedDueToEvictedOnManagerCluster"];
    check(
        OWN,
        &[
            (
                "adopted",
                vec![copy.clone(), workload(ADMITTED, &[&origin, &unowned])],
                &[
                    "patch w|ownerReferences",
                    r#"patch a|"suspend":false|multikueue-worker-workload-pod":"true""#,
                ],
            ),
            ("no second one", vec![copy.clone()], &["refuse None"]),
            (
                "not moved",
                vec![merged(copy.clone(), &moved), workload(&[], &[&origin])],
                &[],
            ),
            (
                "not deleted for being deactivated",
                vec![copy, workload(&recalled, &[&origin, &inactive])],
                &[],
            ),
            (
                "not finished for its job's deletion",
                vec![workload(RUNNING, &[&origin, &free])],
                &["confirm"],
            ),
        ],
    );
}

#[test]
fn a_controller_name_is_that_of_the_kinds_own() {
    for name in ["", "spec.managedBy", keys::MULTIKUEUE] {
        let description =
            json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "controllerName": name});
        let error = JobDescription::from_json(&description).unwrap_err();
        assert_eq!(error.field, "controllerName", "{name}");
    }
}
