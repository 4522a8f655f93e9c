//! Whether a workload's queue and GPUs exist, and the LocalQueue that it is submitted through.

use serde_json::{Value, json};
use workload_core::kueue::LocalQueue;
use workload_core::object::{Condition, Gvk};
use workload_core::reconcile::{Plan, Reader, Write};

use super::observe::Halt;
use super::report::{SCHEDULABLE, Subject};
use super::watches;
use crate::api::{CommonSpec, KaiwoConfigSpec};
use crate::{ClusterContext, GpuFigures, GpuShape};

pub(super) struct Queue {
    pub(super) name: String,
    pub(super) schedulable: Condition,
    /// The LocalQueue, if it has to be created.
    missing_local: Option<Value>,
}

/// A reason for `Schedulable=False`, and its message.
type Lack = (&'static str, String);

impl Queue {
    pub(super) async fn observe(
        subject: &Subject,
        spec: &CommonSpec,
        config: &KaiwoConfigSpec,
        context: &ClusterContext,
        cluster: &Reader<'_>,
    ) -> Result<Self, Halt> {
        let (name, namespace) = (spec.queue(config), subject.namespace());
        let cluster_queue = cluster.get(&watches::cluster_queues(), "", name)?;
        let kind = watches::CLUSTER_QUEUES.gvk().clone();
        let has_kueue = cluster_queue.is_some() || cluster.discover(&kind).await?.is_some();
        let not_found = |message| Some(("ClusterQueueNotFound", message));
        let lack = match context
            .queue_config
            .as_ref()
            .map(|queues| queues.namespaces_of(name))
        {
            _ if !has_kueue => not_found(format!(
                "Kueue is missing or too old: the cluster does not serve {kind}"
            )),
            None if cluster_queue.is_none() => not_found(format!(
                "spec.clusterQueue: there is no ClusterQueue {name}: create it, or name another"
            )),
            Some(None) => not_found(format!(
                "spec.clusterQueue: the KaiwoQueueConfig does not list {name}: add it, or name another"
            )),
            Some(Some(allowed))
                if !allowed.is_empty() && !allowed.iter().any(|it| it == namespace) =>
            {
                Some((
                    "WrongQueueNamespace",
                    format!(
                        "spec.clusterQueue: the KaiwoQueueConfig does not open {name} to the namespace {namespace}"
                    ),
                ))
            }
            _ => lack_of_gpus(spec, GpuShape::of(spec, &context.gpus)?, &context.gpus),
        };

        let exists = cluster
            .get(&watches::local_queues(), namespace, name)?
            .is_some();
        let missing_local = (!exists).then(|| {
            let owners = cluster_queue.iter().map(|queue| queue.pinned().owner_reference());
            let kind = Gvk::of::<LocalQueue>();
            json!({
                "apiVersion": kind.api_version(),
                "kind": kind.kind(),
                "metadata": {"name": name, "namespace": namespace, "ownerReferences": owners.collect::<Vec<_>>()},
                "spec": {"clusterQueue": name},
            })
        });
        Ok(Self {
            name: name.to_owned(),
            schedulable: match lack {
                Some((reason, message)) => Condition::new(SCHEDULABLE, false, reason, message),
                None => Condition::new(
                    SCHEDULABLE,
                    true,
                    "Schedulable",
                    "The cluster has the queue and the GPUs",
                ),
            },
            missing_local,
        })
    }

    pub(super) fn work(&self, subject: &Subject) -> Plan {
        let create = |queue| subject.announced(Write::create(queue));
        self.missing_local.clone().map(create).unwrap_or_default()
    }
}

fn lack_of_gpus(spec: &CommonSpec, shape: GpuShape, gpus: &GpuFigures) -> Option<Lack> {
    let (vendor, wanted, each) = (spec.vendor(), shape.total(), shape.gpus_per_replica);
    let field = if spec.gpus_per_replica > 0 {
        "spec.gpusPerReplica"
    } else {
        "spec.gpus"
    };
    let message = match gpus.largest_node() {
        _ if wanted == 0 => return None,
        None => {
            return Some((
                "NoGPUs",
                format!("spec.gpuVendor: the cluster has no {vendor} GPUs"),
            ));
        }
        Some(_) if wanted > gpus.total() => format!(
            "{field}: {wanted} {vendor} GPUs are needed, and the cluster has {}",
            gpus.total()
        ),
        Some(largest) if each > largest => format!(
            "{field}: a replica needs {each} {vendor} GPUs, and the largest node has {largest}"
        ),
        Some(_) => return None,
    };
    Some(("InsufficientGPUs", message))
}
