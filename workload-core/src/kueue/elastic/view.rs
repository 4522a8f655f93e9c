//! What is cached of a pod.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;

use crate::kueue::{PodSetInfo, keys};
use crate::object::null_as_default;

/// Nothing at all, unless the pod is an elastic job's and has yet to end.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(from = "Wire")]
pub(super) struct CachedPod(pub(super) Option<Box<Member>>);

#[derive(Debug, PartialEq)]
pub(super) struct Member {
    pub(super) chain: String,
    pub(super) pod_set: String,
    pub(super) stage: Stage,
}

#[derive(Debug, PartialEq)]
pub(super) enum Stage {
    /// With its gates, node selector and tolerations, which ungating changes.
    Gated(Box<PodSetInfo>),
    Unready,
    Ready,
    /// It is taken to have ended at this time, even if its node never says so.
    Terminating(Timestamp),
}

impl From<Wire> for CachedPod {
    fn from(pod: Wire) -> Self {
        Self(pod.member().map(Box::new))
    }
}

impl Wire {
    fn member(self) -> Option<Member> {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let (chain, pod_set) = (metadata.annotations.chain?, metadata.labels.pod_set?);
        if matches!(status.phase.as_deref(), Some("Succeeded" | "Failed")) {
            return None;
        }
        let is_ours = |gate: &PodSchedulingGate| gate.name == keys::ELASTIC_GATE;
        let is_ready = |it: &Condition| it.type_ == "Ready" && it.status == "True";
        let stage = if let Some(Time(end)) = metadata.deletion_timestamp {
            // One that is deleted before it has a node never runs.
            spec.node_name.filter(|node| !node.is_empty())?;
            let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds?);
            Stage::Terminating(end.checked_add(grace).unwrap_or(Timestamp::MAX))
        } else if spec.scheduling_gates.iter().any(is_ours) {
            Stage::Gated(Box::new(PodSetInfo {
                scheduling_gates: spec.scheduling_gates,
                node_selector: spec.node_selector,
                tolerations: spec.tolerations,
                ..PodSetInfo::default()
            }))
        } else if status.conditions.iter().any(is_ready) {
            Stage::Ready
        } else {
            Stage::Unready
        };
        Some(Member {
            chain,
            pod_set,
            stage,
        })
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Wire {
    metadata: Metadata,
    #[serde(deserialize_with = "null_as_default")]
    spec: Spec,
    #[serde(deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Metadata {
    #[serde(deserialize_with = "null_as_default")]
    labels: Labels,
    #[serde(deserialize_with = "null_as_default")]
    annotations: Annotations,
    deletion_timestamp: Option<Time>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Default, Deserialize)]
struct Labels {
    #[serde(rename = "kueue.x-k8s.io/podset")]
    pod_set: Option<String>,
}

#[derive(Default, Deserialize)]
struct Annotations {
    #[serde(rename = "kueue.x-k8s.io/workload-slice-name")]
    chain: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    node_name: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    scheduling_gates: Vec<PodSchedulingGate>,
    #[serde(deserialize_with = "null_as_default")]
    node_selector: BTreeMap<String, String>,
    #[serde(deserialize_with = "null_as_default")]
    tolerations: Vec<Toleration>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Status {
    phase: Option<String>,
    #[serde(deserialize_with = "null_as_default")]
    conditions: Vec<Condition>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Condition {
    #[serde(rename = "type")]
    type_: String,
    status: String,
}
