//! The copy of a pod template that goes into a Workload.
//!
//! Kueue matches a Workload to its job by whole containers, so this has the fields and defaults of
//! Kueue's own integration. It adds only fields that change what a pod is charged, which that loses.

use serde_json::{Map, Value, json};
use workload_core::resources::Quantity;

use super::image;

const POD_FIELDS: [&str; 12] = [
    "affinity",
    "dnsPolicy",
    "nodeName",
    "nodeSelector",
    "preemptionPolicy",
    "priorityClassName",
    "resourceClaims",
    "restartPolicy",
    "runtimeClassName",
    "schedulerName",
    "tolerations",
    "topologySpreadConstraints",
];
const CONTAINER_FIELDS: [&str; 8] = [
    "args",
    "command",
    "image",
    "imagePullPolicy",
    "name",
    "restartPolicy",
    "terminationMessagePath",
    "terminationMessagePolicy",
];

pub(super) fn template(source: &Value) -> Value {
    let strings = |key| {
        let mut map = field(field(source, "metadata"), key)
            .as_object()
            .cloned()
            .unwrap_or_default();
        map.retain(|_, value| value.is_string());
        (key, map.into())
    };
    json!({
        "metadata": object(["labels", "annotations"].map(strings)),
        "spec": pod_spec(field(source, "spec")),
    })
}

fn pod_spec(source: &Value) -> Map<String, Value> {
    let containers = |key| {
        let containers = field(source, key).as_array().into_iter().flatten();
        (key, containers.map(container).collect())
    };
    let stated_grace = !field(source, "terminationGracePeriodSeconds").is_null();
    let defaults = [
        ("dnsPolicy", json!("ClusterFirst")),
        ("preemptionPolicy", json!("PreemptLowerPriority")),
        ("restartPolicy", json!("Always")),
        ("schedulerName", json!("default-scheduler")),
        (
            "terminationGracePeriodSeconds",
            json!((!stated_grace).then_some(30)),
        ),
    ];
    let derived = [
        containers("initContainers"),
        ("overhead", rounded(field(source, "overhead"))),
        ("resources", resources(source)),
    ];
    let mut spec = object(
        defaults
            .into_iter()
            .chain(copied(source, &POD_FIELDS))
            .chain(derived),
    );
    let security = field(source, "securityContext")
        .as_object()
        .cloned()
        .unwrap_or_default();
    spec.insert("securityContext".to_owned(), security.into());
    spec.insert("containers".to_owned(), containers("containers").1);
    spec
}

fn container(source: &Value) -> Value {
    let latest = field(source, "image")
        .as_str()
        .is_some_and(image::is_latest);
    let defaults = [
        (
            "imagePullPolicy",
            json!(if latest { "Always" } else { "IfNotPresent" }),
        ),
        ("terminationMessagePath", json!("/dev/termination-log")),
        ("terminationMessagePolicy", json!("File")),
        ("resources", resources(source)),
    ];
    let mut container = object(
        defaults
            .into_iter()
            .chain(copied(source, &CONTAINER_FIELDS)),
    );
    // Go tells an empty security context from none, and always writes a name.
    if let Some(security) = source
        .get("securityContext")
        .filter(|security| security.is_object())
    {
        container.insert("securityContext".to_owned(), security.clone());
    }
    container.entry("name").or_insert(json!(""));
    container.into()
}

fn resources(holder: &Value) -> Value {
    let source = field(holder, "resources");
    let amounts = ["requests", "limits"].map(|side| (side, rounded(field(source, side))));
    object(amounts.into_iter().chain(copied(source, &["claims"]))).into()
}

fn rounded(list: &Value) -> Value {
    let round = |(resource, amount): (&String, &Value)| {
        let rounded = Quantity::from_json(amount).map(Quantity::round_up_to_millis);
        (
            resource.clone(),
            rounded.map_or_else(|_| amount.clone(), Value::from),
        )
    };
    Value::Object(list.as_object().into_iter().flatten().map(round).collect())
}

fn field<'a>(parent: &'a Value, key: &str) -> &'a Value {
    parent.get(key).unwrap_or(&Value::Null)
}

fn copied<'a>(source: &'a Value, keys: &'a [&'a str]) -> impl Iterator<Item = (&'a str, Value)> {
    keys.iter().map(|&key| (key, field(source, key).clone()))
}

/// The entries that are not empty. A later one replaces an earlier.
fn object<'a>(entries: impl IntoIterator<Item = (&'a str, Value)>) -> Map<String, Value> {
    let is_empty = |value: &Value| match value {
        Value::Null => true,
        Value::String(text) => text.is_empty(),
        Value::Array(items) => items.is_empty(),
        Value::Object(fields) => fields.is_empty(),
        Value::Bool(_) | Value::Number(_) => false,
    };
    let stated = entries.into_iter().filter(|(_, value)| !is_empty(value));
    stated.map(|(key, value)| (key.to_owned(), value)).collect()
}
