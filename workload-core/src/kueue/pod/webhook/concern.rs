//! Which requests the validating webhook has anything to say about. The API server is told, so
//! that creating a plainly valid pod, starting one or removing a finalizer costs no call.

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
const ANNOTATIONS: [&str; 13] = [
    keys::GROUP_NAME,
    keys::ROLE_HASH,
    job::PREBUILT_WORKLOAD,
    job::ADMISSION_GATED_BY,
    job::SLICE_CONSTRAINTS,
    keys::GROUP_TOTAL_COUNT,
    keys::RETRIABLE_IN_GROUP,
    job::REQUIRED_TOPOLOGY,
    job::PREFERRED_TOPOLOGY,
    job::UNCONSTRAINED_TOPOLOGY,
    job::SLICE_TOPOLOGY,
    job::SLICE_SIZE,
    job::POD_SET_GROUP,
];

const PLAIN_NAME: &str = "^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$";
/// The values that no rule for a new pod refuses. Any other mark needs a closer look.
const PLAIN_VALUES: [(&str, &str); 7] = [
    (keys::ROLE_HASH, ""),
    (keys::MANAGED, "^true$"),
    (keys::GROUP_NAME, PLAIN_NAME),
    (job::QUEUE_NAME, PLAIN_NAME),
    (job::PRIORITY_CLASS, ""),
    (keys::GROUP_TOTAL_COUNT, "^[1-9][0-9]{0,8}$"),
    (keys::RETRIABLE_IN_GROUP, ""),
];

pub(super) fn marks_differ(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    LABELS.iter().any(|key| old.label(key) != new.label(key))
        || (ANNOTATIONS.iter()).any(|key| old.annotation(key) != new.annotation(key))
}

/// In CEL: every mark of the pod is plain, and it has a group exactly if it has a total count.
fn is_plain() -> String {
    let has = |field, key| {
        format!("(has(object.metadata.{field}) && '{key}' in object.metadata.{field})")
    };
    let labels = LABELS.map(|key| ("labels", key));
    let marks = labels
        .into_iter()
        .chain(ANNOTATIONS.map(|key| ("annotations", key)));
    let tests = marks.map(|(field, key)| {
        let absent = format!("!{}", has(field, key));
        match PLAIN_VALUES.iter().find(|(plain, _)| *plain == key) {
            Some((_, pattern)) => {
                format!("({absent} || object.metadata.{field}['{key}'].matches('{pattern}'))")
            }
            None => absent,
        }
    });
    let paired = format!(
        "({} || {}) == {}",
        has("labels", keys::GROUP_NAME),
        has("annotations", keys::GROUP_NAME),
        has("annotations", keys::GROUP_TOTAL_COUNT)
    );
    tests.chain([paired]).collect::<Vec<_>>().join(" && ")
}

/// In CEL: a new pod is not plain, the marks of an old one change, or the owner may draw a warning.
pub(super) fn expression(options: &Options) -> String {
    let differ = |field: &str, keys: &[&str]| {
        let [new, old] = ["object", "oldObject"].map(|pod| {
            let map = format!("{pod}.metadata.{field}");
            format!("(has({map}) && key in {map} ? [{map}[key]] : [])")
        });
        format!("{}.exists(key, {new} != {old})", json!(keys))
    };
    let owners = options.queued_owners().iter();
    let kinds: Vec<_> = owners.map(|owner| owner.gvk().kind()).collect();
    format!(
        "(oldObject == null ? !({}) : ({} || {})) || (has(object.metadata.labels) && {} in object.metadata.labels \
         && has(object.metadata.ownerReferences) \
         && object.metadata.ownerReferences.exists(owner, owner.kind in {}))",
        is_plain(),
        differ("labels", &LABELS),
        differ("annotations", &ANNOTATIONS),
        json!(keys::MANAGED),
        json!(kinds),
    )
}
