use serde_json::json;
use workload_core::reconcile::ApiError;

use super::pods::pod_of;
use super::{Actor, ActorError};
use crate::simulation::kinds::{POD, STATEFUL_SET};
use crate::simulation::{Change, Cluster, Object};

const INDEX: &str = "apps.kubernetes.io/pod-index";

/// Kubernetes' StatefulSet controller.
///
/// It follows `replicas` and `podManagementPolicy`, and reports `replicas` and `readyReplicas`. It
/// deletes a pod that has ended, and makes a pod again only once its name is free. A changed
/// template reaches new pods only.
#[derive(Clone, Copy, Debug, Default)]
#[non_exhaustive]
pub struct StatefulSetController;

impl StatefulSetController {
    /// A controller that has seen no StatefulSet.
    pub fn new() -> Self {
        Self
    }
}

/// Makes one write if one is due, and says whether it did.
fn sync(cluster: &mut Cluster, set: &Object) -> Result<bool, ApiError> {
    let replicas = set["spec"]["replicas"].as_u64().unwrap_or(1);
    let is_ordered = set["spec"]["podManagementPolicy"] != "Parallel";
    let pods = cluster.owned_by(set, &POD);
    let index_of = |pod: &Object| pod.label(INDEX)?.parse::<u64>().ok();
    let is_unwanted = |pod: &&Object| pod.has_ended() || index_of(pod) >= Some(replicas);
    if let Some(pod) = (pods.iter().filter(is_unwanted)).rfind(|pod| !pod.is_deleting()) {
        return cluster.delete(pod).map(|_| true);
    }
    for index in 0..replicas {
        let name = format!("{}-{index}", set.name());
        match cluster.get(&POD, set.namespace(), &name) {
            None if cluster.server.is_open(set.namespace()) => {
                let metadata = json!({"name": name, "labels": {INDEX: index.to_string()}});
                // A webhook's refusal is the user's to fix, and fails no run.
                let Err(refusal) = cluster.create(pod_of(set, &metadata)) else {
                    return Ok(true);
                };
                cluster.note(format!("{set} cannot make {name}: {refusal}"));
                break;
            }
            Some(pod) if !is_ordered || (pod.is_true("Ready") && !pod.is_deleting()) => {}
            _ => break,
        }
    }
    let ready = pods.iter().filter(|pod| pod.is_true("Ready")).count();
    let status = json!({"replicas": pods.len(), "readyReplicas": ready});
    let is_stale = set["status"] != status;
    Ok(is_stale && cluster.patch_status(set, status)?.pinned() != set.pinned())
}

impl Actor for StatefulSetController {
    fn name(&self) -> &'static str {
        "statefulset-controller"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        for set in cluster.list(&STATEFUL_SET) {
            if !set.is_deleting() && sync(cluster, &set)? {
                break;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        *change.object.gvk() == STATEFUL_SET || *change.object.gvk() == POD
    }
}
