use std::time::Duration;

use serde_json::{Value, json};

use super::*;

fn with_spec(spec: &Value) -> AppWrapper {
    AppWrapper::from_json(&json!({"spec": spec})).unwrap()
}

#[test]
fn every_field_keeps_its_json_name_and_unknown_keys_survive() {
    let time = "2024-05-07T10:00:00Z";
    let manifest = json!({
        "apiVersion": "workload.codeflare.dev/v1beta1", "kind": "AppWrapper", "metadata": {"name": "a"},
        "spec": {
            "priority": 5, "priorityslope": "1500m", "newer": 1,
            "service": {"spec": {"type": "NodePort"}}, "selector": {"matchLabels": {"a": "b"}},
            "resources": {"Items": [], "GenericItems": [{
                "generictemplate": {"kind": "Any", "x": null}, "completionstatus": "Complete",
                "custompodresources": [{"replicas": 0, "requests": {}, "limits": {"cpu": "1"}}],
                "replicas": 1, "minavailable": 0, "allocated": 2, "priority": 3, "priorityslope": "4",
            }]},
            "schedulingSpec": {
                "minAvailable": -1, "nodeSelector": {"c": "d"},
                "dispatchDuration": {"expected": 1, "limit": 2, "overrun": true},
                "requeuing": {
                    "timeInSeconds": 0, "pauseTimeInSeconds": 2, "forceDeletionTimeInSeconds": 3, "maxNumRequeuings": 4,
                    "initialTimeInSeconds": 5, "maxTimeInSeconds": 6, "growthType": "linear", "numRequeuings": 7,
                },
            },
        },
        "status": {
            "state": "Pending", "step": "deleted", "restarts": 0, "transitionCount": 9,
            "dispatchTimestamp": time, "requeueTimestamp": time,
            "transitions": [
                {"time": time, "state": "", "step": "created", "reason": "r", "controller": "Runner"},
                {"time": time, "state": "RunningHoldCompletion", "step": "later"},
            ],
            "conditions": [{"type": "Pending", "status": "True", "reason": "Requeued", "message": "", "lastTransitionTime": time}],
        },
    });
    let wrapper = AppWrapper::from_json(&manifest).unwrap();
    assert_eq!(json!(wrapper), manifest);
    assert_eq!(
        (wrapper.status.state, wrapper.status.step),
        (State::Queued, Step::Deleted)
    );
    // A misspelt rename would hide among the unknown keys.
    let (spec, item) = (&wrapper.spec, &wrapper.spec.resources.generic_items[0]);
    let scheduling = &spec.scheduling;
    let unknown = [
        &wrapper.unknown,
        &spec.unknown,
        &spec.resources.unknown,
        &item.unknown,
        &item.custom_pod_resources[0].unknown,
        &scheduling.unknown,
        &scheduling.dispatch_duration.unknown,
        &scheduling.requeuing.as_ref().unwrap().unknown,
    ];
    assert_eq!(
        unknown
            .iter()
            .flat_map(|map| map.keys())
            .collect::<Vec<_>>(),
        ["newer", "Items"]
    );
}

#[test]
fn what_go_writes_for_an_empty_object_reads_as_empty() {
    let wrapper = AppWrapper::from_json(&json!({
        "metadata": {"creationTimestamp": null},
        "spec": {"priorityslope": "0", "service": {"spec": {}}, "resources": {}, "schedulingSpec": {"dispatchDuration": {}}},
        "status": {"dispatchTimestamp": null, "requeueTimestamp": null, "restarts": 0},
    }));
    assert_eq!(wrapper.unwrap(), AppWrapper::default());

    let item = json!({"generictemplate": null, "priorityslope": 0, "custompodresources": [{"replicas": 1, "requests": null}]});
    let wrapper = with_spec(&json!({"resources": {"GenericItems": [item]}}));
    assert!(wrapper.spec.total_requests().unwrap().is_empty());

    let info: ClusterInfo =
        serde_json::from_value(json!({"spec": null, "status": {"time": null}})).unwrap();
    assert_eq!(
        json!(info),
        json!({"apiVersion": "workload.codeflare.dev/v1beta1", "kind": "ClusterInfo", "metadata": {}, "spec": {}})
    );
}

#[test]
fn states_and_steps_have_their_wire_values() {
    let states = [
        State::Empty,
        State::Queued,
        State::Running,
        State::Succeeded,
        State::Failed,
    ];
    assert_eq!(
        json!(states),
        json!(["", "Pending", "Running", "Completed", "Failed"])
    );
    let steps = [
        Step::Idle,
        Step::Dispatching,
        Step::Accepting,
        Step::Creating,
        Step::Created,
        Step::Deleting,
        Step::Deleted,
    ];
    assert_eq!(
        json!(steps),
        json!([
            "",
            "dispatching",
            "accepting",
            "creating",
            "created",
            "deleting",
            "deleted"
        ])
    );
}

#[test]
fn another_version_is_refused() {
    let error = AppWrapper::from_json(&json!({"apiVersion": "workload.codeflare.dev/v1beta2"}));
    assert_eq!(error.unwrap_err().field, "apiVersion");
}

#[test]
fn an_absent_or_zero_time_is_the_default_and_a_negative_one_is_none() {
    let all = |n| json!({"timeInSeconds": n, "pauseTimeInSeconds": n, "forceDeletionTimeInSeconds": n, "maxNumRequeuings": n});
    for (requeuing, expected) in [
        (json!(null), (270, 90, Some(570), None)),
        (all(0), (270, 90, Some(570), None)),
        (all(7), (7, 7, Some(7), Some(7))),
        (all(-1), (0, 0, None, None)),
    ] {
        let spec = with_spec(&json!({"schedulingSpec": {"requeuing": requeuing}}))
            .spec
            .scheduling;
        let force = spec.force_deletion_time().as_ref().map(Duration::as_secs);
        let found = (
            spec.startup_time().as_secs(),
            spec.pause_time().as_secs(),
            force,
            spec.max_requeuings(),
        );
        assert_eq!(found, expected, "{requeuing}");
    }
}

fn declaring(pods: &Value) -> Value {
    json!({"resources": {"GenericItems": [{}, {"replicas": 9, "custompodresources": pods}]}})
}

#[test]
fn totals_multiply_by_declared_replicas_only_and_keep_zeros() {
    let spec = with_spec(&declaring(&json!([
        {"replicas": 3, "requests": {"cpu": "100m", "gpu": 0}, "limits": {"cpu": 1}},
        {"replicas": 1, "requests": {"cpu": 1}},
    ])))
    .spec;
    assert_eq!(
        json!(spec.total_requests().unwrap()),
        json!({"cpu": "1300m", "gpu": "0"})
    );
    assert_eq!(json!(spec.total_limits().unwrap()), json!({"cpu": "3"}));
}

#[test]
fn a_bad_count_or_amount_is_an_error_that_names_the_field() {
    for (pods, field) in [
        (json!({"replicas": -1, "requests": {}}), "replicas"),
        (json!({"replicas": 1_i64 << 31, "requests": {}}), "replicas"),
        (
            json!({"replicas": 1, "requests": {"cpu": "-1"}}),
            "requests[cpu]",
        ),
        (
            json!({"replicas": 1, "requests": {"cpu": "lots"}}),
            "requests.cpu",
        ),
        (
            json!({"replicas": 2, "requests": {"cpu": "1e29"}}),
            "requests",
        ),
    ] {
        let wrapper = AppWrapper::from_json(&json!({"spec": declaring(&json!([pods]))}));
        let error = wrapper
            .and_then(|wrapper| wrapper.spec.total_requests())
            .unwrap_err();
        assert_eq!(
            error.field,
            format!("spec.resources.GenericItems[1].custompodresources[0].{field}")
        );
    }
}
