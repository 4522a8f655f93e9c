use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, JobReconciler, Options, keys};
use workload_core::object::Gvk;
use workload_core::reconcile::Key;

use crate::support::{EARLIER, EVICTED, NOW, check, merged, object, pod_spec, workload};

/// An evicted RayJob, which KubeRay has reported as suspended at `time`, and its Workload.
fn suspended_at(time: &str) -> Vec<Value> {
    let template = json!({"spec": pod_spec("1")});
    let report =
        json!({"manager": "kuberay", "subresource": "status", "time": time, "fieldsV1": {}});
    let job = json!({
        "metadata": {
            "labels": {keys::QUEUE_NAME: "q"},
            "annotations": {"workload-core/last-run": "stopped"},
            "managedFields": [report],
        },
        "spec": {
            "suspend": true, "shutdownAfterJobFinishes": true, "submissionMode": "HTTPMode",
            "rayClusterSpec": {"headGroupSpec": {"template": template}},
        },
        "status": {"jobDeploymentStatus": "Suspended"},
    });
    let owner = json!({"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "a", "uid": "a", "controller": true});
    let own = json!({
        "metadata": {"ownerReferences": [owner]},
        "spec": {"podSets": [{"name": "head", "count": 1, "template": template}]},
        "status": {"admission": {"podSetAssignments": [{"name": "head", "count": 1}]}},
    });
    vec![
        merged(object("ray.io/v1", "RayJob", "ns", "a"), &job),
        merged(workload("rayjob-a", EVICTED), &own),
    ]
}

#[test]
fn quota_is_held_for_the_grace_period_after_a_suspension_that_has_no_time_of_its_own() {
    let description = JobDescription::known(&Gvk::new("ray.io/v1", "RayJob")).unwrap();
    let reconciler = JobReconciler::new(JobKind::declared(description), Options::new());
    let table = [
        (
            "just now",
            suspended_at(NOW),
            &["wake 2026-01-01T12:00:3"][..],
        ),
        (
            "long ago",
            suspended_at(EARLIER),
            &["patch rayjob-a|NoReservation"],
        ),
    ];
    check(&reconciler, &Key::new("ns", "a"), &table);
}
