//! What a run tells its caller.

use std::fmt;
use std::sync::Arc;

use crate::kinds::Outcome;
use crate::session::{Eviction, Explanation, printable};

/// Something that has happened to a job. It displays as one line, with no control characters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RunEvent {
    /// It has a Workload in this LocalQueue.
    Queued {
        /// The queue's name.
        queue: String,
    },
    /// It waits, for another reason than before.
    Blocked(Box<Explanation>),
    /// The first container of one of its pods has started.
    Started {
        /// The pod's name.
        pod: String,
    },
    /// Kueue has taken its quota away. The [`Blocked`](Self::Blocked) that follows says for whom.
    Preempted(Box<Eviction>),
    /// A container has failed. The job's controller decides whether to try again.
    Exited {
        /// The pod's name.
        pod: String,
        /// The container's exit code.
        exit_code: i32,
    },
    /// A container has written a line.
    Log(LogLine),
    /// The log of a container cannot be read. The run goes on, and so do the attempts if they can help.
    LogLost {
        /// The container.
        source: Arc<LogSource>,
        /// Why.
        message: String,
    },
    /// It has ended, and all of its logs have been read. This is the last event.
    Finished {
        /// What its controller says.
        outcome: Outcome,
        /// 0 if it succeeded. Else that of the container that failed last, or 1 if none did.
        exit_code: i32,
    },
}

/// One line of a log. It displays with its source in front, unless the job has no other.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LogLine {
    /// Who wrote it.
    pub source: Arc<LogSource>,
    /// The line as it was written, without its end. One of over 256 KiB comes in pieces.
    pub text: String,
}

/// A container that writes a log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct LogSource {
    /// The pod's name.
    pub pod: String,
    /// The container's name.
    pub container: String,
    /// What tells its lines from the job's others: `POD`, `POD/CONTAINER`, `CONTAINER` or nothing.
    pub prefix: String,
}

impl LogLine {
    /// A line of one container, as for a mock.
    pub fn new(pod: &str, container: &str, text: impl Into<String>) -> Self {
        let source = LogSource {
            pod: pod.to_owned(),
            container: container.to_owned(),
            prefix: pod.to_owned(),
        };
        let (source, text) = (Arc::new(source), text.into());
        Self { source, text }
    }
}

impl fmt::Display for LogLine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.source.prefix.is_empty() {
            write!(f, "[{}] ", self.source.prefix)?;
        }
        f.write_str(&printable(&self.text))
    }
}

impl fmt::Display for RunEvent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Queued { queue } => write!(f, "queued in {queue:?}"),
            Self::Blocked(explanation) => explanation.fmt(f),
            Self::Started { pod } => write!(f, "pod {pod} has started"),
            Self::Preempted(eviction) => eviction.fmt(f),
            Self::Exited { pod, exit_code } => write!(f, "pod {pod} exited with code {exit_code}"),
            Self::Log(line) => line.fmt(f),
            Self::LogLost { source, message } => {
                let (LogSource { pod, container, .. }, why) = (&**source, printable(message));
                write!(f, "cannot read the log of {pod}/{container}: {why}")
            }
            Self::Finished { outcome, exit_code } => {
                let outcome = outcome.to_string();
                write!(f, "{} (exit code {exit_code})", printable(&outcome))
            }
        }
    }
}
