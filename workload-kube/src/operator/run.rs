//! An operator's life: checks, cache sync, work, shutdown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::Instrument;
use workload_core::reconcile::driver::Driver;

use super::cluster::ApiServer;
use super::election::{self, LeaderElection};
use super::metrics::Meter;
use super::queue::{self, Queues};
use super::{Health, Operator, OperatorError, events, preflight};

/// How long shutdown waits for the last Events to be sent.
const EVENT_GRACE: Duration = Duration::from_secs(2);

/// What the parts of a running operator share.
pub(super) struct Shared {
    pub(super) driver: Driver,
    pub(super) cluster: ApiServer,
    pub(super) namespace: Option<String>,
    pub(super) concurrency: usize,
    pub(super) queues: Queues,
    pub(super) health: Health,
    pub(super) meter: Meter,
    /// Signalled whenever a stream finishes a listing.
    pub(super) listed: Notify,
    stop: watch::Sender<bool>,
}

impl Shared {
    /// Waits until shutdown is asked for.
    pub(super) async fn stopping(&self) {
        let _ = self.stop.subscribe().wait_for(|&stop| stop).await;
    }

    async fn synced(&self) {
        while !self.driver.is_synced() {
            self.listed.notified().await;
        }
    }
}

impl Operator {
    /// Runs until `shutdown` completes. Running passes then finish, the lease is released and the
    /// servers close. Dropping the future stops everything at once, which is as safe as a crash.
    ///
    /// # Errors
    ///
    /// Only at the start: if a CRD or a permission is missing, the cluster is too old or cannot be
    /// reached, or a server cannot be set up. Later failures are logged and retried.
    pub async fn run(
        mut self,
        client: kube::Client,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), OperatorError> {
        let mut shutdown = pin!(shutdown);
        #[cfg(feature = "server")]
        let mut servers = super::server::Servers::bind(&mut self).await?;
        #[cfg(not(feature = "server"))]
        self.webhooks.clear();
        for hook in &self.webhooks {
            self.driver.add_reads(&hook.declaration);
        }

        let (recorder, reports) = events::channel();
        let cluster = ApiServer::new(client, self.request_timeout, recorder);
        tokio::select! {
            checked = preflight::check(&self, &cluster) => checked?,
            () = &mut shutdown => return Ok(()),
        }

        let shared = Arc::new(Shared {
            driver: self.driver,
            cluster,
            namespace: self.namespace,
            concurrency: self.concurrency,
            queues: Queues::default(),
            health: self.health,
            meter: self.meter,
            listed: Notify::new(),
            stop: watch::Sender::default(),
        });
        let mut watches = JoinSet::new();
        for (id, stream) in shared.driver.streams() {
            let span = tracing::debug_span!("watch", resource = %stream.resource());
            watches
                .spawn(super::watch::follow(shared.clone(), id, stream.clone()).instrument(span));
        }
        tokio::select! {
            () = shared.synced() => {}
            () = &mut shutdown => return Ok(()),
        }

        #[cfg(feature = "server")]
        servers.admit(&shared, self.webhooks);
        let (worked, no_more_events) = tokio::sync::oneshot::channel::<()>();
        // Tasks of their own, so that the wake-ups of one do not poll the others.
        let mut work = JoinSet::new();
        work.spawn(reconcile(shared.clone(), self.election));
        let mut events = JoinSet::new();
        events.spawn(events::publish(
            shared.cluster.clone(),
            reports,
            no_more_events,
        ));

        let ready = shared.health.while_ready();
        tracing::info!("the operator is ready");
        shutdown.await;
        drop(ready);

        tracing::info!("shutting down");
        shared.stop.send_replace(true);
        if timeout(self.shutdown_grace, work.join_all()).await.is_err() {
            tracing::warn!("passes that were still running are cancelled");
        }
        drop(worked);
        let _ = timeout(EVENT_GRACE, events.join_all()).await;
        // Last, because the passes' own writes go through the webhooks.
        #[cfg(feature = "server")]
        servers.close().await;
        Ok(())
    }
}

async fn reconcile(shared: Arc<Shared>, election: Option<LeaderElection>) {
    match election {
        Some(election) => election::campaign(&shared, &election).await,
        None => queue::work(&shared, shared.cluster.clone()).await,
    }
}
