//! Putting a pod template in the form that the Workload CRD stores.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::{Map, Value};

use crate::kueue::JobError;
use crate::resources::Quantity;

pub(super) const CONTAINER_LISTS: [&str; 2] = ["containers", "initContainers"];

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
            collapse_env(container);
            canonicalize_resources(container, &format!("spec.{list}[{index}]"))?;
        }
    }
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

/// A pod may repeat a name, and the last entry wins. The Workload CRD refuses a repeated one.
fn collapse_env(container: &mut Value) {
    let Some(env) = container.get_mut("env").and_then(Value::as_array_mut) else {
        return;
    };
    let mut positions = HashMap::new();
    for entry in std::mem::take(env) {
        let position = *positions
            .entry(entry.get("name").cloned())
            .or_insert(env.len());
        match env.get_mut(position) {
            Some(earlier) => *earlier = entry,
            None => env.push(entry),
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
        .map_err(|error| JobError::Template(format!("{}: {error}", path())))?;
    *amount = parsed.map(|quantity| quantity.to_string()).into();
    Ok(())
}
