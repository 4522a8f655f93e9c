use std::fmt;
use std::ops::Deref;

use super::cluster::Cluster;
use super::observed::decode;
use super::{
    AccessQuery, ApiError, ApiErrorKind, Cache, FailedWrite, Observed, ReadError, Selector,
    ServedKind, View,
};
use crate::object::{Gvk, ObjectRef};

/// How reconcilers and webhooks read the cluster.
///
/// It dereferences to the [`Cache`], whose reads are free and may be stale. Its own methods
/// ask the API server, and need a declared [`Permission`](super::Permission).
pub struct Reader<'a> {
    pub(super) cache: &'a Cache,
    pub(super) cluster: &'a dyn Cluster,
    pub(super) failed_write: Option<&'a FailedWrite>,
    pub(super) confirming: bool,
}

impl<'a> Reader<'a> {
    pub(super) fn new(cache: &'a Cache, cluster: &'a dyn Cluster) -> Self {
        Self {
            cache,
            cluster,
            failed_write: None,
            confirming: false,
        }
    }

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
            Ok(json) => decode(&object.gvk, json.get()).map(Some),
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
    /// If the selector is malformed, the request fails or one of the objects does not decode.
    pub async fn list_live<T: View>(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Observed<T>>, ReadError> {
        // Such as a selector for the pods of an owner whose name is too long for a label.
        if selector.needs_an_impossible_value() {
            return Ok(Vec::new());
        }
        if let Err(error) = selector.to_query() {
            let message = format!("cannot list {gvk} by that selector: {error}");
            let refusal = ApiError::new(ApiErrorKind::Invalid, message).caused_by(error);
            return Err(refusal.into());
        }
        match self.cluster.list(gvk, namespace, selector).await {
            Ok(items) => items.iter().map(|json| decode(gvk, json.get())).collect(),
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

    /// Asks the cluster's authorizer. It needs permission to create SubjectAccessReviews.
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
