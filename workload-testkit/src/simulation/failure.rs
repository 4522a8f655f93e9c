use std::fmt;

use crate::quota::Breach;

pub(super) const SEED_VARIABLE: &str = "WORKLOAD_SIMULATION_SEED";

/// The most lines of a trace that a failure prints.
const SHOWN_LINES: usize = 250;

/// A schedule in which something went wrong.
///
/// It prints the cause, the end of the trace and how to replay it, also through `Debug`, so a test
/// can `unwrap` it or return it.
#[derive(Clone)]
#[non_exhaustive]
pub struct Failure {
    /// The schedule; `None` for the run without faults.
    pub seed: Option<u64>,
    /// What went wrong.
    pub cause: Cause,
    /// What led to it, a line for each change and fault.
    pub trace: String,
}

/// What went wrong in a schedule.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Cause {
    /// An invariant or a final check does not hold.
    #[error("\"{name}\" does not hold: {detail}")]
    #[non_exhaustive]
    Invariant {
        /// Its name.
        name: String,
        /// What it said.
        detail: String,
    },
    /// A reconciler or webhook used a permission, watch or index that it did not declare.
    #[error("{0}")]
    Undeclared(String),
    /// An actor failed, or was still waiting when everything had come to rest.
    #[error("the actor \"{name}\" {problem}")]
    #[non_exhaustive]
    Actor {
        /// Its name.
        name: String,
        /// How it failed or what it waits for.
        problem: String,
    },
    /// The writes or passes do not stop.
    #[error("the cluster has not come to rest after {0} steps")]
    Restless(usize),
    /// After everything had come to rest, a restarted reconciler wrote.
    #[error("a settled object caused a write: {0}")]
    SettledWrite(String),
    /// An object is stuck in deletion.
    #[error("a finalizer is left behind: {0}")]
    FinalizerLeft(String),
    /// The [quota audit](crate::quota) has found a breach.
    #[error(transparent)]
    Quota(Breach),
    /// The end state differs from that of the run without faults.
    #[error("the end state is not that of the run without faults:\n{0}")]
    EndState(String),
    /// A reconciler, actor or check panicked.
    #[error("a panic: {0}")]
    Panic(String),
    /// The simulation could not start.
    #[error("{0}")]
    Setup(String),
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let skipped = self.trace.lines().count().saturating_sub(SHOWN_LINES);
        if !self.trace.is_empty() {
            writeln!(f, "the simulation failed after this:")?;
        }
        if skipped > 0 {
            writeln!(f, "({skipped} earlier lines)")?;
        }
        for line in self.trace.lines().skip(skipped) {
            writeln!(f, "{line}")?;
        }
        write!(f, "{}", self.cause)?;
        match self.seed {
            Some(seed) => write!(f, "\nreplay this schedule with {SEED_VARIABLE}={seed}"),
            None if self.trace.is_empty() => Ok(()),
            None => write!(f, "\nthis was the run without faults"),
        }
    }
}

impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
