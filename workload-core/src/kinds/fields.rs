//! Reading an object as Go's controllers do: what is absent is zero, false or empty.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::path::{FieldPath, Step};

/// A constant path of keys, `*` and `key[*]`. A test checks that each parses to the same.
pub(super) fn path(text: &str) -> FieldPath {
    let key = |key: &str| Step::Key(key.to_owned());
    let steps = |segment: &str| match segment.strip_suffix("[*]") {
        Some(list) => vec![key(list), Step::AnyIndex],
        None if segment == "*" => vec![Step::AnyKey],
        None => vec![key(segment)],
    };
    text.split('.').flat_map(steps).collect()
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub(super) fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub(super) fn number(value: &Value) -> i128 {
    value.as_i64().map_or(0, i128::from)
}

pub(super) fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The status condition of this type, whatever its status.
pub(super) fn condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|found| found["type"] == type_)
}

pub(super) fn true_condition<'a>(object: &'a Value, type_: &str) -> Option<&'a Value> {
    condition(object, type_).filter(|found| found["status"] == "True")
}

pub(super) fn holds(object: &Value, type_: &str) -> bool {
    true_condition(object, type_).is_some()
}

pub(super) fn holds_since(object: &Value, type_: &str) -> Option<Timestamp> {
    let since = &true_condition(object, type_)?["lastTransitionTime"];
    text(since).parse().ok()
}

/// When a subresource was last written to, or with `""` the object itself.
pub(super) fn last_write(object: &Value, subresource: &str) -> Option<Timestamp> {
    let writes = items(&object["metadata"]["managedFields"]).iter();
    writes
        .filter(|write| text(&write["subresource"]) == subresource)
        .filter_map(|write| text(&write["time"]).parse().ok())
        .max()
}

/// How long the pods of a template get to terminate.
pub(crate) fn grace_seconds(template: &Value) -> i64 {
    let written = template["spec"]["terminationGracePeriodSeconds"].as_i64();
    written.unwrap_or(30)
}
