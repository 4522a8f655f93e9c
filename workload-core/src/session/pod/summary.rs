use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::obstacle::Obstacle;
use super::progress::{Progress, ReadyCount, WaitReason};
use super::view::{self, Controller};
use crate::kinds::PodPhase;
use crate::object::Gvk;
use crate::session::{Key, Keys, Strings, non_blank};

pub(in crate::session) const POD: Gvk = Gvk::from_static("v1", "Pod");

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
    pub(super) annotations: Strings,
    /// Whether `last-attach` is set under any prefix. It saves ranking a map lookup for most pods.
    pub(super) maybe_attached: bool,
    progress_reason: WaitReason,
    pub(in crate::session) container_names: Vec<String>,
    pub(in crate::session) controller: Option<Box<Controller>>,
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
            cause: None,
        }
    }

    /// Whether the pod is labelled as part of another workload of the same session.
    pub(in crate::session) fn is_of_other_workload(
        &self,
        keys: &Keys,
        kind: &str,
        name: &str,
    ) -> bool {
        [(Key::WorkloadName, name), (Key::WorkloadResourceKind, kind)]
            .into_iter()
            .any(|(key, ours)| ![ours, ""].contains(&keys.read(&self.labels, key)))
    }
}

impl From<view::Pod> for PodSummary {
    fn from(pod: view::Pod) -> Self {
        let metadata = pod.metadata.unwrap_or_default();
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let deleting = metadata.deletion_timestamp.is_some();
        let ready = status.condition("Ready", "True").is_some();
        let phase = status.phase;
        let mut containers = ReadyCount::default();
        for container in status.containers() {
            containers.ready = containers.ready.saturating_add(container.ready.into());
            containers.total = containers.total.saturating_add(1);
        }
        let mut owners = metadata.owner_references.into_iter().flatten();
        let mut summary = Self {
            namespace: metadata.namespace.unwrap_or_default(),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            labels: metadata.labels.unwrap_or_default(),
            created_at: metadata.creation_timestamp.map(|time| time.0),
            deleting,
            phase,
            containers,
            restarts: status
                .containers()
                .map(|container| u64::from(container.restart_count))
                .sum(),
            reason: status.summary_reason().unwrap_or("-").to_owned(),
            is_ready: ready && !deleting,
            obstacle: (!ready).then(|| Box::new(Obstacle::find(phase, &spec, &status))),
            progress_reason: status
                .progress_reason()
                .map_or(WaitReason::Nothing, |reason| {
                    WaitReason::Pod(reason.to_owned())
                }),
            controller: owners
                .find(|owner| owner.manages == Some(true))
                .map(Box::new),
            container_names: spec
                .containers
                .into_iter()
                .flatten()
                .map(|c| c.name)
                .collect(),
            node_name: spec.node_name.unwrap_or_default(),
            pod_ip: status.pod_ip.unwrap_or_default(),
            ..Self::default()
        };
        summary.set_annotations(metadata.annotations.unwrap_or_default());
        summary
    }
}
