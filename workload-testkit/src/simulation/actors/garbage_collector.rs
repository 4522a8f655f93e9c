use serde_json::{Value, json};
use workload_core::reconcile::Write;

use super::{Actor, ActorError};
use crate::simulation::object::items;
use crate::simulation::server::FOREGROUND_DELETION;
use crate::simulation::{Change, Cluster, Object};

/// Deletes objects whose owners are gone, and carries out foreground deletion.
pub(in crate::simulation) struct GarbageCollector;

impl Actor for GarbageCollector {
    fn name(&self) -> &'static str {
        "garbage-collector"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        let next = cluster
            .objects()
            .find_map(|object| collect(object, cluster));
        if let Some(write) = next {
            cluster.write(&write)?;
            cluster.wake_at(cluster.now());
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        let owners_before = change.before().map_or(&[][..], Object::owner_uids);
        change.removed || change.object.is_deleting() || owners_before != change.object.owner_uids()
    }
}

fn awaits_dependents(object: &Object) -> bool {
    object.is_deleting() && object.finalizers().any(|name| name == FOREGROUND_DELETION)
}

fn references(object: &Object) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["ownerReferences"]).iter()
}

fn collect(object: &Object, cluster: &Cluster) -> Option<Write> {
    if awaits_dependents(object) {
        let blocks =
            |owner: &Value| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true;
        let mut dependents = cluster.objects().filter(|other| other.is_owned_by(object));
        if dependents.any(|other| !other.is_deleting() || references(other).any(blocks)) {
            return None;
        }
        let others = object
            .finalizers()
            .filter(|name| *name != FOREGROUND_DELETION);
        let patch = json!({"metadata": {"finalizers": others.collect::<Vec<_>>()}});
        return Some(Write::patch(object.pinned(), patch));
    }
    if object.is_deleting() {
        return None;
    }
    let owner = |uid: &str| cluster.objects().find(|owner| owner.uid() == uid);
    let is_solid = |uid: &str| owner(uid).is_some_and(|owner| !awaits_dependents(owner));
    let uids = object.owner_uids();
    if uids.iter().all(|uid| is_solid(uid)) {
        return None;
    }
    let solid: Vec<&Value> = references(object)
        .filter(|owner| owner["uid"].as_str().is_some_and(is_solid))
        .collect();
    let is_awaited = uids.iter().any(|uid| owner(uid).is_some());
    Some(if !solid.is_empty() {
        Write::patch(
            object.pinned(),
            json!({"metadata": {"ownerReferences": solid}}),
        )
    } else if is_awaited && cluster.objects().any(|other| other.is_owned_by(object)) {
        Write::delete_in_foreground(object.pinned())
    } else {
        Write::delete(object.pinned())
    })
}
