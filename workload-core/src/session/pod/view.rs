//! The few fields of a Pod that a summary is made from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;

use super::{Controller, Obstacle, PodSummary, ReadyCount};
use crate::kinds::PodPhase;
use crate::session::{Strings, non_blank};

#[derive(Deserialize)]
pub(super) struct Pod {
    metadata: Option<Metadata>,
    spec: Option<Spec>,
    status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    namespace: Option<String>,
    name: Option<String>,
    uid: Option<String>,
    labels: Option<Strings>,
    annotations: Option<Strings>,
    creation_timestamp: Option<Time>,
    deletion_timestamp: Option<Time>,
    owner_references: Option<Vec<Controller>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    node_name: Option<String>,
    containers: Option<Vec<Named>>,
    pub(super) scheduling_gates: Option<Vec<Named>>,
    pub(super) readiness_gates: Option<Vec<Named>>,
}

/// A container or a gate.
#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Named {
    #[serde(alias = "conditionType")]
    pub(super) name: String,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Status {
    phase: Option<String>,
    #[serde(rename = "podIP")]
    pod_ip: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
    conditions: Option<Vec<Condition>>,
    #[serde(rename = "initContainerStatuses")]
    init_containers: Option<Vec<Container>>,
    #[serde(rename = "containerStatuses")]
    containers: Option<Vec<Container>>,
}

#[derive(Deserialize)]
pub(super) struct Condition {
    #[serde(rename = "type")]
    kind: Option<String>,
    status: Option<String>,
    pub(super) reason: Option<String>,
    pub(super) message: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Container {
    pub(super) name: String,
    pub(super) ready: bool,
    pub(super) restart_count: u32,
    state: Option<State>,
    last_state: Option<State>,
}

#[derive(Deserialize)]
struct State {
    waiting: Option<Cause>,
    terminated: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cause {
    reason: Option<String>,
    message: Option<String>,
    exit_code: Option<i32>,
}

pub(super) fn given(text: Option<&String>) -> Option<&str> {
    non_blank(text?)
}

impl Container {
    /// The reason and message of a waiting container.
    pub(super) fn waiting(&self) -> Option<(&str, Option<&str>)> {
        let cause = self.state.as_ref()?.waiting.as_ref()?;
        Some((given(cause.reason.as_ref())?, given(cause.message.as_ref())))
    }

    fn waiting_reason(&self) -> Option<&str> {
        self.waiting().map(|(reason, _)| reason)
    }

    /// The reason and exit code of the current or else the last run, if it ended badly.
    pub(super) fn abnormal_exit(&self) -> Option<(&str, i32)> {
        [&self.state, &self.last_state]
            .into_iter()
            .find_map(|state| {
                let cause = state.as_ref()?.terminated.as_ref()?;
                let (reason, code) = (given(cause.reason.as_ref()), cause.exit_code.unwrap_or(0));
                let abnormal = code != 0 || reason.is_some_and(|reason| reason != "Completed");
                abnormal.then_some((reason.unwrap_or("Error"), code))
            })
    }
}

impl Status {
    pub(super) fn containers(&self) -> impl DoubleEndedIterator<Item = &Container> + Clone {
        self.containers.iter().flatten()
    }

    pub(super) fn init_containers(&self) -> impl Iterator<Item = &Container> + Clone {
        self.init_containers.iter().flatten()
    }

    pub(super) fn condition(&self, kind: &str, status: &str) -> Option<&Condition> {
        self.conditions.iter().flatten().find(|condition| {
            condition.kind.as_deref() == Some(kind) && condition.status.as_deref() == Some(status)
        })
    }

    fn summary_reason(&self) -> Option<&str> {
        given(self.reason.as_ref())
            .or_else(|| self.containers().find_map(Container::waiting_reason))
            .or_else(|| Some(self.containers().find_map(Container::abnormal_exit)?.0))
    }

    fn progress_reason(&self) -> Option<&str> {
        let mut unready = self.containers().rev().filter(|container| !container.ready);
        unready
            .find_map(Container::waiting_reason)
            .or_else(|| given(self.reason.as_ref()))
            .or_else(|| self.init_containers().find_map(Container::waiting_reason))
            .or_else(|| given(self.condition("PodScheduled", "False")?.reason.as_ref()))
    }
}

impl From<Pod> for PodSummary {
    fn from(pod: Pod) -> Self {
        let metadata = pod.metadata.unwrap_or_default();
        let spec = pod.spec.unwrap_or_default();
        let status = pod.status.unwrap_or_default();
        let deleting = metadata.deletion_timestamp.is_some();
        let ready = status.condition("Ready", "True").is_some();
        let phase = PodPhase::parse(status.phase.as_deref().unwrap_or_default());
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
            progress_reason: status.progress_reason().unwrap_or("-").to_owned(),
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
