//! The time to live of a wrapped job.
//!
//! A job that its controller deletes on finishing can be gone before anyone has seen how it ended.
//! So it is created without its time to live, and deleted for it once the wrapper has succeeded.

use std::time::Duration;

use serde_json::Value;
use workload_core::kinds::KnownKind;
use workload_core::object::Gvk;

/// How long after finishing this object is to be deleted, if it says.
pub(crate) fn time_to_live(object: &Value) -> Option<Duration> {
    kind_of(object)?.time_to_live(object)
}

/// Removes the [`time_to_live`].
pub(crate) fn withhold(object: &mut Value) {
    if let Some(kind) = kind_of(object) {
        kind.remove_time_to_live(object);
    }
}

fn kind_of(object: &Value) -> Option<&'static KnownKind> {
    KnownKind::find(&Gvk::of_json(object)?)
}
