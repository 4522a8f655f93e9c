//! Acquires, renews and releases the Lease.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use tokio::time::{Instant, sleep, timeout, timeout_at};
use workload_core::object::ObjectRef;
use workload_core::reconcile::driver::Cluster;
use workload_core::reconcile::{Observed, ReadError, Write};

use super::LeaderElection;
use super::decision::{Candidate, Record, Step};
use crate::operator::cluster::Term;
use crate::operator::metrics::Measurement;
use crate::operator::shared::Shared;
use crate::operator::task::{LeaderTask, lead};

/// Works whenever this replica leads, until shutdown.
pub(in crate::operator) async fn campaign(
    shared: &Arc<Shared>,
    election: &LeaderElection,
    tasks: &[LeaderTask],
) {
    let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "operator".to_owned());
    // Unique to this run: a restarted process must not take its predecessor's term for its own.
    let identity = format!("{host}_{:016x}", fastrand::u64(..));
    let mut elector = Elector {
        shared,
        election,
        candidate: Candidate::new(identity, election.duration()),
    };
    let report = |leads| (shared.meter).record(&election.lease.name, Measurement::Leading(leads));
    loop {
        report(false);
        let term = tokio::select! {
            biased;
            () = shared.stopping() => break,
            until = elector.acquire() => Term::new(until, election.duration() / 3),
        };
        report(true);
        tracing::info!(lease = %election.lease, "this replica leads");
        tokio::select! {
            biased;
            () = elector.keep(&term) => tracing::warn!(lease = %election.lease, "lost the lease"),
            () = lead(shared, shared.cluster.during(term.clone()), tasks) => break,
        }
    }
    report(false);
    if let Ok(Err(error)) = timeout(election.duration() / 3, elector.release()).await {
        tracing::warn!(%error, "cannot release the lease; it will run out");
    }
}

#[derive(Deserialize)]
struct Lease {
    #[serde(default)]
    spec: Record,
}

struct Elector<'a> {
    shared: &'a Shared,
    election: &'a LeaderElection,
    candidate: Candidate,
}

enum Claim {
    /// We may write until then.
    Held(Instant),
    Taken,
    Unknown,
}

impl Elector<'_> {
    async fn acquire(&mut self) -> Instant {
        loop {
            if let Claim::Held(until) = self.claim().await {
                return until;
            }
            sleep(self.election.duration() / 15).await;
        }
    }

    /// Extends `term` for as long as it can.
    async fn keep(&mut self, term: &Term) {
        let duration = self.election.duration();
        let mut pause = duration / 7;
        loop {
            let renewal = async {
                sleep(pause).await;
                self.claim().await
            };
            pause = match timeout_at(term.end(), renewal).await {
                Ok(Claim::Held(until)) => {
                    term.end_at(until);
                    duration / 7
                }
                Ok(Claim::Unknown) => duration / 30,
                Ok(Claim::Taken) | Err(_) => break,
            };
        }
        term.end_at(Instant::now());
    }

    async fn claim(&mut self) -> Claim {
        // Short enough that one hung connection leaves time for another try.
        match timeout(self.election.duration() / 3, self.try_claim()).await {
            Ok(Ok(claim)) => return claim,
            Ok(Err(ReadError::Api(error))) if error.is_stale() => {}
            Ok(Err(error)) => tracing::warn!(%error, "cannot claim the lease"),
            Err(_) => tracing::warn!("cannot claim the lease: no answer in time"),
        }
        Claim::Unknown
    }

    async fn try_claim(&mut self) -> Result<Claim, ReadError> {
        let lease = self.read().await?;
        let record = lease.as_ref().map(|lease| &lease.spec);
        // Before the write, so that our term ends before the one that the others count.
        let started = Instant::now();
        let now = format!("{:.6}", self.shared.cluster.now());
        let (holder, seconds) = (self.candidate.identity.clone(), self.election.seconds);
        let spec = match self.candidate.decide(record, started) {
            Step::Wait => return Ok(Claim::Taken),
            Step::Renew => json!({"renewTime": now}),
            Step::Acquire => json!({
                "holderIdentity": holder,
                "leaseDurationSeconds": seconds,
                "acquireTime": now,
                "renewTime": now,
                "leaseTransitions": record.map_or(0, |record| {
                    record.lease_transitions.unwrap_or(0).saturating_add(1)
                }),
            }),
        };
        let ObjectRef {
            gvk,
            namespace,
            name,
        } = &self.election.lease;
        let write = match &lease {
            Some(lease) => Write::patch(lease.pinned(), json!({"spec": spec})),
            None => Write::create(json!({
                "apiVersion": gvk.api_version(),
                "kind": gvk.kind(),
                "metadata": {"namespace": namespace, "name": name},
                "spec": spec,
            })),
        };
        self.shared.cluster.write(&write).await?;
        Ok(Claim::Held(started + self.election.duration() * 2 / 3))
    }

    async fn release(&self) -> Result<(), ReadError> {
        let me = Some(self.candidate.identity.as_str());
        while let Some(lease) = self.read().await?.filter(|lease| lease.spec.holder() == me) {
            let write = Write::patch(lease.pinned(), json!({"spec": {"holderIdentity": null}}));
            match self.shared.cluster.write(&write).await {
                // A renewal that was cancelled has landed after all.
                Err(error) if error.is_stale() => {}
                result => return Ok(result.map(drop)?),
            }
        }
        Ok(())
    }

    async fn read(&self) -> Result<Option<Observed<Lease>>, ReadError> {
        let reader = self.shared.driver.reader(&self.shared.cluster);
        reader.get_live(&self.election.lease).await
    }
}
