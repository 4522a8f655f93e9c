//! The changes that a group's Workload cannot follow, since its pod sets are fixed.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::admission::FieldError;
use crate::kueue::pod::hash_of_text;
use crate::kueue::serving::written::{ServingSpec, Written};
use crate::resources::PodRequests;

#[derive(Deserialize)]
pub(super) struct Template {
    spec: Option<Box<RawValue>>,
}

type Set = Written<ServingSpec<Template>>;

/// The role and the requests of a template's pods.
fn size_of_pods(template: Option<&Template>) -> Option<(Option<String>, Option<PodRequests>)> {
    let spec = template?.spec.as_ref()?.get();
    Some((hash_of_text(spec).ok(), serde_json::from_str(spec).ok()))
}

pub(super) fn faults(old: &Set, new: &Set, has_pods: bool) -> Vec<FieldError> {
    let (old, new) = (&old.spec, &new.spec);
    if old.replicas() == 0 && !has_pods {
        return Vec::new();
    }
    let is_resized = old.group_size() != new.group_size();
    let has_other_pods = size_of_pods(old.template()) != size_of_pods(new.template());
    let has_other_leader =
        size_of_pods(old.leader_template()) != size_of_pods(new.leader_template());
    let changes: &[_] = if old.has_replica_groups() {
        &[
            ("spec.leaderWorkerTemplate.size", is_resized),
            (
                "spec.leaderWorkerTemplate.leaderTemplate.spec",
                has_other_leader,
            ),
            (
                "spec.leaderWorkerTemplate.workerTemplate.spec",
                has_other_pods,
            ),
        ]
    } else {
        &[
            ("spec.replicas", is_resized && new.replicas() != 0),
            ("spec.template.spec", has_other_pods),
        ]
    };
    let message = "this changes the quota that it needs; scale it to 0 first, and wait until its pods are gone";
    let refused = changes.iter().filter(|(_, changes)| *changes);
    refused
        .map(|(field, _)| FieldError::forbidden(*field, message))
        .collect()
}
