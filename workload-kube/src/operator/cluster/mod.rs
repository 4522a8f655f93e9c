//! The real API server behind the driver's [`Cluster`] trait.

mod failure;
mod request;
mod status;

use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kube::core::Request;
use kube::core::params::{GetParams, ListParams};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tokio::time::timeout;
use workload_core::object::{ApiResource, Gvk, ObjectRef, null_as_default};
use workload_core::reconcile::driver::Cluster;
use workload_core::reconcile::{
    AccessQuery, ApiError, ApiErrorKind, Event, Scope, Selector, ServedKind, Write,
};

pub(super) use failure::classify;

use super::election::Term;
use super::events::Recorder;
use crate::discovery::{Discovery, Endpoint};

/// Objects in one page of a list. A page is in memory several times over while it is read.
pub(super) const PAGE_SIZE: u32 = 200;

#[derive(Clone)]
pub(super) struct ApiServer {
    pub(super) client: kube::Client,
    pub(super) discovery: Discovery,
    pub(super) timeout: Duration,
    recorder: Recorder,
    /// `None` without leader election, and for what any replica may do.
    pub(super) term: Option<Term>,
}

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

pub(super) async fn call_within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, ApiError> {
    match timeout(limit, call).await {
        Ok(answer) => answer.map_err(|error| classify(&error)),
        Err(_) => Err(failure::timed_out(limit)),
    }
}

impl ApiServer {
    pub(super) fn new(client: kube::Client, timeout: Duration, recorder: Recorder) -> Self {
        Self {
            discovery: Discovery::new(client.clone()),
            client,
            timeout,
            recorder,
            term: None,
        }
    }

    /// Refuses writes after `term`. A timer would not do: a process that was paused may resume in
    /// the middle of a pass.
    pub(super) fn during(&self, term: Term) -> Self {
        Self {
            term: Some(term),
            ..self.clone()
        }
    }

    /// Runs one call of the client under the deadline.
    pub(super) async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, ApiError> {
        call_within(self.timeout, call).await
    }

    pub(super) async fn endpoint(&self, gvk: &Gvk) -> Result<Endpoint, ApiError> {
        let found = self.call(self.discovery.resolve(gvk)).await?;
        found.ok_or_else(|| {
            let message = format!("the cluster does not serve {gvk}");
            ApiError::new(ApiErrorKind::KindNotServed, message)
        })
    }

    /// Creates a `kind` of access review, and returns its verdict.
    pub(super) async fn review(&self, kind: &str, spec: Value) -> Result<bool, ApiError> {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
        let request = request::create(&Request::new(path), &review).map_err(failure::invalid)?;
        let answer: Value = self.call(self.client.request(request)).await?;
        Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }

    async fn write_once(
        &self,
        write: &Write,
        object: &ObjectRef,
        collection: &Request,
    ) -> Result<String, ApiError> {
        let request = request::of(write, collection, &object.name).map_err(failure::invalid)?;
        if self.term.as_ref().is_some_and(Term::has_ended) {
            let message = "this replica no longer holds the lease";
            return Err(ApiError::new(ApiErrorKind::Unavailable, message));
        }
        self.send(&object.gvk, request).await
    }

    async fn send(&self, gvk: &Gvk, request: http::Request<Vec<u8>>) -> Result<String, ApiError> {
        let answer = self.call(self.client.request_text(request)).await;
        answer.inspect_err(|error| {
            if error.kind == ApiErrorKind::KindNotServed {
                self.discovery.forget(gvk);
            }
        })
    }

    async fn read<T: DeserializeOwned>(
        &self,
        gvk: &Gvk,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, ApiError> {
        serde_json::from_str(&self.send(gvk, request).await?).map_err(failure::unreadable)
    }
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
        let collection = match namespace {
            "" => Ok(endpoint.everywhere()),
            _ => endpoint.within(namespace),
        };
        // No object has a malformed namespace or label.
        let (Ok(collection), Ok(labels)) = (collection, selector.to_query()) else {
            return Ok(Vec::new());
        };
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

#[cfg(test)]
mod tests {
    use kube::client::Body;
    use tokio::time::Instant;

    use super::*;
    use crate::operator::events;

    #[tokio::test(start_paused = true)]
    async fn no_write_is_sent_once_the_term_has_ended() {
        let (service, mut server) = tower_test::mock::pair::<_, http::Response<Body>>();
        let (client, limit) = (kube::Client::new(service, "a"), Duration::from_secs(1));
        let term = Term::new(Instant::now() + limit, Duration::ZERO);
        let cluster = ApiServer::new(client, limit, events::channel().0).during(term);
        let write = Write::create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}}));
        let (object, pods) = (write.object(), Request::new("/pods"));
        let send = || cluster.write_once(&write, &object, &pods);

        // The term ends while this one waits for its answer.
        let (_, first) = tokio::join!(send(), server.next_request());
        assert!(first.is_some());
        let (refused, second) = tokio::join!(send(), timeout(limit, server.next_request()));
        assert!(refused.unwrap_err().message.contains("lease"));
        assert!(second.is_err());
    }
}
