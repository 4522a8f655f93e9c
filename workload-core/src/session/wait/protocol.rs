//! What a wait and its client say to each other.

use serde_json::Value;

use crate::session::{Explanation, PodSummary};

/// Something that a client has seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Observation {
    /// All the pods, from a fresh list.
    Pods(Vec<PodSummary>),
    /// A pod was added or changed.
    Pod(Box<PodSummary>),
    /// The pod with this name is gone.
    PodGone(String),
    /// The workload as it is now, if it exists.
    Workload(Option<Value>),
    /// Why the [subject](super::Wait::subject) waits.
    Explained(Box<Explanation>),
    /// A request failed and will be retried. The text goes into the timeout error.
    Outage(String),
}

/// What a client does after an [`Observation`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub enum Next {
    /// Keep watching.
    Watch,
    /// List the pods afresh. The workload has moved on, and their watch may lag behind it.
    ListPods,
    /// Stop: the pods are ready.
    Ready,
}
