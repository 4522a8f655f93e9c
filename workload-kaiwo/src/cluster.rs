//! What a workload needs to know about the cluster: its GPUs and its queues.

use serde::Deserialize;
use workload_core::object::ApiResource;

use crate::api::{CommonSpec, KaiwoConfigSpec};
use crate::gpu::{GpuFigures, GpuNode};

/// The cluster as one workload sees it.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ClusterContext {
    /// The GPUs of the workload's vendor.
    pub gpus: GpuFigures,
    /// The KaiwoQueueConfig, if the cluster has one.
    pub queue_config: Option<QueueConfig>,
}

impl ClusterContext {
    /// A cluster with these nodes and no KaiwoQueueConfig, as a workload with `spec` sees it.
    #[doc(alias = "GetClusterContext")]
    pub fn new<'a>(
        spec: &CommonSpec,
        config: &KaiwoConfigSpec,
        nodes: impl IntoIterator<Item = &'a GpuNode>,
    ) -> Self {
        Self {
            gpus: GpuFigures::of(&spec.vendor(), config, nodes),
            queue_config: None,
        }
    }
}

/// The queues that a KaiwoQueueConfig lists. It deserializes from the whole object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
#[doc(alias = "KaiwoQueueConfig")]
pub struct QueueConfig {
    spec: QueueList,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueList {
    cluster_queues: Vec<QueueEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
struct QueueEntry {
    name: String,
    namespaces: Vec<String>,
}

impl QueueConfig {
    pub(crate) const NAME: &'static str = "kaiwo";
    pub(crate) const RESOURCE: ApiResource = ApiResource::from_static(
        "kaiwo.silogen.ai/v1alpha1",
        "KaiwoQueueConfig",
        "kaiwoqueueconfigs",
    );

    /// The namespaces that may use `queue`, where none means all; `None` if it is not listed.
    pub fn namespaces_of(&self, queue: &str) -> Option<&[String]> {
        let mut entries = self.spec.cluster_queues.iter();
        Some(&entries.find(|entry| entry.name == queue)?.namespaces)
    }
}
