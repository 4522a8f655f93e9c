//! Whether a workload's queue and GPUs exist, and the LocalQueue that it is submitted through.

use serde_json::{Value, json};
use workload_core::kueue::LocalQueue;
use workload_core::object::{Condition, Gvk};
use workload_core::reconcile::{Pinned, Plan, Write};

use super::writes;
use crate::api::CommonSpec;
use crate::gpu::{GpuFigures, GpuShape};
use crate::reconciler::conditions::SCHEDULABLE;
use crate::reconciler::kinds::CLUSTER_QUEUES;
use crate::reconciler::snapshot::Surroundings;
use crate::reconciler::subject::Subject;

pub(super) struct QueueState {
    pub(super) name: String,
    pub(super) schedulable: Condition,
    /// The LocalQueue, if it has to be created.
    missing_local: Option<Value>,
}

/// A reason for `Schedulable=False`, and its message.
type Unschedulable = (&'static str, String);

impl QueueState {
    pub(super) fn of(
        subject: &Subject,
        spec: &CommonSpec,
        shape: GpuShape,
        seen: &Surroundings,
    ) -> Self {
        let (name, namespace) = (spec.queue(&seen.config), subject.namespace());
        let problem = queue_problem(name, namespace, seen);
        let schedulable = match problem.or_else(|| gpu_problem(spec, shape, &seen.context.gpus)) {
            Some((reason, message)) => Condition::new(SCHEDULABLE, false, reason, message),
            None => Condition::new(
                SCHEDULABLE,
                true,
                "Schedulable",
                "The cluster has the queue and the GPUs",
            ),
        };
        let missing_local = (!seen.queues.has_local_queue).then(|| {
            let owners = Vec::from_iter(
                seen.queues
                    .cluster_queue
                    .as_ref()
                    .map(Pinned::owner_reference),
            );
            let kind = Gvk::of::<LocalQueue>();
            json!({
                "apiVersion": kind.api_version(),
                "kind": kind.kind(),
                "metadata": {"name": name, "namespace": namespace, "ownerReferences": owners},
                "spec": {"clusterQueue": name},
            })
        });
        Self {
            name: name.to_owned(),
            schedulable,
            missing_local,
        }
    }

    pub(super) fn work(&self, subject: &Subject) -> Plan {
        let create = |queue| writes::announced(subject, Write::create(queue));
        self.missing_local.clone().map(create).unwrap_or_default()
    }
}

fn queue_problem(name: &str, namespace: &str, seen: &Surroundings) -> Option<Unschedulable> {
    let not_found = |message| Some(("ClusterQueueNotFound", message));
    if !seen.queues.has_kueue {
        return not_found(format!(
            "Kueue is missing or too old: the cluster does not serve {}",
            CLUSTER_QUEUES.gvk()
        ));
    }
    let listed = seen.context.queue_config.as_ref();
    match listed.map(|queues| queues.namespaces_of(name)) {
        None if seen.queues.cluster_queue.is_none() => not_found(format!(
            "spec.clusterQueue: there is no ClusterQueue {name}: create it, or name another"
        )),
        Some(None) => not_found(format!(
            "spec.clusterQueue: the KaiwoQueueConfig does not list {name}: add it, or name another"
        )),
        Some(Some(allowed)) if !allowed.is_empty() && !allowed.iter().any(|it| it == namespace) => {
            let message = format!(
                "spec.clusterQueue: the KaiwoQueueConfig does not allow the namespace {namespace} to use {name}"
            );
            Some(("WrongQueueNamespace", message))
        }
        _ => None,
    }
}

fn gpu_problem(spec: &CommonSpec, shape: GpuShape, gpus: &GpuFigures) -> Option<Unschedulable> {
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
