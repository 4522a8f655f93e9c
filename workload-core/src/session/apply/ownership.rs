//! Tells from `managedFields` whether an earlier server-side apply still stands.
//!
//! Whoever changes or removes a field takes it away from its manager. So as long as we manage every
//! field of the manifest, each holds what we sent, however the server has since spelt it. In doubt
//! the answer is no, which costs one request that changes nothing.

use serde_json::{Map, Value};

use super::digests::{DIGEST_ANNOTATION, PODS_ANNOTATION, contains};
use crate::session::prepare::items;

/// Whether the manager that applied the digest of `live` still has every field of `desired`,
/// apart from the top-level one that is `ignored`.
pub(super) fn is_intact(desired: &Value, live: &Value, ignored: Option<&str>) -> bool {
    let digest = format!("f:{DIGEST_ANNOTATION}");
    let managers = items(&live["metadata"]["managedFields"]).iter();
    let mut applied = managers
        .filter(|m| m["operation"] == "Apply")
        .map(|m| &m["fieldsV1"]);
    let Some(owned) = applied.find(|set| set["f:metadata"]["f:annotations"][&digest].is_object())
    else {
        return false;
    };
    // The server tracks no owner for an object's identity, or for a status that it ignored.
    let metadata = ["name", "namespace", "creationTimestamp", "generation"];
    let top = ["apiVersion", "kind", "metadata"];
    let ignored_status =
        owned["f:status"].is_null() && desired["status"] == Value::from(Map::new());
    let untracked = |key: &str| {
        top.contains(&key) || ignored == Some(key) || (key == "status" && ignored_status)
    };
    owns_fields(owned, desired, live, &untracked)
        && owns_fields(
            &owned["f:metadata"],
            &desired["metadata"],
            &live["metadata"],
            &|key| metadata.contains(&key),
        )
}

fn owns_fields(owned: &Value, desired: &Value, live: &Value, skip: &dyn Fn(&str) -> bool) -> bool {
    let mut fields = desired.as_object().into_iter().flatten();
    // An older object lacks the second digest, which is no reason to write to it.
    fields.all(|(key, value)| {
        skip(key) || key == PODS_ANNOTATION || owns(&owned[format!("f:{key}")], value, &live[key])
    })
}

fn owns(owned: &Value, desired: &Value, live: &Value) -> bool {
    let Some(members) = owned.as_object() else {
        return desired.is_null() && live.is_null();
    };
    match desired {
        // An atomic value looks like a mapping that has lost all its fields to others.
        Value::Object(_) | Value::Array(_) if members.is_empty() => contains(live, desired),
        Value::Object(_) => owns_fields(owned, desired, live, &|_| false),
        Value::Array(wanted) => owns_items(members, wanted, items(live)),
        _ => true,
    }
}

/// The items of a list are named `k:<their key fields>`, or `v:<value>` in a set.
fn owns_items(members: &Map<String, Value>, desired: &[Value], live: &[Value]) -> bool {
    let sample = members.keys().find_map(|name| name.strip_prefix("k:"));
    let key_fields: Map<_, _> = sample
        .and_then(|key| serde_json::from_str(key).ok())
        .unwrap_or_default();
    let owns_item = |(wanted, found): (&Value, &Value)| {
        if key_fields.is_empty() {
            return members.contains_key(&format!("v:{wanted}"));
        }
        // The live item supplies key fields that the manifest leaves to defaults.
        let given = |field| Some(&wanted[field]).filter(|value| !value.is_null());
        let key = key_fields
            .keys()
            .map(|field| (field, given(field).unwrap_or(&found[field]).clone()));
        let owned = members.get(&format!("k:{}", key.collect::<Value>()));
        owned.is_some_and(|owned| owns(owned, wanted, found))
    };
    live.len() >= desired.len() && desired.iter().zip(live).all(owns_item)
}
