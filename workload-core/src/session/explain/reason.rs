use std::fmt;

use k8s_openapi::jiff::Timestamp;

use crate::kinds::Outcome;
use crate::session::{Obstacle, printable};

/// What an object waits for. It displays as a clause on one line.
///
/// A `queue` is a LocalQueue. A `message` is the cluster's own text, whole; it may be empty.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the fields are described above")]
pub enum Reason {
    /// Its pods run, or have done their work.
    Nothing,
    /// It is over.
    Ended(Outcome),
    /// It is being deleted.
    Deleting,
    /// What could be read shows no cause.
    Unknown,
    /// It is suspended, and no Workload is known to be the cause.
    Suspended,
    /// It is to be queued, and has no Workload. Without a message, no integration seems to run.
    NoWorkload { message: String },

    /// Its namespace has no such queue.
    NoSuchQueue { queue: String },
    /// The queue admits nothing: it is stopped, or it or its ClusterQueue lacks something.
    InactiveQueue { queue: String, message: String },
    /// It fits once other jobs have ended.
    OverQuota { queue: String, message: String },
    /// It would not fit even if the queue were empty.
    NeverFits { queue: String, message: String },
    /// It has not been tried yet, or Kueue gives some other cause.
    Queued { queue: String, message: String },
    /// These admission gates keep it out of its queue.
    Gated { gates: String },
    /// It has quota, and an admission check has yet to pass.
    HeldByCheck { check: String, message: String },
    /// It has been [evicted](super::Explanation::eviction), and its pods have yet to stop.
    Stopping,
    /// It returns to its queue at this time.
    BackingOff { until: Timestamp },
    /// Its Workload is not queued until somebody sets `spec.active`.
    Deactivated { message: String },
    /// Its pod group lacks members.
    IncompleteGroup { message: String },
    /// It is admitted, and still suspended.
    NotStarted { message: String },
    /// MultiKueue runs it in this cluster.
    Dispatched { cluster: String },

    /// The API server refuses its pods, as under a ResourceQuota or a Pod Security level.
    CannotCreatePods { message: String },
    /// One of its status conditions says why it lacks pods.
    Condition { name: String, message: String },
    /// Its controller has yet to make some pods, and does not say why.
    MissingPods,
    /// A pod needs a claim that does not exist or is not bound.
    UnboundClaim {
        pod: String,
        claim: String,
        message: String,
    },
    /// The node of a pod is pulling an image.
    Pulling { pod: String, message: String },
    /// Of its pods that are not ready, this has the gravest obstacle.
    Pod { name: String, obstacle: Obstacle },
}

impl Reason {
    /// The clause, and the message that follows it.
    fn parts(&self) -> (String, &str) {
        let plain = |clause: &str| (clause.to_owned(), "");
        match self {
            Self::Nothing => plain("nothing holds it back"),
            Self::Ended(outcome) => (format!("it has {outcome}"), ""),
            Self::Deleting => plain("it is being deleted"),
            Self::Unknown => plain("no cause was found"),
            Self::Suspended => plain("it is suspended"),
            Self::NoWorkload { message } if message.is_empty() => {
                plain("it has no Workload; check that an integration for its kind is running")
            }
            Self::NoWorkload { message } => ("it has no Workload".to_owned(), message),
            Self::NoSuchQueue { queue } => (format!("its namespace has no queue {queue:?}"), ""),
            Self::InactiveQueue { queue, message } => {
                (format!("the queue {queue:?} is inactive"), message)
            }
            Self::OverQuota { queue, message } => (
                format!("it waits for quota in the queue {queue:?}"),
                message,
            ),
            Self::NeverFits { queue, message } => {
                (format!("it can never fit the queue {queue:?}"), message)
            }
            Self::Queued { queue, message } => {
                (format!("it waits in the queue {queue:?}"), message)
            }
            Self::Gated { gates } => ("admission gates keep it out of its queue".to_owned(), gates),
            Self::HeldByCheck { check, message } => (
                format!("it has quota, and waits for the check {check:?}"),
                message,
            ),
            Self::Stopping => plain("it is being stopped"),
            Self::BackingOff { until } => (format!("it backs off until {until}"), ""),
            Self::Deactivated { message } => (
                "it is deactivated until spec.active is set in its Workload".to_owned(),
                message,
            ),
            Self::IncompleteGroup { message } => ("its group lacks pods".to_owned(), message),
            Self::NotStarted { message } => (
                "it is admitted, but its integration has not started it".to_owned(),
                message,
            ),
            Self::Dispatched { cluster } => (format!("it runs in the cluster {cluster:?}"), ""),
            Self::CannotCreatePods { message } => {
                ("its pods cannot be created".to_owned(), message)
            }
            Self::Condition { name, message } => (format!("its condition {name} says"), message),
            Self::MissingPods => plain("its controller has yet to create its pods"),
            Self::UnboundClaim {
                pod,
                claim,
                message,
            } => (format!("pod {pod} waits for the claim {claim:?}"), message),
            Self::Pulling { pod, message } => (format!("pod {pod} waits for its image"), message),
            Self::Pod { name, obstacle } => (format!("pod {name} is {obstacle}"), ""),
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.parts() {
            (clause, "") => f.write_str(&printable(&clause)),
            (clause, message) => write!(f, "{}: {}", printable(&clause), printable(message)),
        }
    }
}
