//! One pass over one key: observe, decide, perform.

use std::collections::BTreeSet;
use std::time::Duration;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;

use super::expectation::{Expectation, UnansweredPatch};
use super::memory::Memory;
use super::perform::perform;
use super::{Outcome, Pass, PassError};
use crate::reconcile::cluster::Cluster;
use crate::reconcile::{Cache, Declaration, Event, FailedWrite, Key, Plan, Reader, Reconciler};

/// The event for a write normally triggers the next pass; this covers watches that trigger nothing.
const CACHE_CHECK: Duration = Duration::from_millis(250);
const CACHE_TIMEOUT: Duration = Duration::from_secs(30);

/// A [`Reconciler`] with its snapshot type hidden.
#[async_trait]
trait Planner: Send + Sync {
    async fn plan<'a>(
        &'a self,
        key: &Key,
        reader: &Reader<'_>,
    ) -> Result<(Plan, Warn<'a>), PassError>;
}

/// [`Reconciler::warning`], for the snapshot that a plan was decided on.
type Warn<'a> = Box<dyn FnOnce(&FailedWrite) -> Option<Event> + Send + 'a>;

#[async_trait]
impl<R: Reconciler> Planner for R {
    async fn plan<'a>(
        &'a self,
        key: &Key,
        reader: &Reader<'_>,
    ) -> Result<(Plan, Warn<'a>), PassError> {
        let mut seen = self.observe(key, reader).await?;
        let mut plan = self.decide(&seen, reader.cluster.now())?;
        if plan.confirm_live {
            let confirming = Reader {
                confirming: true,
                ..*reader
            };
            seen = self.observe(key, &confirming).await?;
            plan = self.decide(&seen, reader.cluster.now())?;
        }
        Ok((plan, Box::new(move |failed| self.warning(&seen, failed))))
    }
}

/// A reconciler whose streams are in a cache.
pub(super) struct Registered {
    planner: Box<dyn Planner>,
    pub(super) declaration: Declaration,
    streams: BTreeSet<usize>,
}

impl Registered {
    pub(super) fn new(reconciler: impl Reconciler, cache: &mut Cache) -> Self {
        let declaration = reconciler.declare();
        let sources = declaration.sources.iter();
        Self {
            planner: Box::new(reconciler),
            streams: sources.map(|source| cache.register(source)).collect(),
            declaration,
        }
    }

    /// Reconciles `key`, unless the cache has yet to show what its last pass wrote.
    pub(super) async fn pass(
        &self,
        key: &Key,
        cache: &Cache,
        cluster: &dyn Cluster,
        memory: &mut Memory,
    ) -> Pass {
        let probed = memory.probe_unanswered(cache, cluster).await;
        let waited = memory.written_at.duration_until(cluster.now());
        let may_wait = waited.unsigned_abs() < CACHE_TIMEOUT;
        let mut pass = if may_wait && let Err(failed) = probed {
            // The reconciler is to hear of its own write, and not of the probe.
            let own = memory.failed_write.take();
            let pass = memory.conclude(Err(failed.into()));
            memory.failed_write = own;
            pass
        } else if may_wait && memory.awaits(cache) {
            Pass {
                outcome: Outcome::Deferred,
                again_in: Some(CACHE_CHECK),
            }
        } else {
            memory.unseen.clear();
            memory.unanswered.clear();
            let result = self.attempt(key, cache, cluster, memory).await;
            memory.written_at = cluster.now();
            memory.conclude(result)
        };
        if memory.awaits(cache) {
            pass.again_in = pass.again_in.into_iter().chain([CACHE_CHECK]).min();
        }
        pass
    }

    async fn attempt(
        &self,
        key: &Key,
        cache: &Cache,
        cluster: &dyn Cluster,
        memory: &mut Memory,
    ) -> Result<Option<Timestamp>, PassError> {
        let name = self.declaration.name();
        let reader = Reader {
            failed_write: memory.failed_write.as_ref(),
            ..Reader::new(cache, cluster)
        };
        let (plan, warn) = self.planner.plan(key, &reader).await.inspect_err(|error| {
            if let PassError::Decide(error) = error
                && let Some(warning) = error.warning()
            {
                cluster.record(name, warning.clone());
            }
        })?;
        let performed = perform(plan.effects, name, cluster, |write, reply| {
            let Some(reply) = reply else {
                let patch = UnansweredPatch::of(cache, &self.streams, write);
                return memory.unanswered.extend(patch);
            };
            let streams = self.streams.iter();
            memory
                .unseen
                .extend(streams.filter_map(|&stream| Expectation::of(cache, stream, write, reply)));
        })
        .await;
        let Err(failed) = performed else {
            return Ok(plan.wake_at);
        };
        if memory.is_worth_a_warning(&failed)
            && let Some(warning) = warn(&failed)
        {
            cluster.record(name, warning);
        }
        Err(failed.into())
    }
}
