//! Turns whatever went wrong with a request into an [`ApiError`].

use std::error::Error;
use std::time::Duration;

use kube::core::Status;
use workload_core::reconcile::{ApiError, ApiErrorKind};

pub(in crate::operator) fn classify(error: kube::Error) -> ApiError {
    if let kube::Error::Api(status) = error {
        return ApiError::new(kind_of(&status), &status.message).caused_by(*status);
    }
    // "Connection refused" is several causes down, and a log line shows only the message.
    let mut message = error.to_string();
    for cause in std::iter::successors(error.source(), |&cause| cause.source()) {
        let text = cause.to_string();
        if !message.contains(&text) {
            message = format!("{message}: {text}");
        }
    }
    ApiError::new(ApiErrorKind::Unavailable, message).caused_by(error)
}

fn kind_of(status: &Status) -> ApiErrorKind {
    let details = status.details.as_ref();
    let names_an_object = details.is_some_and(|details| !details.name.is_empty());
    // A patch states its UID as a field, so a replaced object shows as an attempt to change it.
    let is_replaced =
        details.is_some_and(|details| details.causes.iter().any(|c| c.field == "metadata.uid"));
    match status.code {
        404 if names_an_object => ApiErrorKind::NotFound,
        404 => ApiErrorKind::KindNotServed,
        409 if status.reason == "AlreadyExists" => ApiErrorKind::AlreadyExists,
        409 => ApiErrorKind::Conflict,
        422 if is_replaced => ApiErrorKind::Conflict,
        400 | 413 | 415 | 422 => ApiErrorKind::Invalid,
        401 | 403 => ApiErrorKind::Forbidden,
        _ => ApiErrorKind::Unavailable,
    }
}

pub(super) fn timed_out(limit: Duration) -> ApiError {
    ApiError::new(
        ApiErrorKind::Unavailable,
        format!("no answer within {limit:?}"),
    )
}

pub(super) fn unreadable(cause: serde_json::Error) -> ApiError {
    let message = format!("unreadable answer: {cause}");
    ApiError::new(ApiErrorKind::Unavailable, message).caused_by(cause)
}

/// A request that cannot be built.
pub(in crate::operator) fn invalid(cause: impl Error + Send + Sync + 'static) -> ApiError {
    ApiError::new(ApiErrorKind::Invalid, cause.to_string()).caused_by(cause)
}

/// A name that no object can have.
pub(super) fn impossible(cause: impl Error + Send + Sync + 'static) -> ApiError {
    ApiError::new(ApiErrorKind::NotFound, cause.to_string()).caused_by(cause)
}
