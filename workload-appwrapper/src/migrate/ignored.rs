//! The fields that MCAD stored without acting on them.

use serde_json::{Map, Value};

use super::Warning;
use crate::v1beta1::items::ITEMS;
use crate::v1beta1::{AppWrapper, AppWrapperService, RequeuingSpec};

/// Warns of each that holds more than its zero or default value.
pub(super) fn report(old: &AppWrapper, warnings: &mut Vec<Warning>) {
    let mut check = |prefix: &str, known: &[(&str, bool)], unknown: &Map<String, Value>| {
        let unknown = unknown
            .iter()
            .map(|(key, value)| (key.as_str(), !is_zero(value)));
        let set = known
            .iter()
            .copied()
            .chain(unknown)
            .filter(|(_, is_set)| *is_set);
        warnings.extend(set.map(|(key, _)| Warning::FieldDropped {
            field: format!("{prefix}{key}"),
        }));
    };
    let spec = &old.spec;
    check("", &[], &old.unknown);
    let known = [
        ("priorityslope", !spec.priority_slope.is_zero()),
        ("service", spec.service != AppWrapperService::default()),
        ("selector", !is_zero(&serde_json::json!(spec.selector))),
    ];
    check("spec.", &known, &spec.unknown);
    check("spec.resources.", &[], &spec.resources.unknown);

    for (i, item) in spec.resources.generic_items.iter().enumerate() {
        let known = [
            ("replicas", !matches!(item.replicas, 0 | 1)),
            ("minavailable", item.min_available.unwrap_or(0) != 0),
            ("allocated", item.allocated != 0),
            ("priority", item.priority != 0),
            ("priorityslope", !item.priority_slope.is_zero()),
        ];
        check(&format!("{ITEMS}[{i}]."), &known, &item.unknown);
        for (j, pods) in item.custom_pod_resources.iter().enumerate() {
            check(
                &format!("{ITEMS}[{i}].custompodresources[{j}]."),
                &[],
                &pods.unknown,
            );
        }
    }

    let (scheduling, duration) = (&spec.scheduling, &spec.scheduling.dispatch_duration);
    check(
        "spec.schedulingSpec.",
        &[("nodeSelector", !scheduling.node_selector.is_empty())],
        &scheduling.unknown,
    );
    let known = [
        ("expected", duration.expected != 0),
        ("limit", duration.limit != 0),
        ("overrun", duration.overrun),
    ];
    check(
        "spec.schedulingSpec.dispatchDuration.",
        &known,
        &duration.unknown,
    );
    if let Some(requeuing) = &scheduling.requeuing {
        let growth = requeuing.growth_type.as_deref().unwrap_or_default();
        let known = [
            (
                "initialTimeInSeconds",
                requeuing.initial_time_in_seconds.unwrap_or(0) != 0,
            ),
            (
                "maxTimeInSeconds",
                requeuing.max_time_in_seconds.unwrap_or(0) != 0,
            ),
            (
                "growthType",
                !matches!(growth, "" | RequeuingSpec::DEFAULT_GROWTH_TYPE),
            ),
            ("numRequeuings", requeuing.num_requeuings.unwrap_or(0) != 0),
        ];
        check("spec.schedulingSpec.requeuing.", &known, &requeuing.unknown);
    }
}

fn is_zero(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(value) => !value,
        Value::Number(number) => number.as_i64() == Some(0),
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.values().all(is_zero),
    }
}
