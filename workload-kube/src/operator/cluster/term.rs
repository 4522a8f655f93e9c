use std::time::Duration;

use tokio::sync::watch;
use tokio::time::Instant;

/// The time for which this replica may write. Clones share it.
#[derive(Clone)]
pub(in crate::operator) struct Term {
    end: watch::Sender<Instant>,
    /// With less than this left, the renewal is late.
    reserve: Duration,
}

impl Term {
    pub(in crate::operator) fn new(end: Instant, reserve: Duration) -> Self {
        let end = watch::Sender::new(end);
        Self { end, reserve }
    }

    pub(in crate::operator) fn end(&self) -> Instant {
        *self.end.borrow()
    }

    pub(in crate::operator) fn end_at(&self, end: Instant) {
        self.end.send_replace(end);
    }

    pub(in crate::operator) fn has_ended(&self) -> bool {
        self.end() <= Instant::now()
    }

    /// Waits for as long as the renewal is late. Passes compete with it for the thread and for the
    /// API server, so a leader with a backlog could otherwise lose every term before it got far.
    pub(in crate::operator) async fn renewed_in_time(&self) {
        let is_far = |end: &Instant| Instant::now() + self.reserve < *end;
        // This handle is a sender, so the channel cannot close.
        let _ = self.end.subscribe().wait_for(is_far).await;
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn work_waits_from_when_a_renewal_is_late_until_it_comes() {
        let seconds = Duration::from_secs;
        let term = Term::new(Instant::now() + seconds(10), seconds(5));
        assert!(term.renewed_in_time().now_or_never().is_some());

        tokio::time::advance(seconds(6)).await;
        let mut held_back = pin!(term.renewed_in_time());
        assert!(held_back.as_mut().now_or_never().is_none() && !term.has_ended());
        term.end_at(Instant::now() + seconds(10));
        assert!(held_back.now_or_never().is_some());
    }
}
