//! What an inquiry and its client say to each other.

use serde_json::Value;

use crate::kinds::KnownKind;
use crate::object::{ApiResource, Gvk, ObjectRef};

/// One read that an [`Inquiry`](super::Inquiry) needs.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Lookup {
    /// The kind to read.
    pub gvk: Gvk,
    /// Its plural. Without one, the client has to ask the API server first.
    pub plural: Option<String>,
    /// Empty for all namespaces, and for a cluster-scoped kind.
    pub namespace: String,
    /// Which objects.
    pub target: Target,
}

/// The objects of a [`Lookup`]. A client may cut a long list short.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// The one with this name.
    Name(String),
    /// Those that match this label selector.
    Labels(String),
    /// Those that match this field selector.
    Fields(String),
    /// The items of the subresource `pendingworkloads` of the queue with this name.
    PendingWorkloads(String),
}

/// What a [`Lookup`] gave.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Answer {
    /// The objects that exist, which may be none.
    Found(Vec<Value>),
    /// The caller may not read them; with the API server's message.
    Denied(String),
    /// The cluster does not serve the kind.
    Unserved,
}

impl Lookup {
    pub(super) fn new(resource: &ApiResource, namespace: &str, target: Target) -> Self {
        Self {
            gvk: resource.gvk().clone(),
            plural: Some(resource.plural().to_owned()),
            namespace: namespace.to_owned(),
            target,
        }
    }

    pub(super) fn of(object: &ObjectRef) -> Self {
        let known = KnownKind::find(&object.gvk);
        Self {
            gvk: object.gvk.clone(),
            plural: known.map(|kind| kind.resource().plural().to_owned()),
            namespace: object.namespace.clone(),
            target: Target::Name(object.name.clone()),
        }
    }

    /// The most requests that it takes.
    pub(super) fn cost(&self) -> usize {
        1 + usize::from(self.plural.is_none())
    }
}
