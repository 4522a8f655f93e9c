//! What a session needs to know of a pod.

mod obstacle;
mod rank;
mod view;

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

pub use obstacle::{Obstacle, ObstacleKind};
pub use rank::Ranking;

use super::{Key, Keys, Progress, Strings, non_blank};
use crate::kinds::PodPhase;
use crate::object::Gvk;

pub(super) const POD: Gvk = Gvk::from_static("v1", "Pod");

/// The state of a pod.
///
/// It deserialises from a Pod's JSON and skips the rest unread. Missing parts give empty values.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(from = "view::Pod")]
#[non_exhaustive]
pub struct PodSummary {
    /// `metadata.namespace`.
    pub namespace: String,
    /// `metadata.name`.
    pub name: String,
    /// `metadata.uid`.
    pub uid: String,
    /// `metadata.labels`.
    pub labels: Strings,
    /// `metadata.creationTimestamp`.
    pub created_at: Option<Timestamp>,
    /// `spec.nodeName`.
    pub node_name: String,
    /// `status.podIP`.
    pub pod_ip: String,
    /// Whether `metadata.deletionTimestamp` is set.
    pub deleting: bool,
    /// `status.phase`. [`phase_text`](Self::phase_text) also covers deletion.
    pub phase: PodPhase,
    /// How many containers are ready.
    pub containers: ReadyCount,
    /// The sum of the containers' restarts.
    pub restarts: u64,
    /// `status.reason`, else the first waiting reason, else that of the first abnormal exit, else
    /// `-`.
    pub reason: String,
    /// Whether the `Ready` condition is true, which includes readiness gates, and the pod is not
    /// being deleted.
    pub is_ready: bool,
    /// Why the pod is not ready.
    pub obstacle: Option<Box<Obstacle>>,
    annotations: Strings,
    /// Whether `last-attach` is set under any prefix. It spares ranking a map lookup for most pods.
    maybe_attached: bool,
    progress_reason: String,
    pub(super) container_names: Vec<String>,
    pub(super) controller: Option<Box<Controller>>,
}

/// The owner that manages a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(super) struct Controller {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) uid: String,
    #[serde(rename = "controller")]
    manages: Option<bool>,
}

impl PodSummary {
    /// Summarises a typed `Pod`, its JSON, or anything else that serialises as one.
    ///
    /// # Errors
    ///
    /// If a field has a type that it never has in a Pod.
    pub fn from_pod(pod: &impl Serialize) -> Result<Self, serde_json::Error> {
        Self::deserialize(serde_json::to_value(pod)?)
    }

    /// `metadata.annotations`.
    pub fn annotations(&self) -> &Strings {
        &self.annotations
    }

    /// Replaces the annotations.
    pub fn set_annotations(&mut self, annotations: Strings) {
        let marks = |(key, value): (&String, &String)| {
            key.ends_with(Key::LastAttach.suffix()) && non_blank(value).is_some()
        };
        self.maybe_attached = annotations.iter().any(marks);
        self.annotations = annotations;
    }

    /// The phase as kubectl shows it: `Terminating` once the pod is being deleted.
    pub fn phase_text(&self) -> &'static str {
        if self.deleting {
            "Terminating"
        } else {
            self.phase.as_str()
        }
    }

    /// Whether the pod has neither finished nor begun to be deleted.
    pub fn is_live(&self) -> bool {
        !self.deleting && !self.phase.has_ended()
    }

    /// Whether the pod's `attachable` label is anything but `false`.
    pub fn is_attachable(&self, keys: &Keys) -> bool {
        !keys
            .read(&self.labels, Key::Attachable)
            .eq_ignore_ascii_case("false")
    }

    /// How far the pod is from ready, in containers.
    pub fn progress(&self) -> Progress {
        Progress {
            phase: self.phase,
            count: self.containers,
            reason: self.progress_reason.clone(),
        }
    }

    /// Whether the pod is labelled as part of another workload of the same session.
    pub(super) fn is_of_other_workload(&self, keys: &Keys, kind: &str, name: &str) -> bool {
        [(Key::WorkloadName, name), (Key::WorkloadResourceKind, kind)]
            .into_iter()
            .any(|(key, ours)| ![ours, ""].contains(&keys.read(&self.labels, key)))
    }
}

/// How many of some containers or pods are ready. It displays as `2/3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadyCount {
    /// How many are ready.
    pub ready: u32,
    /// How many there are.
    pub total: u32,
}

impl ReadyCount {
    /// Whether there are some, and all are ready.
    pub fn is_full(self) -> bool {
        self.total != 0 && self.ready == self.total
    }
}

impl fmt::Display for ReadyCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ready, self.total)
    }
}
