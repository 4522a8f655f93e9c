//! What the runner watches and reads.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{
    Declaration, Event, FailedWrite, Key, Observed, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, async_trait,
};

use super::objects::ItemObjects;
use super::{creation, hand_over, health, removal};
use crate::ComponentKinds;
use crate::cluster::PODS;
use crate::components::{Components, Trust};
use crate::expiry::time_to_live;
use crate::lineage;
use crate::teardown::{Teardown, is_orphaning};
use crate::v1beta1::keys::{LEGACY_FINALIZER, NAME_LABEL, RUNNER_FINALIZER};
use crate::v1beta1::pods::{self, Pods};
use crate::v1beta1::wrapper::{self, StatusChange, Wrapper};
use crate::v1beta1::{AppWrapper, State, Step};

const POD_BURST: Duration = Duration::from_millis(250);

/// Creates the objects of dispatched wrappers, judges them by their pods, and deletes them after a
/// failure or with their wrapper.
///
/// It marks what it creates with an owner reference. Besides that it deletes only what Go's MCAD
/// created for the same wrapper.
#[derive(Debug)]
#[doc(alias = "Runner")]
pub struct LifecycleReconciler {
    components: Components,
}

impl LifecycleReconciler {
    /// A reconciler that creates objects of these `kinds`, and declares the permissions to do so.
    pub fn new(kinds: ComponentKinds) -> Self {
        Self {
            components: Components::new(kinds, NAME_LABEL),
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
    pub(super) wrapper: Arc<Observed<Wrapper>>,
    pub(super) stage: Stage,
}

/// The runner's task, with what it has read for that.
#[derive(Debug)]
pub(super) enum Stage {
    Accepting,
    Creating(ItemObjects, Option<FailedWrite>),
    Watching(ItemObjects, Pods),
    Completed(ItemObjects),
    Deleting(ItemObjects, Pods),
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
        self.components.declare(declaration, &AppWrapper::RESOURCE)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let Some(wrapper) = cluster.get(&wrapper::watch(), key.namespace(), key.name())? else {
            return Ok(None);
        };
        let items = |trust| ItemObjects::read(&wrapper, &self.components, cluster, trust);
        let stage = match (&wrapper.status.state, &wrapper.status.step) {
            _ if wrapper.is_deleting() && !awaits_runner(&wrapper) => return Ok(None),
            (State::Empty | State::Queued, Step::Idle) if wrapper.is_deleting() => {
                Stage::Deleting(ItemObjects::default(), Vec::new())
            }
            (_, step) if wrapper.is_deleting() || *step == Step::Deleting => {
                let items = items(Trust::Absence).await?;
                let mut pods = Pods::new();
                if wrapper.scheduling.force_deletion_time().is_some() {
                    pods = pods::of_wrapper(cluster, &wrapper)?;
                    if cluster.is_confirming()
                        && wrapper.reserves()
                        && Teardown::new(wrapper.uid(), &items.wrapped(), &pods::labelled(&pods))
                            .is_over()
                    {
                        pods = live_pods(&wrapper, cluster).await?;
                    }
                }
                Stage::Deleting(items, pods)
            }
            (State::Running, Step::Accepting) => Stage::Accepting,
            (State::Running, Step::Creating) => Stage::Creating(
                items(Trust::Nothing).await?,
                cluster.failed_write().cloned(),
            ),
            (State::Running, Step::Created) => {
                let items = items(Trust::Presence).await?;
                let mut pods = pods::of_wrapper(cluster, &wrapper)?;
                if cluster.is_confirming()
                    && !lineage::is_accounted_for(&items.wrapped(), &pods::labelled(&pods))
                {
                    pods = live_pods(&wrapper, cluster).await?;
                }
                Stage::Watching(items, pods)
            }
            (State::Succeeded, _) if has_expiring_item(&wrapper) => {
                Stage::Completed(items(Trust::Absence).await?)
            }
            _ => return Ok(None),
        };
        Ok(Some(Snapshot {
            wrapper: wrapper.clone(),
            stage,
        }))
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        let Some(Snapshot { wrapper, stage }) = seen else {
            return Ok(Plan::new());
        };
        Ok(match stage {
            Stage::Accepting => {
                let accepted = StatusChange::by_runner(wrapper, now).stamping_dispatch();
                Plan::new()
                    .then(hand_over::claim_attempt(wrapper))
                    .then(accepted.to(State::Running, Step::Creating))
            }
            Stage::Creating(items, failed) => {
                creation::create(wrapper, items, failed.as_ref(), now)
            }
            Stage::Watching(items, pods) => health::judge(wrapper, items, pods, now),
            Stage::Completed(items) => removal::remove_expired(wrapper, items, now),
            Stage::Deleting(items, pods) => removal::remove(wrapper, items, pods, now),
        })
    }

    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        Some(failed.warning_on(seen.as_ref()?.wrapper.pinned()))
    }
}

/// This costs the API server a look at every pod of the namespace. So it is only for giving up a
/// reservation or an attempt, where the cache cannot vouch for the pods.
async fn live_pods(wrapper: &Observed<Wrapper>, cluster: &Reader<'_>) -> Result<Pods, ReadError> {
    let labelled = Selector::all().equals(NAME_LABEL, wrapper.name());
    let pods = cluster
        .list_live(PODS.gvk(), wrapper.namespace(), &labelled)
        .await?;
    Ok(pods.into_iter().map(Arc::new).collect())
}

/// Whether a deleted wrapper waits for the runner to remove its objects.
fn awaits_runner(wrapper: &Wrapper) -> bool {
    (wrapper.has_finalizer(RUNNER_FINALIZER) || wrapper.has_finalizer(LEGACY_FINALIZER))
        && !is_orphaning(&wrapper.finalizers)
}

fn has_expiring_item(wrapper: &Wrapper) -> bool {
    let mut items = wrapper.items.iter();
    items.any(|item| time_to_live(&item.template()).is_some())
}
