use serde_json::{Value, json};
use workload_core::path::FieldPath;

use super::*;
use crate::v1beta1::items::ITEMS;
use crate::v1beta1::keys::{NAME_LABEL, NAMESPACE_LABEL};
use crate::v1beta1::{self, State};
use crate::v1beta2::keys::{ANNOTATION_PREFIX, OWNER_LABEL};
use crate::v1beta2::{self, PodSet};

const ITEM: &str = "spec.resources.GenericItems[0]";
const REQUEUING: &str = "spec.schedulingSpec.requeuing";

fn pod_template() -> Value {
    json!({"spec": {"containers": [{"name": "main", "resources": {"requests": {"cpu": 1}}}]}})
}

fn object(api_version: &str, kind: &str, spec: &Value) -> Value {
    json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "main"}, "spec": spec})
}

/// Migrates, after `edits`, a wrapper of one Job that loses nothing.
fn edited(edits: &[(&str, Value)], options: &Options) -> Result<Migration, Error> {
    let job = object(
        "batch/v1",
        "Job",
        &json!({"parallelism": 2, "template": pod_template()}),
    );
    let mut manifest = json!({
        "metadata": {"name": "train", "namespace": "team"},
        "spec": {
            "schedulingSpec": {"minAvailable": 2, "requeuing": {"maxNumRequeuings": 5}},
            "resources": {"GenericItems": [{
                "generictemplate": job,
                "custompodresources": [{"replicas": 2, "requests": {"cpu": "1000m", "gpu": 0}}],
            }]},
        },
    });
    for (path, value) in edits {
        *path
            .parse::<FieldPath>()
            .unwrap()
            .entry(&mut manifest)
            .unwrap() = value.clone();
    }
    migrate(&v1beta1::AppWrapper::from_json(&manifest).unwrap(), options)
}

fn queued(edits: &[(&str, Value)]) -> Result<Migration, Error> {
    edited(edits, &Options::new().queue("q"))
}

fn setting<'a>(migration: &'a Migration, key: &str) -> &'a str {
    &migration.wrapper.metadata.annotations.as_ref().unwrap()[&format!("{ANNOTATION_PREFIX}{key}")]
}

fn refused_fields(result: Result<Migration, Error>) -> Vec<String> {
    result
        .unwrap_err()
        .errors
        .into_iter()
        .map(|error| error.field)
        .collect()
}

#[test]
fn a_wrapper_that_loses_nothing_has_no_warning() {
    let migration = queued(&[]).unwrap();
    assert_eq!(migration.warnings, []);
    let key = |key| format!("{ANNOTATION_PREFIX}{key}");
    let expected = json!({
        "apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper",
        "metadata": {
            "name": "train", "namespace": "team", "labels": {"kueue.x-k8s.io/queue-name": "q"},
            "annotations": {
                key("admissionGracePeriodDuration"): "270s", key("warmupGracePeriodDuration"): "270s",
                key("retryPausePeriodDuration"): "90s", key("forcefulDeletionGracePeriodDuration"): "570s",
                key("retryLimit"): "5",
            },
        },
        "spec": {"components": [{"template": object("batch/v1", "Job", &json!({"parallelism": 2, "template": pod_template()}))}]},
    });
    assert_eq!(json!(migration.wrapper), expected);
    assert!(
        migration
            .wrapper
            .warnings(&v1beta2::FaultTolerance::default())
            .is_empty()
    );
}

#[test]
fn values_that_mean_never_do_not_become_at_once() {
    let clamped = Warning::PeriodClamped {
        field: "pauseTimeInSeconds",
        seconds: 86_401,
    };
    for (field, value, key, expected, warning) in [
        (
            "forceDeletionTimeInSeconds",
            -1,
            "forcefulDeletionGracePeriodDuration",
            "24h",
            Some(Warning::DeletionNowForced),
        ),
        (
            "forceDeletionTimeInSeconds",
            0,
            "forcefulDeletionGracePeriodDuration",
            "570s",
            None,
        ),
        (
            "maxNumRequeuings",
            0,
            "retryLimit",
            "2147483647",
            Some(Warning::UnlimitedRetries),
        ),
        (
            "pauseTimeInSeconds",
            86_400,
            "retryPausePeriodDuration",
            "86400s",
            None,
        ),
        (
            "pauseTimeInSeconds",
            86_401,
            "retryPausePeriodDuration",
            "24h",
            Some(clamped),
        ),
        ("timeInSeconds", -5, "warmupGracePeriodDuration", "0s", None),
    ] {
        let migration = queued(&[(&format!("{REQUEUING}.{field}"), json!(value))]).unwrap();
        assert_eq!(setting(&migration, key), expected, "{field}: {value}");
        assert_eq!(migration.warnings, Vec::from_iter(warning));
    }
}

#[test]
fn an_unmonitored_wrapper_is_not_retried_and_keeps_its_objects_for_a_day() {
    let migration = queued(&[("spec.schedulingSpec.minAvailable", json!(-1))]).unwrap();
    assert_eq!(setting(&migration, "retryLimit"), "0");
    assert_eq!(
        setting(&migration, "deletionOnFailureGracePeriodDuration"),
        "24h"
    );
    assert_eq!(migration.warnings, [Warning::MonitoringNowOn]);
}

#[test]
fn each_loss_has_its_warning() {
    let dropped = |field: &str| Warning::MetadataDropped {
        field: field.to_owned(),
    };
    let cpu = |amount| serde_json::from_value(json!({"cpu": amount})).unwrap();
    let pod_labels = format!("{ITEM}.generictemplate.spec.template.metadata.labels");
    for (path, value, warning) in [
        ("metadata.name", json!("a.b"), Warning::UnqueueableName),
        (
            "metadata.labels",
            json!({"appwrapper.mcad.ibm.com/assignedCluster": "x"}),
            dropped("metadata.labels[appwrapper.mcad.ibm.com/assignedCluster]"),
        ),
        (
            "metadata.finalizers",
            json!(["workload.codeflare.dev/finalizer_runner", "a/b"]),
            dropped("metadata.finalizers[a/b]"),
        ),
        (
            "metadata.labels",
            json!({"kueue.x-k8s.io/queue-name": "old"}),
            Warning::MetadataReplaced {
                field: "metadata.labels[kueue.x-k8s.io/queue-name]".into(),
                old: "old".into(),
            },
        ),
        (
            "status.state",
            json!("Completed"),
            Warning::RunsAgain {
                state: State::Succeeded,
            },
        ),
        (
            "spec.priority",
            json!(3),
            Warning::PriorityDropped { priority: 3 },
        ),
        (
            "spec.schedulingSpec.minAvailable",
            json!(0),
            Warning::NeededPodsChanged {
                before: 1,
                after: 2,
            },
        ),
        (
            &format!("{ITEM}.completionstatus"),
            json!("Complete"),
            Warning::CompletionStatusDropped { item: 0 },
        ),
        (
            &format!("{ITEM}.custompodresources[0].replicas"),
            json!(3),
            Warning::RequestsChanged {
                declared: cpu(3),
                templates: cpu(2),
            },
        ),
        (
            &pod_labels,
            json!({OWNER_LABEL: "other"}),
            Warning::OwnerLabelConflict {
                item: 0,
                owner: "other".into(),
            },
        ),
    ] {
        assert_eq!(queued(&[(path, value)]).unwrap().warnings, [warning]);
    }
    assert_eq!(
        edited(&[], &Options::new()).unwrap().warnings,
        [Warning::NoQueue]
    );
}

#[test]
fn a_field_without_effect_is_reported_unless_it_is_zero_and_is_never_applied() {
    let plain = queued(&[]).unwrap();
    for (field, zero, set) in [
        ("misplaced".to_owned(), json!({}), json!({"a": 1})),
        ("spec.priorityslope".to_owned(), json!("0"), json!(1)),
        (
            "spec.service".to_owned(),
            json!({"spec": {}}),
            json!({"spec": {"type": "NodePort"}}),
        ),
        ("spec.resources.Items".to_owned(), json!([]), json!([{}])),
        (
            "spec.schedulingSpec.nodeSelector".to_owned(),
            json!({}),
            json!({"a": "b"}),
        ),
        (
            "spec.schedulingSpec.dispatchDuration.limit".to_owned(),
            json!(0),
            json!(60),
        ),
        (
            format!("{REQUEUING}.growthType"),
            json!("exponential"),
            json!("linear"),
        ),
        (format!("{ITEM}.replicas"), json!(1), json!(2)),
        (format!("{ITEM}.minavailable"), json!(0), json!(1)),
    ] {
        assert_eq!(queued(&[(&field, zero)]).unwrap(), plain, "{field}");
        let migration = queued(&[(&field, set)]).unwrap();
        assert_eq!(migration.wrapper, plain.wrapper);
        assert_eq!(migration.warnings, [Warning::FieldDropped { field }]);
    }
}

#[test]
fn server_set_metadata_goes_and_a_mapped_priority_becomes_a_class() {
    let edits = [
        ("metadata.uid", json!("1")),
        ("metadata.resourceVersion", json!("2")),
        ("metadata.labels", json!({"a": "b"})),
        ("spec.priority", json!(10)),
    ];
    let migration = edited(
        &edits,
        &Options::new().queue("q").priority_class(10, "urgent"),
    )
    .unwrap();
    let metadata = migration.wrapper.metadata;
    assert_eq!((metadata.uid, metadata.resource_version), (None, None));
    let labels = json!({"a": "b", "kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/priority-class": "urgent"});
    assert_eq!(json!(metadata.labels), labels);
    assert_eq!(migration.warnings, []);
}

#[test]
fn an_unknown_kind_gets_guessed_pod_sets_or_is_refused() {
    let template = format!("{ITEM}.generictemplate");
    let with_spec = |spec| queued(&[(&template, object("example.com/v1", "Sim", &spec))]);
    let pod_sets = |migration: &Migration| migration.wrapper.spec.components[0].pod_sets.clone();
    let group = |replicas: Value| json!({"replicas": replicas, "pod": pod_template()});

    let declared = with_spec(json!({"pod": pod_template()})).unwrap();
    assert_eq!(pod_sets(&declared), [PodSet::new("template.spec.pod", 2)]);
    let guess = Warning::PodCountGuessed {
        item: 0,
        path: "template.spec.pod".into(),
        replicas: 2,
    };
    assert_eq!(declared.warnings, [guess]);

    let beside = with_spec(json!({"groups": [group(json!(1)), group(json!(4))]})).unwrap();
    let expected = [
        PodSet::new("template.spec.groups[0].pod", 1),
        PodSet::new("template.spec.groups[1].pod", 4),
    ];
    assert_eq!(pod_sets(&beside), expected);

    for (spec, field) in [
        (
            json!({"a": group(json!(1)), "b": group(json!(null))}),
            format!("{template}.spec.b.pod"),
        ),
        (
            json!({"a": group(json!(-1))}),
            format!("{template}.spec.a.replicas"),
        ),
        (json!({"a.b": group(json!(1))}), template.clone()),
        (
            json!({"groups": vec![group(json!(1)); 19]}),
            ITEMS.to_owned(),
        ),
        (json!({}), ITEMS.to_owned()),
    ] {
        assert_eq!(refused_fields(with_spec(spec)), [field]);
    }
}

#[test]
fn a_bad_item_is_refused_with_its_v1beta1_field() {
    let template = format!("{ITEM}.generictemplate");
    for (field, value) in [
        (template.clone(), json!(null)),
        (
            template.clone(),
            object("workload.codeflare.dev/v1beta1", "AppWrapper", &json!({})),
        ),
        (format!("{template}.metadata.namespace"), json!("other")),
        (format!("{template}.spec.parallelism"), json!(-1)),
        (format!("{ITEM}.custompodresources[0].replicas"), json!(-1)),
        ("metadata.name".to_owned(), json!("a".repeat(64))),
    ] {
        assert_eq!(refused_fields(queued(&[(&field, value)])), [field]);
    }
    let bad_queue = edited(&[], &Options::new().queue("Not a name"));
    assert_eq!(
        refused_fields(bad_queue),
        ["metadata.labels[kueue.x-k8s.io/queue-name]"]
    );
}

#[test]
fn labels_that_a_selector_needs_are_written_into_the_pods() {
    let selecting = |label: &str| {
        let job = object("batch/v1", "Job", &json!({"template": pod_template()}));
        let service = object("v1", "Service", &json!({"selector": {label: "train"}}));
        (
            ITEMS,
            json!([{"generictemplate": job}, {"generictemplate": service}]),
        )
    };
    let pod_labels = |migration: &Migration| {
        migration.wrapper.spec.components[0].template["spec"]["template"]["metadata"]["labels"]
            .clone()
    };

    let migration = queued(&[selecting(NAME_LABEL)]).unwrap();
    assert_eq!(
        pod_labels(&migration),
        json!({NAME_LABEL: "train", NAMESPACE_LABEL: "team"})
    );
    assert!(
        migration
            .warnings
            .contains(&Warning::LabelsWritten { item: 1 })
    );
    assert_eq!(
        pod_labels(&queued(&[selecting("app")]).unwrap()),
        json!(null)
    );

    let nowhere = ("metadata.namespace", json!(null));
    let migration = queued(&[selecting(NAME_LABEL), nowhere.clone()]).unwrap();
    assert_eq!(pod_labels(&migration), json!({NAME_LABEL: "train"}));
    assert_eq!(
        refused_fields(queued(&[selecting(NAMESPACE_LABEL), nowhere])),
        ["metadata.namespace"]
    );
}

#[test]
fn a_ray_cluster_of_the_first_api_version_becomes_one_that_operators_create() {
    let case = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/cases/migrate-ray-v1alpha1.yaml"
    );
    let old = v1beta1::AppWrapper::from_json(&workload_core::manifest::read(case).unwrap()[0]);
    let Migration { wrapper, warnings } =
        migrate(&old.unwrap(), &Options::new().queue("q")).unwrap();
    let pod_sets = wrapper.component_pod_sets().unwrap().concat();
    assert_eq!(
        pod_sets.iter().map(PodSet::count).collect::<Vec<_>>(),
        [1, 2]
    );
    assert_eq!(
        wrapper.spec.components[0].template["apiVersion"],
        "ray.io/v1"
    );
    let api_version = "ray.io/v1".to_owned();
    assert!(warnings.contains(&Warning::ApiVersionChanged {
        item: 0,
        api_version
    }));
}
