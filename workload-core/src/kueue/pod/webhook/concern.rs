//! Which requests the validating webhook has anything to say about. The API server is told, so
//! that starting a pod or removing a finalizer costs no call, and goes through while we are down.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::kueue::pod::keys;
use crate::kueue::{Options, keys as job};
use crate::object::MetaExt;

/// Every label that a rule reads.
const LABELS: [&str; 6] = [
    keys::MANAGED,
    keys::GROUP_NAME,
    job::QUEUE_NAME,
    job::PREBUILT_WORKLOAD,
    job::PRIORITY_CLASS,
    job::MAX_EXECUTION_TIME,
];
/// Every annotation that a rule reads.
const ANNOTATIONS: [&str; 8] = [
    keys::GROUP_TOTAL_COUNT,
    keys::RETRIABLE_IN_GROUP,
    job::REQUIRED_TOPOLOGY,
    job::PREFERRED_TOPOLOGY,
    job::UNCONSTRAINED_TOPOLOGY,
    job::SLICE_TOPOLOGY,
    job::SLICE_SIZE,
    job::POD_SET_GROUP,
];

pub(super) fn marks_differ(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    LABELS.iter().any(|key| old.label(key) != new.label(key))
        || (ANNOTATIONS.iter()).any(|key| old.annotation(key) != new.annotation(key))
}

/// In CEL: the marks differ from those of the old pod, if any, or the owner may draw a warning.
pub(super) fn expression(options: &Options) -> String {
    let differ = |field: &str, keys: &[&str]| {
        let [new, old] = ["object", "oldObject"].map(|pod| {
            let map = format!("{pod}.metadata.{field}");
            format!("({pod} != null && has({map}) && key in {map} ? [{map}[key]] : [])")
        });
        format!("{}.exists(key, {new} != {old})", json!(keys))
    };
    let owners = options.queued_owners().iter();
    let kinds: Vec<_> = owners.map(|owner| owner.gvk().kind()).collect();
    format!(
        "{} || {} || (has(object.metadata.labels) && {} in object.metadata.labels \
         && has(object.metadata.ownerReferences) \
         && object.metadata.ownerReferences.exists(owner, owner.kind in {}))",
        differ("labels", &LABELS),
        differ("annotations", &ANNOTATIONS),
        json!(keys::MANAGED),
        json!(kinds),
    )
}
