use std::collections::BTreeSet;

use crate::object::ApiResource;

/// What may be done to a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Verb {
    /// Read one object.
    Get,
    /// Read many.
    List,
    /// Follow changes.
    Watch,
    /// Create an object.
    Create,
    /// Replace an object. Setting `blockOwnerDeletion` can need it on the owner's `finalizers`.
    Update,
    /// Patch or apply.
    Patch,
    /// Delete an object.
    Delete,
}

impl Verb {
    /// The verb as RBAC spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Get => "get",
            Self::List => "list",
            Self::Watch => "watch",
            Self::Create => "create",
            Self::Update => "update",
            Self::Patch => "patch",
            Self::Delete => "delete",
        }
    }
}

/// One rule of an RBAC role.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Permission {
    /// The resource.
    pub resource: ApiResource,
    /// The subresource, such as `status`; `None` for the objects themselves.
    pub subresource: Option<&'static str>,
    /// What may be done.
    pub verbs: BTreeSet<Verb>,
}

impl Permission {
    /// The right to do `verbs` to objects of `resource`.
    pub fn new(resource: &ApiResource, verbs: impl IntoIterator<Item = Verb>) -> Self {
        Self {
            resource: resource.clone(),
            subresource: None,
            verbs: verbs.into_iter().collect(),
        }
    }

    /// The right to write the status of objects of `resource`, and to read it, as a write to
    /// [any version](super::Pinned::any_version) of a custom resource does first.
    pub fn status(resource: &ApiResource) -> Self {
        Self {
            subresource: Some("status"),
            ..Self::new(resource, [Verb::Get, Verb::Patch])
        }
    }

    /// The right to make objects of `resource` the controllers of others.
    pub fn finalizers(resource: &ApiResource) -> Self {
        Self {
            subresource: Some("finalizers"),
            ..Self::new(resource, [Verb::Update])
        }
    }
}
