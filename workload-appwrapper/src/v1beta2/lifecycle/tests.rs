use serde_json::{Value, json};
use workload_core::reconcile::Write;

use super::*;
use crate::v1beta2::fixtures::job;

/// A running wrapper of a Job of two pods, with neither the Job nor its pods in sight.
fn running() -> Snapshot {
    running_with_job_made("1970-01-01T00:00:00Z")
}

fn running_with_job_made(time: &str) -> Snapshot {
    let deployed = json!([{"type": "ResourcesDeployed", "status": "True", "lastTransitionTime": "1970-01-01T00:00:00Z"}]);
    let made = json!([{"type": "ResourcesDeployed", "status": "True", "lastTransitionTime": time}]);
    let component = json!({
        "apiVersion": "batch/v1", "kind": "Job", "name": "a", "conditions": made,
        "podSets": [{"path": "template.spec.template", "replicas": 2}],
    });
    let wrapper = json!({
        "apiVersion": AppWrapper::GVK.api_version(), "kind": "AppWrapper", "metadata": {"name": "train", "uid": "u"},
        "spec": {"components": [{"template": job("a", 2)}]},
        "status": {"phase": "Running", "conditions": deployed, "componentStatus": [component]},
    });
    Snapshot {
        components: vec![Presence::Absent],
        ..Snapshot::of(Arc::new(Observed::from_json(&wrapper).unwrap()))
    }
}

fn status_patches(seen: Snapshot) -> Vec<Value> {
    let plan = LifecycleReconciler::default()
        .decide(&Some(seen), Timestamp::UNIX_EPOCH)
        .unwrap();
    plan.writes()
        .map(Write::body)
        .map(|body| body["status"].clone())
        .collect()
}

#[test]
fn a_component_is_missing_only_on_the_word_of_the_api_server() {
    assert_eq!(status_patches(running()), [] as [Value; 0]);
    assert_eq!(
        status_patches(Snapshot {
            live: true,
            ..running()
        })[0]["phase"],
        "Failed"
    );
}

#[test]
fn the_admission_period_of_pods_starts_when_their_job_exists() {
    let job = Arc::new(Observed::from_json(&job("a", 2)).unwrap());
    let seen = Snapshot {
        components: vec![Presence::Owned(job)],
        live: true,
        ..running_with_job_made("1970-01-01T00:05:00Z")
    };
    let plan = LifecycleReconciler::default().decide(&Some(seen), Timestamp::constant(301, 0));
    assert_eq!(
        plan.unwrap(),
        Plan::new().waking_at(Timestamp::constant(360, 0))
    );
}

#[test]
fn a_running_pod_that_is_being_deleted_does_not_count() {
    let pod = |deleted: Value| {
        let metadata = json!({"name": "p", "deletionTimestamp": deleted});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "status": {"phase": "Running"}});
        Arc::new(Observed::from_json(&pod).unwrap())
    };
    let with_second = |deleted| Snapshot {
        components: vec![Presence::Owned(Arc::new(
            Observed::from_json(&job("a", 2)).unwrap(),
        ))],
        pods: vec![pod(Value::Null), pod(deleted)],
        ..running()
    };
    assert_eq!(
        status_patches(with_second(Value::Null))[0]["conditions"][1]["type"],
        "PodsReady"
    );
    assert_eq!(
        status_patches(with_second(json!("1970-01-01T00:00:30Z"))),
        [] as [Value; 0]
    );
}
