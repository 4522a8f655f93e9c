//! Runs reconcilers and webhooks on a cluster.
//!
//! An [`Operator`] keeps one indexed cache for all of them, runs their passes with bounded
//! concurrency and back-off, and records their Events. Leader election, the webhook server, health
//! endpoints and metrics are each optional. [`Operator::manifests`] gives the RBAC and webhook
//! configurations that it needs.
//!
//! ```no_run
//! use workload_core::reconcile::Reconciler;
//! use workload_kube::operator::{LeaderElection, Operator};
//!
//! async fn run(reconciler: impl Reconciler) -> Result<(), Box<dyn std::error::Error>> {
//!     let client = kube::Client::try_default().await?;
//!     let interrupted = async { drop(tokio::signal::ctrl_c().await) };
//!     Operator::new()
//!         .reconciler(reconciler)
//!         .leader_election(LeaderElection::new("my-system", "my-operator"))
//!         .run(client, interrupted)
//!         .await?;
//!     Ok(())
//! }
//! ```

mod cluster;
mod election;
mod error;
mod events;
mod health;
mod jobs;
mod kueue;
mod manifests;
mod metrics;
mod preflight;
mod queue;
mod run;
mod schema;
#[cfg(feature = "server")]
mod server;
mod watch;

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use workload_core::admission::{Route, Webhook};
use workload_core::reconcile::driver::Driver;
use workload_core::reconcile::{Declaration, Reconciler};

pub use election::LeaderElection;
pub use error::OperatorError;
pub use health::Health;
pub use kueue::served_kueue_version;
pub use manifests::Installation;

const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// A set of reconcilers and webhooks, and how to run them. See the [module docs](self).
#[must_use]
#[doc(alias = "Manager")]
pub struct Operator {
    driver: Driver,
    webhooks: Vec<Hook>,
    namespace: Option<String>,
    concurrency: usize,
    request_timeout: Duration,
    shutdown_grace: Duration,
    election: Option<LeaderElection>,
    health: Health,
    meter: metrics::Meter,
    #[cfg(feature = "server")]
    listen: server::Addresses,
}

struct Hook {
    route: Route,
    declaration: Declaration,
    #[cfg_attr(not(feature = "server"), expect(dead_code))]
    webhook: Box<dyn Webhook>,
}

impl Operator {
    /// An operator that does nothing yet.
    pub fn new() -> Self {
        Self {
            driver: Driver::new(),
            webhooks: Vec::new(),
            namespace: None,
            concurrency: 16,
            request_timeout: REQUEST_TIMEOUT,
            shutdown_grace: Duration::from_secs(20),
            election: None,
            health: Health::new(),
            meter: metrics::Meter::default(),
            #[cfg(feature = "server")]
            listen: server::Addresses::default(),
        }
    }

    /// Adds a reconciler.
    pub fn reconciler(mut self, reconciler: impl Reconciler) -> Self {
        self.driver.add(reconciler);
        self
    }

    /// Adds a webhook. It is in the [`manifests`](Self::manifests), and answers if
    /// `serve_webhooks` gives it an address.
    ///
    /// A webhook whose path is taken is served at that path with `-2` appended, then `-3`.
    pub fn webhook(mut self, webhook: impl Webhook) -> Self {
        let mut route = webhook.route();
        let (wanted, mut number) = (route.path.clone(), 1_usize);
        while self.webhooks.iter().any(|h| h.route.path == route.path) {
            number += 1;
            route.path = format!("{wanted}-{number}");
        }
        self.webhooks.push(Hook {
            route,
            declaration: webhook.declare(),
            webhook: Box::new(webhook),
        });
        self
    }

    /// Watches, and registers webhooks for, one namespace instead of all. Cluster-scoped kinds are
    /// still watched.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// The most passes of each reconciler that run at once: 16 by default, and at least 1.
    #[doc(alias = "MaxConcurrentReconciles")]
    pub fn concurrency(mut self, passes: usize) -> Self {
        self.concurrency = passes.max(1);
        self
    }

    /// How long one request to the API server may take, retries included: 30 seconds by default.
    pub fn request_timeout(mut self, timeout: Duration) -> Self {
        self.request_timeout = timeout;
        self
    }

    /// How long running passes may go on after shutdown is asked for: 20 seconds by default.
    pub fn shutdown_grace(mut self, grace: Duration) -> Self {
        self.shutdown_grace = grace;
        self
    }

    /// Reconciles only while this replica holds a Lease. Webhooks answer on every replica.
    pub fn leader_election(mut self, election: LeaderElection) -> Self {
        self.election = Some(election);
        self
    }

    /// A handle that tells whether this operator is ready, and whether it leads.
    pub fn health(&self) -> Health {
        self.health.clone()
    }
}

impl Default for Operator {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Operator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let paths: Vec<_> = self.webhooks.iter().map(|hook| &hook.route.path).collect();
        f.debug_struct("Operator")
            .field("reconcilers", &self.driver)
            .field("webhooks", &paths)
            .field("election", &self.election)
            .finish_non_exhaustive()
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
