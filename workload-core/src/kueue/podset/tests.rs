use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde::Deserialize;
use serde_json::{Value, json};

use super::*;
use crate::kueue::{JobError, Workload, keys};

fn info(json: &Value) -> PodSetInfo {
    PodSetInfo::deserialize(json).unwrap()
}

fn with_container(container: &Value) -> PodSet {
    PodSet::new("main", 1, &json!({"spec": {"containers": [container]}})).unwrap()
}

fn annotated(annotations: &Value) -> Result<PodSet, JobError> {
    PodSet::new(
        "main",
        4,
        &json!({"metadata": {"annotations": annotations}, "spec": {}}),
    )
}

fn matches_stored(job: &Value, stored: &Value) -> bool {
    let mut workload = Workload::default();
    workload.spec.pod_sets = vec![PodSet {
        template: json!({"spec": {"containers": [stored]}}),
        count: 1,
        ..PodSet::default()
    }];
    equivalence::matches(&[with_container(job)], true, &workload, None)
}

#[test]
fn a_repeated_variable_keeps_its_first_place_and_last_value() {
    let env =
        json!([{"name": "FOO", "value": "1"}, {"name": "BAR"}, {"name": "FOO", "value": "2"}]);
    let set = with_container(&json!({"env": env}));
    assert_eq!(
        set.template["spec"]["containers"][0]["env"],
        json!([{"name": "FOO", "value": "2"}, {"name": "BAR"}])
    );
}

#[test]
fn a_sidecar_adds_to_the_request() {
    let cpu = json!({"requests": {"cpu": 1}});
    let spec = json!({"containers": [{"resources": cpu}], "initContainers": [{"restartPolicy": "Always", "resources": cpu}]});
    let requests = PodSet::new("main", 1, &json!({"spec": spec}))
        .unwrap()
        .requests_per_pod()
        .unwrap();
    assert_eq!(requests.amount("cpu").to_string(), "2");
}

#[test]
fn a_malformed_template_names_its_field() {
    let template =
        json!({"spec": {"containers": [{}, {"resources": {"limits": {"memory": "1GB"}}}]}});
    let error = PodSet::new("main", 1, &template).unwrap_err().to_string();
    assert!(
        error.contains("spec.containers[1].resources.limits.memory"),
        "{error}"
    );
    let error = annotated(&json!({"a": 1})).unwrap_err().to_string();
    assert!(error.contains("metadata.annotations"), "{error}");
}

#[test]
fn what_the_workload_crd_defaults_or_prunes_is_no_difference() {
    let job = json!({
        "name": "a", "tty": false, "args": [], "fieldFromTheFuture": 1, "ports": [{"containerPort": 80}],
        "livenessProbe": {"grpc": {"port": 1}}, "resources": {"requests": {"cpu": 0.5, "memory": "1Gi"}},
    });
    let mut stored = json!({
        "name": "a", "ports": [{"containerPort": 80, "protocol": "TCP"}],
        "livenessProbe": {"grpc": {"port": 1, "service": ""}}, "resources": {"requests": {"cpu": "500m", "memory": 1_073_741_824}},
    });
    assert!(matches_stored(&job, &stored));
    stored["ports"][0]["protocol"] = json!("UDP");
    assert!(!matches_stored(&job, &stored));
    assert!(!matches_stored(
        &json!({"name": "a", "image": "x"}),
        &json!({"name": "a", "image": "y"})
    ));
}

#[test]
fn a_toleration_is_not_repeated_for_a_spelt_out_operator() {
    let mut template =
        json!({"spec": {"tolerations": [{"key": "gpu", "operator": "", "value": "yes"}]}});
    let before = template.clone();
    info(&json!({"tolerations": [{"key": "gpu", "operator": "Equal", "value": "yes"}]}))
        .merge_into(&mut template)
        .unwrap();
    assert_eq!(template, before);
}

#[test]
fn a_conflict_changes_nothing() {
    let mut template = json!({"spec": {"nodeSelector": {"pool": "cpu"}}});
    let before = template.clone();
    let error = info(&json!({"labels": {"a": "b"}, "nodeSelector": {"pool": "gpu"}}))
        .merge_into(&mut template)
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "nodeSelector has pool=cpu, but the admission needs pool=gpu"
    );
    assert_eq!(template, before);
}

#[test]
fn topology_requests_come_from_annotations() {
    let table = [
        (json!({}), json!(null)),
        (
            json!({keys::REQUIRED_TOPOLOGY: "rack", keys::PREFERRED_TOPOLOGY: "host", keys::POD_SET_GROUP: "g"}),
            json!({"required": "rack", "podSetGroupName": "g"}),
        ),
        (
            json!({keys::UNCONSTRAINED_TOPOLOGY: "T", keys::POD_SET_GROUP: "g"}),
            json!({"unconstrained": true}),
        ),
        (
            json!({keys::SLICE_TOPOLOGY: "host", keys::SLICE_SIZE: "2"}),
            json!({"podSetSliceRequiredTopology": "host", "podSetSliceSize": 2}),
        ),
        (json!({keys::SLICE_SIZE: "2"}), json!(null)),
    ];
    for (annotations, expected) in table {
        assert_eq!(
            json!(annotated(&annotations).unwrap().topology_request),
            expected,
            "{annotations}"
        );
    }
    assert!(matches!(
        annotated(&json!({keys::UNCONSTRAINED_TOPOLOGY: "yes"})),
        Err(JobError::Annotation { .. })
    ));
}

#[test]
fn each_topology_fault_is_reported() {
    let table = [
        (
            json!({keys::REQUIRED_TOPOLOGY: "rack", keys::SLICE_TOPOLOGY: "host", keys::SLICE_SIZE: "4"}),
            0,
        ),
        (
            json!({keys::REQUIRED_TOPOLOGY: "a b", keys::PREFERRED_TOPOLOGY: "host"}),
            2,
        ),
        (
            json!({keys::SLICE_TOPOLOGY: "host", keys::SLICE_SIZE: "5"}),
            1,
        ),
        (json!({keys::SLICE_TOPOLOGY: "host"}), 1),
        (json!({keys::SLICE_SIZE: "0", keys::POD_SET_GROUP: "7"}), 5),
    ];
    for (annotations, faults) in table {
        let found = topology::validate(
            &serde_json::from_value(annotations.clone()).unwrap(),
            "annotations",
            Some(4),
        );
        assert_eq!(found.len(), faults, "{annotations}: {found:?}");
    }
}

fn any_info() -> impl Strategy<Value = PodSetInfo> {
    let map = || prop::collection::btree_map("[a-d]", "[xy]", 0..3);
    let names = || prop::collection::btree_set("[a-c]", 0..3);
    (map(), map(), map(), names(), names()).prop_map(
        |(annotations, labels, selector, tolerated, gates)| {
            let tolerations: Vec<_> = tolerated.iter().map(|key| json!({"key": key})).collect();
            let gates: Vec<_> = gates.iter().map(|name| json!({"name": name})).collect();
            info(&json!({
                "annotations": annotations, "labels": labels, "nodeSelector": selector,
                "tolerations": tolerations, "schedulingGates": gates,
            }))
        },
    )
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn merging_is_idempotent_and_restoring_undoes_it(original in any_info(), granted in any_info()) {
        let mut template = json!({"metadata": {}, "spec": {"unknown": 1}});
        original.restore(&mut template).unwrap();
        let before = template.clone();
        if granted.merge_into(&mut template).is_ok() {
            let once = template.clone();
            granted.merge_into(&mut template).unwrap();
            prop_assert_eq!(&template, &once);
            prop_assert_eq!(original.restore(&mut template).unwrap(), once != before);
        }
        prop_assert_eq!(template, before);
    }
}
