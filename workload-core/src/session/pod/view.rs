//! The few fields of a Pod that a summary is made from.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::kinds::PodPhase;
use crate::session::{Strings, non_blank};

#[derive(Deserialize)]
pub(super) struct Pod {
    pub(super) metadata: Option<Metadata>,
    pub(super) spec: Option<Spec>,
    pub(super) status: Option<Status>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Metadata {
    pub(super) namespace: Option<String>,
    pub(super) name: Option<String>,
    pub(super) uid: Option<String>,
    pub(super) labels: Option<Strings>,
    pub(super) annotations: Option<Strings>,
    pub(super) creation_timestamp: Option<Time>,
    pub(super) deletion_timestamp: Option<Time>,
    pub(super) owner_references: Option<Vec<Controller>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) node_name: Option<String>,
    pub(super) containers: Option<Vec<Named>>,
    pub(super) scheduling_gates: Option<Vec<Named>>,
    pub(super) readiness_gates: Option<Vec<Named>>,
}

/// The owner that manages a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default)]
pub(in crate::session) struct Controller {
    pub(in crate::session) kind: String,
    pub(in crate::session) name: String,
    pub(in crate::session) uid: String,
    #[serde(rename = "controller")]
    pub(super) manages: Option<bool>,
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
    #[serde(default)]
    pub(super) phase: PodPhase,
    #[serde(rename = "podIP")]
    pub(super) pod_ip: Option<String>,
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
    running: Option<IgnoredAny>,
    terminated: Option<Cause>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Cause {
    reason: Option<String>,
    message: Option<String>,
    exit_code: Option<i32>,
    finished_at: Option<Time>,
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

    pub(super) fn is_running(&self) -> bool {
        self.state.as_ref().is_some_and(|it| it.running.is_some())
    }

    /// How the current run and the last one ended.
    fn exits(&self) -> impl Iterator<Item = &Cause> {
        let states = [&self.state, &self.last_state].into_iter();
        states.filter_map(|state| state.as_ref()?.terminated.as_ref())
    }

    pub(super) fn has_started(&self) -> bool {
        self.is_running() || self.exits().next().is_some()
    }

    /// The time and the code of its latest exit, unless that was with 0.
    pub(super) fn failure(&self) -> Option<(Option<Timestamp>, i32)> {
        let exit = self.exits().next()?;
        let code = exit.exit_code.filter(|code| *code != 0)?;
        Some((exit.finished_at.as_ref().map(|time| time.0), code))
    }

    fn waiting_reason(&self) -> Option<&str> {
        self.waiting().map(|(reason, _)| reason)
    }

    /// The reason and exit code of the current or else the last run, if it ended badly.
    pub(super) fn abnormal_exit(&self) -> Option<(&str, i32)> {
        self.exits().find_map(|cause| {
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

    pub(super) fn summary_reason(&self) -> Option<&str> {
        given(self.reason.as_ref())
            .or_else(|| self.containers().find_map(Container::waiting_reason))
            .or_else(|| Some(self.containers().find_map(Container::abnormal_exit)?.0))
    }

    pub(super) fn progress_reason(&self) -> Option<&str> {
        let mut unready = self.containers().rev().filter(|container| !container.ready);
        unready
            .find_map(Container::waiting_reason)
            .or_else(|| given(self.reason.as_ref()))
            .or_else(|| self.init_containers().find_map(Container::waiting_reason))
            .or_else(|| given(self.condition("PodScheduled", "False")?.reason.as_ref()))
    }
}
