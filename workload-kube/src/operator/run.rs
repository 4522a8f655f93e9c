//! An operator's life: checks, cache sync, work, shutdown.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::Instrument;
use workload_core::object::ApiResource;

use super::cluster::ApiServer;
use super::election::{self, LeaderElection};
use super::inboxes::Inboxes;
#[cfg(feature = "server")]
use super::server::Servers;
use super::shared::Shared;
use super::task::{LeaderTask, lead};
use super::{Operator, OperatorError, awaited, events, preflight, waiting};

/// How long shutdown waits for the last Events to be sent.
const EVENT_GRACE: Duration = Duration::from_secs(2);

impl Operator {
    /// Runs until `shutdown` completes. Running passes then finish, the lease is released and the
    /// servers close. Dropping the future stops everything at once, which is as safe as a crash.
    ///
    /// # Errors
    ///
    /// At the start, if a CRD or a permission is missing, the cluster is too old or cannot be
    /// reached, or a server cannot be set up. Later failures are logged and retried, except that
    /// the operator shuts down if one of its own tasks dies.
    pub async fn run(
        mut self,
        client: kube::Client,
        shutdown: impl Future<Output = ()>,
    ) -> Result<(), OperatorError> {
        let mut shutdown = pin!(shutdown);
        #[cfg(feature = "server")]
        let mut servers = Servers::bind(&self.listen, &self.health, &self.meter).await?;
        // Nothing is watched for webhooks that are not served.
        #[cfg(feature = "server")]
        if self.listen.webhooks.is_none() {
            self.webhooks.clear();
        }
        #[cfg(not(feature = "server"))]
        self.webhooks.clear();
        for hook in &self.webhooks {
            self.driver.add_reads(&hook.declaration);
        }

        let (recorder, reports) = events::channel();
        let recorder = recorder.measured(self.meter.clone());
        let mut cluster = ApiServer::new(client, self.request_timeout, recorder);
        cluster.confined_to.clone_from(&self.namespace);
        let patient = cluster.retrying();
        let absent = tokio::select! {
            checked = preflight::check(&self, &patient) => checked?,
            () = &mut shutdown => return Ok(()),
        };

        let shared = Arc::new(Shared {
            driver: self.driver,
            cluster,
            namespace: self.namespace,
            concurrency: self.concurrency,
            inboxes: Inboxes::default(),
            health: self.health,
            meter: self.meter,
            listed: Notify::new(),
            stop: watch::Sender::default(),
        });
        let mut watches = watch_all(&shared, &absent);
        tokio::select! {
            () = shared.synced() => {}
            error = death("watch", &mut watches, &shared) => return Err(error),
            () = &mut shutdown => return Ok(()),
        }

        #[cfg(feature = "server")]
        servers.admit(&shared, self.webhooks);
        watches.spawn(waiting::count(&shared));
        let (worked, no_more_events) = tokio::sync::oneshot::channel::<()>();
        // Tasks of their own, so that the wake-ups of one do not poll the others.
        let mut work = JoinSet::new();
        work.spawn(reconcile(shared.clone(), self.election, self.tasks));
        let mut events = JoinSet::new();
        events.spawn(events::publish(
            shared.cluster.clone(),
            reports,
            no_more_events,
        ));

        let ready = shared.health.while_ready();
        tracing::info!("the operator is ready");
        let ended = tokio::select! {
            () = shutdown => Ok(()),
            error = death("watch", &mut watches, &shared) => Err(error),
            error = death("workers", &mut work, &shared) => Err(error),
            error = death("sender of Events", &mut events, &shared) => Err(error),
        };
        drop(ready);

        tracing::info!("shutting down");
        #[cfg(feature = "server")]
        servers.begin_draining();
        shared.stop.send_replace(true);
        if timeout(self.shutdown_grace, work.join_all()).await.is_err() {
            tracing::warn!("passes that were still running are cancelled");
        }
        drop(worked);
        let _ = timeout(EVENT_GRACE, events.join_all()).await;
        // Last, because the passes' own writes go through the webhooks.
        #[cfg(feature = "server")]
        servers.close().await;
        ended
    }
}

/// Waits for one of `tasks` to panic. Without it the operator would look well and do nothing.
async fn death(task: &'static str, tasks: &mut JoinSet<()>, shared: &Shared) -> OperatorError {
    while let Some(ended) = tasks.join_next().await {
        if let Err(source) = ended {
            tracing::error!(task, error = %source, "a task has died");
            shared.health.fail();
            return OperatorError::TaskDied { task, source };
        }
    }
    std::future::pending().await
}

fn watch_all(shared: &Arc<Shared>, absent: &[ApiResource]) -> JoinSet<()> {
    let mut watches = JoinSet::new();
    for (id, stream) in shared.driver.streams() {
        let span = tracing::debug_span!("watch", resource = %stream.resource());
        let is_awaited = absent.contains(stream.resource()) && !shared.driver.is_optional(id);
        let (shared, stream) = (shared.clone(), stream.clone());
        let follow = async move {
            if is_awaited {
                awaited::wait_for(&shared, id, stream.resource()).await;
            }
            super::watch::follow(shared, id, stream).await;
        };
        watches.spawn(follow.instrument(span));
    }
    watches
}

async fn reconcile(shared: Arc<Shared>, election: Option<LeaderElection>, tasks: Vec<LeaderTask>) {
    match election {
        Some(election) => election::campaign(&shared, &election, &tasks).await,
        None => lead(&shared, shared.cluster.clone(), &tasks).await,
    }
}
