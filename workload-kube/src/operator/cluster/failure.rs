//! Turns whatever went wrong with a request into an [`ApiError`].

use std::error::Error;
use std::fmt::Display;
use std::time::Duration;

use kube::core::Status;
use workload_core::reconcile::{ApiError, ApiErrorKind};

pub(in crate::operator) fn classify(error: &kube::Error) -> ApiError {
    if let kube::Error::Api(status) = error {
        return ApiError::new(kind_of(status), &status.message);
    }
    // "Connection refused" is several causes down.
    let causes = std::iter::successors(Some(error as &dyn Error), |&cause| cause.source());
    let message = match causes.skip(1).last() {
        Some(root) => format!("{error}: {root}"),
        None => error.to_string(),
    };
    ApiError::new(ApiErrorKind::Unavailable, message)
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

pub(super) fn unreadable(cause: impl Display) -> ApiError {
    ApiError::new(
        ApiErrorKind::Unavailable,
        format!("unreadable answer: {cause}"),
    )
}

/// A request that cannot be built.
pub(super) fn invalid(cause: impl Display) -> ApiError {
    ApiError::new(ApiErrorKind::Invalid, cause.to_string())
}

/// A name that no object can have.
pub(super) fn impossible(cause: impl Display) -> ApiError {
    ApiError::new(ApiErrorKind::NotFound, cause.to_string())
}
