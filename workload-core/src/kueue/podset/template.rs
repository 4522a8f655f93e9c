//! Putting a pod template in the form that the Workload CRD stores.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::kueue::JobError;
use crate::object::null_as_default;
use crate::resources::Quantity;

pub(super) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

/// A list and the fields that identify its items. Kubernetes lets a pod repeat some of these, but
/// the Workload CRD refuses a repeat in any.
type KeyedList = (&'static str, &'static [&'static str]);

const POD_LISTS: [KeyedList; 7] = [
    ("/hostAliases", &["ip"]),
    ("/imagePullSecrets", &["name"]),
    ("/resourceClaims", &["name"]),
    ("/resources/claims", &["name"]),
    ("/schedulingGates", &["name"]),
    (
        "/topologySpreadConstraints",
        &["topologyKey", "whenUnsatisfiable"],
    ),
    ("/volumes", &["name"]),
];
const LISTS_IN_A_CONTAINER: [KeyedList; 5] = [
    ("/env", &["name"]),
    ("/ports", &["containerPort", "protocol"]),
    ("/resources/claims", &["name"]),
    ("/volumeDevices", &["devicePath"]),
    ("/volumeMounts", &["mountPath"]),
];

/// The field `key` of a template's `metadata` or `spec`.
pub(super) fn field<T: DeserializeOwned + Default>(
    template: &Value,
    part: &str,
    key: &str,
) -> Result<T, JobError> {
    null_as_default(&template[part][key])
        .map_err(|error| JobError::template_at(format!("{part}.{key}"), error))
}

pub(super) fn for_workload(template: Value) -> Result<Value, JobError> {
    let Value::Object(mut template) = template else {
        return Err(JobError::template("it is not a mapping"));
    };
    // A whole Pod may stand for its template.
    template.retain(|key, _| key == "metadata" || key == "spec");
    let mut metadata = match template.remove("metadata") {
        Some(Value::Object(metadata)) => metadata,
        _ => Map::new(),
    };
    metadata.retain(|key, value| {
        !value.is_null()
            && ["name", "namespace", "labels", "annotations", "finalizers"].contains(&key.as_str())
    });
    template.insert("metadata".into(), metadata.into());

    let spec = template.get_mut("spec").filter(|spec| spec.is_object());
    let spec = spec.ok_or_else(|| JobError::template("it has no spec"))?;
    for list in CONTAINER_LISTS {
        for (index, container) in items(spec, list).enumerate() {
            collapse_repeats(container, &LISTS_IN_A_CONTAINER);
            canonicalize_resources(container, &format!("spec.{list}[{index}]"))?;
        }
    }
    collapse_repeats(spec, &POD_LISTS);
    canonicalize_resources(spec, "spec")?;
    canonicalize_all(spec.get_mut("overhead"), "spec.overhead")?;
    for (index, volume) in items(spec, "volumes").enumerate() {
        if let Some(limit) = volume.pointer_mut("/emptyDir/sizeLimit") {
            canonicalize(limit, || {
                format!("spec.volumes[{index}].emptyDir.sizeLimit")
            })?;
        }
    }
    Ok(template.into())
}

pub(super) fn items<'a>(
    parent: &'a mut Value,
    key: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    parent
        .get_mut(key)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// The last of several items with one key takes the place of the first. Nothing runs from this copy.
fn collapse_repeats(parent: &mut Value, lists: &[KeyedList]) {
    for (pointer, fields) in lists {
        let list = parent.pointer_mut(pointer).and_then(Value::as_array_mut);
        let Some(list) = list.filter(|list| list.len() > 1) else {
            continue;
        };
        let mut positions = HashMap::new();
        for item in std::mem::take(list) {
            let key = fields.iter().map(|field| match (&item[field], *field) {
                // The CRD's defaults.
                (Value::Null, "protocol") => "TCP".into(),
                (Value::Null, _) => "".into(),
                (value, _) => value.clone(),
            });
            let position = *positions
                .entry(key.collect::<Vec<Value>>())
                .or_insert(list.len());
            match list.get_mut(position) {
                Some(earlier) => *earlier = item,
                None => list.push(item),
            }
        }
    }
}

fn canonicalize_resources(holder: &mut Value, path: &str) -> Result<(), JobError> {
    ["requests", "limits"].into_iter().try_for_each(|side| {
        let list = holder
            .get_mut("resources")
            .and_then(|resources| resources.get_mut(side));
        canonicalize_all(list, &format!("{path}.resources.{side}"))
    })
}

fn canonicalize_all(list: Option<&mut Value>, path: &str) -> Result<(), JobError> {
    let mut entries = list.and_then(Value::as_object_mut).into_iter().flatten();
    entries.try_for_each(|(name, amount)| canonicalize(amount, || format!("{path}.{name}")))
}

/// The CRD takes integers and strings, so `cpu: 0.5` from a custom resource has to become `500m`.
fn canonicalize(amount: &mut Value, path: impl Fn() -> String) -> Result<(), JobError> {
    let parsed = Option::<Quantity>::deserialize(&*amount)
        .map_err(|error| JobError::template_at(path(), error))?;
    *amount = parsed.map(|quantity| quantity.to_string()).into();
    Ok(())
}
