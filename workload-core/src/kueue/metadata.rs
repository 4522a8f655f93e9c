//! What the labels and annotations of a job, pod or Workload say about queueing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::keys;
use crate::object::MetaExt;

/// The LocalQueue that an object names; empty if none.
pub(super) fn queue_name(metadata: &ObjectMeta) -> &str {
    metadata.label(keys::QUEUE_NAME).unwrap_or_default()
}

/// The name of a Workload may be too long for a label, so an annotation can take the label's place.
pub(super) fn annotation_or_label<S: AsRef<str>>(
    annotation: Option<S>,
    label: Option<S>,
) -> Option<S> {
    let mut both = annotation.into_iter().chain(label);
    both.find(|name| !name.as_ref().is_empty())
}

/// The name of a Workload that `key` gives, as an annotation or as a label.
pub(super) fn workload_name<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    annotation_or_label(metadata.annotation(key), metadata.label(key))
}

pub(super) fn prebuilt_workload(metadata: &ObjectMeta) -> Option<&str> {
    workload_name(metadata, keys::PREBUILT_WORKLOAD)
}

/// Anything but a positive number counts as no limit.
pub(super) fn max_execution_time(metadata: &ObjectMeta) -> Option<i32> {
    let seconds = metadata.label(keys::MAX_EXECUTION_TIME)?.parse().ok();
    seconds.filter(|seconds| *seconds > 0)
}

/// The list of admission gates as it is written; `None` if it is empty.
pub(super) fn admission_gates(metadata: &ObjectMeta) -> Option<&str> {
    let list = metadata.annotation(keys::ADMISSION_GATED_BY);
    list.filter(|list| !list.is_empty())
}

pub(super) fn gate_names(metadata: &ObjectMeta) -> impl Iterator<Item = &str> {
    let list = admission_gates(metadata).into_iter();
    list.flat_map(|list| list.split(',').map(str::trim))
}

/// Whether `new` has an admission gate that `old` lacks. Kueue lets gates only be removed.
pub(super) fn adds_gates(old: &ObjectMeta, new: &ObjectMeta) -> bool {
    let known: std::collections::HashSet<_> = gate_names(old).collect();
    gate_names(new).any(|name| !known.contains(name))
}
