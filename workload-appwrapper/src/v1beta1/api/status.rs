use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::{Deserialize, Serialize};
#[cfg(feature = "schema")]
use workload_core::crd::DateTime;
use workload_core::object::{Conditions, null_as_default};

use crate::api::is_default;

/// How far a wrapper has come.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct AppWrapperStatus {
    /// Where the wrapper is in its life.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub state: State,
    /// What is happening to its objects.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub step: Step,
    /// When it was last dispatched.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<DateTime>"))]
    pub dispatch_timestamp: Option<Time>,
    /// When it last failed or, once its objects are gone, when it went back to the queue.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<DateTime>"))]
    pub requeue_timestamp: Option<Time>,
    /// How often it has been requeued.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    pub restarts: i32,
    /// The last 20 changes of state or step, oldest first.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub transitions: Vec<Transition>,
    /// How many such changes there have been.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub transition_count: i32,
    /// Whether it is queued, and why.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub conditions: Conditions,
}

/// One change of state or step.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[doc(alias = "AppWrapperTransition")]
#[non_exhaustive]
pub struct Transition {
    /// When it happened.
    #[cfg_attr(feature = "schema", schemars(with = "DateTime"))]
    pub time: Option<Time>,
    /// The new state.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub state: State,
    /// The new step.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub step: Step,
    /// What went wrong, if anything did.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub reason: String,
    /// Who made it: `Dispatcher` or `Runner`.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub controller: String,
}

/// Where a wrapper is in its life.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[doc(alias = "AppWrapperState")]
#[non_exhaustive]
pub enum State {
    /// It has not been looked at yet.
    #[default]
    #[serde(rename = "")]
    Empty,
    /// It waits to be dispatched. Written `Pending`.
    #[serde(rename = "Pending")]
    Queued,
    /// It has been dispatched.
    Running,
    /// It has run to its end. Written `Completed`.
    #[serde(rename = "Completed")]
    Succeeded,
    /// It has failed, and will not be requeued.
    Failed,
    /// A state of another version of MCAD. Such a wrapper is left alone.
    #[serde(untagged)]
    Other(String),
}

/// What is happening to a wrapper's objects. In every step but the first it reserves capacity.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[doc(alias = "AppWrapperStep")]
#[non_exhaustive]
pub enum Step {
    /// Nothing.
    #[default]
    #[serde(rename = "")]
    Idle,
    /// The dispatcher has chosen the wrapper.
    Dispatching,
    /// The dispatcher has handed it to the runner.
    Accepting,
    /// The runner is creating them.
    Creating,
    /// They have been created.
    Created,
    /// The runner is deleting them.
    Deleting,
    /// They are gone, and the runner has handed the wrapper back.
    Deleted,
    /// A step of another version of MCAD.
    #[serde(untagged)]
    Other(String),
}

/// The reasons of the [`Pending`](crate::v1beta1::keys::QUEUED_CONDITION) condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "AppWrapperQueuedReason")]
#[non_exhaustive]
pub enum QueuedReason {
    /// The cluster has no room for it.
    #[doc(alias = "QueuedInsufficientResources")]
    InsufficientResources,
    /// The cluster has room, but a ResourceQuota of its namespace does not.
    #[doc(alias = "QueuedInsufficientQuota")]
    InsufficientQuota,
    /// It has failed and is back in the queue.
    #[doc(alias = "QueuedRequeue")]
    Requeued,
    /// It has left the queue.
    #[doc(alias = "QueuedDispatch")]
    Dispatched,
}

impl QueuedReason {
    /// The reason as a condition spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::InsufficientResources => "InsufficientResources",
            Self::InsufficientQuota => "InsufficientQuota",
            Self::Requeued => "Requeued",
            Self::Dispatched => "Dispatched",
        }
    }
}
