//! The status that a kubelet reports for a pod in each state.

use std::net::Ipv4Addr;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};

/// As much of a pod as its kubelet reads.
pub(super) type Pod = kube::core::Object<Spec, Status>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Spec {
    pub(super) node_name: String,
    containers: Vec<Container>,
    init_containers: Vec<Container>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: String,
    image: String,
    restart_policy: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Status {
    phase: String,
    start_time: Option<Time>,
    conditions: Vec<Condition>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Condition {
    r#type: String,
    status: String,
    last_transition_time: Option<Time>,
}

/// The state of all containers of a pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum State {
    Creating,
    PullFailing,
    Crashing,
    Unready,
    Ready,
    Failed(i32),
    Succeeded,
}

impl State {
    pub(super) fn is_final(self) -> bool {
        matches!(self, Self::Failed(_) | Self::Succeeded)
    }

    fn phase(self) -> &'static str {
        match self {
            Self::Creating | Self::PullFailing => "Pending",
            Self::Crashing | Self::Unready | Self::Ready => "Running",
            Self::Failed(_) => "Failed",
            Self::Succeeded => "Succeeded",
        }
    }
}

pub(super) fn has_finished(pod: &Pod) -> bool {
    let phase = pod.status.as_ref().map(|status| status.phase.as_str());
    matches!(phase, Some("Succeeded" | "Failed"))
}

/// A strategic merge patch, which leaves the conditions of others in place.
pub(super) fn patch(pod: &Pod, state: State, ip: Ipv4Addr, now: &Time) -> Value {
    let before = pod.status.clone().unwrap_or_default();
    let started = before.start_time.as_ref().unwrap_or(now);
    let unready = match state {
        State::Ready => None,
        State::Succeeded => Some("PodCompleted"),
        State::Failed(_) => Some("PodFailed"),
        _ => Some("ContainersNotReady"),
    };
    let condition = |name: &str, obstacle: Option<&str>| {
        let status = if obstacle.is_none() { "True" } else { "False" };
        let mut earlier = before.conditions.iter();
        let unchanged = earlier.find(|c| c.r#type == name && c.status == status);
        let since = unchanged.and_then(|c| c.last_transition_time.as_ref());
        json!({
            "type": name,
            "status": status,
            "reason": obstacle,
            "lastTransitionTime": since.unwrap_or(now),
        })
    };
    let report = |container, state| container_status(container, state, started, now);
    let main = pod.spec.containers.iter().map(|c| report(c, state));
    let init = pod.spec.init_containers.iter().map(|container| {
        let is_sidecar = container.restart_policy.as_deref() == Some("Always");
        if is_sidecar && !state.is_final() {
            report(container, State::Ready)
        } else {
            report(container, State::Succeeded)
        }
    });
    json!({
        // Refused if the name has passed to another pod.
        "metadata": {"uid": pod.metadata.uid},
        "status": {
            "phase": state.phase(),
            "startTime": started,
            "hostIP": Ipv4Addr::LOCALHOST,
            "podIP": ip,
            "podIPs": [{"ip": ip}],
            "conditions": [
                condition("PodScheduled", None),
                condition("Initialized", None),
                condition("ContainersReady", unready),
                condition("Ready", unready),
            ],
            "initContainerStatuses": init.collect::<Vec<_>>(),
            "containerStatuses": main.collect::<Vec<_>>(),
        },
    })
}

fn container_status(container: &Container, state: State, started: &Time, now: &Time) -> Value {
    let Container { name, image, .. } = container;
    let waiting = |reason, message| json!({"waiting": {"reason": reason, "message": message}});
    let exited = |code: i32| {
        json!({"terminated": {
            "exitCode": code,
            "reason": if code == 0 { "Completed" } else { "Error" },
            "startedAt": started,
            "finishedAt": now,
        }})
    };
    let crashing = state == State::Crashing;
    json!({
        "name": name,
        "image": image,
        "imageID": "",
        "ready": state == State::Ready,
        "started": matches!(state, State::Ready | State::Unready),
        "restartCount": if crashing { 3 } else { 0 },
        "lastState": if crashing { exited(1) } else { json!({}) },
        "state": match state {
            State::Creating => waiting("ContainerCreating", String::new()),
            State::PullFailing => {
                waiting("ImagePullBackOff", format!("Back-off pulling image {image:?}"))
            }
            State::Crashing => waiting(
                "CrashLoopBackOff",
                format!("back-off 40s restarting failed container={name}"),
            ),
            State::Unready | State::Ready => json!({"running": {"startedAt": started}}),
            State::Failed(code) => exited(code),
            State::Succeeded => exited(0),
        },
    })
}
