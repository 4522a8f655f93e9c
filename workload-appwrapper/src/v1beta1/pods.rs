//! The one cache of all the cluster's pods.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use workload_core::reconcile::{Cache, Index, Key, Observed, ReadError, Watch};
use workload_core::resources::{PodResources, ResourceList};

use crate::cluster::{PODS, PodPhase};

pub(super) const BY_WRAPPER: Index<Pod> = Index::new("mcad-wrapper", |pod| {
    pod.member
        .iter()
        .map(|member| member.wrapper.clone())
        .collect()
});

pub(super) type Pods = Vec<Arc<Observed<Pod>>>;

/// All that is kept of a pod.
#[derive(Debug, PartialEq)]
pub(super) struct Pod {
    pub(super) phase: PodPhase,
    pub(super) node: Option<String>,
    /// Empty once the pod has ended.
    pub(super) requests: ResourceList,
    /// Set if the pod has the name label.
    pub(super) member: Option<Box<Member>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Member {
    wrapper: String,
    namespace: Option<String>,
    /// Empty once the pod has ended.
    pub(super) limits: ResourceList,
}

pub(super) fn watch() -> Watch<Pod> {
    Watch::new(PODS)
}

/// The cached pods that have this wrapper's name label.
pub(super) fn of_wrapper<T>(cache: &Cache, wrapper: &Observed<T>) -> Result<Pods, ReadError> {
    cache.lookup(&watch(), &BY_WRAPPER, wrapper.namespace(), wrapper.name())
}

pub(super) fn wrapper_key(pod: &Observed<Pod>) -> Option<Key> {
    Some(Key::new(pod.namespace(), &pod.member.as_ref()?.wrapper))
}

pub(super) fn namespace_label(pod: &Pod) -> Option<&str> {
    pod.member.as_ref()?.namespace.as_deref()
}

pub(super) fn has_both_labels(pod: &Observed<Pod>) -> bool {
    namespace_label(pod) == Some(pod.namespace())
}

#[derive(Deserialize)]
struct Wire {
    metadata: Metadata,
    spec: Box<RawValue>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<Labels>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "appwrapper.mcad.ibm.com")]
    wrapper: Option<String>,
    #[serde(rename = "appwrapper.mcad.ibm.com/namespace")]
    namespace: Option<String>,
}

#[derive(Deserialize)]
struct Binding {
    #[serde(rename = "nodeName")]
    node: Option<String>,
}

#[derive(Deserialize)]
struct Status {
    phase: Option<PodPhase>,
}

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Wire::deserialize(deserializer)?
            .reduce()
            .map_err(de::Error::custom)
    }
}

impl Wire {
    fn reduce(self) -> Result<Pod, Box<dyn std::error::Error>> {
        let phase = self
            .status
            .and_then(|status| status.phase)
            .unwrap_or_default();
        let resources = match phase {
            PodPhase::Succeeded | PodPhase::Failed => PodResources::default(),
            _ => serde_json::from_str(self.spec.get())?,
        };
        let Binding { node } = serde_json::from_str(self.spec.get())?;
        let Labels { wrapper, namespace } = self.metadata.labels.unwrap_or_default();
        let member = match wrapper {
            Some(wrapper) => Some(Box::new(Member {
                wrapper,
                namespace,
                limits: resources.limits()?,
            })),
            None => None,
        };
        Ok(Pod {
            phase,
            node: node.filter(|node| !node.is_empty()),
            requests: resources.requests()?,
            member,
        })
    }
}
