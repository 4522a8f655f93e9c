use std::fmt;
use std::ops::Deref;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde_json::Value;

use super::{ReadError, View, watch};
use crate::object::{Gvk, ObjectRef};

/// A unit of work for a reconciler. It often names an object, but need not: a deleted job and a
/// group of pods have keys too.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    tag: &'static str,
    namespace: String,
    name: String,
}

impl Key {
    /// A key with this namespace, which may be empty, and name.
    pub fn new(namespace: impl Into<String>, name: impl Into<String>) -> Self {
        Self {
            tag: "",
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// Sets this key apart from others with the same name, as a pod group's is from a pod's.
    #[must_use]
    pub fn tagged(self, tag: &'static str) -> Self {
        Self { tag, ..self }
    }

    /// The tag; empty by default.
    pub fn tag(&self) -> &'static str {
        self.tag
    }

    /// The namespace.
    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.name
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut prefixes = [self.tag, &self.namespace]
            .into_iter()
            .filter(|part| !part.is_empty());
        prefixes.try_for_each(|part| write!(f, "{part}/"))?;
        f.write_str(&self.name)
    }
}

/// One object as it was seen. A write to it fails if it has since been replaced or changed.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Pinned {
    /// Its address.
    pub object: ObjectRef,
    /// Its UID.
    pub uid: String,
    /// Its version, or `None` if any will do.
    pub resource_version: Option<String>,
}

impl Pinned {
    /// Any version of the object with this UID.
    pub fn new(object: ObjectRef, uid: impl Into<String>) -> Self {
        Self {
            object,
            uid: uid.into(),
            resource_version: None,
        }
    }

    /// The same object in any version, for writes that are right whatever else has changed.
    ///
    /// The API server does not check the UID of a write to the status of a custom resource, so
    /// without a version such a write also reaches a new object of the same name.
    #[must_use]
    pub fn any_version(&self) -> Self {
        Self::new(self.object.clone(), &self.uid)
    }

    /// A reference that makes this object one of several owners of another.
    pub fn owner_reference(&self) -> OwnerReference {
        OwnerReference {
            api_version: self.object.gvk.api_version().to_owned(),
            kind: self.object.gvk.kind().to_owned(),
            name: self.object.name.clone(),
            uid: self.uid.clone(),
            ..OwnerReference::default()
        }
    }

    /// A reference that makes this object the controller of another.
    pub fn controller_reference(&self) -> OwnerReference {
        OwnerReference {
            controller: Some(true),
            block_owner_deletion: Some(true),
            ..self.owner_reference()
        }
    }
}

/// A [`View`] of an object, with the identity that writes to it need. It dereferences to the view.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed<T> {
    pub(super) pinned: Pinned,
    pub(super) deleting: bool,
    pub(super) view: T,
}

impl<T: View> Observed<T> {
    /// Decodes a whole object as a cache would. Tests of `decide` build snapshots with it.
    ///
    /// # Errors
    ///
    /// If the object has no kind or name, or does not decode as `T`.
    pub fn from_json(object: &Value) -> Result<Self, ReadError> {
        let gvk = Gvk::of_json(object)
            .ok_or_else(|| ReadError::Malformed("no apiVersion and kind".to_owned()))?;
        watch::decode(&gvk, &object.to_string())
    }
}

impl<T> Observed<T> {
    /// The identity and version that were seen.
    pub fn pinned(&self) -> &Pinned {
        &self.pinned
    }

    /// The namespace; empty for a cluster-scoped object.
    pub fn namespace(&self) -> &str {
        &self.pinned.object.namespace
    }

    /// The name.
    pub fn name(&self) -> &str {
        &self.pinned.object.name
    }

    /// The UID.
    pub fn uid(&self) -> &str {
        &self.pinned.uid
    }

    /// Whether the object has a deletion timestamp.
    pub fn is_deleting(&self) -> bool {
        self.deleting
    }

    /// The key with the object's namespace and name.
    pub fn key(&self) -> Key {
        Key::new(self.namespace(), self.name())
    }
}

impl<T> Deref for Observed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.view
    }
}
