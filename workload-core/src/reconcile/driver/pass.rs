//! One pass over one key, and what is remembered between passes.

use std::sync::PoisonError;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;

use super::expectation::{Doubt, Expectation};
use super::perform::{perform, send};
use super::{Cluster, Driver, Registered, Task};
use crate::reconcile::{
    ApiErrorKind, FailedWrite, Key, Plan, ReadError, Reader, ReconcileError, Reconciler,
};

const FIRST_RETRY: Duration = Duration::from_millis(10);
const LONGEST_RETRY: Duration = Duration::from_mins(5);
/// The event for a write normally triggers the next pass; this covers watches that trigger nothing.
const CACHE_CHECK: Duration = Duration::from_millis(250);
const CACHE_PATIENCE: Duration = Duration::from_secs(30);

/// How a pass went.
#[derive(Debug)]
#[non_exhaustive]
pub struct Pass {
    /// What happened.
    pub outcome: Outcome,
    /// How soon to run the task again even if nothing triggers it. It replaces any earlier answer.
    pub again_in: Option<Duration>,
}

/// What happened in a pass.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// The whole plan was carried out.
    Done,
    /// Nothing ran, because the caches do not yet show the last pass's writes.
    Deferred,
    /// The pass ended early.
    Failed(PassError),
}

/// Why a pass ended early.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum PassError {
    /// Observing failed.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// Deciding failed.
    #[error(transparent)]
    Decide(#[from] ReconcileError),
    /// A write failed.
    #[error(transparent)]
    Write(#[from] FailedWrite),
}

impl PassError {
    /// Whether the pass only lost a race, which is routine.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Write(failed) if failed.error.is_stale())
    }
}

#[derive(Default)]
pub(super) struct Memory {
    unseen: Vec<Expectation>,
    doubts: Vec<Doubt>,
    written_at: Timestamp,
    failures: u32,
    failed_write: Option<FailedWrite>,
}

/// A [`Reconciler`] with its snapshot type hidden.
#[async_trait]
pub(super) trait Planner: Send + Sync {
    async fn plan(&self, key: &Key, reader: &Reader<'_>) -> Result<Plan, PassError>;
}

#[async_trait]
impl<R: Reconciler> Planner for R {
    async fn plan(&self, key: &Key, reader: &Reader<'_>) -> Result<Plan, PassError> {
        let plan = self.decide(&self.observe(key, reader).await?, reader.cluster.now())?;
        if !plan.confirm_live {
            return Ok(plan);
        }
        let confirming = Reader {
            confirming: true,
            ..*reader
        };
        let seen = self.observe(key, &confirming).await?;
        Ok(self.decide(&seen, reader.cluster.now())?)
    }
}

impl Driver {
    /// Observes, decides and performs for one task. The caller runs no task twice at once.
    pub async fn reconcile(&self, task: &Task, cluster: &dyn Cluster) -> Pass {
        let Some(reconciler) = self.reconcilers.get(task.reconciler) else {
            return Pass {
                outcome: Outcome::Done,
                again_in: None,
            };
        };
        let memories = || self.memories.lock().unwrap_or_else(PoisonError::into_inner);
        let mut memory = memories().remove(task).unwrap_or_default();

        let settled = self.settle_doubts(&mut memory, cluster).await;
        let waited = memory
            .written_at
            .duration_until(cluster.now())
            .unsigned_abs();
        let patient = waited < CACHE_PATIENCE;
        let mut pass = if patient && let Err(failed) = settled {
            // The reconciler is to hear of its own write, and not of the probe.
            let own = memory.failed_write.take();
            let pass = memory.conclude(Err(failed.into()));
            memory.failed_write = own;
            pass
        } else if patient && self.awaits_cache(&mut memory) {
            Pass {
                outcome: Outcome::Deferred,
                again_in: Some(CACHE_CHECK),
            }
        } else {
            memory.unseen.clear();
            memory.doubts.clear();
            let result = self
                .attempt(reconciler, &task.key, cluster, &mut memory)
                .await;
            memory.written_at = cluster.now();
            memory.conclude(result)
        };

        if self.awaits_cache(&mut memory) {
            pass.again_in = pass.again_in.into_iter().chain([CACHE_CHECK]).min();
        }
        if !memory.unseen.is_empty() || memory.failures > 0 {
            memories().insert(task.clone(), memory);
        }
        pass
    }

    /// Finds out which unanswered patches happened, so that the caches are awaited for those too.
    async fn settle_doubts(
        &self,
        memory: &mut Memory,
        cluster: &dyn Cluster,
    ) -> Result<(), FailedWrite> {
        while let Some(doubt) = memory.doubts.pop() {
            if doubt.unseen.iter().all(|sign| sign.is_met(&self.cache)) {
                continue;
            }
            match send(cluster, &doubt.probe).await {
                Err(failed) if failed.error.kind == ApiErrorKind::Unavailable => {
                    memory.doubts.push(doubt);
                    return Err(failed);
                }
                Err(failed) if failed.error.is_stale() => {
                    memory.unseen.extend(doubt.unseen);
                    memory.written_at = cluster.now();
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Checks the newest write first, so that the cost of a look does not grow with their number.
    fn awaits_cache(&self, memory: &mut Memory) -> bool {
        while memory
            .unseen
            .pop_if(|expectation| expectation.is_met(&self.cache))
            .is_some()
        {}
        !memory.unseen.is_empty()
    }

    async fn attempt(
        &self,
        reconciler: &Registered,
        key: &Key,
        cluster: &dyn Cluster,
        memory: &mut Memory,
    ) -> Result<Option<Timestamp>, PassError> {
        let name = reconciler.declaration.name();
        let reader = Reader {
            failed_write: memory.failed_write.as_ref(),
            ..self.reader(cluster)
        };
        let plan = reconciler
            .planner
            .plan(key, &reader)
            .await
            .inspect_err(|error| {
                if let PassError::Decide(error) = error
                    && let Some(warning) = error.warning()
                {
                    cluster.record(name, warning.clone());
                }
            })?;
        perform(plan.effects, name, cluster, |write, reply| {
            let Some(reply) = reply else {
                let doubt = Doubt::about(&self.cache, &reconciler.streams, write);
                return memory.doubts.extend(doubt);
            };
            let streams = reconciler.streams.iter();
            memory.unseen.extend(
                streams.filter_map(|&stream| Expectation::of(&self.cache, stream, write, reply)),
            );
        })
        .await?;
        Ok(plan.wake_at)
    }
}

impl Memory {
    fn conclude(&mut self, result: Result<Option<Timestamp>, PassError>) -> Pass {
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
        match result {
            Ok(wake_at) => {
                // Never zero: a reconciler that keeps asking for the past must not spin.
                let delay = |time| {
                    Duration::try_from(self.written_at.duration_until(time))
                        .unwrap_or_default()
                        .max(FIRST_RETRY)
                };
                Pass {
                    outcome: Outcome::Done,
                    again_in: wake_at.map(delay),
                }
            }
            Err(error) => Pass {
                outcome: Outcome::Failed(error),
                again_in: retried.then_some(backoff),
            },
        }
    }
}
