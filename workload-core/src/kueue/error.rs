use std::error::Error;

use crate::kinds::LayoutError;
use crate::path::PathError;
use crate::reconcile::SharedError;

/// Why a job cannot be queued, started or restored. Trying again does not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The job lacks a template or has a bad count.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// A pod template is not one.
    #[error("the pod template is malformed: {field}{}{source}", if field.is_empty() { "" } else { ": " })]
    #[non_exhaustive]
    Template {
        /// Where in the template; empty if the cause says so, or it is the whole.
        field: String,
        /// What is wrong there.
        source: SharedError,
    },
    /// An admission check's updates to a pod set cannot be read.
    #[error("admission check {check}: {source}")]
    #[non_exhaustive]
    PodSetUpdate {
        /// The check.
        check: String,
        /// What the decoder said.
        source: SharedError,
    },
    /// An annotation has a value that Kueue cannot read.
    #[error("annotation {key} is {value:?}; it must be {expected}")]
    Annotation {
        /// The key.
        key: &'static str,
        /// The value.
        value: String,
        /// What it should be.
        expected: &'static str,
    },
    /// The admission wants a key to have another value than the template gives it.
    #[error("{field} has {key}={present}, but the admission needs {key}={wanted}")]
    Conflict {
        /// `annotations`, `labels` or `nodeSelector`.
        field: &'static str,
        /// The key.
        key: String,
        /// The value that is there.
        present: String,
        /// The value that was to be added.
        wanted: String,
    },
    /// There is not exactly one info for each pod set.
    #[error("the job has {expected} pod sets, but the admission is for {found}")]
    InfoCount {
        /// The number of pod sets.
        expected: usize,
        /// The number of infos.
        found: usize,
    },
    /// Another job's Workload has the name that a pod group's would get.
    #[error("Workload {name:?} belongs to another job; give the pod group another name")]
    #[non_exhaustive]
    WorkloadNameConflict {
        /// The name.
        name: String,
    },
    /// Any other fault that has an error of its own, such as a job that does not decode.
    #[error("{0}")]
    Other(#[source] SharedError),
    /// Any other fault. The message should name the field and the fix.
    #[error("{0}")]
    Invalid(String),
}

impl From<PathError> for JobError {
    fn from(error: PathError) -> Self {
        Self::Layout(error.into())
    }
}

impl JobError {
    /// [`Other`](Self::Other), for use with `map_err`.
    pub fn other(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::Other(SharedError::new(error))
    }

    pub(super) fn template(error: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::template_at(String::new(), error)
    }

    pub(super) fn template_at(
        field: String,
        error: impl Into<Box<dyn Error + Send + Sync>>,
    ) -> Self {
        Self::Template {
            field,
            source: SharedError::new(error),
        }
    }
}
