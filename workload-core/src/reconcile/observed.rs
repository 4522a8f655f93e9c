use std::ops::Deref;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::{Value, json};

use super::{Key, Pinned, ReadError, SharedError};
use crate::object::{Gvk, ObjectRef};

/// What is kept of an object: any type that decodes from its JSON.
///
/// A cache holds the view and nothing else, so a struct with just the fields that decisions read
/// saves memory, and cannot be broken by the others. Do not rely on `apiVersion` and `kind`, which
/// the API server leaves out of the items of some lists.
pub trait View: DeserializeOwned + Send + Sync + 'static {}

impl<T: DeserializeOwned + Send + Sync + 'static> View for T {}

/// A [`View`] of an object, with the identity that writes to it need. It dereferences to the view.
#[derive(Clone, Debug, PartialEq)]
pub struct Observed<T> {
    pub(super) pinned: Pinned,
    pub(super) deleting: bool,
    pub(super) view: T,
}

impl<T: View> Observed<T> {
    /// Decodes a whole object as a cache would. Tests of `decide` build snapshots with it. An object
    /// without a UID is given one that is made of its kind, namespace and name.
    ///
    /// # Errors
    ///
    /// If the object has no kind or name, or does not decode as `T`.
    pub fn from_json(object: &Value) -> Result<Self, ReadError> {
        let address = ObjectRef::of_json(object).ok_or_else(|| {
            ReadError::Malformed("it needs an apiVersion, a kind and a metadata.name".to_owned())
        })?;
        let mut object = object.clone();
        if object["metadata"]["uid"].is_null() {
            let uid = [address.gvk.kind(), &address.namespace, &address.name].join("-");
            json_patch::merge(&mut object, &json!({"metadata": {"uid": uid}}));
        }
        decode(&address.gvk, &object.to_string())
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

    /// The same object in another view, which `decode` makes.
    pub(crate) fn decoded_as<U>(
        &self,
        decode: impl FnOnce() -> serde_json::Result<U>,
    ) -> Result<Observed<U>, ReadError> {
        // The API server takes an empty UID in a patch for no precondition at all.
        let view = if self.pinned.uid.is_empty() {
            Err(SharedError::new("it has no metadata.uid"))
        } else {
            decode().map_err(SharedError::new)
        };
        Ok(Observed {
            view: view.map_err(|cause| ReadError::Undecodable {
                object: self.pinned.object.clone(),
                cause,
            })?,
            pinned: self.pinned.clone(),
            deleting: self.deleting,
        })
    }
}

impl<T> Deref for Observed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.view
    }
}

#[derive(Deserialize)]
struct Header {
    metadata: Identity,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Identity {
    name: String,
    namespace: Option<String>,
    uid: Option<String>,
    resource_version: Option<String>,
    deletion_timestamp: Option<IgnoredAny>,
}

/// Reads what every object has, so that one whose view does not decode is still known by name.
/// A missing UID is empty here, and [`decoded_as`](Observed::decoded_as) refuses it.
pub(super) fn identify(gvk: &Gvk, json: &str) -> Result<Observed<()>, ReadError> {
    let Header { metadata } = serde_json::from_str(json).map_err(|error| ReadError::Unnamed {
        gvk: gvk.clone(),
        cause: SharedError::new(error),
    })?;
    let object = ObjectRef::namespaced(
        gvk.clone(),
        metadata.namespace.unwrap_or_default(),
        metadata.name,
    );
    let pinned = Pinned {
        object,
        uid: metadata.uid.unwrap_or_default(),
        resource_version: metadata.resource_version,
    };
    Ok(Observed {
        pinned,
        deleting: metadata.deletion_timestamp.is_some(),
        view: (),
    })
}

pub(super) fn decode<T: View>(gvk: &Gvk, json: &str) -> Result<Observed<T>, ReadError> {
    identify(gvk, json)?.decoded_as(|| serde_json::from_str(json))
}
