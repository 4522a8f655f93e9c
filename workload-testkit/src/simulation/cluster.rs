use std::fmt;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;
use workload_core::admission::Webhook;
use workload_core::object::Gvk;
use workload_core::reconcile::{ApiError, Event, Write};

use super::client::{Admission, Authorizer};
use super::clock::later;
use super::failure::Cause;
use super::server::{ORPHAN, Server};
use super::trace::{Note, Trace};
use super::{Change, Object, oracle};
use crate::quota::QuotaAudit;

type Invariant = dyn Fn(&Cluster, &Change) -> Result<(), String> + Send + Sync;
type Refusal = dyn Fn(&Cluster, &Write) -> Option<ApiError> + Send + Sync;

/// The part of a scenario that the cluster itself applies.
#[derive(Clone, Default)]
pub(super) struct Rules {
    pub(super) invariants: Vec<(String, Arc<Invariant>)>,
    pub(super) webhooks: Vec<Arc<dyn Webhook>>,
    pub(super) refusals: Vec<Arc<Refusal>>,
    pub(super) authorizer: Option<Arc<Authorizer>>,
    pub(super) heartbeats: Vec<Gvk>,
}

/// The simulated cluster, as actors and checks see it: always up to date, and without faults.
pub struct Cluster {
    pub(super) server: Server,
    pub(super) rules: Arc<Rules>,
    pub(super) admission: Admission,
    pub(super) audit: Option<QuotaAudit>,
    pub(super) seed: Option<u64>,
    pub(super) events: Vec<Event>,
    pub(super) notes: Vec<Note>,
    /// Whose turn it is.
    pub(super) author: Arc<str>,
    /// When that actor wants its next turn.
    pub(super) wake_at: Option<Timestamp>,
    /// The first thing that went wrong.
    pub(super) violation: Option<Cause>,
}

impl Cluster {
    /// The virtual time.
    pub fn now(&self) -> Timestamp {
        self.server.now
    }

    /// One object. The namespace of a cluster-scoped kind is empty.
    pub fn get(&self, gvk: &Gvk, namespace: &str, name: &str) -> Option<Object> {
        self.server.get(gvk, namespace, name).cloned()
    }

    /// The objects of a kind, by namespace and name.
    pub fn list(&self, gvk: &Gvk) -> Vec<Object> {
        self.server.list(gvk).to_vec()
    }

    /// The objects of a kind that have an owner reference to `owner`.
    pub fn owned_by(&self, owner: &Object, gvk: &Gvk) -> Vec<Object> {
        let objects = self.server.list(gvk).iter();
        let dependents = objects.filter(|object| object.is_owned_by(owner));
        dependents.cloned().collect()
    }

    /// Every object.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.server.objects()
    }

    /// Every change so far, oldest first.
    pub fn history(&self) -> &[Change] {
        &self.server.history
    }

    /// The Events that reconcilers have recorded, oldest first.
    pub fn events(&self) -> &[Event] {
        &self.events
    }

    /// What has happened so far, a line for each change and fault.
    pub fn trace(&self) -> impl fmt::Display {
        Trace(self.history(), &self.notes)
    }

    /// Every object by its address, without what differs between correct runs: UIDs, versions,
    /// generations, times, the messages and the order of conditions, and the ends of generated
    /// names. It is the default of [`Simulation::end_state`](super::Simulation::end_state).
    pub fn masked(&self) -> Value {
        let lasting = |object: &&Object| !self.rules.heartbeats.contains(object.gvk());
        oracle::masked(self.objects().filter(lasting))
    }

    /// Gives the acting [`Actor`](super::Actor) a turn at `time`, even if nothing changes. The
    /// earliest time named in a turn counts, and holds until the next turn.
    pub fn wake_at(&mut self, time: Timestamp) {
        self.wake_at = Some(self.wake_at.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether `period` has passed `since` a time. If not, the acting actor is woken when it has.
    pub fn has_passed(&mut self, period: Duration, since: Timestamp) -> bool {
        let deadline = later(since, period);
        let passed = deadline <= self.now();
        if !passed {
            self.wake_at(deadline);
        }
        passed
    }

    /// A number that depends on `subject` and on the schedule, and on nothing else.
    pub(super) fn draw(&self, subject: impl Hash) -> u64 {
        let mut hasher = DefaultHasher::new();
        (self.seed, subject).hash(&mut hasher);
        hasher.finish()
    }

    pub(super) fn note(&mut self, text: String) {
        self.notes.push((self.history().len(), self.now(), text));
    }

    /// Checks the invariants, and then the quota, after each change from this position on.
    fn check_from(&mut self, position: usize) {
        let changes = self.history().iter().skip(position);
        let mut checks = changes.flat_map(|change| {
            let invariants = self.rules.invariants.iter();
            invariants.map(move |(name, holds)| (name, holds, change))
        });
        let broken = checks.find_map(|(name, holds, change)| {
            let detail = holds(self, change).err()?;
            let name = name.clone();
            Some(Cause::Invariant { name, detail })
        });
        if let Some(cause) = broken {
            self.violate(cause);
        }
        self.audit_from(position);
    }

    pub(super) fn audit_from(&mut self, position: usize) {
        let Some(audit) = &mut self.audit else { return };
        for change in self.server.history.iter().skip(position) {
            let verdict = match change.after() {
                Some(object) => audit.changed(object, change.time),
                None => audit.removed(&change.object, change.time),
            };
            if let Err(breach) = verdict {
                self.violation.get_or_insert(Cause::Quota(breach));
            }
        }
    }

    pub(super) fn violate(&mut self, cause: Cause) {
        self.violation.get_or_insert(cause);
    }
}

/// Each write passes the webhooks, is followed by the invariants, and returns the stored object. It
/// fails with the [`ApiError`] that an API server would give.
#[expect(clippy::missing_errors_doc, reason = "stated once, above")]
impl Cluster {
    /// Performs any write.
    pub fn write(&mut self, write: &Write) -> Result<Object, ApiError> {
        let checked = self.history().len();
        let (admission, rules) = (&mut self.admission, &self.rules);
        let hooks = (&*rules.webhooks, rules.authorizer.as_deref());
        let mut undeclared = None;
        let result = self
            .server
            .write(&self.author, write, &mut |server, phase, gvk, old, new| {
                admission.review(server, hooks, (phase, gvk), old, new, &mut undeclared)
            });
        if let Some(cause) = undeclared {
            self.violate(cause);
        }
        self.check_from(checked);
        result
    }

    /// Creates an object, and its namespace if that is missing. Its status is dropped.
    pub fn create(&mut self, object: Value) -> Result<Object, ApiError> {
        self.write(&Write::create(object))
    }

    /// Merges a patch into the current version of an object.
    pub fn patch(&mut self, object: &Object, patch: Value) -> Result<Object, ApiError> {
        self.write(&Write::patch(&object.pinned().any_version(), patch))
    }

    /// Merges a patch into the status of the current version of an object.
    pub fn patch_status(&mut self, object: &Object, status: Value) -> Result<Object, ApiError> {
        self.write(&Write::patch_status(&object.pinned().any_version(), status))
    }

    /// Deletes an object, with its own grace period and background propagation.
    pub fn delete(&mut self, object: &Object) -> Result<Object, ApiError> {
        self.write(&Write::delete(&object.pinned().any_version()))
    }

    /// Deletes an object and leaves its dependents, as `kubectl delete --cascade=orphan` does.
    pub fn delete_orphaning(&mut self, object: &Object) -> Result<Object, ApiError> {
        let (checked, target) = (self.history().len(), object.pinned().any_version());
        let result = self
            .server
            .delete(&self.author, &target, Some(ORPHAN), None);
        self.check_from(checked);
        result
    }

    /// Like [`get`](Self::get), for an object that has to exist.
    pub fn require(&self, gvk: &Gvk, namespace: &str, name: &str) -> Result<Object, ApiError> {
        let address = workload_core::object::ObjectRef::namespaced(gvk.clone(), namespace, name);
        self.server.require(&address).cloned()
    }
}

impl fmt::Debug for Cluster {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.objects()).finish()
    }
}
