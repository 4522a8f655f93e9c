//! What a handler reports about a child.

use workload_core::object::{Condition, ObjectRef};
use workload_core::reconcile::ReadError;

use crate::api::WorkloadStatus;

/// What a child says about its workload.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Observation {
    /// The workload's status, provided that Kueue has admitted it.
    pub status: WorkloadStatus,
    /// Whether `status` holds even if Kueue has not.
    pub overrides_admission: bool,
    /// Why, for the event that announces the status.
    pub message: String,
    /// Conditions to set on the workload.
    pub conditions: Vec<Condition>,
    /// Whether the child has stopped for good, although the workload should go on.
    pub(crate) needs_new_child: bool,
}

impl Observation {
    /// This status, and nothing more.
    pub fn new(status: WorkloadStatus) -> Self {
        Self {
            status,
            overrides_admission: false,
            message: String::new(),
            conditions: Vec::new(),
            needs_new_child: false,
        }
    }

    /// Says why.
    #[must_use]
    pub fn because(self, message: impl Into<String>) -> Self {
        Self {
            message: message.into(),
            ..self
        }
    }

    /// Makes the status hold whatever Kueue says, as that of a child that has ended should.
    #[must_use]
    pub fn even_without_admission(self) -> Self {
        Self {
            overrides_admission: true,
            ..self
        }
    }

    /// Adds a condition. It stays on the workload until one of the same type replaces it.
    #[must_use]
    pub fn with_condition(mut self, condition: Condition) -> Self {
        self.conditions.push(condition);
        self
    }
}

/// Why a handler could not observe. The workload is looked at again with back-off.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ObserveError {
    /// A read failed.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Kueue keeps one Workload for an object, and this one has more.
    #[error("{0} has several Kueue Workloads: delete all but one")]
    SeveralWorkloads(ObjectRef),
}
