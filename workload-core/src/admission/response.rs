use std::fmt;

use k8s_openapi::ByteString;
use serde_json::{Value, json};

use crate::reconcile::ReadError;

/// A webhook's answer.
#[derive(Clone, Debug, Default, PartialEq)]
#[must_use]
#[non_exhaustive]
pub struct Response {
    /// The reasons to deny the request. With none, it is allowed.
    pub errors: Vec<FieldError>,
    /// The operations of a JSON patch to the object.
    pub patch: Vec<Value>,
    /// Remarks that the user is shown either way.
    pub warnings: Vec<String>,
}

impl Response {
    /// Allows the request as it is.
    pub fn allowed() -> Self {
        Self::default()
    }

    /// Allows the request if there are no `errors`, and otherwise denies it with all of them.
    pub fn validated(errors: impl IntoIterator<Item = FieldError>) -> Self {
        Self {
            errors: errors.into_iter().collect(),
            ..Self::default()
        }
    }

    /// Allows the request, with a patch that touches only what differs between the two objects.
    pub fn mutated(before: &Value, after: &Value) -> Self {
        let patch = json_patch::diff(before, after)
            .0
            .iter()
            .filter_map(|step| serde_json::to_value(step).ok())
            .collect();
        Self {
            patch,
            ..Self::default()
        }
    }

    /// Adds warnings.
    pub fn with_warnings(mut self, warnings: impl IntoIterator<Item = String>) -> Self {
        self.warnings.extend(warnings);
        self
    }

    /// Whether the request is allowed.
    pub fn is_allowed(&self) -> bool {
        self.errors.is_empty()
    }

    /// The `AdmissionReview` that answers the request with this `uid`.
    #[doc(hidden)]
    pub fn into_review(self, uid: &str) -> Value {
        let mut response = serde_json::Map::new();
        response.insert("uid".into(), uid.into());
        response.insert("allowed".into(), self.is_allowed().into());
        if !self.is_allowed() {
            let internal = self
                .errors
                .iter()
                .all(|error| error.kind == FieldErrorKind::Internal);
            let (code, reason) = if internal {
                (500, "InternalError")
            } else {
                (403, "Forbidden")
            };
            let message = self
                .errors
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join("; ");
            response.insert(
                "status".into(),
                json!({"code": code, "reason": reason, "message": message}),
            );
        } else if !self.patch.is_empty() {
            response.insert("patchType".into(), "JSONPatch".into());
            response.insert(
                "patch".into(),
                json!(ByteString(
                    Value::Array(self.patch).to_string().into_bytes()
                )),
            );
        }
        if !self.warnings.is_empty() {
            response.insert("warnings".into(), self.warnings.into());
        }
        json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response})
    }
}

/// Denies the request.
impl From<ReadError> for Response {
    fn from(error: ReadError) -> Self {
        Self::validated([match error {
            ReadError::Undecodable { .. } | ReadError::Unnamed { .. } | ReadError::Malformed(_) => {
                FieldError::invalid("", error)
            }
            _ => FieldError::internal("", error),
        }])
    }
}

/// What is wrong with one field.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FieldError {
    /// The field, such as `metadata.labels[app]`; empty for the whole object.
    pub field: String,
    /// The sort of fault.
    pub kind: FieldErrorKind,
    /// What is wrong, and how to fix it.
    pub message: String,
}

/// The sorts of [`FieldError`], as Kubernetes has them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldErrorKind {
    /// The value is malformed.
    Invalid,
    /// The field must be set.
    Required,
    /// The value is well-formed, but not allowed here.
    Forbidden,
    /// The field could not be checked.
    Internal,
}

impl FieldError {
    /// See [`FieldErrorKind::Invalid`].
    pub fn invalid(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            field: field.into(),
            kind: FieldErrorKind::Invalid,
            message: message.to_string(),
        }
    }

    /// See [`FieldErrorKind::Required`].
    pub fn required(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            kind: FieldErrorKind::Required,
            ..Self::invalid(field, message)
        }
    }

    /// See [`FieldErrorKind::Forbidden`].
    pub fn forbidden(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            kind: FieldErrorKind::Forbidden,
            ..Self::invalid(field, message)
        }
    }

    /// See [`FieldErrorKind::Internal`].
    pub fn internal(field: impl Into<String>, message: impl fmt::Display) -> Self {
        Self {
            kind: FieldErrorKind::Internal,
            ..Self::invalid(field, message)
        }
    }
}

impl fmt::Display for FieldError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            FieldErrorKind::Invalid => "Invalid value",
            FieldErrorKind::Required => "Required value",
            FieldErrorKind::Forbidden => "Forbidden",
            FieldErrorKind::Internal => "Internal error",
        };
        let separator = if self.field.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{kind}: {}", self.field, self.message)
    }
}

impl std::error::Error for FieldError {}
