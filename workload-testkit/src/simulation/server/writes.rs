use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use k8s_openapi::jiff::SignedDuration;
use serde_json::{Value, json};
use workload_core::admission::Phase;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{ApiError, ApiErrorKind, Ownership, Pinned, Propagation, Write};

use super::{Server, rules};
use crate::json::time_of;
use crate::simulation::clock::stamp;
use crate::simulation::kinds::{NAMESPACE, POD};
use crate::simulation::object::{Object, slot};

pub(in crate::simulation) const FOREGROUND_DELETION: &str = "foregroundDeletion";
pub(in crate::simulation) const ORPHAN: &str = "orphan";
/// Keeps a deleted namespace until it is empty. A real one has it in `spec.finalizers`.
pub(in crate::simulation) const EMPTYING: &str = "kubernetes";

/// The API server cuts a `generateName` here, and adds five characters.
const LONGEST_PREFIX: usize = 58;

/// The metadata that no request sets.
const SERVER_FIELDS: [&str; 6] = [
    "creationTimestamp",
    "deletionGracePeriodSeconds",
    "deletionTimestamp",
    "generation",
    "resourceVersion",
    "uid",
];

/// One round of admission, given the stored object and the one that is to replace it.
pub(in crate::simulation) type Admit<'a> =
    dyn FnMut(&Server, Phase, &Gvk, Option<&Object>, &mut Value) -> Result<(), ApiError> + 'a;

impl Server {
    /// Performs a write, and returns what the API server answers.
    pub(in crate::simulation) fn write(
        &mut self,
        author: &Arc<str>,
        write: &Write,
        admit: &mut Admit<'_>,
    ) -> Result<Object, ApiError> {
        match write {
            Write::Create { object, .. } => {
                let mut object = object.clone();
                if let Some(fields) = object.as_object_mut() {
                    fields.remove("status");
                }
                self.create(author, object, admit)
            }
            Write::Apply {
                seen,
                manager,
                ownership,
                object,
                ..
            } => {
                let old = self.applied_to(&write.object(), seen.as_ref())?;
                self.apply(author, old, manager, *ownership, object, admit)
            }
            Write::Patch { target, patch, .. } => self.patch(author, target, patch, admit),
            Write::PatchStatus { target, status, .. } => self.patch_status(author, target, status),
            Write::ApplyStatus {
                target,
                manager,
                ownership,
                status,
                ..
            } => self.apply_status(author, target, manager, *ownership, status),
            Write::Delete {
                target,
                propagation,
                grace_seconds,
                ..
            } => {
                let policy =
                    (*propagation == Propagation::Foreground).then_some(FOREGROUND_DELETION);
                self.delete(author, target, policy, *grace_seconds)
            }
            _ => Err(rules::invalid(
                &write.object(),
                "the simulation does not model this write",
            )),
        }
    }

    /// Creates an object with whatever status it has, and its namespace if that is missing.
    pub(in crate::simulation) fn create(
        &mut self,
        author: &Arc<str>,
        mut json: Value,
        admit: &mut Admit<'_>,
    ) -> Result<Object, ApiError> {
        let gvk = Gvk::of_json(&json).ok_or_else(|| {
            ApiError::new(ApiErrorKind::Invalid, "apiVersion and kind are required")
        })?;
        self.discovery.check(&gvk)?;
        let text = |json: &Value, key| json["metadata"][key].as_str().unwrap_or("").to_owned();
        let namespace = text(&json, "namespace");
        if !namespace.is_empty() && !self.is_open(&namespace) {
            let message = format!("nothing can be created in the deleted namespace {namespace}");
            return Err(ApiError::new(ApiErrorKind::Forbidden, message));
        }
        if !namespace.is_empty() && self.get(&NAMESPACE, "", &namespace).is_none() {
            let implied =
                json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}});
            self.create(author, implied, admit)?;
        }
        rules::default(&gvk, &mut json);
        admit(self, Phase::Mutating, &gvk, None, &mut json)?;

        let mut address = ObjectRef::namespaced(gvk, namespace, text(&json, "name"));
        let mut prefix = text(&json, "generateName");
        if address.name.is_empty() && !prefix.is_empty() {
            let serial = self.count_use(format!("{address}{prefix}*"));
            prefix.truncate(prefix.floor_char_boundary(LONGEST_PREFIX));
            address.name = format!("{prefix}{serial:05}");
            *slot(&mut json, &["metadata", "name"]) = address.name.as_str().into();
        }
        restore_server_fields(&mut json, &Value::Null);
        rules::check_metadata(&address, None, &json)?;
        rules::check_kind(&address, None, &json)?;
        admit(self, Phase::Validating, &address.gvk, None, &mut json)?;
        if self.require(&address).is_ok() {
            let message = format!("{address} already exists");
            return Err(ApiError::new(ApiErrorKind::AlreadyExists, message));
        }

        let uid = self.new_uid(&address);
        *slot(&mut json, &["metadata", "uid"]) = uid.as_str().into();
        *slot(&mut json, &["metadata", "generation"]) = 1.into();
        *slot(&mut json, &["metadata", "creationTimestamp"]) = stamp(self.now);
        let pinned = Pinned::new(address, uid);
        rules::complete(&pinned, &mut json);
        Ok(self.store(author, pinned, json))
    }

    fn count_use(&mut self, name: String) -> u64 {
        let uses = self.uses.entry(name).or_default();
        *uses += 1;
        *uses
    }

    /// Derived from the address, so that names made from UIDs are the same in every schedule.
    fn new_uid(&mut self, address: &ObjectRef) -> String {
        let mut hasher = DefaultHasher::new();
        address.hash(&mut hasher);
        let (hash, serial) = (hasher.finish(), self.count_use(address.to_string()));
        let (high, middle, low) = (hash >> 32, (hash >> 16) & 0xffff, hash & 0xffff);
        format!("{high:08x}-{middle:04x}-{low:04x}-0000-{serial:012x}")
    }

    /// The stored object, if it meets the preconditions.
    fn pinned(&self, target: &Pinned) -> Result<Object, ApiError> {
        let stored = self.require(&target.object)?;
        let version = target.resource_version.as_ref();
        let problem = if stored.uid() != target.uid {
            "replaced"
        } else if version.is_some() && version != stored.pinned().resource_version.as_ref() {
            "changed"
        } else {
            return Ok(stored.clone());
        };
        let message = format!("{stored} has been {problem} since it was read");
        Err(ApiError::new(ApiErrorKind::Conflict, message))
    }

    /// A write to the status of a custom resource loses its metadata, and the UID with it.
    fn pinned_for_status(&self, target: &Pinned) -> Result<Object, ApiError> {
        if target.resource_version.is_none() && rules::is_custom(&target.object.gvk) {
            return self.require(&target.object).cloned();
        }
        self.pinned(target)
    }

    fn patch(
        &mut self,
        author: &Arc<str>,
        target: &Pinned,
        patch: &Value,
        admit: &mut Admit<'_>,
    ) -> Result<Object, ApiError> {
        let old = self.pinned(target)?;
        let mut json = Value::clone(&old);
        json_patch::merge(&mut json, patch);
        let new = self.update(author, old.clone(), json, admit)?;
        if let Some(owners) = self.object_owners.get_mut(old.uid()) {
            owners.patched(&old, &new);
        }
        Ok(new)
    }

    /// An apply conflicts with anything but what it saw, and that includes finding nothing.
    fn applied_to(
        &self,
        address: &ObjectRef,
        seen: Option<&Pinned>,
    ) -> Result<Option<Object>, ApiError> {
        match (seen, self.require(address)) {
            (None, Err(_)) => Ok(None),
            (Some(seen), Ok(_)) if seen.object == *address => self.pinned(seen).map(Some),
            _ => {
                let message = format!("{address} has come or gone since it was read");
                Err(ApiError::new(ApiErrorKind::Conflict, message))
            }
        }
    }

    fn apply(
        &mut self,
        author: &Arc<str>,
        old: Option<Object>,
        manager: &str,
        ownership: Ownership,
        applied: &Value,
        admit: &mut Admit<'_>,
    ) -> Result<Object, ApiError> {
        let mut applied = applied.clone();
        restore(&mut applied, &Value::Null, "status");
        let mut json = old.as_deref().cloned().unwrap_or_default();
        let known = old
            .as_ref()
            .and_then(|old| self.object_owners.get(old.uid()));
        let mut owners = known.cloned().unwrap_or_default();
        if known.is_none() {
            owners.patched(&Value::Null, &json);
        }
        let force = ownership == Ownership::Force;
        owners
            .apply(manager, force, &mut json, &applied)
            .map_err(|_| {
                let message = format!("another manager than {manager} owns a field that it sets");
                ApiError::new(ApiErrorKind::Conflict, message)
            })?;
        let new = match old {
            Some(old) => {
                rules::default(old.gvk(), &mut json);
                self.update(author, old, json, admit)?
            }
            None => self.create(author, json, admit)?,
        };
        self.object_owners.insert(new.uid().to_owned(), owners);
        Ok(new)
    }

    /// Replaces all of `old` but its status.
    fn update(
        &mut self,
        author: &Arc<str>,
        old: Object,
        mut json: Value,
        admit: &mut Admit<'_>,
    ) -> Result<Object, ApiError> {
        admit(self, Phase::Mutating, old.gvk(), Some(&old), &mut json)?;
        restore(&mut json, &old, "status");
        restore_server_fields(&mut json, &old["metadata"]);
        rules::check_metadata(&old.pinned().object, Some(&old), &json)?;
        rules::check_kind(&old.pinned().object, Some(&old), &json)?;
        rules::check_update(&old, &json)?;
        admit(self, Phase::Validating, old.gvk(), Some(&old), &mut json)?;

        let keys = [&*old, &json].map(|object| object.as_object().into_iter().flatten());
        let spec_changed = (keys.into_iter().flatten())
            .any(|(key, _)| key != "metadata" && key != "status" && old[key] != json[key]);
        if spec_changed {
            next_generation(&mut json);
        } else if old["metadata"] == json["metadata"] {
            return Ok(old);
        }
        let metadata = &json["metadata"];
        if metadata["deletionGracePeriodSeconds"] == 0 && metadata["finalizers"].is_null() {
            // The last finalizer is gone: the object is removed instead of updated.
            self.remove(author, &old);
            return Ok(Object::new(old.pinned().clone(), json));
        }
        Ok(self.store(author, old.pinned().clone(), json))
    }

    fn patch_status(
        &mut self,
        author: &Arc<str>,
        target: &Pinned,
        patch: &Value,
    ) -> Result<Object, ApiError> {
        let old = self.pinned_for_status(target)?;
        let mut json = Value::clone(&old);
        json_patch::merge(slot(&mut json, &["status"]), patch);
        if json["status"] == old["status"] || *patch == json!({}) {
            return Ok(old);
        }
        let owners = self.owners.entry(old.uid().to_owned()).or_default();
        owners.patched(&old["status"], &json["status"]);
        Ok(self.store(author, old.pinned().clone(), json))
    }

    fn apply_status(
        &mut self,
        author: &Arc<str>,
        target: &Pinned,
        manager: &str,
        ownership: Ownership,
        applied: &Value,
    ) -> Result<Object, ApiError> {
        let old = self.pinned_for_status(target)?;
        let mut json = Value::clone(&old);
        let stored_owners = self.owners.entry(old.uid().to_owned()).or_default();
        let mut owners = stored_owners.clone();
        let force = ownership == Ownership::Force;
        owners
            .apply(manager, force, slot(&mut json, &["status"]), applied)
            .map_err(|_| {
                let message = format!("another manager than {manager} owns a field of {old}");
                ApiError::new(ApiErrorKind::Conflict, message)
            })?;
        // A real server keeps ownership in the object, so a change of it alone is a new version.
        if json["status"] == old["status"] && owners == *stored_owners {
            return Ok(old);
        }
        *stored_owners = owners;
        Ok(self.store(author, old.pinned().clone(), json))
    }

    /// `policy` is the finalizer that tells the garbage collector what to do with the dependents.
    pub(in crate::simulation) fn delete(
        &mut self,
        author: &Arc<str>,
        target: &Pinned,
        policy: Option<&str>,
        grace_seconds: Option<u32>,
    ) -> Result<Object, ApiError> {
        let old = self.pinned(target)?;
        let asked = grace_seconds.map(i64::from);
        let running = old["metadata"]["deletionGracePeriodSeconds"].as_i64();
        let grace = match running {
            Some(running) if running > 0 && asked.is_none_or(|asked| asked >= running) => {
                return Ok(old);
            }
            Some(running) => asked.unwrap_or(0).min(running),
            None if *old.gvk() == POD => rules::grace_period(&old, asked),
            None => 0,
        };
        let others =
            (old.finalizers()).filter(|name| ![FOREGROUND_DELETION, ORPHAN].contains(name));
        let emptying = (*old.gvk() == NAMESPACE && !old.is_deleting()).then_some(EMPTYING);
        let finalizers: Vec<&str> = others.chain(policy).chain(emptying).collect();
        if grace == 0 && finalizers.is_empty() {
            return Ok(self.remove(author, &old));
        }

        let mut json = Value::clone(&old);
        let since = time_of(&old["metadata"]["deletionTimestamp"]).unwrap_or(self.now);
        let extension = SignedDuration::from_secs(grace.saturating_sub(running.unwrap_or(0)));
        let deadline = since.checked_add(extension).unwrap_or(since);
        let metadata = json!({
            "deletionTimestamp": stamp(deadline),
            "deletionGracePeriodSeconds": grace,
            "finalizers": (!finalizers.is_empty()).then_some(finalizers),
        });
        json_patch::merge(slot(&mut json, &["metadata"]), &metadata);
        if !old.is_deleting() {
            next_generation(&mut json);
        } else if json["metadata"] == old["metadata"] {
            return Ok(old);
        }
        Ok(self.store(author, old.pinned().clone(), json))
    }
}

fn next_generation(json: &mut Value) {
    let generation = slot(json, &["metadata", "generation"]);
    *generation = generation.as_i64().unwrap_or(0).saturating_add(1).into();
}

/// Undoes a request's change to one field.
fn restore(object: &mut Value, stored: &Value, key: &str) {
    let Some(fields) = object.as_object_mut() else {
        return;
    };
    match stored.get(key) {
        Some(value) if fields.get(key) == Some(value) => None,
        Some(value) => fields.insert(key.to_owned(), value.clone()),
        None => fields.remove(key),
    };
}

/// Also drops the empty lists and maps of the metadata, as a real server does.
fn restore_server_fields(json: &mut Value, stored_metadata: &Value) {
    let metadata = slot(json, &["metadata"]);
    for key in SERVER_FIELDS {
        restore(metadata, stored_metadata, key);
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|_, value| match value {
            Value::Array(items) => !items.is_empty(),
            Value::Object(entries) => !entries.is_empty(),
            other => !other.is_null(),
        });
    }
}
