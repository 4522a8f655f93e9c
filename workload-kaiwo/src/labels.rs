//! The labels that tie children and pods to their workload.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use workload_core::kueue::keys;
use workload_core::names::NameRule;
use workload_core::object::MetaExt;

use crate::api::KaiwoWorkload;
use crate::error::{InvalidSpec, check_name};

pub(crate) const USER: &str = "kaiwo.silogen.ai/user";
pub(crate) const NAME: &str = "kaiwo.silogen.ai/name";
pub(crate) const TYPE: &str = "kaiwo.silogen.ai/type";
pub(crate) const RUN_ID: &str = "kaiwo.silogen.ai/run-id";
const MANAGED: &str = "kaiwo.silogen.ai/managed";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub(crate) type Labels = BTreeMap<String, String>;

/// The labels that a workload passes on to its child and its pods.
pub(crate) fn inherited_labels(workload: &ObjectMeta) -> Labels {
    let mut labels = workload.labels.clone().unwrap_or_default();
    labels.remove(keys::QUEUE_NAME);
    labels
}

/// The annotations that a workload passes on to its pods.
pub(crate) fn inherited_annotations(workload: &ObjectMeta) -> Labels {
    let annotations = workload.annotations.iter().flatten();
    let inherited = annotations.filter(|(key, _)| *key != LAST_APPLIED);
    inherited
        .map(|(key, value)| (key.clone(), value.clone()))
        .collect()
}

/// Adds the workload's own labels where `target` lacks them, then those that identify it.
pub(crate) fn stamp(target: &mut Labels, workload: &dyn KaiwoWorkload) {
    let metadata = workload.object_meta();
    for (key, value) in inherited_labels(metadata) {
        target.entry(key).or_insert(value);
    }
    let managed = metadata.label(MANAGED).filter(|value| !value.is_empty());
    let identity = [
        (USER, clean(&workload.common_spec().user)),
        (NAME, metadata.name.clone().unwrap_or_default()),
        (TYPE, workload.type_label().to_owned()),
        (RUN_ID, metadata.uid.clone().unwrap_or_default()),
    ];
    let identity = identity
        .into_iter()
        .chain(managed.map(|value| (MANAGED, value.to_owned())));
    target.extend(identity.map(|(key, value)| (key.to_owned(), value)));
}

pub(crate) fn check(labels: &Labels, field: &str) -> Result<(), InvalidSpec> {
    labels.iter().try_for_each(|(key, value)| {
        check_name(NameRule::LabelKey, key, field)?;
        check_name(NameRule::LabelValue, value, format_args!("{field}[{key}]"))
    })
}

/// Turns any text into a valid name or label value, or into nothing.
pub(crate) fn clean(text: &str) -> String {
    let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let mut cleaned = String::new();
    let mut gap = None;
    for c in text.to_lowercase().chars() {
        if is_word(c) {
            cleaned.extend(gap.take());
            cleaned.push(c);
        } else if !cleaned.is_empty() {
            // Only a dot that stands alone between two words stays a dot.
            gap = Some(if c == '.' && gap.is_none() { '.' } else { '-' });
        }
    }
    cleaned.truncate(63);
    cleaned.trim_end_matches(['-', '.']).to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cleaning_gives_a_valid_label_value() {
        let cut_at_a_dot = format!("{}.b", "a".repeat(62));
        for (text, expected) in [
            ("test@amd.com", "test-amd.com"),
            ("--Zoë O'Neil..x_.y.", "zo-o-neil-x-y"),
            ("@@", ""),
            (&cut_at_a_dot, &"a".repeat(62)),
        ] {
            assert_eq!(clean(text), expected);
        }
    }
}
