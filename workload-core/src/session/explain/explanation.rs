use std::fmt;

use super::reason::Reason;
use crate::kueue::Workload;
use crate::object::ObjectRef;
use crate::session::printable;

/// Why an object waits. It displays as one sentence, with no control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Explanation {
    /// What it waits for now.
    pub reason: Reason,
    /// How it lost its quota, if it has had none since.
    pub eviction: Option<Eviction>,
    /// Its place in the ClusterQueue, from 1, if Kueue's visibility API gave one.
    pub place: Option<u64>,
    /// The kinds that might have told more, but are not served or may not be read.
    pub unread: Vec<String>,
}

/// Why Kueue took a job's quota away.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Eviction {
    /// Kueue's reason, such as `Preempted` or `PodsReadyTimeout`.
    pub reason: String,
    /// Kueue's message.
    pub message: String,
    /// The job that preempted it, if that was looked up and may be read.
    pub by: Option<ObjectRef>,
}

impl From<Reason> for Explanation {
    fn from(reason: Reason) -> Self {
        Self {
            reason,
            eviction: None,
            place: None,
            unread: Vec::new(),
        }
    }
}

impl Explanation {
    /// Whether it names something that the object waits for.
    pub fn is_wait(&self) -> bool {
        !matches!(
            self.reason,
            Reason::Nothing | Reason::Ended(_) | Reason::Unknown
        )
    }
}

impl Eviction {
    pub(in crate::session) fn of(workload: &Workload) -> Option<Self> {
        workload.eviction().map(|condition| Self {
            reason: condition.reason.clone(),
            message: condition.message.clone(),
            by: None,
        })
    }

    /// Whether it made room for another job.
    pub fn is_preemption(&self) -> bool {
        self.reason == "Preempted"
    }
}

impl fmt::Display for Eviction {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.by {
            Some(job) => write!(f, "preempted by {}", printable(&job.to_string())),
            None if self.is_preemption() => write!(f, "preempted ({})", printable(&self.message)),
            None => write!(f, "evicted ({})", printable(&self.message)),
        }
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(eviction) = &self.eviction {
            write!(f, "it was {eviction}, and now ")?;
        }
        self.reason.fmt(f)?;
        if let Some(place) = self.place {
            write!(f, "; it is number {place} in line")?;
        }
        let is_vague = matches!(
            self.reason,
            Reason::Unknown | Reason::Suspended | Reason::MissingPods
        );
        if is_vague && !self.unread.is_empty() {
            write!(f, " (could not read: {})", self.unread.join(", "))?;
        }
        Ok(())
    }
}
