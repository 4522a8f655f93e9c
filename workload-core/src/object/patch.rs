use std::ops::Deref;

use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value};

/// The smallest JSON merge patch that turns `before` into `after`; `None` if they are the same.
/// Null and absent count as the same, as they do in a merge patch.
pub fn merge_patch(before: &Value, after: &Value) -> Option<Value> {
    let (Value::Object(old), Value::Object(new)) = (before, after) else {
        return (before != after).then(|| after.clone());
    };
    let change = |key: &String| {
        let patch = merge_patch(
            old.get(key).unwrap_or(&Value::Null),
            new.get(key).unwrap_or(&Value::Null),
        )?;
        Some((key.clone(), patch))
    };
    let keys = new
        .keys()
        .chain(old.keys().filter(|key| !new.contains_key(*key)));
    let patch: Map<String, Value> = keys.filter_map(change).collect();
    (!patch.is_empty()).then_some(Value::Object(patch))
}

/// An object decoded as `T` that remembers its JSON, so that changing it loses no field that `T`
/// does not know. It dereferences to `T`.
///
/// ```
/// use serde::{Deserialize, Serialize};
/// use serde_json::json;
/// use workload_core::object::Lossless;
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Team { groups: Vec<Group> }
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Group { size: u32 }
///
/// let team: Lossless<Team> = serde_json::from_value(json!({"groups": [{"size": 1, "newer": true}]}))?;
/// let mut edited = Team::clone(&team);
/// edited.groups[0].size = 2;
/// // A merge patch replaces a list whole, so it has to repeat the unknown field.
/// assert_eq!(team.patch_to(&edited)?, Some(json!({"groups": [{"size": 2, "newer": true}]})));
/// # Ok::<(), serde_json::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Lossless<T> {
    json: Box<RawValue>,
    typed: T,
}

impl<T> Lossless<T> {
    /// The JSON that it was decoded from.
    ///
    /// # Errors
    ///
    /// If that is nested too deeply for a [`Value`].
    pub fn to_json(&self) -> serde_json::Result<Value> {
        serde_json::from_str(self.json.get())
    }
}

impl<T: Serialize> Lossless<T> {
    /// The original JSON with the changes that turn the decoded object into `edited`.
    ///
    /// # Errors
    ///
    /// If `T` does not serialize.
    #[doc(hidden)]
    pub fn edited_json(&self, edited: &T) -> serde_json::Result<Value> {
        Ok(carry_over(
            &self.to_json()?,
            &serde_json::to_value(&self.typed)?,
            &serde_json::to_value(edited)?,
        ))
    }

    /// The merge patch that makes those changes; `None` if there are none.
    ///
    /// # Errors
    ///
    /// If `T` does not serialize.
    pub fn patch_to(&self, edited: &T) -> serde_json::Result<Option<Value>> {
        Ok(merge_patch(&self.to_json()?, &self.edited_json(edited)?))
    }
}

/// Makes to `original` the changes that lead from `before`, its typed form, to `after`.
pub(crate) fn carry_over(original: &Value, before: &Value, after: &Value) -> Value {
    let mut result = with_changes(original, before, after);
    // The API server stores no empty list or map here, so adding one would be sent in every pass.
    if let Some(Value::Object(metadata)) = result.get_mut("metadata") {
        metadata.retain(|key, field| !is_empty(field) || !original["metadata"][key].is_null());
    }
    result
}

fn is_empty(value: &Value) -> bool {
    value.as_array().is_some_and(Vec::is_empty) || value.as_object().is_some_and(Map::is_empty)
}

fn with_changes(original: &Value, before: &Value, after: &Value) -> Value {
    match (original, before, after) {
        _ if before == after => original.clone(),
        (Value::Object(original), Value::Object(before), Value::Object(after)) => {
            let mut result = original.clone();
            result.retain(|key, _| after.contains_key(key) || !before.contains_key(key));
            for (key, new) in after
                .iter()
                .filter(|(key, new)| before.get(*key) != Some(new))
            {
                let field = |map: &'_ Map<String, Value>| map.get(key).cloned().unwrap_or_default();
                result.insert(
                    key.clone(),
                    with_changes(&field(original), &field(before), new),
                );
            }
            Value::Object(result)
        }
        (Value::Array(original), Value::Array(before), Value::Array(after))
            if original.len() == before.len() =>
        {
            let pairs = || original.iter().zip(before);
            if before.len() == after.len() {
                return pairs()
                    .zip(after)
                    .map(|((original, before), after)| with_changes(original, before, after))
                    .collect();
            }
            // Items came or went, so positions mean nothing; those that stayed are found by value.
            let find = |item| {
                pairs()
                    .find(|(_, before)| *before == item)
                    .map_or(item, |(original, _)| original)
            };
            after.iter().map(find).cloned().collect()
        }
        _ => after.clone(),
    }
}

impl<'de, T: DeserializeOwned> Deserialize<'de> for Lossless<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let json = Box::<RawValue>::deserialize(deserializer)?;
        let typed = serde_json::from_str(json.get()).map_err(de::Error::custom)?;
        Ok(Self { json, typed })
    }
}

impl<T> Deref for Lossless<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.typed
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_merge_patch_holds_only_what_changed() {
        let before =
            json!({"same": 1, "gone": 2, "null": null, "map": {"a": 1, "b": 2}, "list": [1]});
        let after = json!({"same": 1, "map": {"a": 1, "b": 3}, "list": [1, 2], "new": {}});
        let patch = merge_patch(&before, &after).unwrap();
        assert_eq!(
            patch,
            json!({"gone": null, "map": {"b": 3}, "list": [1, 2], "new": {}})
        );
        assert_eq!(merge_patch(&after, &after), None);
    }

    #[test]
    fn empty_metadata_is_written_only_to_clear_what_was_there() {
        let patch = |stored: Value| {
            let object: Lossless<Value> =
                serde_json::from_value(json!({"metadata": stored})).unwrap();
            let edited = json!({"metadata": {"finalizers": [], "labels": {}}});
            object.patch_to(&edited).unwrap()
        };
        assert_eq!(patch(json!({})), None);
        assert_eq!(
            patch(json!({"finalizers": ["f"]})),
            Some(json!({"metadata": {"finalizers": []}}))
        );
    }

    #[test]
    fn unknown_fields_survive_an_edit_and_defaults_are_not_written() {
        let original = json!({"x": 1, "drop": 1, "list": [{"k": "a", "x": 2}, {"k": "b", "x": 3}]});
        let before = json!({"default": 0, "drop": 1, "list": [{"k": "a"}, {"k": "b"}]});
        let after = json!({"default": 0, "list": [{"k": "b"}]});
        assert_eq!(
            carry_over(&original, &before, &after),
            json!({"x": 1, "list": [{"k": "b", "x": 3}]})
        );
    }
}
