//! The error for input that cannot become a workload.

use std::fmt::Display;

use serde::de::DeserializeOwned;
use serde_json::Value;
use workload_core::names::NameRule;

/// A field whose value is malformed, or would give an object that its consumer refuses.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {problem}")]
#[non_exhaustive]
pub struct InvalidSpec {
    /// The field, such as `spec.storage.data.storageSize`.
    pub field: String,
    /// What is wrong with it, and the cure.
    pub problem: String,
}

impl InvalidSpec {
    /// `field` has this `problem`.
    pub fn new(field: impl Display, problem: impl Display) -> Self {
        Self {
            field: field.to_string(),
            problem: problem.to_string(),
        }
    }
}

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
        .map_err(|error| InvalidSpec::new(field, error))
}

/// Decodes the value of `field`, which is empty for a whole object. Null counts as absent.
pub(crate) fn decode<T: DeserializeOwned>(value: &Value, field: &str) -> Result<T, InvalidSpec> {
    serde_path_to_error::deserialize(without_nulls(value)).map_err(|error| {
        let path = format!("{field}.{}", error.path());
        InvalidSpec::new(path.trim_matches('.'), error.inner())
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
