use std::time::Duration;

#[derive(Clone, Copy)]
pub(in crate::operator) enum Measurement {
    /// A reconciler may run this many passes at once.
    Workers(usize),
    /// A task joined a reconciler's queue.
    Queued,
    Load {
        waiting: usize,
        running: usize,
    },
    Pass(Ending, Duration),
    JobsWaiting(usize),
    /// These two count only for a reconciler whose waiting jobs are measured.
    JobStarted,
    JobStopped,
    /// Whether a resource's CRD is being waited for.
    KindMissing(bool),
    /// Whether one of the application's tasks has ended by itself.
    TaskEnded(bool),
    /// A webhook answered with this HTTP status.
    Review(u16, Duration),
    /// A changed key pair was read, and was good or not.
    CertificateRead(bool),
    /// The certificate in use expires at this Unix time.
    CertificateExpiry(i64),
    Leading(bool),
    /// This many more of a resource's watches are stale.
    StaleWatches(i64),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::operator) enum Ending {
    Success,
    RequeueAfter,
    /// A write lost a race.
    Requeue,
    Error,
    TerminalError,
    Panic,
}
