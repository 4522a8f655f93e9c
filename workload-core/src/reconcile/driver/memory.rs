//! What is remembered of one key between its passes.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::expectation::{Expectation, UnansweredPatch};
use super::perform::send;
use super::{Outcome, Pass, PassError};
use crate::reconcile::cluster::Cluster;
use crate::reconcile::{ApiErrorKind, Cache, FailedWrite};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_mins(5);

#[derive(Default)]
pub(super) struct Memory {
    /// The writes that the cache does not show yet.
    pub(super) unseen: Vec<Expectation>,
    pub(super) unanswered: Vec<UnansweredPatch>,
    pub(super) written_at: Timestamp,
    failures: u32,
    pub(super) failed_write: Option<FailedWrite>,
}

impl Memory {
    /// Whether the next pass needs any of it.
    pub(super) fn is_needed(&self) -> bool {
        !self.unseen.is_empty() || self.failures > 0
    }

    /// Finds out which unanswered patches happened, so that the cache is awaited for those too.
    pub(super) async fn probe_unanswered(
        &mut self,
        cache: &Cache,
        cluster: &dyn Cluster,
    ) -> Result<(), FailedWrite> {
        while let Some(patch) = self.unanswered.pop() {
            if patch.unseen.iter().all(|expected| expected.is_met(cache)) {
                continue;
            }
            match send(cluster, &patch.probe).await {
                Err(failed) if failed.error.kind == ApiErrorKind::Unavailable => {
                    self.unanswered.push(patch);
                    return Err(failed);
                }
                Err(failed) if failed.error.is_stale() => {
                    self.unseen.extend(patch.unseen);
                    self.written_at = cluster.now();
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks the newest write first, so that the cost of a look does not grow with their number.
    pub(super) fn awaits(&mut self, cache: &Cache) -> bool {
        while self
            .unseen
            .pop_if(|expected| expected.is_met(cache))
            .is_some()
        {}
        !self.unseen.is_empty()
    }

    /// Whether a write's failure is more than a lost race or a passing fault.
    pub(super) fn is_worth_a_warning(&self, failed: &FailedWrite) -> bool {
        match failed.error.kind {
            ApiErrorKind::Conflict | ApiErrorKind::NotFound => false,
            // By then ten seconds have passed, so it is no object of ours that the cache lacks.
            ApiErrorKind::AlreadyExists => self.failures >= 10,
            ApiErrorKind::Unavailable => self.failures >= 1,
            _ => true,
        }
    }

    /// Notes how a pass ended, and works out when the next is due.
    pub(super) fn conclude(&mut self, result: Result<Option<Timestamp>, PassError>) -> Pass {
        let retried = match &result {
            Ok(_) => false,
            Err(PassError::Decide(error)) => error.is_transient(),
            Err(PassError::Read(_) | PassError::Write(_)) => true,
        };
        let backoff = FIRST_RETRY
            .saturating_mul(2_u32.saturating_pow(self.failures))
            .min(LONGEST_RETRY);
        self.failures = if retried {
            self.failures.saturating_add(1)
        } else {
            0
        };
        self.failed_write = match &result {
            Err(PassError::Write(failed)) => Some(failed.clone()),
            // Nothing has been decided about it yet.
            Err(PassError::Read(_)) => self.failed_write.take(),
            Ok(_) | Err(PassError::Decide(_)) => None,
        };
        let wake_at = match &result {
            Ok(wake_at) => *wake_at,
            Err(PassError::Decide(error)) => error.wake_at(),
            Err(PassError::Read(_) | PassError::Write(_)) => None,
        };
        // Never zero: a reconciler that keeps asking for the past must not spin.
        let wake_in = wake_at.map(|time| {
            Duration::try_from(self.written_at.duration_until(time))
                .unwrap_or_default()
                .max(FIRST_RETRY)
        });
        Pass {
            outcome: result.map_or_else(Outcome::Failed, |_| Outcome::Done),
            again_in: wake_in.into_iter().chain(retried.then_some(backoff)).min(),
        }
    }
}
