//! What the operator measures. Without a registry, measuring does nothing.
#![cfg_attr(not(all(feature = "metrics", feature = "server")), allow(dead_code))]

#[cfg(feature = "metrics")]
mod prometheus;

use std::time::Duration;

#[derive(Clone, Copy)]
pub(super) enum Measurement {
    /// A reconciler may run this many passes at once.
    Workers(usize),
    /// A task joined a reconciler's queue.
    Queued,
    Load {
        waiting: usize,
        running: usize,
    },
    Pass(Ending, Duration),
    /// A webhook answered with this HTTP status.
    Review(u16, Duration),
    /// A changed key pair was read, and was good or not.
    CertificateRead(bool),
    Leading(bool),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Success,
    RequeueAfter,
    /// A write lost a race.
    Requeue,
    Error,
    TerminalError,
    Panic,
}

#[derive(Clone, Default)]
pub(super) struct Meter {
    #[cfg(feature = "metrics")]
    families: Option<std::sync::Arc<prometheus::Families>>,
}

#[cfg(not(feature = "metrics"))]
#[expect(clippy::unused_self)]
impl Meter {
    pub(super) fn record(&self, _subject: &str, _: Measurement) {}

    pub(super) fn render(&self) -> Option<String> {
        None
    }
}
