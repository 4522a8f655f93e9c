//! Checking paths against the OpenAPI schema of a kind.

use std::fmt;

use serde_json::Value;

use super::{FieldPath, Step};

/// A field that a reconciler relies on. See
/// [`Declaration::expect_fields`](crate::reconcile::Declaration::expect_fields).
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(hidden)]
pub struct ExpectedField {
    path: FieldPath,
    type_: FieldType,
}

/// What an [`ExpectedField`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FieldType {
    /// Anything.
    Any,
    /// True or false.
    Boolean,
    /// A whole number.
    Integer,
    /// Text.
    String,
    /// A list.
    List,
    /// A mapping with a pod's `spec`.
    PodTemplate,
}

/// A field that the schema of its kind lacks, or has with another type.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub struct SchemaMismatch {
    /// The path that was expected.
    pub path: FieldPath,
    /// The type that was expected.
    pub expected: FieldType,
    /// Whether the schema has the path, so that only the type is wrong.
    pub exists: bool,
    /// The most similar path that has the expected type.
    pub nearest: Option<FieldPath>,
}

impl ExpectedField {
    /// A field of this type at `path`, which may have wildcards.
    pub fn new(path: FieldPath, type_: FieldType) -> Self {
        Self { path, type_ }
    }

    /// Checks the field against the OpenAPI v3 schema of a whole object. Whatever lies below a part
    /// that keeps unknown fields passes.
    ///
    /// # Errors
    ///
    /// If no object of that schema can have the field.
    #[doc(hidden)]
    pub fn check(&self, schema: &Value) -> Result<(), SchemaMismatch> {
        let steps = self.path.steps();
        if reaches(schema, steps, self.type_) {
            return Ok(());
        }
        let mut candidates = Vec::new();
        collect(schema, &mut Vec::new(), self, &mut candidates);
        let parts = |path: &FieldPath| {
            let whole = path.to_string();
            (whole.rsplit('.').next().map(str::to_owned), whole)
        };
        let (last, whole) = parts(&self.path);
        // The right name in another place is a likelier meaning than a neighbour with another name.
        let nearest = candidates.into_iter().min_by_key(|candidate| {
            let (their_last, their_whole) = parts(candidate);
            let names = last.iter().zip(&their_last);
            let renamed: usize = names.map(|(a, b)| strsim::levenshtein(a, b)).sum();
            2 * renamed + strsim::levenshtein(&whole, &their_whole)
        });
        Err(SchemaMismatch {
            path: self.path.clone(),
            expected: self.type_,
            exists: reaches(schema, steps, FieldType::Any),
            nearest,
        })
    }
}

/// Whether the schema says nothing of what lies below, as with `metadata`, which is a reference.
fn is_open(schema: &Value) -> bool {
    schema["x-kubernetes-preserve-unknown-fields"] == true
        || *schema == true
        || ["$ref", "allOf"].iter().any(|key| !schema[key].is_null()) && schema["type"].is_null()
}

fn children(schema: &Value) -> impl Iterator<Item = (Step, &Value)> {
    let named = schema["properties"].as_object().into_iter().flatten();
    let unnamed = [
        (Step::AnyKey, "additionalProperties"),
        (Step::AnyIndex, "items"),
    ];
    named
        .map(|(key, child)| (Step::Key(key.clone()), child))
        .chain(unnamed.into_iter().filter_map(|(step, key)| {
            let child = schema.get(key).filter(|child| **child != false)?;
            Some((step, child))
        }))
}

fn reaches(schema: &Value, steps: &[Step], type_: FieldType) -> bool {
    let Some((step, rest)) = steps.split_first() else {
        return type_.describes(schema) || (is_open(schema) && type_.may_be(schema));
    };
    let mut taken = children(schema)
        .filter(|(child, _)| match (step, child) {
            (Step::Key(_) | Step::AnyKey, Step::AnyKey) | (Step::AnyKey, Step::Key(_)) => true,
            (_, Step::AnyIndex) => *step == Step::AnyIndex || step.index().is_some(),
            _ => step == child,
        })
        .peekable();
    let is_unlisted = taken.peek().is_none() || *step == Step::AnyKey;
    (is_unlisted && is_open(schema)) || taken.any(|(_, child)| reaches(child, rest, type_))
}

fn collect(schema: &Value, at: &mut Vec<Step>, like: &ExpectedField, found: &mut Vec<FieldPath>) {
    if !at.is_empty() && like.type_.describes(schema) {
        found.push(at.iter().cloned().collect());
    }
    if at.len() < like.path.steps().len() + 2 {
        for (step, child) in children(schema) {
            at.push(step);
            collect(child, at, like, found);
            at.pop();
        }
    }
}

impl FieldType {
    fn describes(self, schema: &Value) -> bool {
        let is_either = schema["x-kubernetes-int-or-string"] == true;
        match (self, schema["type"].as_str()) {
            (Self::Any, _)
            | (Self::Boolean, Some("boolean"))
            | (Self::Integer, Some("integer" | "number"))
            | (Self::String, Some("string"))
            | (Self::List, Some("array")) => true,
            (Self::Integer | Self::String, None) => is_either,
            (Self::PodTemplate, Some("object")) => {
                let spec = &schema["properties"]["spec"];
                is_open(spec) || spec["properties"]["containers"].is_object()
            }
            _ => false,
        }
    }

    /// Whether an open schema leaves room for this type.
    fn may_be(self, schema: &Value) -> bool {
        schema["type"].is_null() || (self == Self::PodTemplate && schema["type"] == "object")
    }
}

impl fmt::Display for FieldType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Any => "a field",
            Self::Boolean => "a boolean",
            Self::Integer => "a whole number",
            Self::String => "a string",
            Self::List => "a list",
            Self::PodTemplate => "a pod template",
        })
    }
}

impl fmt::Display for SchemaMismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.exists {
            write!(f, "{} is not {}", self.path, self.expected)?;
        } else {
            write!(f, "{} does not exist", self.path)?;
        }
        (self.nearest.iter()).try_for_each(|path| write!(f, " (the nearest that fits is {path})"))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::FieldType::{Any, Boolean, Integer, List, PodTemplate, String};
    use super::*;

    fn schema() -> Value {
        let object = |properties| json!({"type": "object", "properties": properties});
        let template = object(json!({"spec": object(json!({"containers": {"type": "array"}}))}));
        let role = object(json!({"replicas": {"type": "integer"}, "template": template}));
        let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        object(json!({
            "metadata": {"allOf": [{"$ref": "#/components/schemas/ObjectMeta"}]},
            "spec": object(json!({
                "paused": {"type": "boolean"},
                "runPolicy": object(json!({"suspend": {"type": "boolean"}})),
                "roles": {"type": "object", "additionalProperties": role},
                "groups": {"type": "array", "items": role},
                "fixed": object(json!({"leader": role, "name": {"type": "string"}})),
                "port": {"x-kubernetes-int-or-string": true},
                "raw": open,
            })),
            "status": open,
        }))
    }

    fn check(path: &str, type_: FieldType) -> Result<(), SchemaMismatch> {
        ExpectedField::new(path.parse().unwrap(), type_).check(&schema())
    }

    #[test]
    fn a_field_that_an_object_can_have_passes() {
        for (path, type_) in [
            ("spec.runPolicy.suspend", Boolean),
            ("spec.roles.*.replicas", Integer),
            ("spec.roles.Worker.template", PodTemplate),
            ("spec.groups[*].template", PodTemplate),
            ("spec.groups[0].replicas", Integer),
            ("spec.groups.0.replicas", Integer),
            ("spec.fixed.*.template", PodTemplate),
            ("spec.port", Integer),
            ("spec.raw", PodTemplate),
            ("status.conditions", List),
            ("status.roles.*.active", Any),
            ("metadata.labels.team", String),
        ] {
            assert_eq!(check(path, type_), Ok(()), "{path}");
        }
    }

    #[test]
    fn any_other_is_refused_with_the_nearest_real_one() {
        for (path, type_, problem, nearest) in [
            (
                "spec.roles.*.replica",
                Integer,
                "does not exist",
                "spec.roles.*.replicas",
            ),
            (
                "spec.suspend",
                Boolean,
                "does not exist",
                "spec.runPolicy.suspend",
            ),
            (
                "spec.groups.*.replicas",
                Integer,
                "does not exist",
                "spec.groups[*].replicas",
            ),
            (
                "spec.roles.*",
                PodTemplate,
                "is not a pod template",
                "spec.roles.*.template",
            ),
            ("spec.raw", Boolean, "is not a boolean", "spec.paused"),
        ] {
            assert_eq!(
                check(path, type_).unwrap_err().to_string(),
                format!("{path} {problem} (the nearest that fits is {nearest})")
            );
        }
    }
}
