//! The time to live of a wrapped job.
//!
//! A job that its controller deletes on finishing can be gone before anyone has seen how it ended.
//! So it is created without its time to live, and deleted for it once the wrapper has succeeded.

use std::time::Duration;

use serde_json::Value;
use workload_core::kinds::KnownKind;
use workload_core::object::Gvk;

const FIELD: &str = "ttlSecondsAfterFinished";

/// How long after finishing this object is to be deleted, if it says.
pub(crate) fn time_to_live(object: &Value) -> Option<Duration> {
    let seconds = object.pointer(holder(object)?)?.get(FIELD)?.as_u64()?;
    Some(Duration::from_secs(seconds))
}

/// Removes the [`time_to_live`]. One that is malformed stays, for the API server to refuse.
pub(crate) fn withhold(object: &mut Value) {
    if time_to_live(object).is_some()
        && let Some(holder) = holder(object)
        && let Some(Value::Object(fields)) = object.pointer_mut(holder)
    {
        fields.remove(FIELD);
    }
}

/// A RayJob has the field too, but it is the time to live of its cluster.
fn holder(object: &Value) -> Option<&'static str> {
    let gvk = Gvk::of_json(object).filter(|gvk| KnownKind::find(gvk).is_some())?;
    match gvk.group() {
        "batch" | "jobset.x-k8s.io" => Some("/spec"),
        "kubeflow.org" => Some("/spec/runPolicy"),
        _ => None,
    }
}
