use crate::kinds::LayoutError;
use crate::path::PathError;

/// Why a job cannot be queued, started or restored. Trying again does not help.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum JobError {
    /// The job lacks a template or has a bad count.
    #[error(transparent)]
    Layout(#[from] LayoutError),
    /// A pod template is not one.
    #[error("the pod template is malformed: {0}")]
    Template(String),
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
    pub(super) fn template(error: impl std::fmt::Display) -> Self {
        Self::Template(error.to_string())
    }
}
