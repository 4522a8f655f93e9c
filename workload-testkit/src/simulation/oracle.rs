//! Comparing the end of a run with the end of the run without faults.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Object;
use super::object::slot;
use crate::json::time_of;

const VARYING_FIELDS: [&str; 4] = ["generation", "observedGeneration", "resourceVersion", "uid"];
const SHOWN_DIFFERENCES: usize = 12;

/// Objects with a generated name are listed together, under its prefix.
pub(super) fn masked<'a>(objects: impl Iterator<Item = &'a Object>) -> Value {
    let mut named = serde_json::Map::new();
    let mut generated: BTreeMap<String, Vec<Value>> = BTreeMap::new();
    for object in objects {
        let mut json = Value::clone(object);
        mask(&mut json);
        if let Some(prefix) = object["metadata"]["generateName"].as_str() {
            *slot(&mut json, &["metadata", "name"]) = prefix.into();
            let mut address = object.pinned().object.clone();
            address.name = format!("{prefix}*");
            generated.entry(address.to_string()).or_default().push(json);
        } else {
            named.insert(object.to_string(), json);
        }
    }
    for (address, mut group) in generated {
        group.sort_by_cached_key(Value::to_string);
        named.insert(address, group.into());
    }
    named.into()
}

fn mask(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|key, _| !VARYING_FIELDS.contains(&key.as_str()));
            if let Some(Value::Array(conditions)) = fields.get_mut("conditions") {
                conditions.sort_by(|a, b| a["type"].as_str().cmp(&b["type"].as_str()));
                for condition in conditions.iter_mut().filter_map(Value::as_object_mut) {
                    condition.remove("message");
                }
            }
            fields.values_mut().for_each(mask);
        }
        Value::Array(items) => items.iter_mut().for_each(mask),
        Value::String(text) if text.ends_with('Z') && time_of(&text.as_str().into()).is_some() => {
            "<time>".clone_into(text);
        }
        _ => {}
    }
}

/// The first few places where two states differ, a line for each; `None` if they are equal.
pub(super) fn differences(expected: &Value, found: &Value) -> Option<String> {
    if expected == found {
        return None;
    }
    let changes = json_patch::diff(expected, found).0;
    let lines = changes.iter().take(SHOWN_DIFFERENCES).map(|change| {
        let pointer = change.path().as_str();
        let [expected, found] = [expected, found].map(|state| {
            let field = state.pointer(pointer);
            field.map_or_else(|| "nothing".to_owned(), Value::to_string)
        });
        let path = pointer.replace('/', " > ").replace("~1", "/");
        format!(" {path}: expected {expected}, found {found}")
    });
    Some(lines.collect::<Vec<_>>().join("\n"))
}
