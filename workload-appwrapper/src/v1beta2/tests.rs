use std::time::Duration;

use serde_json::{Value, json};
use workload_core::admission::FieldErrorKind::{self, Forbidden, Invalid, Required};
use workload_core::kueue::keys::QUEUE_NAME;

use super::fixtures::{job, object, pod_template, wrapper};
use super::settings::Settings;
use super::validation::update_errors;
use super::*;

/// The faults, with `spec.components` left off the front of their fields.
fn faults(wrapper: &AppWrapper) -> Vec<(String, FieldErrorKind)> {
    let errors = wrapper
        .validate()
        .err()
        .into_iter()
        .flat_map(|invalid| invalid.errors);
    errors
        .map(|e| (e.field.replace("spec.components", ""), e.kind))
        .collect()
}

fn with(mut object: Value, pointer: &str, key: &str, value: Value) -> Value {
    object.pointer_mut(pointer).unwrap()[key] = value;
    object
}

fn widget(path: &str, replicas: i32) -> Value {
    let widget = object(
        "example.com/v1",
        "Widget",
        json!({"groups": [pod_template()]}),
    );
    json!({"template": widget, "podSets": [{"path": path, "replicas": replicas}]})
}

#[test]
fn unknown_fields_and_a_count_of_zero_survive_a_round_trip() {
    let pod_sets = json!([{"path": "template", "replicas": 0, "new": 1}]);
    let original = json!({
        "apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper", "metadata": {"name": "a"},
        "spec": {"new": 1, "components": [{"template": {"any": [1]}, "podSets": pod_sets, "podSetInfos": [{"new": 1}], "new": 1}]},
        "status": {"phase": "Newer", "new": 1, "componentStatus": [{"name": "", "kind": "", "apiVersion": "", "podSets": [], "new": 1}]},
    });
    let wrapper: AppWrapper = serde_json::from_value(original.clone()).unwrap();
    assert_eq!(wrapper.status.phase, Phase::Other("Newer".into()));
    assert_eq!(json!(wrapper), original);
}

#[test]
fn counts_are_inferred_for_the_known_kinds() {
    let t = pod_template();
    let ray = json!({"headGroupSpec": {"template": t}, "workerGroupSpecs": [{"replicas": 9}, {"replicas": 2, "numOfHosts": 4, "template": t}]});
    let jobs = json!([{"replicas": 3, "template": {"spec": {"parallelism": 2, "template": t}}}]);
    let cases = [
        ("v1", "Pod", t["spec"].clone(), vec![1]),
        ("apps/v1", "Deployment", json!({"template": t}), vec![1]),
        (
            "apps/v1",
            "StatefulSet",
            json!({"replicas": 0, "template": t}),
            vec![0],
        ),
        ("apps/v1beta1", "Deployment", json!({"template": t}), vec![]),
        (
            "batch/v1",
            "Job",
            json!({"parallelism": 5, "completions": 3, "template": t}),
            vec![3],
        ),
        (
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            json!({"replicatedJobs": jobs}),
            vec![6],
        ),
        (
            "kubeflow.org/v1",
            "TFJob",
            json!({"tfReplicaSpecs": {"Worker": {"template": t}}}),
            vec![1],
        ),
        ("ray.io/v1", "RayCluster", ray.clone(), vec![1, 8]),
        (
            "ray.io/v1",
            "RayJob",
            json!({"rayClusterSpec": ray}),
            vec![1, 8, 1],
        ),
    ];
    for (api_version, kind, spec, expected) in cases {
        let inferred = Component::new(object(api_version, kind, spec))
            .infer_pod_sets()
            .unwrap();
        assert_eq!(
            inferred.iter().map(PodSet::count).collect::<Vec<_>>(),
            expected,
            "{kind}"
        );
    }
}

#[test]
fn a_bad_template_is_named_by_component_and_field() {
    let good = || job("b", 1);
    let container = "/spec/template/spec/containers/0";
    let owner =
        json!([{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u", "controller": true}]);
    let cases = [
        (json!("text"), "", Invalid),
        (
            object("workload.codeflare.dev/v1beta1", "AppWrapper", json!({})),
            "",
            Forbidden,
        ),
        (
            with(good(), "/metadata", "namespace", json!("other")),
            ".metadata.namespace",
            Forbidden,
        ),
        (
            with(good(), "/metadata", "ownerReferences", owner),
            ".metadata.ownerReferences",
            Forbidden,
        ),
        (
            with(good(), "/metadata", "labels", json!({"a": 1})),
            ".metadata.labels.a",
            Invalid,
        ),
        (job("", 1), ".metadata.name", Required),
        (job("../b", 1), ".metadata.name", Invalid),
        (job("a", 1), ".metadata.name", Invalid),
        (job("b", -1), ".spec.parallelism", Invalid),
        (job("b", 1 << 31), ".spec.parallelism", Invalid),
        (
            object("ray.io/v1", "RayJob", json!({})),
            ".spec.rayClusterSpec.headGroupSpec.template",
            Invalid,
        ),
        (
            with(good(), container, "resource", json!({})),
            ".spec.template.spec.containers[0].resource",
            Invalid,
        ),
        (
            with(good(), container, "args", json!("-v")),
            ".spec.template.spec.containers[0].args",
            Invalid,
        ),
        (
            with(
                good(),
                container,
                "resources",
                json!({"limits": {"cpu": "lots"}}),
            ),
            ".spec.template.spec.containers[0].resources.limits.cpu",
            Invalid,
        ),
    ];
    for (template, field, kind) in cases {
        let wrapper = wrapper(json!([{"template": job("a", 1)}, {"template": template}]));
        assert_eq!(
            faults(&wrapper),
            [(format!("[1].template{field}"), kind)],
            "{template}"
        );
    }
}

#[test]
fn a_pod_template_may_have_recent_fields_and_numbers_for_quantities() {
    let job = with(
        job("a", 1),
        "/spec/template/spec",
        "hostnameOverride",
        json!("host"),
    );
    let job = with(
        job,
        "/spec/template/spec/containers/0",
        "resources",
        json!({"limits": {"cpu": 0.5}}),
    );
    assert_eq!(faults(&wrapper(json!([{"template": job}]))), []);
}

#[test]
fn a_path_is_held_to_what_kueue_can_follow() {
    assert_eq!(
        faults(&wrapper(json!([widget("template.spec.groups[0]", 1)]))),
        []
    );
    let bad = [
        "spec.groups[0]",
        "templates.spec.groups[0]",
        "template.",
        "template.spec",
        "template.spec.groups.0",
        "template.spec.groups[1]",
        "template.spec.groups[-1]",
        "template.spec.groups[*]",
        "template.spec.groups[0",
        "template[0]",
        "template.kind",
    ];
    for (path, kind) in bad
        .map(|path| (path, Invalid))
        .into_iter()
        .chain([("", Required)])
    {
        let found = faults(&wrapper(json!([widget(path, 1)])));
        assert_eq!(found, [("[0].podSets[0].path".to_owned(), kind)], "{path}");
    }
}

#[test]
fn pod_sets_must_add_up() {
    let path = "template.spec.groups[0]";
    let twice = json!([{"path": path}, {"path": "template.spec.groups[00]"}]);
    let declared = |count| json!([{"template": job("a", 2), "podSets": [{"path": "template.spec.template", "replicas": count}]}]);
    let jobs = |count| {
        (0..count)
            .map(|n| json!({"template": job(&format!("j{n}"), 1)}))
            .collect::<Value>()
    };
    let cases = [
        (declared(2), None),
        (declared(3), Some("[0].podSets")),
        (
            json!([with(widget(path, 1), "", "podSets", twice)]),
            Some("[0].podSets"),
        ),
        (json!([widget(path, -1)]), Some("[0].podSets[0].replicas")),
        (
            json!([widget(path, i32::MAX), {"template": job("b", 1)}]),
            Some("[1].podSets"),
        ),
        (jobs(0), Some("")),
        (jobs(18), None),
        (jobs(19), Some("")),
    ];
    for (components, field) in cases {
        let expected = Vec::from_iter(field.map(|field| (field.to_owned(), Invalid)));
        assert_eq!(
            faults(&wrapper(components.clone())),
            expected,
            "{components}"
        );
    }
}

#[test]
fn a_name_that_kueue_cannot_use_is_refused_once_there_is_a_queue() {
    let named = |name: &str| AppWrapper::builder(name).component(&job("a", 1));
    for name in ["a.b", &"a".repeat(62)] {
        assert_eq!(
            named(name)
                .build()
                .unwrap()
                .warnings(&FaultTolerance::default())
                .len(),
            1
        );
        assert_eq!(
            named(name).queue("q").build().unwrap_err().errors[0].field,
            "metadata.name"
        );
    }
    assert!(
        named(&"a".repeat(61))
            .queue("q")
            .build()
            .unwrap()
            .spec
            .suspend
    );
    let eleven = (0..10).fold(named(&"a".repeat(61)), |wrapper, n| {
        wrapper.component(&job(&format!("j{n}"), 1))
    });
    assert!(eleven.queue("q").build().is_err());
    assert!(named(&"a".repeat(64)).build().is_err());
}

#[test]
fn declared_counts_give_way_only_where_go_dictates_them() {
    let t = pod_template();
    let ray = json!({"headGroupSpec": {"template": t}, "workerGroupSpecs": [{"replicas": 2, "numOfHosts": 4, "template": t}]});
    let declaring = |kind, spec: &Value, at: &str, workers: i32| {
        let pod_sets = json!([
            {"path": format!("template.{at}.headGroupSpec.template")},
            {"path": format!("template.{at}.workerGroupSpecs[0].template"), "replicas": workers},
        ]);
        wrapper(json!([{"template": object("ray.io/v1", kind, spec.clone()), "podSets": pod_sets}]))
    };
    let (job, service) = (
        json!({"rayClusterSpec": ray}),
        json!({"rayClusterConfig": ray}),
    );
    // the wrapper, whether it is valid, its pods, whether it is warned of
    for (wrapper, expected) in [
        (declaring("RayCluster", &ray, "spec", 2), (true, 9, false)),
        (declaring("RayCluster", &ray, "spec", 8), (true, 9, false)),
        (declaring("RayCluster", &ray, "spec", 3), (false, 9, false)),
        (
            declaring("RayJob", &job, "spec.rayClusterSpec", 2),
            (true, 10, false),
        ),
        (
            declaring("RayService", &service, "spec.rayClusterConfig", 8),
            (true, 9, false),
        ),
        (
            declaring("RayService", &service, "spec.rayClusterConfig", 3),
            (true, 4, true),
        ),
    ] {
        let warned = !wrapper.warnings(&FaultTolerance::default()).is_empty();
        let found = (
            wrapper.validate().is_ok(),
            wrapper.expected_pods().unwrap(),
            warned,
        );
        assert_eq!(found, expected, "{}", json!(wrapper));
    }
}

#[test]
fn only_what_a_wrapper_holds_and_who_made_it_is_immutable() {
    let old = wrapper(json!([widget("template.spec.groups[0]", 1)]));
    let changed = |edit: fn(&mut AppWrapper)| {
        let mut new = old.clone();
        edit(&mut new);
        update_errors(&old, &new)
            .into_iter()
            .map(|error| error.field)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let allowed = changed(|new| {
        new.spec.suspend = true;
        new.spec.components[0].pod_sets[0].replicas = None;
        new.spec.components[0]
            .pod_set_infos
            .push(PodSetInfo::default());
        new.metadata.labels = Some([(QUEUE_NAME.into(), "q".into())].into());
    });
    assert_eq!(allowed, "");
    assert_eq!(
        changed(|new| new.spec.components.clear()),
        "spec.components"
    );
    assert_eq!(
        changed(|new| new.spec.components[0].template["x"] = json!(1)),
        "spec.components[0].template"
    );
    assert_eq!(
        changed(|new| new.spec.components[0].pod_sets[0].replicas = Some(2)),
        "spec.components[0].podSets"
    );
    assert_eq!(
        changed(|new| new.spec.managed_by = Some("other".into())),
        "spec.managedBy"
    );
    assert_eq!(
        changed(|new| new.metadata.labels = Some([(keys::USER_LABEL.into(), "me".into())].into())),
        "metadata.labels[workload.codeflare.dev/user]"
    );
}

#[test]
fn annotations_override_the_defaults_within_bounds() {
    type Read = fn(&FaultTolerance) -> Duration;
    let (pause, ttl): (Read, Read) = (|t| t.retry_pause_period, |t| t.success_ttl);
    // key, value, the field and its seconds, whether it is warned of
    let cases = [
        (keys::RETRY_PAUSE_PERIOD, "1.5h", pause, 5400, false),
        (keys::RETRY_PAUSE_PERIOD, "0", pause, 0, false),
        (keys::RETRY_PAUSE_PERIOD, "10", pause, 90, true),
        (keys::RETRY_PAUSE_PERIOD, "-1s", pause, 0, true),
        (keys::RETRY_PAUSE_PERIOD, "25h", pause, 86_400, true),
        (
            "workload.codeflare.dev.appwrapper/resetPauseDuration",
            "1s",
            pause,
            90,
            true,
        ),
        (keys::RETRY_LIMIT, "4294967297", pause, 90, true),
        (keys::SUCCESS_TTL, "48h", ttl, 172_800, false),
        (keys::SUCCESS_TTL, "0", ttl, 604_800, true),
        (keys::SUCCESS_TTL, "169h", ttl, 604_800, true),
    ];
    for (key, value, read, seconds, warned) in cases {
        let metadata = serde_json::from_value(json!({"annotations": {key: value}})).unwrap();
        let settings = Settings::new(&FaultTolerance::default(), &metadata);
        let found = (
            read(&settings.tolerance).as_secs(),
            !settings.warnings.is_empty(),
        );
        assert_eq!(found, (seconds, warned), "{key}: {value}");
        assert_eq!(settings.tolerance.retry_limit, 3);
    }
}

#[test]
fn contradictory_options_are_refused() {
    let refusal = |edit: fn(&mut FaultTolerance)| {
        let mut tolerance = FaultTolerance::default();
        edit(&mut tolerance);
        Config::new().fault_tolerance(tolerance).err()
    };
    assert_eq!(refusal(|_| ()), None);
    assert_eq!(
        refusal(|t| t.success_ttl = Duration::ZERO),
        Some(ConfigError::NoSuccessTtl)
    );
    assert_eq!(
        refusal(|t| t.warmup_grace_period = Duration::ZERO),
        Some(ConfigError::AdmissionAfterWarmup)
    );
    assert!(matches!(
        refusal(|t| t.grace_period_ceiling = Duration::from_mins(5)),
        Some(ConfigError::AboveCeiling {
            key: keys::FORCEFUL_DELETION_GRACE_PERIOD,
            ..
        })
    ));
    let weightless = NodeHealth {
        weight: 0,
        ..NodeHealth::default()
    };
    assert_eq!(
        Config::new().node_health([weightless]),
        Err(ConfigError::Weight(0))
    );
}
