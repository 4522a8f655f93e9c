//! What Kueue's CRD and webhook refuse in a Workload.

use serde_json::{Value, json};

use crate::json::items;

const MOST_POD_SETS: usize = 18;
const ADMISSION_GATES: &str = "kueue.x-k8s.io/admission-gated-by";

/// The lists whose items have a key in the CRD, and the fields of that key.
const KEYED_LISTS: [(&str, &[&str]); 15] = [
    ("claims", &["name"]),
    ("containers", &["name"]),
    ("env", &["name"]),
    ("ephemeralContainers", &["name"]),
    ("hostAliases", &["ip"]),
    ("imagePullSecrets", &["name"]),
    ("initContainers", &["name"]),
    ("podSets", &["name"]),
    ("ports", &["containerPort", "protocol"]),
    ("resourceClaims", &["name"]),
    ("schedulingGates", &["name"]),
    (
        "topologySpreadConstraints",
        &["topologyKey", "whenUnsatisfiable"],
    ),
    ("volumeDevices", &["devicePath"]),
    ("volumeMounts", &["mountPath"]),
    ("volumes", &["name"]),
];

/// What is wrong with a new Workload, or with a new version of `old`.
pub(super) fn problem(old: Option<&Value>, workload: &Value) -> Option<String> {
    let is_new = |gate| old.is_some_and(|old| gates(old).all(|known| known != gate));
    if let Some(gate) = gates(workload).find(|gate| is_new(*gate)) {
        return Some(format!("the admission gate {gate} cannot be added"));
    }
    let spec = &workload["spec"];
    if old.is_some_and(|old| old["spec"] == *spec) {
        return None;
    }
    if items(&spec["podSets"]).len() > MOST_POD_SETS {
        return Some(format!(
            "spec.podSets must have at most {MOST_POD_SETS} items"
        ));
    }
    repeated_key(spec)
}

/// Whether two specs have the same pod sets, but for counts that have fallen.
pub(super) fn only_shrinks(before: &Value, after: &Value) -> bool {
    let [before, after] = [before, after].map(|spec| items(&spec["podSets"]));
    let shrinks = |(old, new): (&Value, &Value)| {
        let mut restored = new.clone();
        if new["count"].as_i64() < old["count"].as_i64() {
            json_patch::merge(&mut restored, &json!({"count": old["count"]}));
        }
        restored == *old
    };
    before.len() == after.len() && before.iter().zip(after).all(shrinks)
}

fn gates(workload: &Value) -> impl Iterator<Item = &str> {
    let names = workload["metadata"]["annotations"][ADMISSION_GATES].as_str();
    let names = names.unwrap_or_default().split(',').map(str::trim);
    names.filter(|name| !name.is_empty())
}

fn repeated_key(value: &Value) -> Option<String> {
    match value {
        Value::Array(entries) => entries.iter().find_map(repeated_key),
        Value::Object(fields) => (fields.iter()).find_map(|(name, field)| {
            repeated_in(name, items(field)).or_else(|| repeated_key(field))
        }),
        _ => None,
    }
}

fn repeated_in(name: &str, list: &[Value]) -> Option<String> {
    let (_, fields) = (KEYED_LISTS.iter()).find(|(keyed, _)| list.len() > 1 && *keyed == name)?;
    let mut seen = Vec::new();
    for item in list {
        let parts = fields.iter().map(|field| match &item[field] {
            Value::Null if *field == "protocol" => "TCP".into(),
            part => part.clone(),
        });
        let key: Value = parts.collect();
        if seen.contains(&key) {
            return Some(format!("{name}: Duplicate value: {key}"));
        }
        seen.push(key);
    }
    None
}
