//! The real API server behind the driver's [`Cluster`] trait.

mod connection;
mod failure;
mod request;
pub(super) mod retry;
mod status;
mod term;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use workload_core::object::{ApiResource, Gvk, ObjectRef, null_as_default};
use workload_core::reconcile::driver::Cluster;
use workload_core::reconcile::{AccessQuery, ApiError, Event, Scope, Selector, ServedKind, Write};

pub(super) use connection::{ApiServer, DEFAULT_TIMEOUT, call_within};
pub(super) use failure::{classify, invalid};
pub(super) use term::Term;

/// Objects in one page of a list. A page is in memory several times over while it is read.
pub(super) const PAGE_SIZE: u32 = 200;

#[derive(Deserialize)]
struct Page {
    #[serde(default)]
    metadata: Continuation,
    #[serde(default, deserialize_with = "null_as_default")]
    items: Vec<Box<RawValue>>,
}

#[derive(Default, Deserialize)]
struct Continuation {
    r#continue: Option<String>,
}

#[async_trait]
impl Cluster for ApiServer {
    fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        let endpoint = self.endpoint(&object.gvk).await?;
        let request = endpoint
            .within(&object.namespace)
            .map_err(failure::impossible)?
            .get(&object.name, &GetParams::default())
            .map_err(failure::impossible)?;
        self.read(&object.gvk, request).await
    }

    async fn list(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Box<RawValue>>, ApiError> {
        let endpoint = self.endpoint(gvk).await?;
        let collection = match (namespace, &self.confined_to) {
            ("", None) => Ok(endpoint.everywhere()),
            ("", Some(only)) => endpoint.within(only),
            _ => endpoint.within(namespace),
        };
        // No object has a malformed namespace.
        let Ok(collection) = collection else {
            return Ok(Vec::new());
        };
        let labels = selector.to_query().map_err(failure::invalid)?;
        let mut params = ListParams::default().labels(&labels).limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let request = collection.list(&params).map_err(failure::invalid)?;
            let page: Page = self.read(gvk, request).await?;
            items.extend(page.items);
            params.continue_token = page.metadata.r#continue.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        let endpoint = self.endpoint(gvk).await?;
        let scope = if endpoint.namespaced {
            Scope::Namespaced
        } else {
            Scope::Cluster
        };
        let resource = ApiResource::new(gvk.clone(), endpoint.plural);
        Ok(ServedKind::new(resource, scope))
    }

    async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        let (user, gvk) = (&query.user, query.resource.gvk());
        let spec = json!({
            "user": user.username,
            "uid": user.uid,
            "groups": user.groups,
            "extra": user.extra,
            "resourceAttributes": {
                "namespace": query.namespace,
                "verb": query.verb.as_str(),
                "group": gvk.group(),
                "version": gvk.version(),
                "resource": query.resource.plural(),
            },
        });
        self.review("SubjectAccessReview", spec).await
    }

    async fn write(&self, write: &Write) -> Result<String, ApiError> {
        let object = write.object();
        let endpoint = self.endpoint(&object.gvk).await?;
        let collection = endpoint
            .within(&object.namespace)
            .map_err(failure::invalid)?;
        if status::needs_version(write) {
            return self
                .write_at_current_version(write.clone(), &collection)
                .await;
        }
        self.write_once(write, &object, &collection).await
    }

    fn record(&self, reporter: &str, event: Event) {
        self.recorder.record(reporter, event);
    }
}
