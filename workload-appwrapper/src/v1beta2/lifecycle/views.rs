//! What is cached of wrappers and their pods.

use std::ops::Deref;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use workload_core::kinds::PodPhase;
use workload_core::object::{MetaExt, lean_metadata};
use workload_core::resources::ResourceList;

use crate::cluster::is_disrupted;
use crate::v1beta2::{AppWrapper, keys};

/// A wrapper without its `managedFields`.
#[derive(Debug, Deserialize)]
#[serde(from = "AppWrapper")]
pub(in crate::v1beta2) struct CachedWrapper(AppWrapper);

impl CachedWrapper {
    /// Whether no other controller is named to run it.
    pub(in crate::v1beta2) fn is_ours(&self) -> bool {
        self.spec
            .managed_by
            .as_ref()
            .is_none_or(|name| name == keys::CONTROLLER_NAME)
    }
}

impl From<AppWrapper> for CachedWrapper {
    fn from(mut wrapper: AppWrapper) -> Self {
        wrapper.metadata.managed_fields = None;
        Self(wrapper)
    }
}

impl Deref for CachedWrapper {
    type Target = AppWrapper;

    fn deref(&self) -> &AppWrapper {
        &self.0
    }
}

#[derive(Debug, Deserialize)]
pub(super) struct Pod {
    #[serde(deserialize_with = "lean_metadata")]
    pub(super) metadata: ObjectMeta,
    #[serde(default)]
    pub(super) spec: PodSpec,
    #[serde(default)]
    pub(super) status: PodStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodSpec {
    pub(super) node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Resources,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub(super) phase: PodPhase,
    #[serde(rename = "conditions", deserialize_with = "is_disrupted")]
    pub(super) is_disrupted: bool,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, Deserialize)]
struct ContainerState {
    terminated: Option<Terminated>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i64,
}

impl Pod {
    /// The name of the wrapper that its label names.
    pub(super) fn wrapper(&self) -> Option<&str> {
        self.metadata.label(keys::OWNER_LABEL)
    }

    /// Whether it runs and is not being deleted.
    pub(super) fn is_running(&self) -> bool {
        self.status.phase == PodPhase::Running && self.metadata.deletion_timestamp.is_none()
    }

    pub(super) fn uses(&self, resource: &str) -> bool {
        let containers = self
            .spec
            .containers
            .iter()
            .chain(&self.spec.init_containers);
        containers
            .flat_map(|container| [&container.resources.requests, &container.resources.limits])
            .any(|amounts| amounts.amount(resource).is_positive())
    }

    /// The codes that its regular containers have ended with.
    pub(super) fn exit_codes(&self) -> impl Iterator<Item = i64> {
        let containers = self.status.container_statuses.iter();
        containers.filter_map(|container| Some(container.state.terminated.as_ref()?.exit_code))
    }
}
