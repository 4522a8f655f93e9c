use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::KueueVersion;
use crate::object::lean_metadata;

/// A sort of node that quota is counted for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[doc(hidden)]
pub struct ResourceFlavor {
    /// The version that it is written in.
    pub api_version: KueueVersion,
    /// Its metadata.
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    /// Which nodes it stands for.
    pub spec: ResourceFlavorSpec,
}

kueue_resource!(ResourceFlavor, "resourceflavors", ClusterResourceScope);

/// Which nodes a [`ResourceFlavor`] stands for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(hidden)]
pub struct ResourceFlavorSpec {
    /// Added to the node selector of admitted pods.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub node_labels: BTreeMap<String, String>,
    /// Added to the tolerations of admitted pods.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub tolerations: Vec<Toleration>,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// A priority for queueing that leaves the priority of pods alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[doc(hidden)]
pub struct WorkloadPriorityClass {
    /// The version that it is written in.
    pub api_version: KueueVersion,
    /// Its metadata.
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    /// The priority; higher goes first.
    pub value: i32,
    /// What it is for.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub description: String,
}

kueue_resource!(
    WorkloadPriorityClass,
    "workloadpriorityclasses",
    ClusterResourceScope
);

/// A namespace's way into a ClusterQueue.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
#[doc(hidden)]
pub struct LocalQueue {
    /// The version that it is written in.
    pub api_version: KueueVersion,
    /// Its metadata.
    #[serde(deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    /// Where it leads.
    pub spec: LocalQueueSpec,
    /// Its status, as Kueue wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub status: Option<Value>,
}

kueue_resource!(LocalQueue, "localqueues", NamespaceResourceScope);

/// Where a [`LocalQueue`] leads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(hidden)]
pub struct LocalQueueSpec {
    /// The ClusterQueue.
    pub cluster_queue: String,
    /// All other fields.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}
