//! Rewriting MCAD's [`v1beta1`] AppWrappers as [`v1beta2`] ones, with every loss spelled out.
//!
//! It needs no cluster and goes one way. What changes for one wrapper is in its [`Warning`]s, and
//! what changes for all is in [`GeneralChange::ALL`].
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::migrate::{Options, Warning, migrate};
//! use workload_appwrapper::v1beta1::{AppWrapper, GenericItem};
//!
//! let pod = json!({
//!     "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "main"},
//!     "spec": {"containers": [{"name": "main", "image": "trainer:1"}]},
//! });
//! let old = AppWrapper::new("train", [GenericItem::new(pod)]);
//! let migration = migrate(&old, &Options::new().queue("team-a"))?;
//! assert_eq!(migration.wrapper.expected_pods()?, 1);
//! assert_eq!(migration.warnings, [Warning::UnlimitedRetries]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod components;
mod ignored;
mod metadata;
#[cfg(test)]
mod tests;
mod warning;

use std::collections::BTreeMap;

use workload_core::admission::FieldError;

use crate::api::joined;
use crate::v1beta1::items::ITEMS;
use crate::v1beta2::validation::spec_errors;
use crate::{v1beta1, v1beta2};
pub use warning::{GeneralChange, Warning};

/// What v1beta2 needs to know and v1beta1 does not say.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[must_use]
pub struct Options {
    queue: Option<String>,
    priority_classes: BTreeMap<i32, String>,
}

impl Options {
    /// No queue and no priority classes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Submits the wrappers to this LocalQueue.
    pub fn queue(mut self, name: impl Into<String>) -> Self {
        self.queue = Some(name.into());
        self
    }

    /// Gives the wrappers of exactly this `priority` a WorkloadPriorityClass.
    pub fn priority_class(mut self, priority: i32, name: impl Into<String>) -> Self {
        self.priority_classes.insert(priority, name.into());
        self
    }
}

/// A migrated wrapper.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Migration {
    /// The new wrapper.
    pub wrapper: v1beta2::AppWrapper,
    /// How it differs from the old one.
    pub warnings: Vec<Warning>,
}

/// A wrapper that v1beta2 cannot express.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("cannot migrate AppWrapper {name:?}: {}", joined(errors))]
#[non_exhaustive]
pub struct Error {
    /// The wrapper's name.
    pub name: String,
    /// The reasons, with the fields of the v1beta1 wrapper; at least one.
    pub errors: Vec<FieldError>,
}

/// Rewrites one wrapper.
///
/// # Errors
///
/// If an item has no usable template, names another namespace or is itself a wrapper; the number of
/// some template's pods cannot be told; there are not 1 to 8 pod sets; or the wrapper's name or one
/// of the `options` cannot be a label's value.
pub fn migrate(old: &v1beta1::AppWrapper, options: &Options) -> Result<Migration, Error> {
    let refuse = |errors| Error {
        name: old
            .metadata
            .name
            .clone()
            .or(old.metadata.generate_name.clone())
            .unwrap_or_default(),
        errors,
    };
    let mut warnings = Vec::new();
    let metadata =
        metadata::convert(old, options, &mut warnings).map_err(|error| refuse(vec![error]))?;
    let mut wrapper = v1beta2::AppWrapper {
        metadata,
        ..Default::default()
    };
    wrapper.spec.components = components::convert(old, &mut warnings).map_err(refuse)?;

    let errors = spec_errors(&wrapper);
    if !errors.is_empty() {
        return Err(refuse(errors.into_iter().map(in_old_terms).collect()));
    }
    components::compare(old, &wrapper, &mut warnings)
        .map_err(|error| refuse(vec![in_old_terms(error)]))?;
    ignored::report(old, &mut warnings);
    Ok(Migration { wrapper, warnings })
}

/// Points an error about a component at the item that it came from.
fn in_old_terms(mut error: FieldError) -> FieldError {
    if let Some(rest) = error.field.strip_prefix("spec.components") {
        let rest = match rest.split_once("].") {
            Some((item, field)) => format!(
                "{item}].generictemplate{}",
                field.strip_prefix("template").unwrap_or_default()
            ),
            None => rest.to_owned(),
        };
        error.field = format!("{ITEMS}{rest}");
    }
    error
}
