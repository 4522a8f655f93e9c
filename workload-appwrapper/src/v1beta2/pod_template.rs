//! What counts as a pod template, and how YAML's looser spellings of one are read.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::PodSpec;
use serde_json::{Value, json};
use workload_core::admission::FieldError;
use workload_core::resources::PodResources;

use crate::api::decode;

/// Fields in a pod spec that Kueue knows and the oldest `PodSpec` that this crate builds with lacks.
const RECENT_FIELDS: [&str; 5] = [
    "fileKeyRef",
    "hostnameOverride",
    "podCertificate",
    "restartPolicyRules",
    "workloadRef",
];

const TEXT_MAPS: [&str; 2] = ["labels", "annotations"];

/// The template without nulls, and with the numbers and booleans among its labels and annotations as
/// strings.
pub(super) fn normalized(template: &Value) -> Value {
    let mut template = without_nulls(template);
    for key in TEXT_MAPS {
        let map = template.get_mut("metadata").and_then(|it| it.get_mut(key));
        let values = map.and_then(Value::as_object_mut).into_iter().flatten();
        for (_, value) in values.filter(|(_, value)| value.is_number() || value.is_boolean()) {
            *value = value.to_string().into();
        }
    }
    template
}

/// The value as it comes out of a merge patch, which drops the fields that are null at any depth.
pub(super) fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => fields
            .iter()
            .filter(|(_, field)| !field.is_null())
            .map(|(key, field)| (key.clone(), without_nulls(field)))
            .collect(),
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        scalar => scalar.clone(),
    }
}

/// Checks that the `spec` of the template at `field` is a pod spec with no unknown field. Kueue
/// charges nothing for a pod set that has one.
pub(super) fn check(template: &Value, field: &str) -> Result<(), FieldError> {
    let template = normalized(template);
    for key in TEXT_MAPS {
        let map = template.get("metadata").and_then(|it| it.get(key));
        let field = format!("{field}.metadata.{key}");
        map.map(|map| decode::<BTreeMap<String, String>>(map, &field))
            .transpose()?;
    }
    let field = format!("{field}.spec");
    let spec = template.get("spec").filter(|spec| spec.is_object());
    let spec = spec.ok_or_else(|| FieldError::invalid(&field, "must be a pod spec"))?;
    let typed: PodSpec = decode(spec, &field)?;
    if let Some(unknown) = first_unknown(spec, &json!(typed)) {
        let problem = "is not a field of a pod spec; check its spelling and indentation";
        return Err(FieldError::invalid(field + &unknown, problem));
    }
    // `PodSpec` takes any text for a quantity.
    decode(spec, &field).map(|_: PodResources| ())
}

/// The path to the first field of `given` that did not survive decoding.
fn first_unknown(given: &Value, known: &Value) -> Option<String> {
    match (given, known) {
        (Value::Object(given), Value::Object(known)) => given.iter().find_map(|(key, value)| {
            let rest = match known.get(key) {
                Some(known) => first_unknown(value, known)?,
                None if RECENT_FIELDS.contains(&key.as_str()) => return None,
                None => String::new(),
            };
            Some(format!(".{key}{rest}"))
        }),
        (Value::Array(given), Value::Array(known)) => {
            let mut items = given.iter().zip(known).enumerate();
            items.find_map(|(i, (given, known))| {
                Some(format!("[{i}]{}", first_unknown(given, known)?))
            })
        }
        _ => None,
    }
}
