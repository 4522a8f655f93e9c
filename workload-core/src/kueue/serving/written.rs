//! The parts of serving objects and their pods that the views and the webhooks read.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use crate::kueue::pod::keys::ADMISSION_GATE;
use crate::object::lean_metadata;

#[derive(Debug, PartialEq, Deserialize)]
pub(super) struct Written<S> {
    #[serde(deserialize_with = "lean_metadata")]
    pub(super) metadata: ObjectMeta,
    pub(super) spec: S,
}

/// The spec of any serving kind, with each pod template as a `T`.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ServingSpec<T> {
    replicas: Option<i32>,
    template: Option<T>,
    leader_worker_template: Option<LeaderWorkerTemplate<T>>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct LeaderWorkerTemplate<T> {
    size: Option<i32>,
    leader_template: Option<T>,
    worker_template: Option<T>,
}

impl<T> ServingSpec<T> {
    pub(super) fn replicas(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }

    /// Whether it is a LeaderWorkerSet's.
    pub(super) fn has_replica_groups(&self) -> bool {
        self.leader_worker_template.is_some()
    }

    /// The pods that are admitted together.
    pub(super) fn group_size(&self) -> i32 {
        (self.leader_worker_template.as_ref()).map_or(self.replicas(), |it| it.size.unwrap_or(1))
    }

    pub(super) fn leader_template(&self) -> Option<&T> {
        self.leader_worker_template
            .as_ref()?
            .leader_template
            .as_ref()
    }

    /// The template of all pods, or of all but a leader that has its own.
    pub(super) fn template(&self) -> Option<&T> {
        match &self.leader_worker_template {
            Some(group) => group.worker_template.as_ref(),
            None => self.template.as_ref(),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PodGates {
    scheduling_gates: Option<Vec<Gate>>,
}

#[derive(Deserialize)]
struct Gate {
    name: String,
}

impl PodGates {
    pub(super) fn waits_for_admission(&self) -> bool {
        (self.scheduling_gates.iter().flatten()).any(|gate| gate.name == ADMISSION_GATE)
    }
}
