//! The one cache of all the cluster's pods.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, de};
use serde_json::value::RawValue;
use workload_core::kinds::PodPhase;
use workload_core::object::lean_metadata;
use workload_core::reconcile::{Cache, Index, Key, Observed, ReadError, Watch};
use workload_core::resources::{PodResources, Quantity, ResourceList};

use super::scope::PodClass;
use crate::cluster::{Deletion, PODS, is_disrupted};
use crate::lineage::{LabelledPod, Origin};

pub(super) const BY_WRAPPER: Index<Pod> = Index::new("mcad-wrapper", |pod| {
    pod.member
        .iter()
        .map(|member| member.wrapper.clone())
        .collect()
});

/// The pods that have the name label and take room on a node, all under the empty value.
pub(super) const PLACED: Index<Pod> = Index::new("mcad-placed", |pod| {
    let is_placed = pod.member.is_some() && pod.node.is_some() && !pod.requests.0.is_empty();
    Vec::from_iter(is_placed.then(String::new))
});

pub(super) type Pods = Vec<Arc<Observed<Pod>>>;

/// All that is kept of a pod.
#[derive(Debug, PartialEq)]
pub(super) struct Pod {
    pub(super) phase: PodPhase,
    pub(super) node: Option<String>,
    /// Empty once the pod has ended.
    pub(super) requests: Amounts,
    /// Set if the pod has the name label.
    pub(super) member: Option<Box<Member>>,
}

#[derive(Debug, PartialEq)]
pub(super) struct Member {
    pub(super) wrapper: String,
    origin: Origin,
    deletion: Deletion,
    pub(super) is_disrupted: bool,
    pub(super) class: Option<PodClass>,
    /// Empty once the pod has ended.
    pub(super) limits: Amounts,
}

/// A [`ResourceList`] in a fifth of the memory, since every pod of the cluster has one.
#[derive(Debug, PartialEq)]
pub(super) struct Amounts(Box<[(String, Quantity)]>);

impl Amounts {
    fn of(list: ResourceList) -> Self {
        Self(list.into_iter().collect())
    }

    pub(super) fn each(&self) -> impl Iterator<Item = (&String, &Quantity)> {
        self.0.iter().map(|(resource, amount)| (resource, amount))
    }
}

pub(super) fn watch() -> Watch<Pod> {
    Watch::new(PODS)
}

/// The cached pods that have this wrapper's name label.
pub(super) fn of_wrapper<T>(cache: &Cache, wrapper: &Observed<T>) -> Result<Pods, ReadError> {
    cache.lookup(&watch(), &BY_WRAPPER, wrapper.namespace(), wrapper.name())
}

/// One for each of `pods`, which all have the name label.
pub(super) fn labelled(pods: &Pods) -> Vec<LabelledPod<'_>> {
    let members = pods
        .iter()
        .filter_map(|pod| Some((pod, pod.member.as_ref()?)));
    members
        .map(|(pod, member)| LabelledPod {
            pinned: pod.pinned(),
            origin: &member.origin,
            deletion: member.deletion,
            has_ended: pod.phase.has_ended(),
        })
        .collect()
}

pub(super) fn wrapper_key(pod: &Observed<Pod>) -> Option<Key> {
    Some(Key::new(pod.namespace(), &pod.member.as_ref()?.wrapper))
}

#[derive(Deserialize)]
struct Wire {
    metadata: Box<RawValue>,
    spec: Box<RawValue>,
    status: Option<Status>,
}

#[derive(Deserialize)]
struct Metadata {
    labels: Option<Labels>,
}

#[derive(Deserialize)]
struct Labels {
    #[serde(rename = "appwrapper.mcad.ibm.com")]
    wrapper: Option<String>,
}

#[derive(Deserialize)]
struct Binding {
    #[serde(rename = "nodeName")]
    node: Option<String>,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default)]
    phase: PodPhase,
    #[serde(default, rename = "conditions", deserialize_with = "is_disrupted")]
    is_disrupted: bool,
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
        let status = self.status.unwrap_or_default();
        let phase = status.phase;
        let resources = match phase {
            PodPhase::Succeeded | PodPhase::Failed => PodResources::default(),
            _ => serde_json::from_str(self.spec.get())?,
        };
        let Binding { node } = serde_json::from_str(self.spec.get())?;
        let Metadata { labels } = serde_json::from_str(self.metadata.get())?;
        let member = match labels.and_then(|labels| labels.wrapper) {
            Some(wrapper) => {
                let metadata = lean_metadata(&*self.metadata)?;
                Some(Box::new(Member {
                    wrapper,
                    origin: Origin::of(&metadata),
                    deletion: Deletion::of(&metadata),
                    is_disrupted: status.is_disrupted,
                    class: PodClass::of(&serde_json::from_str(self.spec.get())?),
                    limits: Amounts::of(resources.limits()?),
                }))
            }
            None => None,
        };
        Ok(Pod {
            phase,
            node: node.filter(|node| !node.is_empty()),
            requests: Amounts::of(resources.requests()?),
            member,
        })
    }
}
