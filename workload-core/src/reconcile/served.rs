use crate::object::ApiResource;

/// How the cluster serves a kind.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ServedKind {
    /// The kind and its plural.
    pub resource: ApiResource,
    /// Whether its objects live in namespaces.
    pub scope: Scope,
}

impl ServedKind {
    /// `resource`, served with this scope.
    #[doc(hidden)]
    pub fn new(resource: ApiResource, scope: Scope) -> Self {
        Self { resource, scope }
    }
}

/// Whether the objects of a kind live in namespaces.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// They do.
    Namespaced,
    /// They do not.
    Cluster,
}
