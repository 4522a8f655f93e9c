use std::fmt;

use crate::kinds::PodPhase;
use crate::session::{Explanation, printable};

/// How far a wait has come.
#[derive(Clone, Debug, PartialEq, Eq)]
#[doc(alias = "PodReadinessProgress")]
#[non_exhaustive]
pub struct Progress {
    /// The pod's phase. For a set of pods, `Running` if any runs and `Pending` otherwise.
    pub phase: PodPhase,
    /// Containers for one pod, and pods for a set. There, a pod that has succeeded counts as ready
    /// and a missing one counts in the total.
    pub count: ReadyCount,
    /// What is being waited for.
    pub reason: WaitReason,
    /// What holds that up, if something is known to.
    pub cause: Option<Box<Explanation>>,
}

impl fmt::Display for Progress {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}, {} ready", self.phase, self.count)?;
        if self.reason != WaitReason::Nothing {
            write!(f, ", {}", self.reason)?;
        }
        (self.cause.iter()).try_for_each(|cause| write!(f, ": {cause}"))
    }
}

/// What a wait is waiting for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum WaitReason {
    /// Nothing that has a name. It displays as `-`.
    #[default]
    Nothing,
    /// The one pod, for which Kubernetes gives this reason, such as `ImagePullBackOff`.
    Pod(String),
    /// The first pod of a set.
    NoPods,
    /// The rest of a set's pods.
    Pods(ReadyCount),
}

impl fmt::Display for WaitReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nothing => f.write_str("-"),
            Self::Pod(reason) => f.write_str(&printable(reason)),
            Self::NoPods => f.write_str("waiting for candidate pods"),
            Self::Pods(ReadyCount { ready, total }) => {
                write!(
                    f,
                    "waiting for {}/{total} pods",
                    total.saturating_sub(*ready)
                )
            }
        }
    }
}

/// How many of some containers or pods are ready. It displays as `2/3`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ReadyCount {
    /// How many are ready.
    pub ready: u32,
    /// How many there are.
    pub total: u32,
}

impl ReadyCount {
    /// Whether there are some, and all are ready.
    pub fn is_full(self) -> bool {
        self.total != 0 && self.ready == self.total
    }
}

impl fmt::Display for ReadyCount {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.ready, self.total)
    }
}
