//! Admission webhooks as functions from a request to a response.
//!
//! `workload-kube` serves a [`Webhook`] over HTTPS and generates its registration from its [`Route`].
//!
//! ```
//! use k8s_openapi::api::core::v1::ConfigMap;
//! use workload_core::admission::{FieldError, Operation, Request, Response, Route, Webhook};
//! use workload_core::object::ApiResource;
//! use workload_core::reconcile::{ReadError, Reader, async_trait};
//!
//! struct NoEmptyMaps;
//!
//! #[async_trait]
//! impl Webhook for NoEmptyMaps {
//!     fn route(&self) -> Route {
//!         Route::validating(ApiResource::of::<ConfigMap>(), [Operation::Create])
//!     }
//!
//!     async fn review(&self, request: &Request, _: &Reader<'_>) -> Result<Response, ReadError> {
//!         let map: ConfigMap = request.object()?;
//!         Ok(Response::validated(map.data.is_none().then(|| FieldError::required("data", "add an entry"))))
//!     }
//! }
//!
//! assert_eq!(NoEmptyMaps.route().path, "/validate--v1-configmap");
//! ```

// kube-core's admission types are not used. Its request decodes both objects in full, as one type
// and whether or not a webhook reads them, where ours keeps their text until a view is asked for.

mod narrow;
mod request;
mod response;
mod route;

use async_trait::async_trait;

pub(crate) use narrow::Keep;
pub use request::{Operation, Request};
pub use response::{FieldError, FieldErrorKind, Response};
pub use route::{Phase, Route};

use crate::reconcile::{Declaration, ReadError, Reader};

/// Changes or judges objects before the API server stores them.
#[async_trait]
pub trait Webhook: Send + Sync + 'static {
    /// Which requests it is asked about.
    fn route(&self) -> Route;

    /// The caches and permissions that [`review`](Self::review) needs. Triggers are ignored.
    fn declare(&self) -> Declaration {
        Declaration::new(self.route().path)
    }

    /// Answers one request. It must have no side effects.
    ///
    /// # Errors
    ///
    /// If a read fails or the object does not decode. The request is then denied.
    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError>;
}
