use std::error::Error;

use k8s_openapi::jiff::Timestamp;

use super::{Event, Pinned, SharedError, Verb};
use crate::object::{ApiResource, Gvk, ObjectRef};

/// A request that the API server refused or did not answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
#[non_exhaustive]
pub struct ApiError {
    /// What went wrong, for deciding.
    pub kind: ApiErrorKind,
    /// What went wrong, for people.
    pub message: String,
    source: Option<SharedError>,
}

/// The ways in which a request fails.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ApiErrorKind {
    /// The object, or its namespace, does not exist.
    NotFound,
    /// The name is taken.
    AlreadyExists,
    /// The object has been changed or replaced since it was seen.
    Conflict,
    /// Validation refused the object (status 400, 413 or 422).
    Invalid,
    /// Authorization, a quota or a webhook refused the request (status 401 or 403).
    Forbidden,
    /// The server accepted a patch that [must change](super::Write::must_change) the object, and
    /// stored none of it.
    Discarded,
    /// The cluster does not serve the kind.
    KindNotServed,
    /// A server error, a timeout or a lost connection. A write may or may not have happened.
    Unavailable,
}

impl ApiError {
    /// An error of this kind.
    pub fn new(kind: ApiErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            source: None,
        }
    }

    /// Keeps the error that this one reports as its `source()`.
    #[must_use]
    pub fn caused_by(mut self, cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        self.source = Some(SharedError::new(cause));
        self
    }

    /// Whether it only means that the decision was made on a stale read.
    pub fn is_stale(&self) -> bool {
        matches!(
            self.kind,
            ApiErrorKind::NotFound | ApiErrorKind::AlreadyExists | ApiErrorKind::Conflict
        )
    }
}

/// A write of a plan that did not succeed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot {} {object}: {error}", verb.as_str())]
#[non_exhaustive]
pub struct FailedWrite {
    /// The object. For a creation with `generateName`, the name is empty.
    pub object: ObjectRef,
    /// What was tried.
    pub verb: Verb,
    /// Why it failed.
    #[source]
    pub error: ApiError,
    /// The object that was written to, or the controller of one that was to be created.
    pub(super) subject: Option<Box<Pinned>>,
}

impl FailedWrite {
    /// A failure to do `verb` to `object`.
    pub fn new(object: ObjectRef, verb: Verb, error: ApiError) -> Self {
        Self {
            object,
            verb,
            error,
            subject: None,
        }
    }

    /// A Warning on `object` with the API server's answer. Its reason is `FailedCreate`,
    /// `FailedDelete` or `FailedUpdate`.
    pub fn warning_on(&self, object: &Pinned) -> Event {
        let reason = match self.verb {
            Verb::Create => "FailedCreate",
            Verb::Delete => "FailedDelete",
            _ => "FailedUpdate",
        };
        Event::warning(object, reason, self.to_string())
    }
}

/// A read that gave no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ReadError {
    /// A live read failed.
    #[error(transparent)]
    Api(#[from] ApiError),
    /// The object exists but does not decode as the view.
    #[error("{object} does not decode: {cause}")]
    Undecodable {
        /// The object.
        object: ObjectRef,
        /// What the decoder said.
        #[source]
        cause: SharedError,
    },
    /// The API server sent an object whose name or other metadata cannot be read.
    #[error("the metadata of a {gvk} does not decode: {cause}")]
    Unnamed {
        /// Its kind.
        gvk: Gvk,
        /// What the decoder said.
        #[source]
        cause: SharedError,
    },
    /// The JSON is not a Kubernetes object.
    #[error("not a Kubernetes object: {0}")]
    Malformed(String),
    /// The watch or index that was read is missing from the declaration.
    #[error("a watch or index of {0} is read but not declared; add it to the Declaration")]
    Undeclared(ApiResource),
}

/// Why a reconciler could not decide. It reads as its cause does, which is also its `source()`.
#[derive(Debug, thiserror::Error)]
#[error("{cause}")]
pub struct ReconcileError {
    #[source]
    cause: Box<dyn Error + Send + Sync>,
    retried: bool,
    warning: Option<Box<Event>>,
    wake_at: Option<Timestamp>,
}

impl ReconcileError {
    /// A failure that may pass by itself. The key is retried with back-off.
    pub fn transient(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            cause: cause.into(),
            retried: true,
            warning: None,
            wake_at: None,
        }
    }

    /// A failure that only a change to a watched object can fix. The key is not retried.
    pub fn permanent(cause: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self {
            retried: false,
            ..Self::transient(cause)
        }
    }

    /// Also tells the user, through a Warning event on `object`.
    #[must_use]
    pub fn reported_on(self, object: &Pinned, reason: &str) -> Self {
        Self {
            warning: Some(Box::new(Event::warning(
                object,
                reason,
                self.cause.to_string(),
            ))),
            ..self
        }
    }

    /// Also reconciles the key no later than `time`, as [`Plan::waking_at`](super::Plan::waking_at) does.
    #[must_use]
    pub fn waking_at(mut self, time: Timestamp) -> Self {
        self.wake_at = self.wake_at.into_iter().chain([time]).min();
        self
    }

    /// When the key is reconciled again, whether or not it is retried.
    pub fn wake_at(&self) -> Option<Timestamp> {
        self.wake_at
    }

    /// Whether the key is retried.
    pub fn is_transient(&self) -> bool {
        self.retried
    }

    /// The underlying error, for downcasting.
    pub fn cause(&self) -> &(dyn Error + Send + Sync + 'static) {
        &*self.cause
    }

    /// The event that tells the user, if there is one.
    pub fn warning(&self) -> Option<&Event> {
        self.warning.as_deref()
    }
}
