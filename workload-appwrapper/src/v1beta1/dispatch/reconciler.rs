//! What the dispatcher watches, and its part in the life of one wrapper.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{
    Cache, Change, Declaration, Event, Index, Key, Observed, Permission, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Verb, Write, async_trait,
};

use super::ledger::{self, Info};
use super::quota;
use super::round::Round;
use crate::cluster::set_finalizers;
use crate::v1beta1::keys::{DISPATCHER_FINALIZER, LEGACY_FINALIZER, RUNNER_FINALIZER};
use crate::v1beta1::wrapper::{self, StatusChange, Wrapper, queued_condition};
use crate::v1beta1::{AppWrapper, ClusterInfo, QueuedReason, State, Step, pods};

/// A round looks at every wrapper, so a burst of events should cost only one.
const WRAPPER_BURST: Duration = Duration::from_millis(100);
const USAGE_BURST: Duration = Duration::from_secs(1);

const QUEUED_BY_UID: Index<Wrapper> = Index::new("mcad-queued", |wrapper| {
    Vec::from_iter(wrapper.is_queued().then(|| wrapper.uid().to_owned()))
});

/// Queues wrappers, and dispatches them by priority within the cluster's capacity and their
/// namespace's quotas.
///
/// It needs a [`CapacityReconciler`](crate::v1beta1::CapacityReconciler) to tell it the capacity and a
/// [`LifecycleReconciler`](crate::v1beta1::LifecycleReconciler) to run what it dispatches.
#[derive(Clone, Debug, Default)]
#[doc(alias = "Dispatcher")]
#[non_exhaustive]
pub struct DispatchReconciler;

impl DispatchReconciler {
    /// The reconciler. It has no settings.
    pub fn new() -> Self {
        Self
    }

    /// The key that stands for a round over the whole queue.
    fn round_key() -> Key {
        Key::new("", "queue").tagged("round")
    }

    /// The key that stands for telling the queue why it waits. That writes to many wrappers, any of
    /// which may be slow to answer, so it is no part of a round. All other keys name a wrapper.
    fn explanation_key() -> Key {
        Key::new("", "queue").tagged("explanation")
    }

    /// Triggers `key` by all that a round depends on, and no sooner than `delay` after the event.
    fn watch_queue(declaration: Declaration, key: fn() -> Key, delay: Duration) -> Declaration {
        let key_if = move |due: bool| Vec::from_iter(due.then(key));
        declaration
            .watch_changes(&wrapper::watch().coalescing(delay), move |change, _| {
                key_if(affects_queue(&change))
            })
            .watch(&ledger::watch().coalescing(delay), move |_| key_if(true))
            .watch(&quota::watch().coalescing(USAGE_BURST), move |_| {
                key_if(true)
            })
            .watch(&pods::watch().coalescing(USAGE_BURST), move |pod| {
                key_if(pod.member.is_some())
            })
    }
}

/// What [`DispatchReconciler`] decides on.
#[derive(Debug)]
pub struct Snapshot(pub(super) Subject);

#[derive(Debug)]
pub(super) enum Subject {
    Queue(Round),
    Explanation(Round),
    Wrapper(Option<Arc<Observed<Wrapper>>>),
    /// A wrapper that a round has chosen.
    Chosen(Arc<Observed<Wrapper>>),
    /// A wrapper whose namespace is being deleted, which it must not hold up.
    Doomed(Arc<Observed<Wrapper>>),
}

#[async_trait]
impl Reconciler for DispatchReconciler {
    type Snapshot = Snapshot;

    fn declare(&self) -> Declaration {
        let declaration = Declaration::new("mcad-dispatcher");
        let declaration = Self::watch_queue(declaration, Self::round_key, WRAPPER_BURST);
        Self::watch_queue(declaration, Self::explanation_key, USAGE_BURST)
            .watch(&wrapper::watch(), |wrapper| vec![wrapper.key()])
            .watch_namespace_deletion(&wrapper::watch(), |wrapper| vec![wrapper.key()])
            .watch_changes(&ledger::watch(), |change, cache| {
                newly_chosen(&change, cache)
            })
            .index(&wrapper::watch(), &QUEUED_BY_UID)
            .index(&pods::watch(), &pods::BY_WRAPPER)
            .index(&pods::watch(), &pods::PLACED)
            .permit(Permission::new(&AppWrapper::RESOURCE, [Verb::Patch]))
            .permit(Permission::status(&AppWrapper::RESOURCE))
            .permit(Permission::new(&ClusterInfo::RESOURCE, [Verb::Patch]))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        Ok(Snapshot(if *key == Self::round_key() {
            Subject::Queue(Round::observe(cluster).await?)
        } else if *key == Self::explanation_key() {
            Subject::Explanation(Round::observe(cluster).await?)
        } else {
            match cluster.get(&wrapper::watch(), key.namespace(), key.name())? {
                Some(wrapper)
                    if wrapper.is_queued()
                        && Info::in_force(cluster)?.is_some_and(|info| info.awaits(&wrapper)) =>
                {
                    Subject::Chosen(wrapper)
                }
                Some(wrapper)
                    if !wrapper.is_deleting()
                        && cluster.is_namespace_deleting(key.namespace())? =>
                {
                    Subject::Doomed(wrapper)
                }
                other => Subject::Wrapper(other),
            }
        }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(match &seen.0 {
            Subject::Queue(round) => round.commit(now),
            Subject::Explanation(round) => round.explain(now),
            Subject::Chosen(wrapper) => Plan::new().then(dispatch(wrapper, now)),
            Subject::Doomed(wrapper) => drop_finalizers(wrapper).and(advance(wrapper, now)),
            Subject::Wrapper(Some(wrapper)) if wrapper.is_deleting() => release(wrapper),
            Subject::Wrapper(Some(wrapper)) => add_finalizers(wrapper).and(advance(wrapper, now)),
            Subject::Wrapper(None) => Plan::new(),
        })
    }
}

/// Whether the wrapper is or was in the queue, or what it reserves has changed.
fn affects_queue(change: &Change<'_, Wrapper>) -> bool {
    let [old, new] = [change.old, change.new].map(|wrapper| {
        let holder = wrapper.filter(|wrapper| wrapper.reserves());
        holder.map(|holder| (holder.priority, &holder.demand))
    });
    old != new || change.both().any(|wrapper| wrapper.is_queued())
}

/// The wrappers that a new ledger awaits and the old one did not. One that is stuck keeps its back-off.
fn newly_chosen(change: &Change<'_, Info>, cache: &Cache) -> Vec<Key> {
    let chosen = change.new.into_iter().flat_map(|info| info.chosen());
    chosen
        .flat_map(|uid| {
            cache
                .lookup(&wrapper::watch(), &QUEUED_BY_UID, "", uid)
                .unwrap_or_default()
        })
        .filter(|wrapper| !change.old.is_some_and(|old| old.awaits(wrapper)))
        .map(|wrapper| wrapper.key())
        .collect()
}

fn dispatch(wrapper: &Observed<Wrapper>, now: Timestamp) -> Write {
    StatusChange::by_dispatcher(wrapper, now)
        .setting(queued_condition(
            QueuedReason::Dispatched,
            "selected for dispatch",
        ))
        .to(State::Running, Step::Dispatching)
}

fn add_finalizers(wrapper: &Observed<Wrapper>) -> Plan {
    let mut wanted = wrapper.finalizers_without(&[LEGACY_FINALIZER]);
    let ours = [DISPATCHER_FINALIZER, RUNNER_FINALIZER];
    wanted.extend(
        ours.into_iter()
            .filter(|finalizer| !wrapper.has_finalizer(finalizer)),
    );
    let is_due = wanted != wrapper.finalizers && !matches!(wrapper.status.state, State::Other(_));
    is_due
        .then(|| set_finalizers(wrapper.pinned(), &wanted))
        .into_iter()
        .collect()
}

fn drop_finalizers(wrapper: &Observed<Wrapper>) -> Plan {
    let others =
        wrapper.finalizers_without(&[DISPATCHER_FINALIZER, RUNNER_FINALIZER, LEGACY_FINALIZER]);
    let write = (others != wrapper.finalizers).then(|| set_finalizers(wrapper.pinned(), &others));
    write.into_iter().collect()
}

/// Lets a deleted wrapper go, and its reservation with it, once the runner has.
fn release(wrapper: &Observed<Wrapper>) -> Plan {
    let is_due = wrapper.has_finalizer(DISPATCHER_FINALIZER)
        && !wrapper.has_finalizer(RUNNER_FINALIZER)
        && !wrapper.has_finalizer(LEGACY_FINALIZER);
    let write = is_due.then(|| {
        set_finalizers(
            wrapper.pinned(),
            &wrapper.finalizers_without(&[DISPATCHER_FINALIZER]),
        )
    });
    write.into_iter().collect()
}

fn advance(wrapper: &Observed<Wrapper>, now: Timestamp) -> Plan {
    let next = || StatusChange::by_dispatcher(wrapper, now);
    let write = match (&wrapper.status.state, &wrapper.status.step, &wrapper.demand) {
        (State::Empty | State::Queued, Step::Idle, Err(error)) => {
            let reason = error.to_string();
            let failed = next().because(&reason).to(State::Failed, Step::Idle);
            return Plan::new().then(failed).then(Event::warning(
                wrapper.pinned(),
                "Failed",
                reason,
            ));
        }
        (State::Empty, Step::Idle, _) => next().to(State::Queued, Step::Idle),
        (State::Running, Step::Dispatching, _) => next().to(State::Running, Step::Accepting),
        (State::Running, Step::Deleted, _) => next()
            .counting_restart()
            .stamping_requeue()
            .setting(queued_condition(
                QueuedReason::Requeued,
                "requeued after a failure",
            ))
            .to(State::Queued, Step::Idle),
        (State::Failed, Step::Deleted, _) => next().to(State::Failed, Step::Idle),
        _ => return Plan::new(),
    };
    Plan::new().then(write)
}
