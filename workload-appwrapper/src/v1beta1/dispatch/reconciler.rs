//! What the dispatcher watches, and its part in the life of one wrapper.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{
    Change, Declaration, Event, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Verb, Watch, async_trait,
};

use super::quota;
use super::round::Round;
use crate::cluster::set_finalizers;
use crate::v1beta1::keys::{DISPATCHER_FINALIZER, LEGACY_FINALIZER, RUNNER_FINALIZER};
use crate::v1beta1::wrapper::{self, StatusChange, Wrapper, queued_condition};
use crate::v1beta1::{AppWrapper, ClusterInfo, QueuedReason, State, Step, pods};

/// A round looks at every wrapper, so a burst of events should cost only one.
const WRAPPER_BURST: Duration = Duration::from_millis(100);
const USAGE_BURST: Duration = Duration::from_secs(1);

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

    /// The key that stands for a round over the whole queue. All other keys name a wrapper.
    fn round_key() -> Key {
        Key::new("", "queue").tagged("round")
    }
}

/// What [`DispatchReconciler`] decides on.
#[derive(Debug)]
pub struct Snapshot(pub(super) Subject);

#[derive(Debug)]
pub(super) enum Subject {
    Queue(Round),
    Wrapper(Option<Arc<Observed<Wrapper>>>),
}

#[async_trait]
impl Reconciler for DispatchReconciler {
    type Snapshot = Snapshot;

    fn declare(&self) -> Declaration {
        let round_if = |due: bool| Vec::from_iter(due.then(Self::round_key));
        Declaration::new("mcad-dispatcher")
            .watch(&wrapper::watch(), |wrapper| vec![wrapper.key()])
            .watch_changes(
                &wrapper::watch().coalescing(WRAPPER_BURST),
                move |change, _| round_if(affects_queue(&change)),
            )
            .watch(&Watch::<ClusterInfo>::of(), move |_| round_if(true))
            .watch(&quota::watch().coalescing(USAGE_BURST), move |_| {
                round_if(true)
            })
            .watch(&pods::watch().coalescing(USAGE_BURST), move |pod| {
                round_if(pod.member.is_some())
            })
            .index(&pods::watch(), &pods::BY_WRAPPER)
            .index(&pods::watch(), &pods::PLACED)
            .permit(Permission::new(&AppWrapper::RESOURCE, [Verb::Patch]))
            .permit(Permission::status(&AppWrapper::RESOURCE))
            .permit(Permission::new(&ClusterInfo::RESOURCE, [Verb::Patch]))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        Ok(Snapshot(if *key == Self::round_key() {
            Subject::Queue(Round::observe(cluster).await?)
        } else {
            Subject::Wrapper(cluster.get(&wrapper::watch(), key.namespace(), key.name())?)
        }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(match &seen.0 {
            Subject::Queue(round) => round.decide(now),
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
