//! What a run needs to know of a pod, beyond its summary.

use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use super::summary::PodSummary;
use super::view;

/// A pod, with those of its containers that have been started.
#[derive(Clone, Debug, Deserialize)]
#[serde(from = "view::Pod")]
pub struct StartedPod {
    pub(in crate::session) summary: PodSummary,
    pub(in crate::session) containers: Vec<(String, ContainerState)>,
    /// The time and the code of the latest exit that was a failure.
    pub(in crate::session) failure: Option<(Option<Timestamp>, i32)>,
}

/// What decides how a container's log is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ContainerState {
    /// How often it has been started again.
    pub restarts: u32,
    /// Whether its log may still grow.
    pub is_running: bool,
}

impl From<view::Pod> for StartedPod {
    fn from(pod: view::Pod) -> Self {
        let status = pod.status.iter();
        let all = status.flat_map(|status| status.init_containers().chain(status.containers()));
        let started = all.clone().filter(|it| it.has_started()).map(|container| {
            let state = ContainerState {
                restarts: container.restart_count,
                is_running: container.is_running(),
            };
            (container.name.clone(), state)
        });
        // A sidecar is killed once the others are done, which is not why the pod failed.
        let status = pod.status.iter();
        let main = status.flat_map(|it| it.containers().filter_map(view::Container::failure));
        let failure = main
            .max()
            .or_else(|| all.filter_map(view::Container::failure).min());
        Self {
            containers: started.collect(),
            failure,
            summary: pod.into(),
        }
    }
}
