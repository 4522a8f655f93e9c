//! What the tests of decisions share.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::path::FieldPath;
use workload_core::reconcile::{Observed, Plan, View, Write};

pub(crate) fn at(second: i64) -> Timestamp {
    Timestamp::from_second(second).unwrap()
}

/// An object in the namespace `team` whose UID is its kind and name.
pub(crate) fn stored(api_version: &str, kind: &str, name: &str) -> Value {
    let metadata = json!({"namespace": "team", "name": name, "uid": format!("{kind}/{name}"), "resourceVersion": "1"});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata})
}

pub(crate) trait Edit {
    /// The object with one field set.
    fn with(self, path: &str, value: impl Into<Value>) -> Value;
    /// The object, controlled by another.
    fn controlled_by(self, owner: &Value) -> Value;
    /// The object with one more condition that has been True since the epoch.
    fn holding(self, type_: &str) -> Value;
    /// The object, being deleted since the epoch.
    fn deleted(self) -> Value;
}

impl Edit for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Value {
        *path.parse::<FieldPath>().unwrap().entry(&mut self).unwrap() = value.into();
        self
    }

    fn controlled_by(self, owner: &Value) -> Value {
        let reference = observed::<Value>(owner).pinned().controller_reference();
        self.with("metadata.ownerReferences", json!([reference]))
    }

    fn holding(self, type_: &str) -> Value {
        let mut all = self["status"]["conditions"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        all.push(json!({"type": type_, "status": "True", "lastTransitionTime": at(0).to_string()}));
        self.with("status.conditions", all)
    }

    fn deleted(self) -> Value {
        self.with("metadata.deletionTimestamp", at(0).to_string())
    }
}

pub(crate) fn observed<T: View>(object: &Value) -> Arc<Observed<T>> {
    Arc::new(Observed::from_json(object).unwrap())
}

/// A plan in a few words: its writes, whether it is to be confirmed, and the second that it wakes at.
/// A write of a status is given by the `fields` of that which it sets.
pub(crate) fn outline(plan: &Plan, fields: &[&str]) -> String {
    let describe = |write: &Write| {
        if write.subresource().is_none() {
            return format!("{} {}", write.verb().as_str(), write.object().gvk.kind());
        }
        let status = &write.body()["status"];
        let values = fields.iter().filter_map(|field| status[field].as_str());
        ["status"]
            .into_iter()
            .chain(values)
            .collect::<Vec<_>>()
            .join(" ")
    };
    let mut parts: Vec<_> = plan.writes().map(describe).collect();
    parts.extend(plan.confirm_live.then(|| "confirm".to_owned()));
    parts.extend(
        plan.wake_at
            .map(|time| format!("wake {}", time.as_second())),
    );
    parts.join(", ")
}
