//! What is cached of wrappers and their pods.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::json;
use serde_json::value::RawValue;
use workload_core::kinds::PodPhase;
use workload_core::object::{Gvk, MetaExt, lean_metadata, null_as_default};
use workload_core::reconcile::{Observed, Pinned, ReadError};
use workload_core::resources::ResourceList;

use crate::api::is_wrapper;
use crate::cluster::{Deletion, is_disrupted};
use crate::components::ComponentObject;
use crate::lineage::{LabelledPod, Origin};
use crate::v1beta2::{AppWrapper, AppWrapperStatus, keys};

/// kubectl's copy of the whole manifest.
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

/// A wrapper with its spec left as text. Nothing is kept of one that another controller runs.
#[derive(Debug, Deserialize)]
#[serde(try_from = "WireWrapper")]
pub(in crate::v1beta2) struct CachedWrapper(Option<Box<WireWrapper>>);

#[derive(Debug, Deserialize)]
struct WireWrapper {
    #[serde(default, deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    spec: Box<RawValue>,
    #[serde(default, deserialize_with = "null_as_default")]
    status: AppWrapperStatus,
}

impl TryFrom<WireWrapper> for CachedWrapper {
    type Error = serde_json::Error;

    fn try_from(mut wire: WireWrapper) -> Result<Self, Self::Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Manager {
            managed_by: Option<String>,
        }
        let Manager { managed_by } = serde_json::from_str(wire.spec.get())?;
        if let Some(annotations) = &mut wire.metadata.annotations {
            annotations.remove(LAST_APPLIED);
        }
        let is_ours = managed_by.is_none_or(|name| name == keys::CONTROLLER_NAME);
        Ok(Self(is_ours.then(|| Box::new(wire))))
    }
}

impl CachedWrapper {
    /// `None` if another controller is named to run it.
    pub(in crate::v1beta2) fn status(&self) -> Option<&AppWrapperStatus> {
        self.0.as_ref().map(|wrapper| &wrapper.status)
    }
}

/// A wrapper of ours, decoded for one pass.
#[derive(Debug)]
pub(super) struct Wrapper {
    cached: Arc<Observed<CachedWrapper>>,
    whole: AppWrapper,
}

impl Wrapper {
    /// `None` if another controller is named to run it.
    pub(super) fn decode(cached: Arc<Observed<CachedWrapper>>) -> Result<Option<Self>, ReadError> {
        let Some(wire) = &cached.0 else {
            return Ok(None);
        };
        let spec = serde_json::from_str(wire.spec.get()).map_err(|error| {
            let object = &cached.pinned().object;
            ReadError::Malformed(format!("the spec of {object} does not decode: {error}"))
        })?;
        let whole = AppWrapper {
            metadata: wire.metadata.clone(),
            spec,
            status: wire.status.clone(),
        };
        Ok(Some(Self { cached, whole }))
    }

    pub(super) fn pinned(&self) -> &Pinned {
        self.cached.pinned()
    }

    pub(super) fn uid(&self) -> &str {
        self.cached.uid()
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.cached.is_deleting()
    }
}

impl Deref for Wrapper {
    type Target = AppWrapper;

    fn deref(&self) -> &AppWrapper {
        &self.whole
    }
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "WirePod")]
pub(super) struct Pod {
    /// The name of the wrapper that its label names.
    pub(super) wrapper: Option<String>,
    origin: Origin,
    deletion: Deletion,
    pub(super) node_name: Option<String>,
    /// Those that a container asks for.
    resources: Box<[String]>,
    pub(super) status: PodStatus,
    /// Kept only if a wrapper controls the pod itself.
    metadata: Option<Box<ObjectMeta>>,
}

#[derive(Deserialize)]
struct WirePod {
    #[serde(deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: PodSpec,
    #[serde(default)]
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodSpec {
    node_name: Option<String>,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    requests: ResourceList,
    limits: ResourceList,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PodStatus {
    pub(super) phase: PodPhase,
    #[serde(rename = "conditions", deserialize_with = "is_disrupted")]
    pub(super) is_disrupted: bool,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    state: ContainerState,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
struct ContainerState {
    terminated: Option<Terminated>,
}

#[derive(Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Terminated {
    exit_code: i64,
}

impl From<WirePod> for Pod {
    fn from(
        WirePod {
            metadata,
            spec,
            status,
        }: WirePod,
    ) -> Self {
        let containers = spec.containers.into_iter().chain(spec.init_containers);
        let amounts = containers.flat_map(|it| [it.resources.requests, it.resources.limits]);
        let resources: BTreeSet<_> = (amounts.flatten())
            .filter_map(|(resource, amount)| amount.is_positive().then_some(resource))
            .collect();
        let is_wrapped = metadata
            .controller()
            .is_some_and(|it| is_wrapper(&Gvk::of_owner(it)));
        Self {
            wrapper: metadata.label(keys::OWNER_LABEL).map(str::to_owned),
            origin: Origin::of(&metadata),
            deletion: Deletion::of(&metadata),
            node_name: spec.node_name,
            resources: resources.into_iter().collect(),
            status,
            metadata: is_wrapped.then(|| {
                Box::new(ObjectMeta {
                    annotations: None,
                    labels: None,
                    ..metadata
                })
            }),
        }
    }
}

impl Pod {
    /// The pod as a component, which is judged by its phase and so needs no status.
    pub(super) fn component(pod: &Observed<Self>) -> Result<Observed<ComponentObject>, ReadError> {
        let named = json!({"name": pod.name(), "uid": pod.uid()});
        let metadata = pod.metadata.as_ref().map_or(named, |it| json!(it));
        Observed::from_json(&json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata}))
    }

    pub(super) fn labelled(pod: &Observed<Self>) -> LabelledPod<'_> {
        LabelledPod {
            pinned: pod.pinned(),
            origin: &pod.origin,
            deletion: pod.deletion,
            has_ended: pod.status.phase.has_ended(),
        }
    }

    /// Whether it runs and is not being deleted.
    pub(super) fn is_running(&self) -> bool {
        self.status.phase == PodPhase::Running && self.deletion == Deletion::NotBegun
    }

    pub(super) fn uses(&self, resource: &str) -> bool {
        self.resources.iter().any(|own| own == resource)
    }

    /// The codes that its regular containers have ended with.
    pub(super) fn exit_codes(&self) -> impl Iterator<Item = i64> {
        let containers = self.status.container_statuses.iter();
        containers.filter_map(|container| Some(container.state.terminated.as_ref()?.exit_code))
    }
}
