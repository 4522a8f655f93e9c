use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{ApiError, ApiErrorKind, Pinned};

use super::discovery::Discovery;
use super::ownership::Owners;
use crate::simulation::kinds::NAMESPACE;
use crate::simulation::object::{Change, Object, slot};

#[derive(Clone)]
pub(in crate::simulation) struct Server {
    pub(in crate::simulation) now: Timestamp,
    pub(in crate::simulation) discovery: Arc<Discovery>,
    /// Every change so far. The version of a change is its position, counted from 1.
    pub(in crate::simulation) history: Vec<Change>,
    /// Each kind's objects, by namespace and name.
    kinds: Vec<(Gvk, Vec<Object>)>,
    /// Of statuses, by UID.
    pub(super) owners: BTreeMap<String, Owners>,
    /// Of the rest of an object, from its first apply on.
    pub(super) object_owners: BTreeMap<String, Owners>,
    /// How often each address, or each prefix of generated names, has been used.
    pub(super) uses: BTreeMap<String, u64>,
}

impl Server {
    pub(in crate::simulation) fn new(now: Timestamp, discovery: Arc<Discovery>) -> Self {
        Self {
            now,
            discovery,
            history: Vec::new(),
            kinds: Vec::new(),
            owners: BTreeMap::new(),
            object_owners: BTreeMap::new(),
            uses: BTreeMap::new(),
        }
    }

    pub(in crate::simulation) fn objects(&self) -> impl Iterator<Item = &Object> {
        self.kinds.iter().flat_map(|(_, objects)| objects)
    }

    pub(in crate::simulation) fn list(&self, gvk: &Gvk) -> &[Object] {
        let found = self.kinds.iter().find(|(kind, _)| kind == gvk);
        found.map_or(&[], |(_, objects)| objects)
    }

    pub(in crate::simulation) fn get(
        &self,
        gvk: &Gvk,
        namespace: &str,
        name: &str,
    ) -> Option<&Object> {
        let objects = self.list(gvk);
        objects.get(position(objects, namespace, name).ok()?)
    }

    pub(in crate::simulation) fn require(&self, address: &ObjectRef) -> Result<&Object, ApiError> {
        self.discovery.check(&address.gvk)?;
        self.get(&address.gvk, &address.namespace, &address.name)
            .ok_or_else(|| ApiError::new(ApiErrorKind::NotFound, format!("{address} not found")))
    }

    /// Whether objects can be created in a namespace: it is not, and has never been, deleted.
    pub(in crate::simulation) fn is_open(&self, namespace: &str) -> bool {
        if let Some(namespace) = self.get(&NAMESPACE, "", namespace) {
            return !namespace.is_deleting();
        }
        let address = ObjectRef::cluster_scoped(NAMESPACE, namespace);
        !self.uses.contains_key(&address.to_string())
    }

    /// Gives an object a new version and nothing else, as a change to a field that nobody reads would.
    pub(in crate::simulation) fn touch(&mut self, author: &Arc<str>, address: &ObjectRef) {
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

    pub(super) fn store(&mut self, author: &Arc<str>, pinned: Pinned, json: Value) -> Object {
        let object = self.next_version(pinned, json);
        self.record(author, object.clone(), false);
        object
    }

    pub(super) fn remove(&mut self, author: &Arc<str>, object: &Object) -> Object {
        let last = self.next_version(object.pinned().clone(), Value::clone(object));
        self.owners.remove(object.uid());
        self.object_owners.remove(object.uid());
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
