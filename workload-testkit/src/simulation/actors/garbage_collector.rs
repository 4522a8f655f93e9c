use serde_json::{Value, json};
use workload_core::reconcile::Write;

use super::{Actor, ActorError};
use crate::json::items;
use crate::simulation::kinds::{NAMESPACE, POD};
use crate::simulation::server::{EMPTYING, FOREGROUND_DELETION, ORPHAN};
use crate::simulation::{Change, Cluster, Object};

/// Deletes objects whose owners are gone, carries out foreground and orphan deletion, and empties
/// deleted namespaces.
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

fn awaits(object: &Object, finalizer: &str) -> bool {
    object.is_deleting() && object.finalizers().any(|name| name == finalizer)
}

fn awaits_dependents(object: &Object) -> bool {
    awaits(object, FOREGROUND_DELETION)
}

fn without_finalizer(object: &Object, finalizer: &str) -> Write {
    let others: Vec<&str> = object
        .finalizers()
        .filter(|name| *name != finalizer)
        .collect();
    Write::patch(object.pinned(), json!({"metadata": {"finalizers": others}}))
}

fn orphan(owner: &Object, cluster: &Cluster) -> Write {
    let Some(dependent) = cluster.objects().find(|other| other.is_owned_by(owner)) else {
        return without_finalizer(owner, ORPHAN);
    };
    let others = references(dependent).filter(|other| other["uid"] != owner.uid());
    let patch = json!({"metadata": {"ownerReferences": others.collect::<Vec<_>>()}});
    Write::patch(dependent.pinned(), patch)
}

fn empty(namespace: &Object, cluster: &Cluster) -> Option<Write> {
    let contents = || (cluster.objects()).filter(|object| object.namespace() == namespace.name());
    if contents().next().is_none() {
        return Some(without_finalizer(namespace, EMPTYING));
    }
    // Kubernetes waits for every pod to go, and then takes the other kinds in no fixed order.
    let has_pods = contents().any(|object| *object.gvk() == POD);
    let next = contents()
        .filter(|object| !object.is_deleting() && (*object.gvk() == POD) == has_pods)
        .min_by_key(|object| cluster.draw(object.gvk().kind()))?;
    Some(Write::delete(next.pinned()))
}

fn references(object: &Object) -> impl Iterator<Item = &Value> {
    items(&object["metadata"]["ownerReferences"]).iter()
}

fn collect(object: &Object, cluster: &Cluster) -> Option<Write> {
    if awaits(object, ORPHAN) {
        return Some(orphan(object, cluster));
    }
    if awaits(object, EMPTYING) && *object.gvk() == NAMESPACE {
        return empty(object, cluster);
    }
    if awaits_dependents(object) {
        let blocks =
            |owner: &Value| owner["uid"] == object.uid() && owner["blockOwnerDeletion"] == true;
        let mut dependents = cluster.objects().filter(|other| other.is_owned_by(object));
        if dependents.any(|other| !other.is_deleting() || references(other).any(blocks)) {
            return None;
        }
        return Some(without_finalizer(object, FOREGROUND_DELETION));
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
