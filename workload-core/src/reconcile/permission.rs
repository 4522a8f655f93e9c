use std::collections::BTreeSet;

use k8s_openapi::api::authentication::v1::UserInfo;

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
    /// Permission to do `verbs` to objects of `resource`.
    pub fn new(resource: &ApiResource, verbs: impl IntoIterator<Item = Verb>) -> Self {
        Self {
            resource: resource.clone(),
            subresource: None,
            verbs: verbs.into_iter().collect(),
        }
    }

    /// Permission to write the status of objects of `resource`, and to read it, as a write to
    /// [any version](super::Pinned::any_version) of a custom resource does first.
    pub fn status(resource: &ApiResource) -> Self {
        Self {
            subresource: Some("status"),
            ..Self::new(resource, [Verb::Get, Verb::Patch])
        }
    }

    /// Permission to make objects of `resource` the controllers of others.
    pub fn finalizers(resource: &ApiResource) -> Self {
        Self {
            subresource: Some("finalizers"),
            ..Self::new(resource, [Verb::Update])
        }
    }
}

/// The question of a SubjectAccessReview: may this user do that?
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct AccessQuery {
    /// Who.
    pub user: UserInfo,
    /// What.
    pub verb: Verb,
    /// To which resource.
    pub resource: ApiResource,
    /// Where; empty for the whole cluster.
    pub namespace: String,
}

impl AccessQuery {
    /// May `user` do `verb` to `resource` in `namespace`?
    pub fn new(
        user: UserInfo,
        verb: Verb,
        resource: ApiResource,
        namespace: impl Into<String>,
    ) -> Self {
        Self {
            user,
            verb,
            resource,
            namespace: namespace.into(),
        }
    }
}
