//! What a run and its client say to each other.

use std::sync::Arc;

use serde_json::Value;

use super::event::{LogSource, RunEvent};
use crate::session::explain::Link;
use crate::session::pod::{ContainerState, StartedPod};
use crate::session::{Explanation, PodQuery};

/// Something that a client has seen. A number is the position of a query in [`Order::FollowPods`].
#[derive(Debug)]
pub enum Seen {
    /// The job as it is now, if it exists.
    Job(Option<Value>),
    /// One of its Workloads.
    Workload(Value),
    /// The last state of one.
    WorkloadGone(Value),
    /// All the pods of a query.
    Pods(usize, Vec<StartedPod>),
    /// A pod was added or changed.
    Pod(usize, Box<StartedPod>),
    /// The last state of a pod.
    PodGone(Box<StartedPod>),
    /// Why the job waits.
    Explained(Box<Explanation>),
}

/// What a client is to do.
#[derive(Debug, PartialEq)]
pub enum Order {
    /// Tell the caller.
    Emit(RunEvent),
    /// List and watch these Workloads.
    FollowWorkloads(Link),
    /// List these pods afresh and watch them, in place of any others.
    FollowPods(Vec<PodQuery>),
    /// Read this log, or go on reading it in the light of this state.
    Read(Arc<LogSource>, ContainerState),
    /// The pod of this log is gone, and its name may soon be another's.
    Forget(Arc<LogSource>),
    /// Read every log as far as it goes now, and then emit this last event.
    Finish(RunEvent),
}
