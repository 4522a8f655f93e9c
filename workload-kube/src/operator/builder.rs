//! What an operator is made of, before it runs.

use std::fmt;
use std::net::SocketAddr;
use std::path::Path;
#[cfg(feature = "server")]
use std::path::PathBuf;
#[cfg(feature = "metrics")]
use std::sync::{Arc, Mutex};
use std::time::Duration;

use workload_core::admission::Webhook;
use workload_core::names::NameRule;
use workload_core::object::ApiResource;
use workload_core::reconcile::driver::Driver;
use workload_core::reconcile::{Declaration, Permission, QueuedKind, Reconciler, Verb};

use super::cluster::DEFAULT_TIMEOUT;
use super::events::EVENTS;
use super::hook::Hook;
use super::metrics::Meter;
use super::rbac::{self, Rule};
#[cfg(feature = "server")]
use super::server::Addresses;
use super::{Health, LeaderElection, LeaderTask, OperatorError};

/// A set of reconcilers and webhooks, and how to run them. See the [module docs](crate::operator).
#[must_use]
#[doc(alias = "Manager")]
pub struct Operator {
    pub(super) driver: Driver,
    pub(super) webhooks: Vec<Hook>,
    pub(super) tasks: Vec<LeaderTask>,
    pub(super) namespace: Option<String>,
    pub(super) namespaced_kinds: Vec<ApiResource>,
    pub(super) has_cluster_wide_roles: bool,
    pub(super) concurrency: usize,
    pub(super) request_timeout: Duration,
    pub(super) shutdown_grace: Duration,
    pub(super) election: Option<LeaderElection>,
    pub(super) health: Health,
    pub(super) meter: Meter,
    #[cfg(feature = "server")]
    pub(super) listen: Addresses,
}

impl Operator {
    /// An operator that does nothing yet.
    pub fn new() -> Self {
        Self {
            driver: Driver::new(),
            webhooks: Vec::new(),
            tasks: Vec::new(),
            namespace: None,
            namespaced_kinds: Vec::new(),
            has_cluster_wide_roles: false,
            concurrency: 16,
            request_timeout: DEFAULT_TIMEOUT,
            shutdown_grace: Duration::from_secs(20),
            election: None,
            health: Health::new(),
            meter: Meter::default(),
            #[cfg(feature = "server")]
            listen: Addresses::default(),
        }
    }

    /// Adds a reconciler.
    pub fn reconciler(mut self, reconciler: impl Reconciler) -> Self {
        self.driver.add(reconciler);
        self
    }

    /// Adds a webhook. It answers, and is in the [`manifests`](Self::manifests), if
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

    /// Adds a task of your own, which runs while this replica leads.
    pub fn task(mut self, task: LeaderTask) -> Self {
        self.tasks.push(task);
        self
    }

    /// Watches, and registers webhooks for, one namespace instead of all. Cluster-scoped kinds are
    /// still watched. Its permissions on namespaced kinds are granted there only.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.namespace = Some(namespace.into());
        self
    }

    /// Says that a kind is namespaced, so that an operator of one [`namespace`](Self::namespace) is
    /// not granted it in all. Queued kinds, and the common ones of Kubernetes, need not be named.
    pub fn namespaced_kind(mut self, resource: ApiResource) -> Self {
        self.namespaced_kinds.push(resource);
        self
    }

    /// Grants an operator of one [`namespace`](Self::namespace) its permissions in all. A Role is
    /// deleted with its namespace, and this lets an operator that was down meanwhile clean up there.
    pub fn cluster_wide_roles(mut self) -> Self {
        self.has_cluster_wide_roles = true;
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

    /// Serves the webhooks over HTTPS, from the moment that the caches are synced.
    ///
    /// `certificate_dir` holds `tls.crt` and `tls.key`, as a mounted TLS Secret does. They are read
    /// again every two seconds, and a broken or mismatched pair leaves the last good one in use.
    #[cfg(feature = "server")]
    pub fn serve_webhooks(
        mut self,
        address: SocketAddr,
        certificate_dir: impl Into<PathBuf>,
    ) -> Self {
        self.listen.webhooks = Some((address, certificate_dir.into()));
        self
    }

    /// How long the webhooks go on answering after shutdown is asked for, while their Service may
    /// still lead here: 5 seconds by default, and none on a loopback address.
    #[cfg(feature = "server")]
    pub fn drain_delay(mut self, delay: Duration) -> Self {
        self.listen.drain_delay = Some(delay);
        self
    }

    /// Serves `/healthz`, `/readyz` and, if there is a registry, `/metrics` over plain HTTP.
    #[cfg(feature = "server")]
    pub fn serve_health(mut self, address: SocketAddr) -> Self {
        self.listen.health = Some(address);
        self
    }

    /// Registers the operator's metrics in `registry`, under controller-runtime's names. With
    /// `serve_health`, the whole registry is served at `/metrics`.
    #[cfg(feature = "metrics")]
    pub fn metrics(mut self, registry: Arc<Mutex<prometheus_client::registry::Registry>>) -> Self {
        self.meter = Meter::new(registry);
        self
    }

    /// A handle that tells whether this operator is ready, and whether it leads.
    pub fn health(&self) -> Health {
        self.health.clone()
    }

    pub(super) fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        let hooks = self.webhooks.iter().map(|hook| &hook.declaration);
        self.driver.declarations().chain(hooks)
    }

    pub(super) fn queued_kinds(&self) -> impl Iterator<Item = &QueuedKind> {
        self.declarations().filter_map(Declaration::queued_kind)
    }

    /// Also warns of what is allowed, but likely a mistake.
    pub(super) fn check_settings(&self) -> Result<(), OperatorError> {
        if let Some(namespace) = &self.namespace {
            let checked = NameRule::DnsLabel.check(namespace);
            checked.map_err(OperatorError::invalid("the watched namespace"))?;
        }
        if let Some(election) = &self.election {
            election.check()?;
        }
        for (_, stream) in self.driver.streams() {
            let setting = format!("the selector of {}", stream.resource());
            let checked = stream.selector().to_query();
            checked.map_err(OperatorError::invalid(setting))?;
        }
        for kind in self.queued_kinds() {
            if let Some(framework) = &kind.kueue_framework {
                tracing::warn!(
                    "both this operator and Kueue's own integration would queue {}; take {framework} \
                     out of Kueue's integrations.frameworks, where an empty list means batch/job",
                    kind.resource
                );
            }
        }
        Ok(())
    }

    /// The rules of its roles, but for the Lease.
    pub(super) fn rules(&self) -> Vec<Rule> {
        let events = (self.driver.declarations().next())
            .map(|_| Permission::new(&EVENTS, [Verb::Create, Verb::Patch]));
        let declared = self.declarations().flat_map(Declaration::permissions);
        let of_tasks = self.tasks.iter().flat_map(|task| task.permissions.clone());
        rbac::rules(declared.chain(of_tasks).chain(events))
    }
}

/// Where it listens, for its manifests.
#[cfg(feature = "server")]
impl Operator {
    pub(super) fn webhook_address(&self) -> Option<(SocketAddr, &Path)> {
        let (address, folder) = self.listen.webhooks.as_ref()?;
        Some((*address, folder))
    }

    pub(super) fn health_address(&self) -> Option<SocketAddr> {
        self.listen.health
    }

    pub(super) fn webhook_drain(&self) -> Duration {
        self.listen.drain_delay()
    }
}

#[cfg(not(feature = "server"))]
#[expect(clippy::unused_self)]
impl Operator {
    pub(super) fn webhook_address(&self) -> Option<(SocketAddr, &Path)> {
        None
    }

    pub(super) fn health_address(&self) -> Option<SocketAddr> {
        None
    }

    pub(super) fn webhook_drain(&self) -> Duration {
        Duration::ZERO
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
            .field("tasks", &self.tasks)
            .field("election", &self.election)
            .finish_non_exhaustive()
    }
}
