//! How and why a job comes to an end.

use crate::kinds::Outcome;

/// How a job ended, with a message for its Workload.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Completion {
    /// It did its work.
    Succeeded(String),
    /// It gave up.
    Failed(String),
}

impl From<Outcome> for Completion {
    fn from(outcome: Outcome) -> Self {
        if outcome.succeeded {
            Self::Succeeded(outcome.message)
        } else {
            Self::Failed(outcome.message)
        }
    }
}

/// Why a job is being stopped.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum StopReason {
    /// Its Workload is being deleted.
    WorkloadDeleted,
    /// Its Workload was evicted.
    WorkloadEvicted,
    /// It has no Workload, or has changed since that was made.
    NoMatchingWorkload,
    /// Its Workload is not admitted.
    NotAdmitted,
}

impl StopReason {
    /// The reason as Kueue spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::WorkloadDeleted => "WorkloadDeleted",
            Self::WorkloadEvicted => "WorkloadEvicted",
            Self::NoMatchingWorkload => "NoMatchingWorkload",
            Self::NotAdmitted => "NotAdmitted",
        }
    }
}
