//! Checks an object's identity, and writes a session's labels and annotations.

use serde_json::Value;

use super::node::{Node, field_error, items, join, text};
use crate::names::NameRule;
use crate::object::Gvk;
use crate::session::keys::check_labels;
use crate::session::{Error, Key, Keys, Session, Strings, WorkloadType};

/// The API server's limit on the keys and values of one object's annotations.
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// The kind and name of an object whose metadata has the right types.
pub(in crate::session) fn identify(manifest: &str, object: &Value) -> Result<(Gvk, String), Error> {
    let required = |field: &str, value: &Value| {
        let problem = match value {
            Value::String(text) if !text.trim().is_empty() => return Ok(text.clone()),
            Value::String(_) | Value::Null => "is missing or blank".to_owned(),
            other => not_a_string(other),
        };
        Err(field_error(manifest, field.to_owned(), problem))
    };
    let api_version = required("apiVersion", &object["apiVersion"])?;
    let kind = required("kind", &object["kind"])?;
    let name = required("metadata.name", &object["metadata"]["name"])?;
    if matches!(&*name, "." | "..") || name.contains(['/', '%']) {
        let problem = format!("is {name:?}, but a name cannot be . or .. or hold / or %");
        return Err(field_error(manifest, "metadata.name".to_owned(), problem));
    }
    check_strings(manifest, "", object)?;
    Ok((Gvk::new(api_version, kind), name))
}

/// Checks the labels and annotations of the object or template that is at `path`.
pub(super) fn check_strings(manifest: &str, path: &str, object: &Value) -> Result<(), Error> {
    for map in ["labels", "annotations"] {
        let mut entries = object["metadata"][map].as_object().into_iter().flatten();
        if let Some((key, value)) = entries.find(|(_, v)| !v.is_string() && !v.is_null()) {
            let field = join(path, &format!("metadata.{map}[{key:?}]"));
            return Err(field_error(manifest, field, not_a_string(value)));
        }
    }
    Ok(())
}

fn not_a_string(value: &Value) -> String {
    let found = match value {
        Value::Bool(_) => "a boolean",
        Value::Number(_) => "a number",
        Value::Array(_) => "a list",
        _ => "a mapping",
    };
    format!("reads as {found}, but must be a string; put it in quotes")
}

/// Labels and annotations that win over a manifest's.
#[derive(Clone)]
pub(in crate::session) struct Stamp {
    keys: Keys,
    labels: Strings,
    annotations: Strings,
}

impl Stamp {
    /// What the workload and its templates have in common.
    pub(in crate::session) fn new(
        session: &Session,
        kind: WorkloadType,
        gvk: &Gvk,
        name: &str,
    ) -> Result<Self, Error> {
        for key in session.annotations.keys() {
            let checked = NameRule::LabelKey.check(&key.to_ascii_lowercase());
            checked.map_err(|problem| Error::setting("annotation", problem.to_string()))?;
        }
        let keys = session.keys.clone();
        Ok(Self {
            labels: keys.labels_with_workload(&session.checked_labels(kind)?, name, gvk.kind()),
            annotations: keys.annotations_with_workload(&session.annotations, name, gvk),
            keys,
        })
    }

    /// Adds what only the workload itself gets.
    pub(in crate::session) fn for_workload(mut self, session: &Session) -> Self {
        self.keys.set(
            &mut self.annotations,
            Key::LastAppliedSpec,
            &session.last_applied_spec,
        );
        self.keys.set(
            &mut self.annotations,
            Key::LastAppliedHash,
            &session.last_applied_hash,
        );
        self
    }

    pub(super) fn label(mut self, key: Key, value: &str) -> Self {
        self.keys.set(&mut self.labels, key, value);
        self
    }

    pub(in crate::session) fn write(&self, object: &mut Node<'_>) -> Result<(), Error> {
        check_labels(&self.labels)?;
        let mut metadata = object.mapping("metadata")?;
        for (field, entries) in [("labels", &self.labels), ("annotations", &self.annotations)] {
            let mut map = metadata.mapping(field)?;
            for (key, value) in entries {
                map.set(key, value.as_str());
            }
        }
        let annotations = metadata
            .get("annotations")
            .as_object()
            .into_iter()
            .flatten();
        let size: usize = annotations
            .map(|(key, value)| key.len() + text(value, "").len())
            .sum();
        if size > MAX_ANNOTATION_BYTES {
            let problem =
                format!("would take {size} bytes, and the limit is {MAX_ANNOTATION_BYTES}");
            return Err(metadata.error("annotations", problem));
        }
        Ok(())
    }

    /// The first of our labels that would take a pod out of `selector`.
    pub(super) fn clash_with(&self, selector: &Value) -> Option<(&String, &String)> {
        self.labels.iter().find(|(key, ours)| {
            let listed = |term: &Value| items(&term["values"]).iter().any(|value| value == *ours);
            let mut terms = items(&selector["matchExpressions"]).iter();
            selector["matchLabels"][key]
                .as_str()
                .is_some_and(|wanted| wanted != *ours)
                || terms.any(|term| {
                    term["key"] == **key
                        && match text(term, "/operator") {
                            "In" => !listed(term),
                            "NotIn" => listed(term),
                            operator => operator == "DoesNotExist",
                        }
                })
        })
    }
}
