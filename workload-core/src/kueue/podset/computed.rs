//! Jobs whose controller computes their pods. Any new version of it may compute other containers,
//! so a difference between those and the Workload's does not show that the job was edited.

use serde_json::{Value, json};

use super::PodSet;
use super::equivalence::same_containers;
use super::template::CONTAINER_LISTS;
use crate::kueue::Workload;

/// Whether the containers of each pod set stand somewhere in `job`, exactly as they are.
pub(in crate::kueue) fn are_stored_in(sets: &[PodSet], job: &Value) -> bool {
    let (mut stored, mut unvisited) = (Vec::new(), vec![job]);
    while let Some(value) = unvisited.pop() {
        match value {
            Value::Object(spec) if spec.get("containers").is_some_and(Value::is_array) => {
                stored.extend(PodSet::new("", 0, &json!({"spec": spec})));
            }
            Value::Object(fields) => unvisited.extend(fields.values()),
            Value::Array(items) => unvisited.extend(items),
            _ => {}
        }
    }
    (sets.iter()).all(|set| stored.iter().any(|stored| same_containers(set, stored)))
}

/// `sets` with the containers that `workload` has, if those are charged the same.
pub(in crate::kueue) fn as_charged(sets: &[PodSet], workload: &Workload) -> Option<Vec<PodSet>> {
    let stored = &workload.spec.pod_sets;
    let as_charged = |(ours, theirs): (&PodSet, &PodSet)| {
        let mut set = ours.clone();
        let spec = set.template.get_mut("spec")?.as_object_mut()?;
        for list in CONTAINER_LISTS {
            spec.insert(list.to_owned(), theirs.template["spec"][list].clone());
        }
        (ours.requests_per_pod().ok()? == theirs.requests_per_pod().ok()?).then_some(set)
    };
    let charged: Option<_> = sets.iter().zip(stored).map(as_charged).collect();
    charged.filter(|_| sets.len() == stored.len())
}
