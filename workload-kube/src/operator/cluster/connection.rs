//! Sends requests to the API server, each under a deadline.

use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use kube::core::Request;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::time::timeout;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{ApiError, ApiErrorKind, Write};

use super::{Term, failure, request, retry};
use crate::discovery::{Discovery, Endpoint};
use crate::operator::events::Recorder;

pub(in crate::operator) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);

#[derive(Clone)]
pub(in crate::operator) struct ApiServer {
    pub(in crate::operator) client: kube::Client,
    pub(in crate::operator) discovery: Discovery,
    pub(in crate::operator) timeout: Duration,
    pub(super) recorder: Recorder,
    /// `None` without leader election, and for what any replica may do.
    pub(in crate::operator) term: Option<Term>,
    /// Where a list of all namespaces is made instead, as it is for the cache.
    pub(in crate::operator) confined_to: Option<String>,
}

pub(in crate::operator) async fn call_within<T>(
    limit: Duration,
    call: impl Future<Output = Result<T, kube::Error>>,
) -> Result<T, ApiError> {
    match timeout(limit, call).await {
        Ok(answer) => answer.map_err(failure::classify),
        Err(_) => Err(failure::timed_out(limit)),
    }
}

impl ApiServer {
    pub(in crate::operator) fn new(
        client: kube::Client,
        timeout: Duration,
        recorder: Recorder,
    ) -> Self {
        Self {
            discovery: Discovery::new(client.clone()),
            client,
            timeout,
            recorder,
            term: None,
            confined_to: None,
        }
    }

    /// Repeats requests that fail. Not for writes.
    pub(in crate::operator) fn retrying(&self) -> Self {
        Self::new(
            retry::client(&self.client),
            self.timeout,
            self.recorder.clone(),
        )
    }

    /// Refuses writes after `term`. A timer would not do: a process that was paused may resume in
    /// the middle of a pass.
    pub(in crate::operator) fn during(&self, term: Term) -> Self {
        Self {
            term: Some(term),
            ..self.clone()
        }
    }

    /// Runs one call of the client under the deadline.
    pub(in crate::operator) async fn call<T>(
        &self,
        call: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, ApiError> {
        call_within(self.timeout, call).await
    }

    pub(in crate::operator) async fn endpoint(&self, gvk: &Gvk) -> Result<Endpoint, ApiError> {
        let found = self.call(self.discovery.resolve(gvk)).await?;
        found.ok_or_else(|| {
            let message = format!("the cluster does not serve {gvk}");
            ApiError::new(ApiErrorKind::KindNotServed, message)
        })
    }

    /// Creates a `kind` of access review, and returns its verdict.
    pub(in crate::operator) async fn review(
        &self,
        kind: &str,
        spec: Value,
    ) -> Result<bool, ApiError> {
        let review = json!({"apiVersion": "authorization.k8s.io/v1", "kind": kind, "spec": spec});
        let path = format!("/apis/authorization.k8s.io/v1/{}s", kind.to_lowercase());
        let request = request::create(&Request::new(path), &review).map_err(failure::invalid)?;
        let answer: Value = self.call(self.client.request(request)).await?;
        Ok(answer.pointer("/status/allowed") == Some(&Value::Bool(true)))
    }

    pub(super) async fn write_once(
        &self,
        write: &Write,
        object: &ObjectRef,
        collection: &Request,
    ) -> Result<String, ApiError> {
        let request = request::of(write, collection, &object.name).map_err(failure::invalid)?;
        // Checked at every step, since kube's client sends the request again after a 429 or a 503.
        let mut answer = pin!(self.send(&object.gvk, request));
        poll_fn(|context| {
            if self.term.as_ref().is_some_and(Term::has_ended) {
                let message = "this replica no longer holds the lease";
                return Poll::Ready(Err(ApiError::new(ApiErrorKind::Unavailable, message)));
            }
            answer.as_mut().poll(context)
        })
        .await
    }

    async fn send(&self, gvk: &Gvk, request: http::Request<Vec<u8>>) -> Result<String, ApiError> {
        let answer = self.call(self.client.request_text(request)).await;
        answer.inspect_err(|error| {
            if error.kind == ApiErrorKind::KindNotServed {
                self.discovery.forget(gvk);
            }
        })
    }

    pub(super) async fn read<T: DeserializeOwned>(
        &self,
        gvk: &Gvk,
        request: http::Request<Vec<u8>>,
    ) -> Result<T, ApiError> {
        serde_json::from_str(&self.send(gvk, request).await?).map_err(failure::unreadable)
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;
    use std::sync::atomic::{AtomicUsize, Ordering};

    use kube::client::Body;
    use kube::client::retry::RetryPolicy;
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

    #[tokio::test(start_paused = true)]
    async fn the_client_repeats_no_write_once_the_term_has_ended() {
        let sent = Arc::new(AtomicUsize::new(0));
        let counter = sent.clone();
        let busy = tower::service_fn(move |_| {
            counter.fetch_add(1, Ordering::SeqCst);
            let answer = http::Response::builder()
                .status(429)
                .header("Retry-After", "2");
            std::future::ready(answer.body(Body::empty()).map_err(tower::BoxError::from))
        });
        let retrying = tower::retry::Retry::new(RetryPolicy::server_retry(), busy);
        let term = Term::new(Instant::now() + Duration::from_secs(3), Duration::ZERO);
        let client = kube::Client::new(retrying, "a");
        let cluster = ApiServer::new(client, DEFAULT_TIMEOUT, events::channel().0).during(term);
        let write = Write::create(json!({"apiVersion": "v1", "kind": "Pod", "metadata": {}}));

        let (object, pods) = (write.object(), Request::new("/pods"));
        let refused = cluster.write_once(&write, &object, &pods).await;
        assert_eq!(sent.load(Ordering::SeqCst), 2);
        assert!(refused.unwrap_err().message.contains("lease"));
    }
}
