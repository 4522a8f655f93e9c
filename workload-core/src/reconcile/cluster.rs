use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;

use super::{AccessQuery, ApiError, Event, Selector, ServedKind, Write};
use crate::object::{Gvk, ObjectRef};

/// The API server and the clock, as a [`Driver`](super::driver::Driver) needs them.
///
/// Each request fails with an [`ApiError`] whose kind says why.
#[async_trait]
pub trait Cluster: Send + Sync {
    /// The time.
    fn now(&self) -> Timestamp;

    /// Reads one object.
    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError>;

    /// Reads the selected objects of a namespace, or of all if it is empty.
    async fn list(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Box<RawValue>>, ApiError>;

    /// Finds out how a kind is served.
    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError>;

    /// Asks the authorizer.
    async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError>;

    /// Sends [`Write::body`] and returns the JSON of the answer, of which only `metadata` is read.
    async fn write(&self, write: &Write) -> Result<String, ApiError>;

    /// Records an event for the reconciler named `reporter`, without waiting for it.
    fn record(&self, reporter: &str, event: Event);
}
