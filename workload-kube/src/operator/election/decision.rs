//! Whether to claim a Lease, judged by our own clock alone.

use std::time::Duration;

use serde::Deserialize;
use tokio::time::Instant;

/// The `spec` of a Lease.
#[derive(Clone, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Record {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<u32>,
    /// Another machine's clock wrote it, so all that matters is whether it changes.
    renew_time: Option<String>,
    pub(super) lease_transitions: Option<i32>,
}

impl Record {
    pub(super) fn holder(&self) -> Option<&str> {
        (self.holder_identity.as_deref()).filter(|holder| !holder.is_empty())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Step {
    Renew,
    Acquire,
    Wait,
}

/// One replica's view of the Lease.
pub(super) struct Candidate {
    pub(super) identity: String,
    duration: Duration,
    /// The last record seen, and since when it has looked like that.
    seen: Option<(Record, Instant)>,
}

impl Candidate {
    pub(super) fn new(identity: String, duration: Duration) -> Self {
        Self {
            identity,
            duration,
            seen: None,
        }
    }

    /// `record` is `None` if there is no Lease. A holder whose Lease was deleted does not know it
    /// yet, so its last record is still waited out.
    pub(super) fn decide(&mut self, record: Option<&Record>, now: Instant) -> Step {
        if let Some(record) = record
            && self.seen.as_ref().is_none_or(|(seen, _)| seen != record)
        {
            self.seen = Some((record.clone(), now));
        }
        let Some((seen, since)) = &self.seen else {
            return Step::Acquire;
        };
        let promised = seen.lease_duration_seconds.map(u64::from);
        let duration = promised.map_or(self.duration, Duration::from_secs);
        match seen.holder() {
            Some(holder) if holder == self.identity && record.is_some() => Step::Renew,
            Some(holder) if holder != self.identity && now - *since < duration => Step::Wait,
            _ => Step::Acquire,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Step::{Acquire, Renew, Wait};
    use super::*;

    fn held(holder: &str, renewed: &str) -> Option<Record> {
        Record {
            holder_identity: Some(holder.to_owned()),
            lease_duration_seconds: Some(30),
            renew_time: Some(renewed.to_owned()),
            lease_transitions: None,
        }
        .into()
    }

    /// The last step of a candidate called `me` that sees these records at these seconds.
    fn after(history: &[(u64, Option<Record>)]) -> Step {
        let start = Instant::now();
        let mut me = Candidate::new("me".to_owned(), Duration::from_secs(15));
        let steps = history.iter().map(|(second, record)| {
            me.decide(record.as_ref(), start + Duration::from_secs(*second))
        });
        steps.fold(Wait, |_, step| step)
    }

    #[test]
    fn a_missing_or_released_lease_is_free_at_once() {
        assert_eq!(after(&[(0, None)]), Acquire);
        assert_eq!(after(&[(0, held("you", "t")), (1, held("", "t"))]), Acquire);
        assert_eq!(after(&[(0, held("me", "t"))]), Renew);
    }

    #[test]
    fn the_holders_clock_is_not_believed_but_its_duration_is() {
        for time in ["1970-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"] {
            let lease = || held("you", time);
            assert_eq!(after(&[(0, lease()), (29, lease())]), Wait);
            assert_eq!(after(&[(0, lease()), (30, lease())]), Acquire);
        }
    }

    #[test]
    fn each_renewal_starts_the_wait_again() {
        let (first, second) = (held("you", "1"), held("you", "2"));
        assert_eq!(
            after(&[(0, first), (20, second.clone()), (49, second)]),
            Wait
        );
    }

    #[test]
    fn deleting_a_held_lease_does_not_free_it_early() {
        assert_eq!(after(&[(0, held("you", "t")), (29, None)]), Wait);
        assert_eq!(after(&[(0, held("you", "t")), (30, None)]), Acquire);
        assert_eq!(after(&[(0, held("me", "t")), (1, None)]), Acquire);
    }
}
