use std::marker::PhantomData;
use std::time::Duration;

use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny};

use super::{Observed, Pinned, ReadError, Selector};
use crate::object::{ApiResource, Gvk, ObjectRef};

/// What is kept of an object: any type that decodes from its JSON.
///
/// A cache holds the view and nothing else, so a struct with just the fields that decisions read
/// saves memory, and cannot be broken by the others. Do not rely on `apiVersion` and `kind`, which
/// the API server leaves out of the items of some lists.
pub trait View: DeserializeOwned + Send + Sync + 'static {}

impl<T: DeserializeOwned + Send + Sync + 'static> View for T {}

/// The objects of one kind, cached as `T`. It is a description, and the handle for reading them.
///
/// Watches with the same resource, selector and view share one stream and one cache.
#[derive(Debug)]
pub struct Watch<T> {
    pub(super) resource: ApiResource,
    pub(super) selector: Selector,
    pub(super) optional: bool,
    pub(super) delay: Duration,
    view: PhantomData<fn() -> T>,
}

impl<T> Clone for Watch<T> {
    fn clone(&self) -> Self {
        Self {
            resource: self.resource.clone(),
            selector: self.selector.clone(),
            ..*self
        }
    }
}

impl<T: View> Watch<T> {
    /// Every object of a resource.
    pub fn new(resource: ApiResource) -> Self {
        Self {
            resource,
            selector: Selector::all(),
            optional: false,
            delay: Duration::ZERO,
            view: PhantomData,
        }
    }

    /// Every object of an API type.
    pub fn of() -> Self
    where
        T: k8s_openapi::Resource,
    {
        Self::new(ApiResource::of::<T>())
    }

    /// Only the objects that `selector` matches.
    #[must_use]
    pub fn selecting(self, selector: Selector) -> Self {
        Self { selector, ..self }
    }

    /// Reads as empty while the cluster does not serve the kind, instead of stopping the operator.
    #[must_use]
    pub fn optional(self) -> Self {
        Self {
            optional: true,
            ..self
        }
    }

    /// Holds back the passes that this watch triggers by up to `window`, so that a burst of events
    /// costs one pass.
    #[must_use]
    pub fn coalescing(self, window: Duration) -> Self {
        Self {
            delay: window,
            ..self
        }
    }

    /// What is watched.
    pub fn resource(&self) -> &ApiResource {
        &self.resource
    }
}

/// Finds cached objects by something other than their name.
#[derive(Debug)]
pub struct Index<T> {
    pub(super) name: &'static str,
    pub(super) values: fn(&Observed<T>) -> Vec<String>,
}

impl<T> Index<T> {
    /// An index that files each object under its `values`. Indexes of one view with the same name
    /// are taken to be the same.
    pub const fn new(name: &'static str, values: fn(&Observed<T>) -> Vec<String>) -> Self {
        Self { name, values }
    }

    /// The name.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// What `object` is filed under.
    pub fn values(&self, object: &Observed<T>) -> Vec<String> {
        (self.values)(object)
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
pub(super) fn identify(gvk: &Gvk, json: &str) -> Result<Observed<()>, ReadError> {
    let Header { metadata } =
        serde_json::from_str(json).map_err(|error| ReadError::Malformed(error.to_string()))?;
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
    identify(gvk, json)?.with_view(json)
}

impl Observed<()> {
    pub(super) fn with_view<T: View>(&self, json: &str) -> Result<Observed<T>, ReadError> {
        match serde_json::from_str(json) {
            Ok(view) => Ok(Observed {
                pinned: self.pinned.clone(),
                deleting: self.deleting,
                view,
            }),
            Err(error) => Err(ReadError::Undecodable {
                object: self.pinned.object.clone(),
                cause: error.to_string(),
            }),
        }
    }
}
