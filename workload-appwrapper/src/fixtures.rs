//! What the tests of decisions share.

use std::sync::{Arc, Mutex};

use k8s_openapi::jiff::Timestamp;
use serde_json::value::{RawValue, to_raw_value};
use serde_json::{Value, json};
use workload_core::object::{ApiResource, Gvk, ObjectRef};
use workload_core::path::FieldPath;
use workload_core::reconcile::driver::{Cluster, Driver, WatchEvent};
use workload_core::reconcile::{
    AccessQuery, ApiError, ApiErrorKind, Event, Observed, Plan, Reconciler, Scope, Selector,
    ServedKind, View, Write, async_trait,
};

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

/// The live reads of one pass over the first of `objects`, all of which are cached, at this second.
pub(crate) async fn reads(reconciler: impl Reconciler, objects: &[&Value], second: i64) -> String {
    let server = ReadOnly {
        objects,
        now: at(second),
        reads: Mutex::default(),
    };
    let mut driver = Driver::new();
    driver.add(reconciler);
    let mut tasks = Vec::new();
    for object in objects {
        for (id, stream) in driver.streams() {
            if Gvk::of_json(object).as_ref() == Some(stream.resource().gvk()) {
                let applied = driver.apply(id, WatchEvent::Changed(&object.to_string()));
                assert_eq!(applied.error, None);
                tasks.extend(applied.tasks);
            }
        }
    }
    driver.reconcile(&tasks[0].0, &server).await;
    server.reads.into_inner().unwrap().join(", ")
}

struct ReadOnly<'a> {
    objects: &'a [&'a Value],
    now: Timestamp,
    reads: Mutex<Vec<String>>,
}

impl ReadOnly<'_> {
    fn read(&self, verb: &str, gvk: &Gvk) -> impl Iterator<Item = &&Value> {
        let read = format!("{verb} {}", gvk.kind());
        self.reads.lock().unwrap().push(read);
        self.objects.iter().filter(|it| it["kind"] == gvk.kind())
    }
}

#[async_trait]
impl Cluster for ReadOnly<'_> {
    fn now(&self) -> Timestamp {
        self.now
    }
    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        let found =
            (self.read("get", &object.gvk)).find(|it| it["metadata"]["name"] == object.name);
        let found = found.ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, "absent"))?;
        Ok(to_raw_value(found).unwrap())
    }
    async fn list(&self, gvk: &Gvk, _: &str, _: &Selector) -> Result<Vec<Box<RawValue>>, ApiError> {
        Ok(self
            .read("list", gvk)
            .map(|it| to_raw_value(it).unwrap())
            .collect())
    }
    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        Ok(ServedKind::new(
            ApiResource::new(gvk.clone(), "any"),
            Scope::Namespaced,
        ))
    }
    async fn is_allowed(&self, _: &AccessQuery) -> Result<bool, ApiError> {
        unreachable!()
    }
    async fn write(&self, _: &Write) -> Result<String, ApiError> {
        Err(ApiError::new(ApiErrorKind::Forbidden, "read-only"))
    }
    fn record(&self, _: &str, _: Event) {}
}
