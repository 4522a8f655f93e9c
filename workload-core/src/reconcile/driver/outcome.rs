//! How a pass went.

use std::time::Duration;

use crate::reconcile::{FailedWrite, ReadError, ReconcileError};

/// How a pass went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What happened.
    pub outcome: Outcome,
    /// How soon to run the task again even if nothing triggers it. It replaces any earlier answer.
    pub again_in: Option<Duration>,
}

/// What happened in a pass.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The whole plan was carried out.
    Done,
    /// Nothing ran, because the caches do not yet show the last pass's writes.
    Deferred,
    /// The pass ended early.
    Failed(PassError),
}

/// Why a pass ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PassError {
    /// Observing failed.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Deciding failed.
    #[error(transparent)]
    Decide(#[from] ReconcileError),
    /// A write failed.
    #[error(transparent)]
    Write(#[from] FailedWrite),
}

impl PassError {
    /// Whether the pass only lost a race, which is routine.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Write(failed) if failed.error.is_stale())
    }
}
