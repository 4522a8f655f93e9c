use std::collections::BTreeMap;
use std::fmt;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::object::Gvk;
use workload_core::reconcile::{Pinned, Selector};

use crate::json::{condition, items};

/// One version of a stored object. It is cheap to clone, and dereferences to its JSON, so that
/// `job["spec"]["suspend"] == true` reads a field.
#[derive(Clone)]
pub struct Object(Arc<Stored>);

struct Stored {
    pinned: Pinned,
    deleting: bool,
    owner_uids: Vec<String>,
    json: Value,
    text: OnceLock<String>,
}

impl Object {
    pub(super) fn new(pinned: Pinned, json: Value) -> Self {
        let metadata = &json["metadata"];
        let owner_uids = items(&metadata["ownerReferences"])
            .iter()
            .filter_map(|owner| owner["uid"].as_str().map(str::to_owned));
        Self(Arc::new(Stored {
            pinned,
            deleting: !metadata["deletionTimestamp"].is_null(),
            owner_uids: owner_uids.collect(),
            json,
            text: OnceLock::new(),
        }))
    }

    /// Its identity and version, for writing to it.
    pub fn pinned(&self) -> &Pinned {
        &self.0.pinned
    }

    /// Its kind.
    pub fn gvk(&self) -> &Gvk {
        &self.0.pinned.object.gvk
    }

    /// Its namespace; empty if it is cluster-scoped.
    pub fn namespace(&self) -> &str {
        &self.0.pinned.object.namespace
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.0.pinned.object.name
    }

    /// Its UID. The n-th object at one address has the same UID in every schedule.
    pub fn uid(&self) -> &str {
        &self.0.pinned.uid
    }

    /// Whether it has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.0.deleting
    }

    /// Whether it has an owner reference to `owner`.
    pub fn is_owned_by(&self, owner: &Self) -> bool {
        self.0.owner_uids.iter().any(|uid| uid == owner.uid())
    }

    /// The value of a label.
    pub fn label(&self, key: &str) -> Option<&str> {
        self["metadata"]["labels"][key].as_str()
    }

    /// Its finalizers.
    pub fn finalizers(&self) -> impl Iterator<Item = &str> {
        let finalizers = items(&self["metadata"]["finalizers"]);
        finalizers.iter().filter_map(Value::as_str)
    }

    /// The entry of `status.conditions` with this type.
    pub fn condition(&self, type_: &str) -> Option<&Value> {
        Some(condition(self, type_)).filter(|entry| !entry.is_null())
    }

    /// Whether the condition of this type is `True`.
    pub fn is_true(&self, type_: &str) -> bool {
        self.condition(type_)
            .is_some_and(|condition| condition["status"] == "True")
    }

    /// Whether it is a pod that has succeeded or failed.
    pub(super) fn has_ended(&self) -> bool {
        matches!(
            self["status"]["phase"].as_str(),
            Some("Succeeded" | "Failed")
        )
    }

    pub(super) fn owner_uids(&self) -> &[String] {
        &self.0.owner_uids
    }

    pub(super) fn text(&self) -> &str {
        self.0.text.get_or_init(|| self.0.json.to_string())
    }

    pub(super) fn is_selected_by(&self, selector: &Selector) -> bool {
        if *selector == Selector::all() {
            return true;
        }
        let labels = self["metadata"]["labels"].as_object().into_iter().flatten();
        let labels: BTreeMap<String, String> = labels
            .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
            .collect();
        selector.matches(&labels)
    }
}

impl Deref for Object {
    type Target = Value;

    fn deref(&self) -> &Value {
        &self.0.json
    }
}

/// Its address, such as `Job default/train`.
impl fmt::Display for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.pinned.object.fmt(f)
    }
}

impl fmt::Debug for Object {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

/// What one write did to one object.
#[derive(Clone, Debug)]
pub struct Change {
    pub(super) author: Arc<str>,
    pub(super) time: Timestamp,
    pub(super) old: Option<Object>,
    /// For a removal, the object's last state under the version of the removal.
    pub(super) object: Object,
    pub(super) removed: bool,
}

impl Change {
    /// The name of the reconciler or actor that wrote.
    pub fn author(&self) -> &str {
        &self.author
    }

    /// When it happened.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// The object before; `None` if it was created.
    pub fn before(&self) -> Option<&Object> {
        self.old.as_ref()
    }

    /// The object after; `None` if it is gone.
    pub fn after(&self) -> Option<&Object> {
        (!self.removed).then_some(&self.object)
    }

    /// The object after, or its last state if it is gone.
    pub fn object(&self) -> &Object {
        &self.object
    }

    /// Whether `holds` was not true of the object before, and is after.
    pub fn became(&self, holds: impl Fn(&Object) -> bool) -> bool {
        self.after().is_some_and(&holds) && !self.before().is_some_and(&holds)
    }

    /// Whether `holds` was true of the object before, and now is not, or the object is gone.
    pub fn ceased(&self, holds: impl Fn(&Object) -> bool) -> bool {
        self.before().is_some_and(&holds) && !self.after().is_some_and(&holds)
    }
}

/// The value at `path`, after making objects of everything on the way that is not one.
pub(super) fn slot<'a>(root: &'a mut Value, path: &[&str]) -> &'a mut Value {
    path.iter().fold(root, |parent, key| {
        if !parent.is_object() {
            *parent = Value::Object(serde_json::Map::new());
        }
        match parent {
            Value::Object(fields) => fields.entry(*key).or_insert(Value::Null),
            other => other,
        }
    })
}
