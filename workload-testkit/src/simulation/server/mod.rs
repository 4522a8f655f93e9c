//! The model of the API server: storage, and what each write does.

mod ownership;
mod rules;
mod writes;

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::kinds::KnownKind;
use workload_core::object::{ApiResource, Gvk, ObjectRef};
use workload_core::reconcile::{ApiError, ApiErrorKind, Pinned, Scope, ServedKind};

use super::object::{Change, Object, slot};
use ownership::Owners;
pub(super) use writes::FOREGROUND_DELETION;

pub(super) const POD: Gvk = Gvk::of::<Pod>();
pub(super) const JOB: Gvk = Gvk::of::<Job>();
pub(super) const NAMESPACE: Gvk = Gvk::of::<Namespace>();
pub(super) const WORKLOAD: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "Workload");

const CLUSTER_SCOPED: [&str; 12] = [
    "ClusterQueue",
    "ClusterRole",
    "ClusterRoleBinding",
    "CustomResourceDefinition",
    "Namespace",
    "Node",
    "PersistentVolume",
    "PriorityClass",
    "ResourceFlavor",
    "RuntimeClass",
    "StorageClass",
    "WorkloadPriorityClass",
];

/// The exceptions to "every kind is served, under the obvious plural".
#[derive(Clone, Default)]
pub(super) struct Discovery {
    pub(super) served: Vec<ServedKind>,
    pub(super) unserved: Vec<Gvk>,
}

impl Discovery {
    pub(super) fn check(&self, gvk: &Gvk) -> Result<(), ApiError> {
        if self.unserved.contains(gvk) {
            let message = format!("the cluster does not serve {gvk}");
            return Err(ApiError::new(ApiErrorKind::KindNotServed, message));
        }
        Ok(())
    }

    pub(super) fn find(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        self.check(gvk)?;
        if let Some(kind) = self.served.iter().find(|kind| kind.resource.gvk() == gvk) {
            return Ok(kind.clone());
        }
        let resource = KnownKind::find(gvk).map_or_else(
            || ApiResource::new(gvk.clone(), plural(gvk.kind())),
            |known| known.resource().clone(),
        );
        let scope = if CLUSTER_SCOPED.contains(&gvk.kind()) {
            Scope::Cluster
        } else {
            Scope::Namespaced
        };
        Ok(ServedKind::new(resource, scope))
    }
}

fn plural(kind: &str) -> String {
    let singular = kind.to_lowercase();
    match singular.strip_suffix('y') {
        Some(stem) if !stem.ends_with(['a', 'e', 'o']) => format!("{stem}ies"),
        _ if singular.ends_with('s') => format!("{singular}es"),
        _ => format!("{singular}s"),
    }
}

#[derive(Clone)]
pub(super) struct Server {
    pub(super) now: Timestamp,
    pub(super) discovery: Arc<Discovery>,
    /// Every change so far. The version of a change is its position, counted from 1.
    pub(super) history: Vec<Change>,
    /// Each kind's objects, by namespace and name.
    kinds: Vec<(Gvk, Vec<Object>)>,
    /// By UID.
    owners: BTreeMap<String, Owners>,
    /// How often each address, or each prefix of generated names, has been used.
    uses: BTreeMap<String, u64>,
}

impl Server {
    pub(super) fn new(now: Timestamp, discovery: Arc<Discovery>) -> Self {
        Self {
            now,
            discovery,
            history: Vec::new(),
            kinds: Vec::new(),
            owners: BTreeMap::new(),
            uses: BTreeMap::new(),
        }
    }

    pub(super) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.kinds.iter().flat_map(|(_, objects)| objects)
    }

    pub(super) fn list(&self, gvk: &Gvk) -> &[Object] {
        let found = self.kinds.iter().find(|(kind, _)| kind == gvk);
        found.map_or(&[], |(_, objects)| objects)
    }

    pub(super) fn get(&self, gvk: &Gvk, namespace: &str, name: &str) -> Option<&Object> {
        let objects = self.list(gvk);
        objects.get(position(objects, namespace, name).ok()?)
    }

    pub(super) fn require(&self, address: &ObjectRef) -> Result<&Object, ApiError> {
        self.discovery.check(&address.gvk)?;
        self.get(&address.gvk, &address.namespace, &address.name)
            .ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, format!("{address} not found")))
    }

    /// Gives an object a new version and nothing else, as a change to a field that nobody reads would.
    pub(super) fn touch(&mut self, author: &Arc<str>, address: &ObjectRef) {
        if let Ok(object) = self.require(address).cloned() {
            self.store(author, object.pinned().clone(), Value::clone(&object));
        }
    }

    fn next_version(&self, mut pinned: Pinned, mut json: Value) -> Object {
        let version = (self.history.len() + 1).to_string();
        *slot(&mut json, &["metadata", "resourceVersion"]) = version.as_str().into();
        pinned.resource_version = Some(version);
        Object::new(pinned, json)
    }

    fn store(&mut self, author: &Arc<str>, pinned: Pinned, json: Value) -> Object {
        let object = self.next_version(pinned, json);
        self.record(author, object.clone(), false);
        object
    }

    fn remove(&mut self, author: &Arc<str>, object: &Object) -> Object {
        let last = self.next_version(object.pinned().clone(), Value::clone(object));
        self.owners.remove(object.uid());
        self.record(author, last.clone(), true);
        last
    }

    fn record(&mut self, author: &Arc<str>, object: Object, removed: bool) {
        if !self.kinds.iter().any(|(gvk, _)| gvk == object.gvk()) {
            self.kinds.push((object.gvk().clone(), Vec::new()));
        }
        let kind = self.kinds.iter_mut().find(|(gvk, _)| gvk == object.gvk());
        let Some((_, objects)) = kind else { return };
        let found = position(objects, object.namespace(), object.name());
        let old = found.ok().map(|at| objects.remove(at));
        if !removed {
            let (Ok(at) | Err(at)) = found;
            objects.insert(at, object.clone());
        }
        self.history.push(Change {
            author: author.clone(),
            time: self.now,
            old,
            object,
            removed,
        });
    }
}

fn position(objects: &[Object], namespace: &str, name: &str) -> Result<usize, usize> {
    objects.binary_search_by(|object| (object.namespace(), object.name()).cmp(&(namespace, name)))
}
