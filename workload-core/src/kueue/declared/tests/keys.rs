//! The ways to suspend, and the keys beside a template.

use serde_json::{Value, json};

use super::{charges, infos, merged, render, sizes, template};
use crate::kueue::{DeclaredJob, GenericJob, JobDescription, JobKind, ReclaimablePods};

fn description(change: &Value) -> Result<JobDescription, String> {
    JobDescription::from_json(&merged(render(), change)).map_err(|error| error.to_string())
}

fn kind(change: &Value) -> JobKind<DeclaredJob> {
    JobKind::declared(description(change).unwrap())
}

fn roles(keys: &Value) -> Value {
    let set =
        json!({"template": "spec.roles.*.template", "count": [{"path": "spec.roles.*.size"}]});
    json!({"podSets": [merged(set, keys)]})
}

#[test]
fn a_wrong_key_is_refused_by_name() {
    let suspend = |form: Value| json!({"suspend": form});
    let table = [
        (
            suspend(json!(true)),
            "suspend: invalid type: boolean `true`, expected a path",
        ),
        (
            suspend(json!({"field": "spec.a", "suspended": 0})),
            "suspend: write a path",
        ),
        (
            suspend(json!({"field": "spec.a", "suspended": 0, "running": 0})),
            "suspend: give",
        ),
        (
            suspend(json!({"field": "status.a", "suspended": 0, "running": 1})),
            "suspend.field: ",
        ),
        (
            suspend(json!({"annotation": "a b"})),
            "suspend.annotation: ",
        ),
        (
            suspend(json!({"anotation": "a"})),
            "suspend.anotation: unknown field",
        ),
        (
            roles(&json!({"requests": {"a b": "spec.a"}})),
            "podSets[0].requests: ",
        ),
        (
            roles(&json!({"requests": {"cpu": "2"}})),
            "podSets[0].requests.cpu: ",
        ),
        (
            roles(&json!({"resources": "spec.a[*].b"})),
            "podSets[0].resources: ",
        ),
        (
            roles(&json!({"minCount": 2})),
            "podSets[0].minCount: write a path",
        ),
        (
            roles(&json!({"minCount": "spec.least", "count": []})),
            "podSets[0].minCount: it needs",
        ),
        (
            roles(&json!({"minCount": {"annotation": ""}})),
            "podSets[0].minCount.annotation: ",
        ),
        (
            roles(&json!({"reclaimable": "spec.done"})),
            "podSets[0].reclaimable: ",
        ),
    ];
    for (change, expected) in table {
        let error = description(&change).unwrap_err();
        assert!(error.starts_with(expected), "{change} gave: {error}");
    }
}

fn job_with(spec: &Value) -> Value {
    json!({"spec": merged(json!({"roles": {"a": {"size": 4, "template": template()}}}), spec)})
}

#[test]
fn a_value_suspends() {
    let switch = json!({"field": "spec.job.state", "suspended": "paused", "running": "on"});
    let kind = kind(&merged(roles(&json!({})), &json!({"suspend": switch})));
    let mut job = kind.decode(&job_with(&json!({}))).unwrap();
    assert!(!job.is_suspended());
    job.suspend();
    assert!(job.is_suspended());
    assert_eq!(json!(job)["spec"]["job"], json!({"state": "paused"}));
    job.run(&infos(&job)).unwrap();
    assert_eq!(json!(job)["spec"]["job"], json!({"state": "on"}));
}

#[test]
fn a_stop_annotation_that_a_user_sets_is_not_undone() {
    let kind = kind(&merged(
        roles(&json!({})),
        &json!({"suspend": {"annotation": "a.io/stop"}}),
    ));
    let stopped = json!({"metadata": {"annotations": {"a.io/stop": "2026-01-01T00:00:00Z"}}});

    // Before its first run, it is only the way to create a job suspended.
    let mut job = kind
        .decode(&merged(job_with(&json!({})), &stopped))
        .unwrap();
    assert_eq!(
        (job.is_suspended(), sizes(&job)),
        (true, vec![("a".into(), 4)])
    );
    job.run(&infos(&job)).unwrap();
    assert!(
        json!(job)["metadata"]["annotations"]
            .get("a.io/stop")
            .is_none()
    );

    let mut evicted = job.clone();
    evicted.suspend();
    assert_eq!(
        (evicted.is_suspended(), sizes(&evicted)),
        (true, vec![("a".into(), 4)])
    );

    let by_user = merged(json!(job), &stopped);
    let mut job = kind.decode(&by_user).unwrap();
    job.suspend();
    job.run(&infos(&job)).unwrap();
    assert_eq!((json!(job), sizes(&job)), (by_user, vec![("a".into(), 0)]));
}

#[test]
fn requests_beside_the_template_are_charged() {
    let requests = json!({"memory": "spec.roles.*.memory", "nvidia.com/gpu": "spec.roles.*.gpus"});
    let kind = kind(&roles(
        &json!({"requests": requests, "resources": "spec.resources"}),
    ));
    let sized = json!({"name": "a", "resources": {"limits": {"memory": "1Gi", "cpu": 1}}});
    let table = [
        (json!({}), "a x4 "),
        (
            json!({"roles": {"a": {"template": null, "size": 50, "gpus": 1}}}),
            "a x50 nvidia.com/gpu=1",
        ),
        (
            json!({"roles": {"a": {"memory": "2Gi", "template": {"spec": {"containers": [sized, sized]}}}}}),
            "a x4 cpu=2 memory=3Gi",
        ),
        (
            json!({"resources": {"limits": {"cpu": 2, "memory": "1Gi"}, "requests": {"cpu": 0.5}}}),
            "a x4 cpu=500m memory=1Gi",
        ),
        (
            json!({"roles": {"a": {"gpus": -1}}}),
            "spec.roles.a.gpus is -1, but it must be a quantity such as 2, 500m or 4Gi",
        ),
        (
            json!({"roles": {"a": {"memory": "512m"}}}),
            "spec.roles.a.memory is \"512m\", but it must be a quantity such as 512Mi; to Kubernetes, m is a thousandth",
        ),
        (
            json!({"resources": {"limits": []}}),
            "spec.resources.limits is not a mapping",
        ),
        (
            json!({"roles": {"a": {"template": {"spec": 1}}}}),
            "spec.roles.a.template is not a pod template",
        ),
    ];
    for (spec, expected) in table {
        assert_eq!(charges(&kind, &job_with(&spec)), expected);
    }

    // A start gives an absent template only what the admission adds.
    let mut job = kind
        .decode(&job_with(
            &json!({"roles": {"a": {"template": null, "gpus": 1}}}),
        ))
        .unwrap();
    let mut granted = infos(&job);
    granted[0].node_selector.insert("pool".into(), "gpu".into());
    job.run(&granted).unwrap();
    let spec = json!({"containers": [], "nodeSelector": {"pool": "gpu"}});
    assert_eq!(
        json!(job)["spec"]["roles"]["a"]["template"],
        json!({"spec": spec})
    );
}

#[test]
fn a_partial_admission_is_written_to_the_count_and_undone() {
    let annotated = json!({"metadata": {"annotations": {"a.io/least": "2"}}});
    for (least, object) in [
        (
            json!("spec.roles.*.least"),
            job_with(&json!({"roles": {"a": {"least": 2}}})),
        ),
        (
            json!({"annotation": "a.io/least"}),
            merged(job_with(&json!({})), &annotated),
        ),
    ] {
        let kind = kind(&roles(&json!({"minCount": least})));
        let mut job = kind.decode(&object).unwrap();
        assert_eq!(job.pod_sets().unwrap()[0].min_count, Some(2));
        let original = infos(&job);
        let mut granted = original.clone();
        granted[0].count = 3;
        job.run(&granted).unwrap();
        assert_eq!(json!(job)["spec"]["roles"]["a"]["size"], 3);
        assert!(job.restore(&original).unwrap());
        assert_eq!(json!(job)["spec"]["roles"]["a"]["size"], 4);

        // Without a minimum, a lower count only says that some pods have been reclaimed.
        let mut whole = kind.decode(&job_with(&json!({}))).unwrap();
        whole.run(&granted).unwrap();
        assert_eq!(sizes(&whole), [("a".into(), 4)]);
    }
}

#[test]
fn reclaimable_pods_are_read_and_kept_within_the_count() {
    let kind = kind(&roles(&json!({"reclaimable": "status.roles.*.done"})));
    for (done, expected) in [
        (json!(null), None),
        (json!(-1), None),
        (json!(3), Some(3)),
        (json!(9), Some(4)),
    ] {
        let object = merged(
            job_with(&json!({})),
            &json!({"status": {"roles": {"a": {"done": done}}}}),
        );
        let expected = Vec::from_iter(expected.map(|count| ReclaimablePods::new("a", count)));
        assert_eq!(kind.decode(&object).unwrap().reclaimable_pods(), expected);
    }
}
