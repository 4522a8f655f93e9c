//! What a group is charged.

use serde_json::{Value, json};

use super::group::{POD_INDEX, SET_NAME};
use crate::kinds::PodIndexing;
use crate::kueue::keys::MAIN_POD_SET;
use crate::kueue::podset::validation::check_pod_sets;
use crate::kueue::serving::kind::ServingKind;
use crate::kueue::serving::written::ServingSpec;
use crate::kueue::{JobError, PodSet};

pub(super) const LEADER: &str = "leader";
pub(super) const WORKER: &str = "worker";
const WORKER_INDEX: &str = "leaderworkerset.sigs.k8s.io/worker-index";

/// The pod sets of one group, as Kueue's own integration has them.
pub(super) fn of_group(
    kind: ServingKind,
    spec: &ServingSpec<Value>,
) -> Result<Vec<PodSet>, JobError> {
    let ranked = |name, count, label: &str| -> Result<PodSet, JobError> {
        let indexing = PodIndexing {
            pod_index_label: Some(label.to_owned()),
            ..PodIndexing::default()
        };
        Ok(PodSet::new(name, count, &spec.template())?.with_indexing(&indexing))
    };
    let size = spec.group_size();
    let mut sets = match (kind, spec.leader_template()) {
        (ServingKind::LeaderWorkerSet, Some(leader)) => vec![
            PodSet::new(LEADER, 1, leader)?,
            ranked(WORKER, size.saturating_sub(1), WORKER_INDEX)?,
        ],
        (ServingKind::LeaderWorkerSet, None) => vec![ranked(MAIN_POD_SET, size, WORKER_INDEX)?],
        _ => vec![ranked(MAIN_POD_SET, size, POD_INDEX)?],
    };
    for metadata in sets
        .iter_mut()
        .filter_map(|set| set.template.get_mut("metadata"))
    {
        match kind {
            ServingKind::LeaderWorkerSet => drop_keys_of_the_controller(metadata),
            _ => *metadata = json!({}),
        }
    }
    check_pod_sets(&sets)?;
    Ok(sets)
}

fn drop_keys_of_the_controller(metadata: &mut Value) {
    for map in ["labels", "annotations"] {
        if let Some(Value::Object(entries)) = metadata.get_mut(map) {
            entries.retain(|key, _| {
                key == SET_NAME || !key.starts_with("leaderworkerset.sigs.k8s.io")
            });
        }
    }
}
