//! What a wait tells its caller.

use std::fmt;
use std::time::Duration;

use crate::object::ObjectRef;
use crate::session::{Obstacle, Progress, Reason, printable};

/// Why a wait ran out of time. It displays as a short report, one cause to a line.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stall {
    /// What was waited for.
    pub workload: ObjectRef,
    /// The timeout.
    pub waited: Duration,
    /// The last progress; `None` if the pods could never be listed.
    pub progress: Option<Progress>,
    /// How many pods the workload should have.
    pub expected: u32,
    /// How many of them do not exist, by role. The empty role stands for none or any.
    pub missing: Vec<(String, u32)>,
    /// Each pod that is not ready, by name, the gravest obstacles first.
    pub unready: Vec<(String, Obstacle)>,
    /// Other causes: an unfinished rollout, a suspended workload, a failing connection.
    pub notes: Vec<String>,
}

/// How many unready pods are displayed.
const SHOWN: usize = 10;

impl Stall {
    pub(super) fn list_unready(&mut self, pods: impl IntoIterator<Item = (String, Obstacle)>) {
        self.unready = pods.into_iter().collect();
        self.unready.sort_by_key(|(_, obstacle)| obstacle.kind);
    }
}

impl fmt::Display for Stall {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} was not ready within {:?}",
            self.workload, self.waited
        )?;
        if let Some(progress) = &self.progress {
            let mut progress = progress.clone();
            let cause = progress.cause.take();
            write!(f, " ({progress})")?;
            // Every pod has its line below.
            if let Some(cause) = cause.filter(|it| !matches!(it.reason, Reason::Pod { .. })) {
                write!(f, "\n  {cause}")?;
            }
        }
        for (role, count) in &self.missing {
            write!(f, "\n  missing: {count} of {} expected pods", self.expected)?;
            if !role.is_empty() {
                write!(f, ", of role {role}")?;
            }
        }
        for (name, obstacle) in self.unready.iter().take(SHOWN) {
            write!(f, "\n  pod {name} is {}", printable(&obstacle.to_string()))?;
        }
        if let more @ 1.. = self.unready.len().saturating_sub(SHOWN) {
            write!(f, "\n  and {more} more pods are not ready")?;
        }
        self.notes
            .iter()
            .try_for_each(|note| write!(f, "\n  {}", printable(note)))
    }
}
