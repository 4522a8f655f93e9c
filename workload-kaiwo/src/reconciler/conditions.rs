//! The types of the conditions that the reconciler writes, and the reasons that it reads back.

pub(super) const SPEC_ACCEPTED: &str = "SpecAccepted";
pub(super) const SCHEDULABLE: &str = "Schedulable";
pub(super) const ADMITTED: &str = "Admitted";
pub(super) const PVC_READY: &str = "PvcReady";
pub(super) const DOWNLOADED: &str = "DownloadJobSucceeded";
pub(super) const PREEMPTABLE: &str = "Preemptable";
pub(super) const TERMINATED_EARLY: &str = "WorkloadTerminatedEarly";

/// The conditions that each pass works out again, and drops when they do not apply.
pub(super) const RECOMPUTED: [&str; 6] = [
    SPEC_ACCEPTED,
    SCHEDULABLE,
    ADMITTED,
    PVC_READY,
    DOWNLOADED,
    PREEMPTABLE,
];

/// `SpecAccepted` while the API server or a webhook refuses a write.
pub(super) const REFUSED: &str = "Refused";
/// `SpecAccepted` after an edit that changes nothing in the child. It stands in for the child's
/// record of the generation, which could not be updated without disturbing the child.
pub(super) const CHILD_UNCHANGED: &str = "ChildUnchanged";
/// `DownloadJobSucceeded` once the Job has started.
pub(super) const JOB_IN_PROGRESS: &str = "JobInProgress";
