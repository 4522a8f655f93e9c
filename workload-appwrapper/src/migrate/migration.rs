//! The migration of one wrapper.

use workload_core::admission::FieldError;

use super::{Options, Warning, components, ignored, metadata};
use crate::api::joined;
use crate::v1beta1::items::ITEMS;
use crate::v1beta2::validation::{spec_errors, unqueueable};
use crate::{v1beta1, v1beta2};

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
/// some template's pods cannot be told; there are not 1 to 18 pod sets; or the wrapper's name or one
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
    warnings.extend(unqueueable(&wrapper).map(|_| Warning::UnqueueableName));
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
