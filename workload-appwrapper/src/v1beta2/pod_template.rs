//! What counts as a pod template.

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

/// Checks that the `spec` of the template at `field` is a pod spec with no unknown field. Kueue
/// charges nothing for a pod set that has one.
pub(super) fn check(template: &Value, field: &str) -> Result<(), FieldError> {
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
                None if value.is_null() || RECENT_FIELDS.contains(&key.as_str()) => return None,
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
