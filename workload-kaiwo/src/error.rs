//! The error for input that cannot become a workload.

use std::error::Error;
use std::fmt::Display;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde_json::Value;
use workload_core::names::NameRule;

/// A field whose value is malformed, or would give an object that its consumer refuses.
///
/// Two are equal if their field and problem are.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct InvalidSpec {
    /// The field, such as `spec.storage.data.storageSize`.
    pub field: String,
    /// What is wrong with it, and how to fix that.
    pub problem: String,
    cause: Option<Arc<dyn Error + Send + Sync>>,
}

impl InvalidSpec {
    /// `field` has this `problem`.
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self {
            field: field.to_string(),
            problem: problem.to_string(),
            cause: None,
        }
    }

    /// The value of `field` led to `cause`, which becomes the problem and the error's source.
    pub fn caused_by(field: impl Display, cause: impl Error + Send + Sync + 'static) -> Self {
        let described = Self::new(field, &cause);
        Self {
            cause: Some(Arc::new(cause)),
            ..described
        }
    }
}

impl Display for InvalidSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.field, self.problem)
    }
}

impl Error for InvalidSpec {
    fn source(&self) -> Option<&(dyn Error + 'static)> {
        Some(self.cause.as_deref()?)
    }
}

impl PartialEq for InvalidSpec {
    fn eq(&self, other: &Self) -> bool {
        self.field == other.field && self.problem == other.problem
    }
}

impl Eq for InvalidSpec {}

pub(crate) fn ensure(
    holds: bool,
    field: impl Display,
    problem: impl Display,
) -> Result<(), InvalidSpec> {
    if holds {
        Ok(())
    } else {
        Err(InvalidSpec::new(field, problem))
    }
}

pub(crate) fn check_name(
    rule: NameRule,
    text: &str,
    field: impl Display,
) -> Result<(), InvalidSpec> {
    rule.check(text)
        .map_err(|error| InvalidSpec::caused_by(field, error))
}

/// Decodes the value of `field`, which is empty for a whole object. Null counts as absent.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value, field: &str) -> Result<T, InvalidSpec> {
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| {
        let path = format!("{field}.{}", error.path());
        InvalidSpec::caused_by(path.trim_matches('.'), error.into_inner())
    })
}

/// Drops null fields, as the API server does before it applies defaults.
pub(crate) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key.clone(), without_nulls(value)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}
