//! A dispatched wrapper's objects: creating, watching and deleting them.

mod health;
mod objects;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::MetadataOnly;
use workload_core::reconcile::{
    Declaration, Event, Key, Observed, Plan, ReadError, Reader, ReconcileError, Reconciler,
    async_trait,
};

use super::keys::{LEGACY_FINALIZER, NAME_LABEL, RUNNER_FINALIZER};
use super::wrapper::{self, Move, Wrapper};
use super::{AppWrapper, State, Step, pods};
use crate::ComponentKinds;
use crate::cluster::{after, set_finalizers};
use crate::components::Components;
use crate::teardown::Teardown;
use health::Health;
use objects::{Creation, Objects, Remains};

/// What the transition log calls this reconciler.
const NAME: &str = "Runner";
const POD_BURST: Duration = Duration::from_millis(250);

/// Creates the objects of dispatched wrappers, judges them by their pods, and deletes them after a
/// failure or with their wrapper.
///
/// It marks what it creates with an owner reference, and never adopts or deletes anything else.
#[derive(Debug)]
#[doc(alias = "Runner")]
pub struct LifecycleReconciler {
    objects: Objects,
}

impl LifecycleReconciler {
    /// A reconciler that creates objects of these `kinds`, and declares the rights to do so.
    pub fn new(kinds: ComponentKinds) -> Self {
        Self {
            objects: Objects {
                components: Components::new(kinds, NAME_LABEL),
            },
        }
    }
}

impl Default for LifecycleReconciler {
    fn default() -> Self {
        Self::new(ComponentKinds::default())
    }
}

/// What [`LifecycleReconciler`] decides on.
#[derive(Debug)]
pub struct Snapshot {
    wrapper: Arc<Observed<Wrapper>>,
    stage: Stage,
}

#[derive(Debug)]
enum Stage {
    Accepting,
    Creating(Creation),
    Watching(Health),
    Deleting(Remains),
}

#[async_trait]
impl Reconciler for LifecycleReconciler {
    type Snapshot = Option<Snapshot>;

    fn declare(&self) -> Declaration {
        let declaration = Declaration::new("mcad-runner")
            .watch(&wrapper::watch(), |wrapper| vec![wrapper.key()])
            .watch_changes(&pods::watch().coalescing(POD_BURST), |change, _| {
                let [old, new] =
                    [change.old, change.new].map(|pod| pod.map(|pod| (&**pod, pod.is_deleting())));
                change
                    .both()
                    .filter(|_| old != new)
                    .filter_map(pods::wrapper_key)
                    .collect()
            })
            .index(&pods::watch(), &pods::BY_WRAPPER);
        self.objects
            .components
            .declare(declaration, &AppWrapper::RESOURCE)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let Some(wrapper) = cluster.get(&wrapper::watch(), key.namespace(), key.name())? else {
            return Ok(None);
        };
        let objects = &self.objects;
        let stage = match (&wrapper.status.state, &wrapper.status.step) {
            _ if wrapper.is_deleting() && !is_held(&wrapper) => return Ok(None),
            (State::Empty | State::Queued, Step::Idle) if wrapper.is_deleting() => {
                Stage::Deleting(Remains::default())
            }
            _ if wrapper.is_deleting() => {
                Stage::Deleting(objects.remains(&wrapper, cluster).await?)
            }
            (State::Running, Step::Accepting) => Stage::Accepting,
            (State::Running, Step::Creating) => {
                Stage::Creating(objects.creation(&wrapper, cluster).await?)
            }
            (State::Running, Step::Created) => {
                Stage::Watching(Health::observe(&wrapper, objects, cluster).await?)
            }
            (State::Running | State::Failed, Step::Deleting) => {
                Stage::Deleting(objects.remains(&wrapper, cluster).await?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Snapshot { wrapper, stage }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let Some(Snapshot { wrapper, stage }) = seen else {
            return Ok(Plan::new());
        };
        Ok(match stage {
            Stage::Accepting => {
                let accepted = Move::by(NAME, wrapper, now).stamping_dispatch();
                Plan::new().then(accepted.to(State::Running, Step::Creating))
            }
            Stage::Creating(creation) => creation.decide(wrapper, now),
            Stage::Watching(health) => health.decide(wrapper, now),
            Stage::Deleting(remains) => delete(wrapper, remains, now),
        })
    }
}

fn is_held(wrapper: &Wrapper) -> bool {
    wrapper.has_finalizer(RUNNER_FINALIZER) || wrapper.has_finalizer(LEGACY_FINALIZER)
}

/// When the pods must be there, and failures to reach the API server are no longer retried.
fn startup_deadline(wrapper: &Wrapper) -> Timestamp {
    let dispatched = wrapper.status.dispatch_timestamp.as_ref();
    dispatched.map_or(Timestamp::MIN, |time| {
        after(time.0, wrapper.scheduling.startup_time())
    })
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Severity {
    /// Another attempt would end the same way.
    Fatal,
    Passing,
}

fn fail(wrapper: &Observed<Wrapper>, severity: Severity, reason: &str, now: Timestamp) -> Plan {
    let next = Move::by(NAME, wrapper, now).because(reason);
    let exhausted = wrapper
        .scheduling
        .max_requeuings()
        .is_some_and(|limit| wrapper.status.restarts >= limit);
    let (write, outcome) = if wrapper.scheduling.needed_pods().is_none() {
        (
            next.to(State::Failed, wrapper.status.step.clone()),
            "Failed",
        )
    } else if severity == Severity::Fatal || exhausted {
        (
            next.stamping_requeue().to(State::Failed, Step::Deleting),
            "Failed",
        )
    } else {
        (
            next.stamping_requeue().to(State::Running, Step::Deleting),
            "Requeuing",
        )
    };
    Plan::new()
        .then(write)
        .then(Event::warning(wrapper.pinned(), outcome, reason))
}

fn delete(wrapper: &Observed<Wrapper>, remains: &Remains, now: Timestamp) -> Plan {
    let failed = wrapper.status.requeue_timestamp.as_ref().map(|time| time.0);
    let since = wrapper.deleted.or(failed).unwrap_or(now);
    let pods = remains
        .pods
        .iter()
        .map(|pod: &Observed<MetadataOnly>| (pod.pinned(), &pod.metadata));
    let rest = Teardown::new(wrapper.uid(), &remains.items).with_pods(pods);
    rest.step(since, wrapper.scheduling.force_deletion_time(), now)
        .unwrap_or_else(|| {
            Plan::new().then(if wrapper.is_deleting() {
                set_finalizers(
                    wrapper.pinned(),
                    &wrapper.finalizers_without(&[RUNNER_FINALIZER, LEGACY_FINALIZER]),
                )
            } else {
                Move::by(NAME, wrapper, now).to(wrapper.status.state.clone(), Step::Deleted)
            })
        })
}
