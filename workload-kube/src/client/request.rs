//! Single requests, and what their failures mean.

use std::time::Duration;

use kube::core::params::GetParams;
use kube::core::{Request, Status};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::Instant;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::Error;

use super::SessionClient;
use crate::discovery::Endpoint;

/// A request as kube builds it, which fails for a name that is empty or holds a `/`.
pub(super) type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// A request that did not succeed.
#[derive(Debug, thiserror::Error)]
pub(super) enum Failure {
    #[error("{} (HTTP {})", .0.message, .0.code)]
    Status(Box<Status>),
    #[error("no answer within {0:?}")]
    Silence(Duration),
    #[error(transparent)]
    Client(Box<kube::Error>),
}

impl From<kube::Error> for Failure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => Self::Status(status),
            other => Self::Client(Box::new(other)),
        }
    }
}

impl Failure {
    pub(super) fn code(&self) -> Option<u16> {
        match self {
            Self::Status(status) => Some(status.code),
            _ => None,
        }
    }

    /// Whether the same request may succeed later.
    pub(super) fn is_transient(&self) -> bool {
        use kube::Error::{HyperError, ReadEvents, Service};
        match self {
            Self::Status(status) => matches!(status.code, 408 | 410 | 429 | 500..),
            Self::Silence(_) => true,
            Self::Client(error) => matches!(**error, HyperError(_) | Service(_) | ReadEvents(_)),
        }
    }

    /// Whether this is a 404 for the named object, rather than for the path to it.
    pub(super) fn is_absence_of(&self, plural: &str, name: &str) -> bool {
        let Self::Status(status) = self else {
            return false;
        };
        let details = status.details.as_ref();
        status.code == 404 && details.is_some_and(|of| of.kind == plural && of.name == name)
    }

    /// `action` completes "cannot ...".
    pub(super) fn into_error(self, action: String) -> Error {
        match self {
            Self::Status(status) if matches!(status.code, 401 | 403) => Error::Denied {
                action,
                message: status.message,
            },
            Self::Client(source) => Error::Request { action, source },
            other => Error::Request {
                action,
                source: Box::new(other),
            },
        }
    }
}

/// One object, and the collection that it is in.
pub(super) struct Located {
    pub(super) object: ObjectRef,
    pub(super) plural: String,
    pub(super) collection: Request,
}

impl Located {
    pub(super) fn new(endpoint: Endpoint, object: &ObjectRef) -> Result<Self, Error> {
        let mut object = object.clone();
        if !endpoint.namespaced {
            object.namespace.clear();
        }
        Ok(Self {
            collection: within(&endpoint, &object.namespace)?,
            plural: endpoint.plural,
            object,
        })
    }

    pub(super) fn get(&self) -> Built {
        self.collection
            .get(&self.object.name, &GetParams::default())
    }
}

pub(super) fn within(endpoint: &Endpoint, namespace: &str) -> Result<Request, Error> {
    let invalid = |problem: &dyn ToString| Error::Setting {
        setting: "namespace",
        problem: problem.to_string(),
    };
    endpoint
        .within(namespace)
        .map_err(|problem| invalid(&problem))
}

impl SessionClient {
    /// kube has no read timeout, and retries some failures for minutes.
    pub(super) async fn in_time<T>(
        &self,
        call: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, Failure> {
        let answer = tokio::time::timeout(self.request_timeout, call).await;
        Ok(answer.map_err(|_| Failure::Silence(self.request_timeout))??)
    }

    pub(super) async fn send<T: DeserializeOwned>(&self, request: Built) -> Result<T, Failure> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.in_time(self.client.request(request)).await
    }

    /// Sends a request that does no harm if it arrives twice.
    pub(super) async fn insist<T: DeserializeOwned>(
        &self,
        request: impl Fn() -> Built,
    ) -> Result<T, Failure> {
        Retries::default().run(|| self.send(request())).await
    }

    pub(super) async fn locate(&self, object: &ObjectRef) -> Result<Located, Error> {
        match self.endpoint(&object.gvk).await? {
            Some(endpoint) => Located::new(endpoint, object),
            None => Err(Error::UnservedKind(object.gvk.clone())),
        }
    }

    pub(super) async fn endpoint(&self, gvk: &Gvk) -> Result<Option<Endpoint>, Error> {
        let resolve = || self.in_time(self.discovery.resolve(gvk));
        let found = Retries::default().run(resolve).await;
        found.map_err(|failure| failure.into_error(format!("look up {gvk}")))
    }

    pub(super) async fn find(&self, at: &Located) -> Result<Option<Value>, Error> {
        match self
            .insist(|| at.get())
            .await
            .map_err(|failure| self.error_of("read", at, failure))
        {
            Err(Error::NotFound(missing)) if missing == at.object => Ok(None),
            found => found.map(Some),
        }
    }

    /// The error for a failed request about one object.
    pub(super) fn error_of(&self, verb: &str, at: &Located, failure: Failure) -> Error {
        let object = at.object.clone();
        match failure {
            _ if failure.is_absence_of(&at.plural, &object.name) => Error::NotFound(object),
            _ if failure.is_absence_of("namespaces", &object.namespace) => {
                let namespace = Gvk::from_static("v1", "Namespace");
                Error::NotFound(ObjectRef::cluster_scoped(namespace, object.namespace))
            }
            Failure::Status(status) if status.code == 404 => {
                self.discovery.forget(&object.gvk);
                Error::UnservedKind(object.gvk)
            }
            Failure::Status(status) if status.code == 409 => Error::Contended(object),
            Failure::Status(status) if matches!(status.code, 400 | 422) => Error::Rejected {
                object: Box::new(object),
                message: status.message,
            },
            other => other.into_error(format!("{verb} {object}")),
        }
    }
}

/// How often one request is sent again. The pauses add up to about half a second.
const RETRIES: u32 = 5;

/// The retries of one request.
#[derive(Default)]
pub(super) struct Retries(u32);

impl Retries {
    pub(super) async fn run<T, F>(&mut self, call: impl Fn() -> F) -> Result<T, Failure>
    where
        F: Future<Output = Result<T, Failure>>,
    {
        let mut backoff = Backoff::default();
        loop {
            match call().await {
                // Silence has used up the time that a request may take.
                Err(failure @ (Failure::Status(_) | Failure::Client(_)))
                    if failure.is_transient() && self.0 < RETRIES =>
                {
                    tracing::debug!(%failure, "the request will be sent again");
                }
                answer => return answer,
            }
            self.0 += 1;
            backoff.pause().await;
        }
    }

    /// Whether a write may have taken effect although it was reported to have failed.
    pub(super) fn leave_doubt(&self) -> bool {
        self.0 > 0
    }
}

/// An API server that has just started refuses everybody until it has read its roles.
const WARM_UP: Duration = Duration::from_secs(15);

/// When the API server was last out of reach.
#[derive(Default)]
pub(super) struct Outage(Option<Instant>);

impl Outage {
    /// Whether the failure is that of a server which is down, or may be just back.
    pub(super) fn covers(&mut self, failure: &Failure) -> bool {
        if failure.code().is_some() {
            return self.0.is_some_and(|last| last.elapsed() < WARM_UP);
        }
        if failure.is_transient() {
            self.0 = Some(Instant::now());
        }
        failure.is_transient()
    }
}

/// Pauses that double from 25 ms to 2 s, with jitter.
#[derive(Default)]
pub(super) struct Backoff {
    pauses: u32,
}

impl Backoff {
    pub(super) async fn pause(&mut self) {
        let ceiling = (25_u64 << self.pauses.min(7)).min(2000);
        self.pauses = self.pauses.saturating_add(1);
        tokio::time::sleep(Duration::from_millis(fastrand::u64(ceiling / 2..=ceiling))).await;
    }
}

/// A field of an object's metadata; empty if it is absent.
pub(super) fn meta<'a>(object: &'a Value, field: &str) -> &'a str {
    object["metadata"][field].as_str().unwrap_or_default()
}
