use serde_json::{Value, json};

use super::*;
use crate::v1beta2::fixtures::{job, object, wrapper};

fn two_jobs() -> AppWrapper {
    let service = object("v1", "Service", json!({}));
    wrapper(json!([{"template": job("a", 2)}, {"template": service}, {"template": job("b", 3)}]))
}

fn in_pool(pool: &str) -> kueue::PodSetInfo {
    serde_json::from_value(json!({"nodeSelector": {"pool": pool}})).unwrap()
}

fn queued(template: Value) -> kueue::PodSet {
    let mut job = job("a", 1);
    job["spec"]["template"] = template;
    wrapper(json!([{"template": job}]))
        .pod_sets()
        .unwrap()
        .remove(0)
}

#[test]
fn pod_sets_are_numbered_over_all_components() {
    let pod_sets = two_jobs().pod_sets().unwrap();
    let found: Vec<_> = pod_sets
        .iter()
        .map(|set| (set.name.as_str(), set.count))
        .collect();
    assert_eq!(found, [("train-0", 2), ("train-1", 3)]);
    let rank = json!({"podIndexLabel": "batch.kubernetes.io/job-completion-index"});
    assert_eq!(json!(pod_sets[0].topology_request), rank);
}

#[test]
fn a_wrapper_needs_a_name_or_the_start_of_one() {
    let mut wrapper = two_jobs();
    wrapper.metadata.name = Some(String::new());
    assert_eq!(
        wrapper.validate().unwrap_err().errors[0].field,
        "metadata.name"
    );
    assert!(wrapper.pod_sets().is_err());

    wrapper.metadata.generate_name = Some("sweep-".to_owned());
    wrapper.validate().unwrap();
    assert_eq!(wrapper.pod_sets().unwrap()[0].name, "sweep-0");
}

#[test]
fn each_component_gets_its_own_info_and_restoring_removes_them() {
    let mut original = two_jobs();
    original.suspend();
    let mut wrapper = original.clone();
    let too_few = wrapper.run(&[in_pool("a")]);
    assert_eq!(
        too_few,
        Err(JobError::InfoCount {
            expected: 2,
            found: 1
        })
    );
    assert_eq!(wrapper, original);

    wrapper.run(&[in_pool("a"), in_pool("b")]).unwrap();
    let infos: Value = wrapper
        .spec
        .components
        .iter()
        .map(|c| json!(c.pod_set_infos))
        .collect();
    assert_eq!(
        infos,
        json!([[{"nodeSelector": {"pool": "a"}}], [], [{"nodeSelector": {"pool": "b"}}]])
    );
    assert!(!wrapper.is_suspended());

    wrapper.suspend();
    assert_eq!(wrapper.restore(&[]), Ok(true));
    assert_eq!(wrapper, original);
}

#[test]
fn labels_and_annotations_reach_the_workload() {
    let metadata = json!({"labels": {"a": "1"}, "annotations": {"b": "2"}});
    let pod_set = queued(json!({"metadata": metadata, "spec": {"containers": []}}));
    assert_eq!(pod_set.template["metadata"], metadata);
}

#[test]
fn a_sidecar_and_pod_level_requests_are_charged() {
    let pod_set = queued(json!({"spec": {
        "containers": [{"name": "main", "resources": {"requests": {"cpu": 2}}}],
        "initContainers": [{"name": "proxy", "restartPolicy": "Always", "resources": {"requests": {"cpu": "0.0001"}}}],
        "resources": {"requests": {"memory": "1Gi"}},
        "runtimeClassName": "kata",
    }}));
    assert_eq!(
        json!(pod_set.requests_per_pod().unwrap()),
        json!({"cpu": "2001m", "memory": "1Gi"})
    );
    assert_eq!(pod_set.template["spec"]["runtimeClassName"], "kata");
}

#[test]
fn a_pod_set_that_cannot_be_read_is_an_error_rather_than_free() {
    let components =
        json!([{"template": job("a", 1), "podSets": [{"path": "template.spec.nowhere"}]}]);
    let error = wrapper(components).pod_sets().unwrap_err().to_string();
    assert!(
        error.starts_with("spec.components[0].podSets[0].path"),
        "{error}"
    );
}

#[test]
fn a_failed_wrapper_is_finished_only_once_its_objects_are_gone() {
    let finished = |phase, deployed| {
        let status = json!({"phase": phase, "conditions": [{"type": "ResourcesDeployed", "status": deployed}]});
        AppWrapper {
            status: serde_json::from_value(status).unwrap(),
            ..two_jobs()
        }
        .finished()
    };
    assert_eq!(finished("Running", "True"), None);
    assert_eq!(finished("Failed", "True"), None);
    assert!(matches!(
        finished("Failed", "False"),
        Some(Completion::Failed(_))
    ));
    assert!(matches!(
        finished("Succeeded", "True"),
        Some(Completion::Succeeded(_))
    ));
}

#[test]
fn only_a_well_formed_image_without_a_version_is_latest() {
    for latest in [
        "app",
        "app:latest",
        "localhost:5000/a/b",
        "quay.io/a__b:latest",
    ] {
        assert!(image::is_latest(latest), "{latest}");
    }
    for other in [
        "",
        "app:1",
        "App",
        "a//b",
        &format!("app@sha256:{}", "0".repeat(64)),
    ] {
        assert!(!image::is_latest(other), "{other}");
    }
}
