//! The paths of pod sets.

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::path::{FieldPath, Step};

use super::{Component, PodSet, pod_template};

impl Component {
    /// Where the template of the pod set at `index` is in the wrapped object, and that template.
    pub(crate) fn resolve(
        &self,
        pod_set: &PodSet,
        index: usize,
    ) -> Result<(FieldPath, &Value), FieldError> {
        let field = format!("podSets[{index}].path");
        if pod_set.path.is_empty() {
            return Err(FieldError::required(
                field,
                "write it like template.spec.template",
            ));
        }
        let invalid = |problem| {
            FieldError::invalid(
                &field,
                format!("{:?} is no pod template: {problem}", pod_set.path),
            )
        };
        let (path, template) = follow(&pod_set.path, &self.template).map_err(invalid)?;
        pod_template::check(template, &pod_set.path)
            .map_err(|error| invalid(format!("{}: {}", error.field, error.message)))?;
        Ok((path, template))
    }
}

/// A path within a wrapped object, as a pod set spells it.
pub(crate) fn spell(path: &FieldPath) -> String {
    let dot = if path.is_root() { "" } else { "." };
    format!("template{dot}{path}")
}

/// Stricter than [`FieldPath`], as Kueue is: no wildcards, and no key of digits into a list. Kueue
/// charges nothing for a pod set whose path it cannot follow.
fn follow<'a>(text: &str, object: &'a Value) -> Result<(FieldPath, &'a Value), String> {
    let whole = text.parse::<FieldPath>().map_err(|e| e.to_string())?;
    let path: FieldPath = match whole.steps() {
        _ if whole.wildcards().next().is_some() => return Err("it has a wildcard".to_owned()),
        [Step::Key(root), steps @ ..] if root == "template" => steps.iter().cloned().collect(),
        _ => return Err("a path starts with the word template".to_owned()),
    };
    let found = path.get(object).map_err(|error| error.to_string())?;
    path.steps().iter().try_fold(object, |value, step| {
        let child = match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
            _ => None,
        };
        child.ok_or("an item of a list is written [n]")
    })?;
    Ok((path, found))
}
