//! Keeping the capacity in each ClusterInfo up to date.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use workload_core::object::{null_as_default, whole_seconds};
use workload_core::reconcile::{
    Declaration, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError, Reconciler,
    Watch, Write, async_trait,
};
use workload_core::resources::{OverflowError, Quantity, ResourceList};

use super::ClusterInfo;
use super::demand::add;
use super::pods::{self, Pods};
use crate::cluster::{NODES, after};

const SHELF_LIFE: Duration = Duration::from_mins(1);

/// Writes the cluster's capacity into each [`ClusterInfo`], once a minute.
///
/// The capacity is what the schedulable, untainted nodes offer, less the requests of their pods
/// that belong to no wrapper.
#[derive(Clone, Debug, Default)]
#[doc(alias = "ClusterInfoReconciler")]
#[non_exhaustive]
pub struct CapacityReconciler;

impl CapacityReconciler {
    /// The reconciler. It has no settings.
    pub fn new() -> Self {
        Self
    }
}

/// What [`CapacityReconciler`] decides on.
#[derive(Debug)]
pub struct Snapshot {
    info: Arc<Observed<ClusterInfo>>,
    nodes: Vec<Arc<Observed<Node>>>,
    pods: Pods,
}

#[derive(Debug, Deserialize)]
struct Node {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: NodeSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: NodeStatus,
}

#[derive(Debug, Default, Deserialize)]
struct NodeSpec {
    unschedulable: Option<bool>,
    taints: Option<Vec<Taint>>,
}

#[derive(Debug, Deserialize)]
struct Taint {
    effect: String,
}

#[derive(Debug, Default, Deserialize)]
struct NodeStatus {
    #[serde(default)]
    allocatable: ResourceList,
}

impl Node {
    fn is_usable(&self) -> bool {
        let mut taints = self.spec.taints.iter().flatten();
        self.spec.unschedulable != Some(true)
            && !taints.any(|taint| matches!(taint.effect.as_str(), "NoSchedule" | "NoExecute"))
    }
}

#[async_trait]
impl Reconciler for CapacityReconciler {
    type Snapshot = Option<Snapshot>;

    fn declare(&self) -> Declaration {
        Declaration::new("mcad-capacity")
            .watch(&Watch::<ClusterInfo>::of(), |info| vec![info.key()])
            .read(&Watch::<Node>::new(NODES))
            .read(&pods::watch())
            .permit(Permission::status(&ClusterInfo::RESOURCE))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let Some(info) = cluster.get(&Watch::<ClusterInfo>::of(), key.namespace(), key.name())?
        else {
            return Ok(None);
        };
        let nodes = cluster.list(&Watch::new(NODES), "")?;
        let pods = cluster.list(&pods::watch(), "")?;
        Ok(Some(Snapshot { info, nodes, pods }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let Some(seen) = seen else {
            return Ok(Plan::new());
        };
        let status = &seen.info.status;
        let expiry = status.time.as_ref().map(|time| after(time.0, SHELF_LIFE));
        if let Some(expiry) = expiry.filter(|expiry| now < *expiry) {
            return Ok(Plan::new().waking_at(expiry));
        }
        // A merge patch has to name the resources that no node offers any more.
        let gone = status
            .capacity
            .keys()
            .map(|resource| (resource.clone(), Value::Null));
        let offered = seen
            .capacity()
            .map_err(ReconcileError::transient)?
            .map(Quantity::to_decimal);
        let capacity: Map<_, _> = gone
            .chain(
                offered
                    .into_iter()
                    .map(|(resource, amount)| (resource, amount.into())),
            )
            .collect();
        let now = whole_seconds(now);
        let write = Write::patch_status(
            seen.info.pinned(),
            json!({"capacity": capacity, "time": Time(now)}),
        );
        Ok(Plan::new().then(write).waking_at(after(now, SHELF_LIFE)))
    }
}

impl Snapshot {
    fn capacity(&self) -> Result<ResourceList, OverflowError> {
        let (mut offered, mut taken) = (ResourceList::new(), ResourceList::new());
        let mut usable = HashSet::new();
        for node in self.nodes.iter().filter(|node| node.is_usable()) {
            usable.insert(node.name());
            add(&mut offered, &node.status.allocatable);
        }
        for pod in self.pods.iter().filter(|pod| pod.member.is_none()) {
            if pod
                .node
                .as_deref()
                .is_some_and(|node| usable.contains(node))
            {
                add(&mut taken, pod.requests.each());
            }
        }
        offered.checked_sub(&taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Edit, at, observed, stored};

    #[test]
    fn the_capacity_is_written_once_it_is_a_minute_old() {
        let old = json!({"capacity": {"fpga": 1}, "time": at(0).to_string()});
        let info = stored(ClusterInfo::GVK.api_version(), "ClusterInfo", "cluster");
        let node = stored("v1", "Node", "n").with("status.allocatable.cpu", 4);
        for (status, second, capacity, wake) in [
            (Value::Null, 0, Some(json!({"cpu": "4"})), 60),
            (old.clone(), 59, None, 60),
            (old, 60, Some(json!({"cpu": "4", "fpga": null})), 120),
        ] {
            let seen = Snapshot {
                info: observed(&info.clone().with("status", status)),
                nodes: vec![observed(&node)],
                pods: Pods::new(),
            };
            let plan = CapacityReconciler.decide(&Some(seen), at(second)).unwrap();
            let written = plan
                .writes()
                .next()
                .map(|it| it.body()["status"]["capacity"].clone());
            assert_eq!((written, plan.wake_at), (capacity, Some(at(wake))));
        }
    }
}
