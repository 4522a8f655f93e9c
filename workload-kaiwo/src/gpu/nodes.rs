//! The GPUs that nodes have.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use workload_core::object::{MetaExt, null_as_default};
use workload_core::resources::ResourceList;

use super::resource::{is_vendor_key, resource_key};
use crate::api::KaiwoConfigSpec;

const NODE_POOL_LABEL: &str = "kaiwo/nodepool";

/// The GPUs of one vendor. Those that pods hold are not subtracted.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[doc(alias = "GpuStats")]
pub struct GpuFigures(BTreeMap<String, NodeGpus>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct NodeGpus {
    installed: u32,
    allocatable: u32,
}

impl GpuFigures {
    pub(crate) fn of<'a>(
        vendor: &str,
        config: &KaiwoConfigSpec,
        nodes: impl IntoIterator<Item = &'a GpuNode>,
    ) -> Self {
        // A mistyped vendor falls back to the configured key, and must not find AMD's GPUs by it.
        let key = match resource_key(vendor, config) {
            known if is_vendor_key(known) => format!("{vendor}.com/gpu"),
            configured => configured.to_owned(),
        };
        let counted = nodes
            .into_iter()
            .filter_map(|node| Some((node.name.clone(), node.gpus(vendor, &key)?)));
        Self(counted.collect())
    }

    /// The name and GPU count of each node that has any.
    pub fn nodes(&self) -> impl Iterator<Item = (&str, u32)> {
        self.0
            .iter()
            .map(|(name, gpus)| (name.as_str(), gpus.installed))
    }

    /// The GPUs of all nodes.
    pub fn total(&self) -> u64 {
        self.nodes().map(|(_, count)| u64::from(count)).sum()
    }

    pub(crate) fn largest_node(&self) -> Option<u32> {
        self.nodes().map(|(_, count)| count).max()
    }

    /// The most that a replica may have if any node is to fit it. Never 0.
    pub(crate) fn node_size_for(&self, wanted: u32) -> Option<u32> {
        let allocatable = self.0.values().map(|node| node.allocatable);
        if allocatable.clone().map(u64::from).sum::<u64>() >= wanted.into() {
            allocatable.filter(|count| *count > 0).min()
        } else {
            self.nodes().map(|(_, count)| count).min()
        }
    }
}

/// What a Node says about its GPUs. It deserializes from a whole Node.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(from = "Node")]
pub struct GpuNode {
    name: String,
    pool: Option<String>,
    /// Extended resources only, so that other changes to a node compare as none.
    allocatable: ResourceList,
}

#[derive(Deserialize)]
struct Node {
    metadata: ObjectMeta,
    #[serde(default, deserialize_with = "null_as_default")]
    status: NodeStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct NodeStatus {
    allocatable: ResourceList,
}

impl From<Node> for GpuNode {
    fn from(node: Node) -> Self {
        let (metadata, mut allocatable) = (node.metadata, node.status.allocatable);
        allocatable.retain(|resource, _| resource.contains('/'));
        Self {
            pool: metadata.label(NODE_POOL_LABEL).map(str::to_owned),
            name: metadata.name.unwrap_or_default(),
            allocatable,
        }
    }
}

impl GpuNode {
    pub(crate) fn may_have_gpus(&self) -> bool {
        self.pool.is_some() || !self.allocatable.is_empty()
    }

    fn gpus(&self, vendor: &str, key: &str) -> Option<NodeGpus> {
        let units = self.allocatable.amount(key).to_units();
        let allocatable = units.and_then(|units| units.try_into().ok()).unwrap_or(0);
        let installed = match &self.pool {
            None => allocatable,
            // Such as `amd-mi300x-8gpu-201core-1813gi`.
            Some(pool) => {
                let mut parts = pool.split('-');
                parts
                    .next()
                    .filter(|first| first.eq_ignore_ascii_case(vendor))?;
                parts.nth(1)?.strip_suffix("gpu")?.parse().ok()?
            }
        };
        (installed > 0).then_some(NodeGpus {
            installed,
            allocatable,
        })
    }
}
