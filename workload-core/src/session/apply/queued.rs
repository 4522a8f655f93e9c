//! The fields of a queued object that Kueue's integration writes, and an apply must leave alone.

use serde_json::Value;

use super::digests::contains;
use crate::kinds::KnownKind;
use crate::kueue::keys::QUEUE_NAME;
use crate::object::Gvk;
use crate::path::FieldPath;
use crate::session::prepare::{items, text};

/// What an admission adds to in a pod template.
const OF_ADMISSION: [(&str, &str); 5] = [
    ("metadata", "labels"),
    ("metadata", "annotations"),
    ("spec", "nodeSelector"),
    ("spec", "tolerations"),
    ("spec", "schedulingGates"),
];
/// Where an AppWrapper's components record their pods and their admission.
const RECORDS: [&str; 2] = ["podSets", "podSetInfos"];

/// Whether an integration starts and stops `live` by writing to its spec.
pub(super) fn is_queued(gvk: &Gvk, live: &Value) -> bool {
    let metadata = &live["metadata"];
    let by_kueue = |write: &Value| text(write, "/manager").starts_with("kueue");
    let can_stop = match KnownKind::find_for_queueing(gvk) {
        Some(kind) => kind.switch().is_some(),
        None => true,
    };
    can_stop
        && (metadata["labels"][QUEUE_NAME].is_string()
            || items(&metadata["managedFields"]).iter().any(by_kueue))
}

/// `desired`, with the integration's fields as they are in `live`.
///
/// Leaving them out would not do: the server removes a field that its only manager drops, and
/// replaces an atomic list, such as a RayCluster's worker groups, as a whole.
pub(super) fn with_admission(gvk: &Gvk, desired: &Value, live: &Value) -> Value {
    let kind = KnownKind::find_for_queueing(gvk);
    let switch = kind.and_then(KnownKind::switch).map_or_else(
        || FieldPath::default().key("spec").key("suspend"),
        |switch| switch.path(),
    );
    let mut sent = desired.clone();
    if let Ok(state) = switch.get(live)
        && let Ok(field) = switch.entry(&mut sent)
    {
        field.clone_from(state);
    }
    // A suspended object's templates hold nothing of an admission.
    if !switch.get(live).is_ok_and(|state| *state == true) {
        keep_placement(&mut sent, live);
    }
    // An edit that would start a second set of pods is accepted only along with a suspension.
    let is_edited = |field: &FieldPath| match (field.get(live), field.get(&sent)) {
        (Ok(theirs), Ok(ours)) => !contains(theirs, ours),
        _ => true,
    };
    let surge = kind.and_then(|kind| kind.surge(live, &sent));
    if surge.is_some_and(is_edited) && switch.get(desired).is_ok_and(|state| *state == true) {
        return desired.clone();
    }
    sent
}

/// Finds templates by their shape, since the kind may be one that only its integration knows.
fn keep_placement(ours: &mut Value, live: &Value) {
    if ours["spec"]["containers"].is_array() {
        for (part, field) in OF_ADMISSION {
            let theirs = &live[part][field];
            if extends(theirs, &ours[part][field])
                && let Ok(held) = FieldPath::default().key(part).key(field).entry(ours)
            {
                held.clone_from(theirs);
            }
        }
        return;
    }
    match ours {
        Value::Array(list) => {
            for (item, theirs) in list.iter_mut().zip(items(live)) {
                keep_placement(item, theirs);
            }
        }
        Value::Object(fields) => {
            for (key, value) in fields.iter_mut() {
                keep_placement(value, &live[key]);
            }
            for key in RECORDS.into_iter().filter(|key| live[key].is_array()) {
                fields.entry(key).or_insert_with(|| live[key].clone());
            }
        }
        _ => {}
    }
}

/// Whether `theirs` is `ours` with additions. Otherwise the manifest has changed the field.
fn extends(theirs: &Value, ours: &Value) -> bool {
    let is_kept = |item| items(theirs).iter().any(|found| contains(found, item));
    match ours {
        _ if theirs.is_null() => false,
        Value::Null => true,
        Value::Array(list) => list.iter().all(is_kept),
        _ => contains(theirs, ours),
    }
}
