use std::time::Duration;

use super::Stall;
use crate::kinds::Outcome;
use crate::manifest;
use crate::names::InvalidName;
use crate::object::{Gvk, ObjectRef};

/// Why a step of a session failed.
///
/// Variants up to [`NoPodsExpected`](Self::NoPodsExpected) are found before anything is written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "the messages show what each field holds")]
pub enum Error {
    /// The manifest cannot be read as YAML or JSON.
    #[error(transparent)]
    Manifest(#[from] manifest::Error),
    /// The manifest has a template action outside the supported subset.
    #[error("{manifest}, line {line}: {problem}")]
    Template {
        manifest: String,
        line: usize,
        problem: String,
    },
    /// A runtime's manifest holds no object, or several.
    #[error("{manifest} holds {count} objects, but a workload is exactly one")]
    ObjectCount { manifest: String, count: usize },
    /// A field is missing, has the wrong type, or clashes with what the session adds.
    #[error("{manifest}: {field} {problem}")]
    Field {
        manifest: String,
        field: String,
        problem: String,
    },
    /// A setting of the session or the runtime cannot be used.
    #[error("{setting} {problem}")]
    Setting {
        setting: &'static str,
        problem: String,
    },
    /// A label that the session would write is not valid.
    #[error("label {key}: {problem}")]
    Label { key: String, problem: InvalidName },
    /// Without a session label, the selector would match other people's pods.
    #[error("the session has no {key} label to find its pods by; make it discoverable")]
    NoSessionLabel { key: String },
    /// Nothing says which pods an object of this kind has, or when it has ended.
    #[error("{0} is not a known kind, so it cannot be followed to its end")]
    UnknownKind(Gvk),
    /// The workload asks for no pods, so there is nothing to wait for.
    #[error("{0} asks for 0 pods, so there is nothing to wait for")]
    NoPodsExpected(ObjectRef),

    /// The cluster does not serve this kind.
    #[error("the cluster does not serve {0}; check apiVersion and kind, or install its CRD")]
    UnservedKind(Gvk),
    /// The object, or the namespace it belongs in, does not exist.
    #[error("{0} does not exist")]
    NotFound(ObjectRef),
    /// The live object belongs to another session, or to none, and was left alone.
    #[error(
        "{object} has session label {theirs:?}, not {ours:?}, and was left alone; \
         use another name or that session"
    )]
    ForeignObject {
        object: Box<ObjectRef>,
        ours: String,
        theirs: String,
    },
    /// The live object differs and can only be replaced, which was not allowed.
    #[error("{0} differs from the manifest and cannot be updated; delete it or allow replacing")]
    Changed(ObjectRef),
    /// The job was submitted before and has ended. Running it anew was not allowed.
    #[error("{object} has already {outcome}; to run it anew, delete it or allow replacing")]
    AlreadyEnded {
        object: Box<ObjectRef>,
        outcome: Box<Outcome>,
    },
    /// The API server refused the object (400 or 422), as it does a change to an immutable field.
    #[error("the API server rejected {object}: {message}")]
    Rejected {
        object: Box<ObjectRef>,
        message: String,
    },
    /// The API server answered 401 or 403.
    #[error("not allowed to {action}: {message}")]
    Denied { action: String, message: String },
    /// Someone else changed the object before each of several attempts.
    #[error("{0} keeps changing under us; try again")]
    Contended(ObjectRef),
    /// An object that is being deleted did not go away in time.
    #[error("{object} is still being deleted after {waited:?}; check its finalizers")]
    DeletionTimedOut { object: ObjectRef, waited: Duration },
    /// A request failed for any other reason.
    #[error("cannot {action}")]
    Request {
        action: String,
        source: Box<dyn std::error::Error + Send + Sync>,
    },

    /// The pod is terminating or has been deleted.
    #[error("pod {pod} is terminating or has been deleted")]
    PodDeleted { pod: String },
    /// The job was deleted, or replaced, while it was being followed.
    #[error("{0} was deleted before it had ended")]
    Deleted(ObjectRef),
    /// A pod has failed.
    #[error("pod {pod} failed: {reason}")]
    PodFailed { pod: String, reason: String },
    /// The workload's controller has given up on it, leaving no failed pod to name.
    #[error("{object} failed: {reason}")]
    WorkloadFailed {
        object: Box<ObjectRef>,
        reason: String,
    },
    /// The workload has run to completion, so it has no pod to attach to.
    #[error("{0} has run to completion and has no live pod")]
    Completed(ObjectRef),
    /// Time ran out before the pods were ready.
    #[error("{0}")]
    TimedOut(Box<Stall>),
    /// No live pod matches the selector.
    #[error("no live pod matches {selector}")]
    NoPods { selector: String },
    /// Every live pod that matches the selector is labelled as not attachable.
    #[error("no live pod that matches {selector} is attachable")]
    NoAttachablePods { selector: String },
}

impl Error {
    pub(super) fn setting(setting: &'static str, problem: impl Into<String>) -> Self {
        Self::Setting {
            setting,
            problem: problem.into(),
        }
    }
}
