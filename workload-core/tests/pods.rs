//! The parts of the pod integration that need no cluster.
#![allow(clippy::unwrap_used)]

use k8s_openapi::api::core::v1::PodSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::kueue::pod::{
    ManagedPod, PodGroup, PodIntegration, StampError, has_queued_owner, keys, role_hash,
};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::reconcile::{Observed, Reconciler};

fn metadata(json: Value) -> ObjectMeta {
    serde_json::from_value(json).unwrap()
}

#[test]
fn a_typed_spec_hashes_as_its_json_does() {
    let stay = |why| json!({"key": why, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let stored = json!({
        "containers": [{"name": "a", "resources": {"requests": {"cpu": "1"}}}],
        "priority": 0,
        "tolerations": [stay("node.kubernetes.io/not-ready"), stay("node.kubernetes.io/unreachable")],
    });
    assert_eq!(role_hash(&stored).unwrap(), "4b0469f7");
    let typed: PodSpec = serde_json::from_value(stored).unwrap();
    assert_eq!(role_hash(&typed).unwrap(), "4b0469f7");
}

#[test]
fn pod_level_requests_are_part_of_the_role() {
    let tolerate = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    for (cpu, known) in [("1", "0b1d94d0"), ("50", "9e838a46")] {
        let stored = json!({
            "containers": [{"name": "main"}],
            "priority": 0,
            "resources": {"requests": {"cpu": cpu}},
            "tolerations": (["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"].map(tolerate)),
        });
        assert_eq!(role_hash(&stored).unwrap(), known);
    }
}

#[test]
fn a_spec_that_cannot_be_hashed_names_its_field() {
    let spec = json!({"containers": [{"resources": {"requests": {"cpu": "much"}}}]});
    let error = role_hash(&spec).unwrap_err().to_string();
    assert!(
        error.contains("containers[0].resources.requests"),
        "{error}"
    );
}

#[test]
fn stamping_adds_to_what_a_pod_has() {
    let mut pods = [
        metadata(json!({"labels": {"app": "a"}})),
        ObjectMeta::default(),
    ];
    let group = PodGroup::new("train", "main").total(5);
    let group = group.unretriable().serving().fast_admission();
    group.stamp(&mut pods).unwrap();
    let expected = json!({
        "labels": {"app": "a", keys::GROUP_NAME: "train", QUEUE_NAME: "main"},
        "annotations": {
            keys::GROUP_NAME: "train",
            keys::GROUP_TOTAL_COUNT: "5",
            keys::RETRIABLE_IN_GROUP: "false",
            keys::GROUP_SERVING: "true",
            keys::GROUP_FAST_ADMISSION: "true",
        },
    });
    assert_eq!(json!(pods[0]), expected);
    assert_eq!(pods[1].annotations, pods[0].annotations);
}

#[test]
fn a_group_name_that_is_too_long_for_a_label_is_only_an_annotation() {
    let (name, mut pod) = ("a".repeat(253), ObjectMeta::default());
    PodGroup::new(&name, "main").stamp([&mut pod]).unwrap();
    assert_eq!(json!(pod.labels), json!({QUEUE_NAME: "main"}));
    assert_eq!(json!(pod.annotations)[keys::GROUP_NAME], name);
}

#[test]
fn a_refused_stamp_changes_no_pod() {
    let taken = metadata(json!({"labels": {keys::GROUP_NAME: "other"}}));
    let before = [ObjectMeta::default(), taken];
    let refusal = |group: PodGroup| {
        let mut pods = before.clone();
        let error = group.stamp(&mut pods).unwrap_err();
        assert_eq!(pods, before);
        error
    };
    let group = || PodGroup::new("train", "main");
    assert!(matches!(
        refusal(group()),
        StampError::Taken { index: 1, .. }
    ));
    for total in [0, 1, usize::MAX] {
        let error = refusal(group().total(total));
        assert!(matches!(error, StampError::Size { pods: 2, .. }));
    }
    let error = refusal(PodGroup::new("other", "a".repeat(64)));
    assert!(error.to_string().contains(QUEUE_NAME), "{error}");
    for name in ["", "Train", "a_b", &"a".repeat(254)] {
        let error = refusal(PodGroup::new(name, "main"));
        assert!(error.to_string().contains(keys::GROUP_NAME), "{error}");
        let error = refusal(PodGroup::new("other", name));
        assert!(error.to_string().contains(QUEUE_NAME), "{error}");
    }
    assert!(matches!(group().stamp([]), Err(StampError::Size { .. })));
}

#[test]
fn only_a_controller_of_a_queued_kind_is_a_queued_owner() {
    for (api_version, kind, controller, expected) in [
        ("batch/v1", "Job", true, true),
        ("batch/v1", "Job", false, false),
        ("ray.io/v1alpha1", "RayCluster", true, true),
        ("kubeflow.org/v2beta1", "MPIJob", true, true),
        ("apps/v1", "ReplicaSet", true, false),
        ("example.com/v1", "Job", true, false),
    ] {
        let owner = json!({"apiVersion": api_version, "kind": kind, "name": "a", "uid": "u", "controller": controller});
        let pod = metadata(json!({"ownerReferences": [owner]}));
        assert_eq!(has_queued_owner(&pod, &Options::new()), expected, "{owner}");
    }
}

#[test]
fn the_group_index_files_only_members() {
    let filed = |labels: Value| {
        let metadata = json!({"name": "a", "labels": labels});
        let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": {}});
        PodIntegration::BY_GROUP.values(&Observed::<ManagedPod>::from_json(&pod).unwrap())
    };
    assert_eq!(filed(json!({keys::GROUP_NAME: "train"})), ["train"]);
    assert!(filed(json!({keys::GROUP_NAME: ""})).is_empty());
    assert!(filed(Value::Null).is_empty());
}

#[test]
fn the_reconciler_asks_for_a_kubernetes_with_scheduling_gates() {
    let reconciler = JobReconciler::new(PodIntegration::new(), Options::new());
    assert_eq!(reconciler.declare().oldest_kubernetes(), Some(27));
}
