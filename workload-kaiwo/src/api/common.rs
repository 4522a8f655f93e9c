//! The spec that all Kaiwo workloads share.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use workload_core::resources::ResourceList;

use super::serde_support::is_default;
use super::{KaiwoConfigSpec, StorageSpec};

/// The fields that every Kaiwo workload has. Empty text means that a field is not set.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "CommonMetaSpec")]
pub struct CommonSpec {
    /// Who the workload belongs to. It becomes the label `kaiwo.silogen.ai/user`.
    #[serde(skip_serializing_if = "is_default")]
    pub user: String,
    /// A note for people; it has no effect.
    #[serde(skip_serializing_if = "is_default")]
    pub version: String,
    /// Extra labels for the pods.
    #[serde(skip_serializing_if = "is_default")]
    pub pod_template_spec_labels: BTreeMap<String, String>,
    /// GPUs in all, spread over as few replicas as the nodes allow. `gpusPerReplica` overrides it.
    pub gpus: i64,
    /// GPUs in each replica.
    #[serde(skip_serializing_if = "is_default")]
    pub gpus_per_replica: i64,
    /// The number of replicas. When `gpus` alone is given, only 0 has an effect.
    pub replicas: i64,
    /// The maker of the GPUs: `amd` or `nvidia`, in any case.
    pub gpu_vendor: String,
    /// The values of the node label `kaiwo/gpu-model` that will do.
    #[serde(skip_serializing_if = "is_default")]
    pub gpu_models: Vec<String>,
    /// How long the workload runs before it yields to others, as a Go duration such as `1h30m`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub duration: Option<String>,
    /// The node label of the topology domain that the pods must share.
    #[serde(skip_serializing_if = "is_default")]
    pub required_topology_label: String,
    /// The node label of the topology domain that the pods should share.
    #[serde(skip_serializing_if = "is_default")]
    pub preferred_topology_label: String,
    /// Requests and limits for containers that do not state their own.
    #[serde(skip_serializing_if = "is_default")]
    pub resources: Resources,
    /// The image of containers that do not state their own.
    #[serde(skip_serializing_if = "is_default")]
    pub image: String,
    /// Secrets to pull images with.
    #[serde(skip_serializing_if = "is_default")]
    pub image_pull_secrets: Vec<SecretName>,
    /// Environment variables for every container.
    #[serde(skip_serializing_if = "is_default")]
    pub env: Vec<EnvVar>,
    /// Secrets to mount in every container.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_volumes: Vec<SecretVolume>,
    /// Whether to run on Ray.
    pub ray: bool,
    /// Whether to leave out the default security context, so that the image chooses its user.
    pub dangerous: bool,
    /// Volume claims, and what to download into them.
    #[serde(skip_serializing_if = "is_default")]
    pub storage: Option<StorageSpec>,
    /// The Kueue ClusterQueue, if not the configured default.
    #[serde(skip_serializing_if = "is_default")]
    pub cluster_queue: String,
    /// The Kueue WorkloadPriorityClass.
    #[serde(skip_serializing_if = "is_default")]
    pub priority_class: String,
}

impl Default for CommonSpec {
    fn default() -> Self {
        Self {
            user: String::new(),
            version: String::new(),
            pod_template_spec_labels: BTreeMap::new(),
            gpus: 0,
            gpus_per_replica: 0,
            replicas: 1,
            gpu_vendor: "amd".to_owned(),
            gpu_models: Vec::new(),
            duration: None,
            required_topology_label: String::new(),
            preferred_topology_label: String::new(),
            resources: Resources::default(),
            image: String::new(),
            image_pull_secrets: Vec::new(),
            env: Vec::new(),
            secret_volumes: Vec::new(),
            ray: false,
            dangerous: false,
            storage: None,
            cluster_queue: String::new(),
            priority_class: String::new(),
        }
    }
}

impl CommonSpec {
    /// The name of the ClusterQueue, and of the LocalQueue that leads to it.
    pub fn queue<'a>(&'a self, config: &'a KaiwoConfigSpec) -> &'a str {
        match self.cluster_queue.as_str() {
            "" => &config.default_cluster_queue_name,
            queue => queue,
        }
    }

    /// The GPU vendor in lower case.
    pub(crate) fn vendor(&self) -> String {
        match self.gpu_vendor.as_str() {
            "" => Self::default().gpu_vendor,
            vendor => vendor.to_lowercase(),
        }
    }

    pub(crate) fn wants_gpus(&self) -> bool {
        self.replicas > 0 && (self.gpus > 0 || self.gpus_per_replica > 0)
    }
}

/// What a container asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "ResourceRequirements")]
pub struct Resources {
    /// What it is sure to get.
    #[serde(skip_serializing_if = "is_default")]
    pub requests: ResourceList,
    /// The most that it may use.
    #[serde(skip_serializing_if = "is_default")]
    pub limits: ResourceList,
    /// The pod's resource claims that it uses. Only a container's own have an effect.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Vec<workload_core::crd::AnyObject>")
    )]
    pub claims: Vec<Value>,
}

/// An environment variable of a container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct EnvVar {
    /// Its name.
    pub name: String,
    /// Its value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub value: Option<String>,
    /// Where its value comes from: a core/v1 `EnvVarSource`.
    #[serde(default, skip_serializing_if = "is_default")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<workload_core::crd::AnyObject>")
    )]
    pub value_from: Option<Value>,
}

impl EnvVar {
    /// A variable with a literal value.
    pub fn new(name: impl Into<String>, value: impl Into<String>) -> Self {
        Self {
            name: name.into(),
            value: Some(value.into()),
            value_from: None,
        }
    }
}

/// A Secret in the workload's namespace.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "LocalObjectReference")]
pub struct SecretName {
    /// Its name.
    pub name: String,
}

/// A Secret that is mounted in every container.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SecretVolume {
    /// The name of the volume.
    #[serde(skip_serializing_if = "is_default")]
    pub name: String,
    /// The name of the Secret.
    #[serde(skip_serializing_if = "is_default")]
    pub secret_name: String,
    /// The key to mount, where that differs from `subPath`.
    #[serde(skip_serializing_if = "is_default")]
    pub key: String,
    /// The one file of the volume to mount.
    #[serde(skip_serializing_if = "is_default")]
    pub sub_path: String,
    /// Where to mount it.
    #[serde(skip_serializing_if = "is_default")]
    pub mount_path: String,
}
