//! `KaiwoConfig`: the settings of a whole cluster.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};

use super::serde_support::{defaulted, is_default, kaiwo_resource};

/// The cluster-scoped settings of Kaiwo. Only the object named [`NAME`](Self::NAME) is read.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KaiwoConfig {
    /// The metadata.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub metadata: ObjectMeta,
    /// The settings.
    #[serde(default, deserialize_with = "defaulted")]
    pub spec: KaiwoConfigSpec,
}

kaiwo_resource!(
    KaiwoConfig,
    "config.kaiwo.silogen.ai",
    "kaiwoconfigs",
    ClusterResourceScope,
    [metadata, spec]
);

impl KaiwoConfig {
    /// The name of the object that counts.
    pub const NAME: &'static str = "kaiwo";

    /// The CustomResourceDefinition. Needs the `schema` feature.
    #[cfg(feature = "schema")]
    pub fn crd() -> workload_core::crd::Crd {
        use workload_core::{crd::Crd, object::ApiResource, reconcile::Scope};

        Crd::new::<Self>(ApiResource::of::<Self>(), Scope::Cluster)
    }
}

/// The settings of a [`KaiwoConfig`]. [`Default`] gives those of an empty object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
#[doc(alias = "KaiwoConfigContext")]
pub struct KaiwoConfigSpec {
    /// The queue of workloads that name none.
    pub default_cluster_queue_name: String,
    /// The cohort of that queue, for Kaiwo's queue controller.
    pub default_cluster_queue_cohort_name: String,
    /// Whether Kaiwo's queue controller keeps that queue in step with the nodes.
    pub dynamically_update_default_cluster_queue: bool,
    /// Ray.
    pub ray: RayConfig,
    /// Volume claims.
    #[serde(alias = "data")]
    pub storage: StorageConfig,
    /// Nodes.
    pub nodes: NodesConfig,
    /// Scheduling and preemption.
    pub scheduling: SchedulingConfig,
    /// Settings for Kaiwo's monitor of idle GPUs.
    pub resource_monitoring: ResourceMonitoringConfig,
}

impl Default for KaiwoConfigSpec {
    fn default() -> Self {
        Self {
            default_cluster_queue_name: "kaiwo".to_owned(),
            default_cluster_queue_cohort_name: "kaiwo".to_owned(),
            dynamically_update_default_cluster_queue: false,
            ray: RayConfig::default(),
            storage: StorageConfig::default(),
            nodes: NodesConfig::default(),
            scheduling: SchedulingConfig::default(),
            resource_monitoring: ResourceMonitoringConfig::default(),
        }
    }
}

impl KaiwoConfigSpec {
    /// The settings of a cluster that has no KaiwoConfig: the defaults, but with Kubernetes' own
    /// scheduler, since Kaiwo's will not be there.
    pub fn unconfigured() -> Self {
        let mut config = Self::default();
        "default-scheduler".clone_into(&mut config.scheduling.kube_scheduler_name);
        config
    }

    /// How an error names one of these fields.
    pub(crate) fn field(path: &str) -> String {
        format!("spec.{path} of KaiwoConfig {}", KaiwoConfig::NAME)
    }
}

/// Settings for Ray.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct RayConfig {
    /// The image of containers for which nothing else names one, on Ray or not.
    pub default_ray_image: String,
    /// The memory of a Ray head, as a quantity. Empty or 0 leaves it to the workload.
    pub head_pod_memory: String,
}

impl Default for RayConfig {
    fn default() -> Self {
        Self {
            default_ray_image: "ghcr.io/silogen/rocm-ray:6.4".to_owned(),
            head_pod_memory: "16Gi".to_owned(),
        }
    }
}

/// Settings for volume claims.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct StorageConfig {
    /// The class of claims that name none.
    #[serde(skip_serializing_if = "is_default")]
    pub default_storage_class: String,
    /// The mount path of a data claim whose own is empty.
    pub default_data_mount_path: String,
    /// The mount path of a Hugging Face claim whose own is empty.
    pub default_hf_mount_path: String,
}

impl Default for StorageConfig {
    fn default() -> Self {
        Self {
            default_storage_class: String::new(),
            default_data_mount_path: "/workload".to_owned(),
            default_hf_mount_path: "/hf_cache".to_owned(),
        }
    }
}

/// Settings for nodes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct NodesConfig {
    /// The resource name of GPUs whose vendor is neither AMD nor NVIDIA.
    pub default_gpu_resource_key: String,
    /// The key of the taint on GPU nodes.
    pub default_gpu_taint_key: String,
    /// Whether GPU nodes have that taint, so that pods with GPUs must tolerate it.
    pub add_taints_to_gpu_nodes: bool,
    /// Whether Kaiwo's queue controller leaves out control plane nodes.
    pub exclude_master_nodes_from_node_pools: bool,
}

impl Default for NodesConfig {
    fn default() -> Self {
        Self {
            default_gpu_resource_key: "amd.com/gpu".to_owned(),
            default_gpu_taint_key: "kaiwo.silogen.ai/gpu".to_owned(),
            add_taints_to_gpu_nodes: false,
            exclude_master_nodes_from_node_pools: false,
        }
    }
}

/// Settings for scheduling and preemption.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct SchedulingConfig {
    /// The scheduler of default pod templates.
    pub kube_scheduler_name: String,
    /// How long a workload waits before expired ones yield to it, as a Go duration.
    pub pending_threshold_for_preemption: String,
}

impl Default for SchedulingConfig {
    fn default() -> Self {
        Self {
            kube_scheduler_name: "kaiwo-scheduler".to_owned(),
            pending_threshold_for_preemption: "5m".to_owned(),
        }
    }
}

/// Settings for Kaiwo's monitor of idle GPUs. This crate does not act on them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct ResourceMonitoringConfig {
    /// The use below which a workload is idle.
    pub low_utilization_threshold: f64,
    /// The namespaces to monitor.
    #[serde(skip_serializing_if = "is_default")]
    pub target_namespaces: Vec<String>,
    /// What to monitor.
    pub profile: String,
    /// Whether idle workloads are terminated.
    pub terminate_underutilized: bool,
    /// How long they may be idle first, as a Go duration.
    pub terminate_underutilized_after: String,
}

impl Default for ResourceMonitoringConfig {
    fn default() -> Self {
        Self {
            low_utilization_threshold: 1.0,
            target_namespaces: Vec::new(),
            profile: "gpu".to_owned(),
            terminate_underutilized: false,
            terminate_underutilized_after: "24h".to_owned(),
        }
    }
}
