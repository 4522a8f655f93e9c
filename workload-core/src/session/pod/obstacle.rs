//! Why a pod is not ready.

use std::fmt;

use super::view::{Container, Spec, Status, given};
use crate::kinds::PodPhase;

/// What keeps a pod from being ready. It displays as a phrase, such as
/// `unschedulable: 0/2 nodes are available`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Obstacle {
    /// The class of the problem.
    pub kind: ObstacleKind,
    /// What the scheduler or the kubelet said, with the container's name where there is one.
    pub detail: String,
}

/// The class of an [`Obstacle`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum ObstacleKind {
    /// The pod has finished, well or badly.
    Finished,
    /// A container keeps exiting.
    Crashing,
    /// An image cannot be pulled.
    ImagePull,
    /// The scheduler finds no node.
    Unschedulable,
    /// A scheduling gate holds the pod back.
    Gated,
    /// A container has not started.
    Starting,
    /// The containers run, but a probe or a readiness gate does not pass.
    NotReady,
}

impl fmt::Display for Obstacle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self.kind {
            ObstacleKind::Finished => "finished",
            ObstacleKind::Crashing => "crashing",
            ObstacleKind::ImagePull => "failing to pull",
            ObstacleKind::Unschedulable => "unschedulable",
            ObstacleKind::Gated => "gated",
            ObstacleKind::Starting => "starting",
            ObstacleKind::NotReady => "not ready",
        };
        write!(f, "{kind}: {}", self.detail)
    }
}

impl Obstacle {
    pub(super) fn find(phase: PodPhase, spec: &Spec, status: &Status) -> Self {
        let containers = status.init_containers().chain(status.containers());
        let unready = containers.filter(|container| !container.ready);
        if matches!(phase, PodPhase::Succeeded | PodPhase::Failed) {
            let exit = unready.clone().find_map(exit);
            let said = [
                given(status.reason.as_ref()),
                given(status.message.as_ref()),
            ];
            let detail = join(said.into_iter().chain([exit.as_deref()]), phase.as_str());
            return Self {
                kind: ObstacleKind::Finished,
                detail,
            };
        }
        let gates: Vec<_> = spec
            .scheduling_gates
            .iter()
            .flatten()
            .map(|g| &*g.name)
            .collect();
        if !gates.is_empty() {
            return Self {
                kind: ObstacleKind::Gated,
                detail: gates.join(", "),
            };
        }
        if let Some(condition) = status.condition("PodScheduled", "False") {
            let said = given(condition.message.as_ref()).or(given(condition.reason.as_ref()));
            return Self {
                kind: ObstacleKind::Unschedulable,
                detail: join([said], "no node"),
            };
        }
        if let Some(worst) = unready
            .map(Self::of_container)
            .min_by_key(|found| found.kind)
        {
            return worst;
        }
        let mut readiness_gates = spec.readiness_gates.iter().flatten();
        let closed = readiness_gates.find(|gate| status.condition(&gate.name, "True").is_none());
        let (kind, detail) = match (status.containers().next(), closed) {
            (None, _) => (
                ObstacleKind::Starting,
                "no container is reported yet".to_owned(),
            ),
            (_, Some(gate)) => (
                ObstacleKind::NotReady,
                format!("readiness gate {}", gate.name),
            ),
            (_, None) => (
                ObstacleKind::NotReady,
                "the Ready condition is not true".to_owned(),
            ),
        };
        Self { kind, detail }
    }

    fn of_container(container: &Container) -> Self {
        let name = format!("container {}", container.name);
        let waiting = |reason, message| join([Some(&*name), Some(reason), message], "");
        let (kind, detail) = match (container.waiting(), exit(container)) {
            (Some((reason, message)), _) if PULL_FAILURES.contains(&reason) => {
                (ObstacleKind::ImagePull, waiting(reason, message))
            }
            (_, Some(exit)) => (
                ObstacleKind::Crashing,
                format!("{exit}, restarts: {}", container.restart_count),
            ),
            (Some((reason @ "CrashLoopBackOff", message)), None) => {
                (ObstacleKind::Crashing, waiting(reason, message))
            }
            (Some((reason, message)), None) => (ObstacleKind::Starting, waiting(reason, message)),
            (None, None) => (ObstacleKind::NotReady, name.clone()),
        };
        Self { kind, detail }
    }
}

/// The kubelet's waiting reasons for an image that it cannot get.
const PULL_FAILURES: [&str; 7] = [
    "ErrImagePull",
    "ImagePullBackOff",
    "ErrImageNeverPull",
    "InvalidImageName",
    "ImageInspectError",
    "RegistryUnavailable",
    "SignatureValidationFailed",
];

fn exit(container: &Container) -> Option<String> {
    let (reason, code) = container.abnormal_exit()?;
    Some(format!(
        "container {} exited with code {code} ({reason})",
        container.name
    ))
}

fn join<'a>(parts: impl IntoIterator<Item = Option<&'a str>>, otherwise: &str) -> String {
    let parts: Vec<_> = parts.into_iter().flatten().collect();
    if parts.is_empty() {
        otherwise.to_owned()
    } else {
        parts.join(": ")
    }
}
