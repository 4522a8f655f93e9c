use std::fmt;
use std::ops::Deref;

use k8s_openapi::api::authentication::v1::UserInfo;
use k8s_openapi::jiff::Timestamp;

use super::driver::Cluster;
use super::{ApiErrorKind, Cache, FailedWrite, Observed, ReadError, Selector, Verb, View, watch};
use crate::object::{ApiResource, Gvk, ObjectRef};

/// How reconcilers and webhooks read the cluster.
///
/// It dereferences to the [`Cache`], whose reads are free and may be a little old. Its own methods
/// ask the API server, and need a declared [`Permission`](super::Permission).
pub struct Reader<'a> {
    pub(super) cache: &'a Cache,
    pub(super) cluster: &'a dyn Cluster,
    pub(super) failed_write: Option<&'a FailedWrite>,
    pub(super) confirming: bool,
}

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

impl Reader<'_> {
    /// The write that ended this key's previous pass, if one did. It is forgotten after the next
    /// decision and on a restart, so record in a status whatever must last.
    pub fn failed_write(&self) -> Option<&FailedWrite> {
        self.failed_write
    }

    /// Whether this observation is to confirm a plan that was marked with
    /// [`Plan::confirming_live`](super::Plan::confirming_live). If so, read all that such a plan may
    /// rest on with [`get_live`](Self::get_live) or [`list_live`](Self::list_live); the cache's own
    /// methods still read the cache.
    pub fn is_confirming(&self) -> bool {
        self.confirming
    }

    /// The time, for sparing a live read that only matters once a deadline has passed. The decision
    /// is made a little later, so it has to check that the read was done.
    pub fn now(&self) -> Timestamp {
        self.cluster.now()
    }

    /// The object as it is now; `None` if it does not exist or its kind is not served.
    ///
    /// # Errors
    ///
    /// If the request fails or the object does not decode.
    pub async fn get_live<T: View>(
        &self,
        object: &ObjectRef,
    ) -> Result<Option<Observed<T>>, ReadError> {
        match self.cluster.get(object).await {
            Ok(json) => watch::decode(&object.gvk, json.get()).map(Some),
            Err(error)
                if matches!(
                    error.kind,
                    ApiErrorKind::NotFound | ApiErrorKind::KindNotServed
                ) =>
            {
                Ok(None)
            }
            Err(error) => Err(error.into()),
        }
    }

    /// The selected objects of a namespace, or of all if it is empty, as they are now. A kind that
    /// is not served has none.
    ///
    /// # Errors
    ///
    /// If the request fails or one of the objects does not decode.
    pub async fn list_live<T: View>(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Observed<T>>, ReadError> {
        if selector.to_query().is_err() {
            return Ok(Vec::new());
        }
        match self.cluster.list(gvk, namespace, selector).await {
            Ok(items) => items
                .iter()
                .map(|json| watch::decode(gvk, json.get()))
                .collect(),
            Err(error) if error.kind == ApiErrorKind::KindNotServed => Ok(Vec::new()),
            Err(error) => Err(error.into()),
        }
    }

    /// How the cluster serves a kind; `None` if it does not.
    ///
    /// # Errors
    ///
    /// If discovery fails.
    pub async fn discover(&self, gvk: &Gvk) -> Result<Option<ServedKind>, ReadError> {
        match self.cluster.discover(gvk).await {
            Err(error) if error.kind == ApiErrorKind::KindNotServed => Ok(None),
            served => Ok(Some(served?)),
        }
    }

    /// Asks the cluster's authorizer. It needs the right to create SubjectAccessReviews.
    ///
    /// # Errors
    ///
    /// If the request fails.
    pub async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ReadError> {
        Ok(self.cluster.is_allowed(query).await?)
    }
}

impl Deref for Reader<'_> {
    type Target = Cache;

    fn deref(&self) -> &Cache {
        self.cache
    }
}

impl fmt::Debug for Reader<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Reader")
            .field("failed_write", &self.failed_write)
            .field("confirming", &self.confirming)
            .finish_non_exhaustive()
    }
}
