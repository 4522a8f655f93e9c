use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use workload_core::admission::Webhook;
use workload_core::object::Gvk;
use workload_core::reconcile::driver::Driver;
use workload_core::reconcile::{AccessQuery, ApiError, Reconciler, ServedKind, Write};

use super::actors::{Actor, ActorError, FromFn};
use super::cluster::Rules;
use super::server::Discovery;
use super::{Change, Cluster, Fault};

type FinalCheck = dyn Fn(&Cluster) -> Result<(), String> + Send + Sync;
type Projection = dyn Fn(&Cluster) -> Value + Send + Sync;
type AddReconciler = dyn Fn(&mut Driver) + Send + Sync;
type MakeActor = dyn Fn() -> Box<dyn Actor> + Send + Sync;

/// A scenario: reconcilers, the world around them, and what must hold. See the [module docs](super).
#[derive(Clone)]
#[must_use]
pub struct Simulation {
    pub(super) reconcilers: Vec<Arc<AddReconciler>>,
    pub(super) actors: Vec<Arc<MakeActor>>,
    pub(super) objects: Vec<Value>,
    pub(super) discovery: Arc<Discovery>,
    pub(super) rules: Arc<Rules>,
    pub(super) final_checks: Vec<(String, Arc<FinalCheck>)>,
    pub(super) end_state: Arc<Projection>,
    pub(super) skipped: Vec<Check>,
    pub(super) faults: Vec<Fault>,
    pub(super) longest_delay: Duration,
    pub(super) quiet_period: Duration,
    pub(super) most_steps: usize,
}

/// A check that is made in every run, unless it is [skipped](Simulation::skip).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Check {
    /// The [quota audit](crate::quota) finds no breach, after any change or at the end.
    QuotaAudit,
    /// No object is kept from deletion by a finalizer.
    NoFinalizerLeft,
    /// The operator is restarted, reconciles everything, and sends no write that the server accepts.
    /// This also finds a change that a watch should have reacted to and did not.
    NoWriteWhenSettled,
    /// The [end state](Simulation::end_state) is that of the run without faults.
    SameEndState,
}

impl Default for Simulation {
    fn default() -> Self {
        Self {
            reconcilers: Vec::new(),
            actors: Vec::new(),
            objects: Vec::new(),
            discovery: Arc::default(),
            rules: Arc::default(),
            final_checks: Vec::new(),
            end_state: Arc::new(Cluster::masked),
            skipped: Vec::new(),
            faults: Fault::ALL.to_vec(),
            longest_delay: Duration::from_secs(3),
            quiet_period: Duration::from_mins(10),
            most_steps: 20_000,
        }
    }
}

impl Simulation {
    /// An empty cluster with a garbage collector, every fault and every [`Check`].
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reconciler to the operator. `make` is called at the start and after each crash.
    pub fn reconciler<R: Reconciler>(
        mut self,
        make: impl Fn() -> R + Send + Sync + 'static,
    ) -> Self {
        self.reconcilers
            .push(Arc::new(move |driver| driver.add(make())));
        self
    }

    /// Adds a webhook for creations and patches. It is always up, and its caches are never stale.
    pub fn webhook(mut self, webhook: impl Webhook) -> Self {
        self.rules().webhooks.push(Arc::new(webhook));
        self
    }

    /// Adds an object that exists from the start, status included.
    pub fn object(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    /// Adds an actor. Each run starts with a clone of it.
    pub fn actor(mut self, actor: impl Actor + Clone) -> Self {
        self.actors.push(Arc::new(move || Box::new(actor.clone())));
        self
    }

    /// Adds an actor whose [turn](Actor::act) is a closure.
    pub fn actor_fn<F>(self, name: impl Into<String>, act: F) -> Self
    where
        F: FnMut(&mut Cluster) -> Result<(), ActorError> + Clone + Send + Sync + 'static,
    {
        let name = name.into();
        self.actor(FromFn { name, act })
    }

    /// Adds a rule that is checked after every change, whoever made it. `holds` says what is wrong.
    pub fn invariant(
        mut self,
        name: impl Into<String>,
        holds: impl Fn(&Cluster, &Change) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.rules().invariants.push((name.into(), Arc::new(holds)));
        self
    }

    /// Adds a rule that is checked when a run has come to rest. `holds` says what is wrong.
    pub fn finally(
        mut self,
        name: impl Into<String>,
        holds: impl Fn(&Cluster) -> Result<(), String> + Send + Sync + 'static,
    ) -> Self {
        self.final_checks.push((name.into(), Arc::new(holds)));
        self
    }

    /// Chooses what must be the same at the end of every run. The default is [`Cluster::masked`].
    pub fn end_state(mut self, of: impl Fn(&Cluster) -> Value + Send + Sync + 'static) -> Self {
        self.end_state = Arc::new(of);
        self
    }

    /// Leaves out one of the checks that are made by default.
    pub fn skip(mut self, check: Check) -> Self {
        self.skipped.push(check);
        self
    }

    /// Injects only these faults. With none, schedules still differ in the order of events.
    pub fn faults(mut self, faults: impl IntoIterator<Item = Fault>) -> Self {
        self.faults = faults.into_iter().collect();
        self
    }

    /// Sets the longest that one crash, lag or lost watch lasts: 3 seconds by default.
    pub fn longest_delay(mut self, delay: Duration) -> Self {
        self.longest_delay = delay;
        self
    }

    /// Sets how long after the last change a reconciler's wake-ups are still followed: 10 minutes
    /// by default. Those of actors always are. Its second half has no [`Fault::Outage`].
    pub fn quiet_period(mut self, period: Duration) -> Self {
        self.quiet_period = period;
        self
    }

    /// Sets after how many events, requests and turns a run counts as endless: 20,000 by default.
    pub fn most_steps(mut self, steps: usize) -> Self {
        self.most_steps = steps;
        self
    }

    /// Names a kind that is written for ever, such as a lease or a periodic report. Such writes do
    /// not keep a run going, and the default checks ignore them.
    pub fn heartbeat(mut self, gvk: Gvk) -> Self {
        self.rules().heartbeats.push(gvk);
        self
    }

    /// Says how a kind is served. Other kinds are served under the obvious plural, and in
    /// namespaces unless Kubernetes or Kueue has a cluster-scoped kind of that name.
    pub fn serve(mut self, kind: ServedKind) -> Self {
        Arc::make_mut(&mut self.discovery).served.push(kind);
        self
    }

    /// Makes the cluster one without this kind.
    pub fn without_kind(mut self, gvk: Gvk) -> Self {
        Arc::make_mut(&mut self.discovery).unserved.push(gvk);
        self
    }

    /// Refuses the writes of reconcilers for which `refusal` gives an error, as a quota, a schema
    /// or somebody's webhook would.
    pub fn refuse(
        mut self,
        refusal: impl Fn(&Cluster, &Write) -> Option<ApiError> + Send + Sync + 'static,
    ) -> Self {
        self.rules().refusals.push(Arc::new(refusal));
        self
    }

    /// Answers access reviews, all of which are allowed by default.
    pub fn authorizer(
        mut self,
        allows: impl Fn(&AccessQuery) -> bool + Send + Sync + 'static,
    ) -> Self {
        self.rules().authorizer = Some(Arc::new(allows));
        self
    }

    fn rules(&mut self) -> &mut Rules {
        Arc::make_mut(&mut self.rules)
    }
}

impl fmt::Debug for Simulation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Simulation")
            .field("faults", &self.faults)
            .field("skipped", &self.skipped)
            .finish_non_exhaustive()
    }
}
