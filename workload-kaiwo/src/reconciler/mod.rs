//! The reconciler: it carries a workload through its statuses, and makes what it needs.
//!
//! `declaration` says what is watched, `observe` reads it into a `snapshot`, and `decide` plans.

mod conditions;
mod contender;
mod decide;
mod declaration;
mod kinds;
mod observe;
mod snapshot;
mod subject;
mod watches;

use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use kube_core::Resource;
use workload_core::object::ApiResource;
use workload_core::reconcile::{
    Declaration, Event, FailedWrite, Key, Plan, ReadError, Reader, ReconcileError, Reconciler, View,
};

use crate::api::{KaiwoService, KaiwoWorkload};
use crate::handler::{self, WorkloadHandler};
use kinds::OwnedKinds;
use observe::Observer;
use snapshot::Snapshot;
use subject::Subject;

type Choose<W> = dyn Fn(Arc<W>) -> Box<dyn WorkloadHandler> + Send + Sync;
type Declare = dyn Fn(Declaration) -> Declaration + Send + Sync;

/// Serves [`KaiwoService`]s, or another kind `W` with Kaiwo's common spec and status. That may
/// be a type that derives kube's `CustomResource`.
///
/// It starts on a cluster that has only the CRD of `W`. A workload that needs something more, such
/// as Kueue or KubeRay, shows `ERROR` and says what is missing, until that is installed.
#[must_use]
#[doc(alias = "KaiwoServiceReconciler")]
pub struct KaiwoReconciler<W = KaiwoService> {
    choose: Box<Choose<W>>,
    owned: OwnedKinds,
    additions: Vec<Box<Declare>>,
}

impl KaiwoReconciler {
    /// The reconciler of KaiwoServices, with the handlers that [`handler::for_service`] chooses.
    pub fn new() -> Self {
        Self::with_handlers(handler::for_service)
    }
}

impl Default for KaiwoReconciler {
    fn default() -> Self {
        Self::new()
    }
}

impl<W> KaiwoReconciler<W> {
    /// A reconciler that asks `choose` for the handler of a workload, on every pass.
    pub fn with_handlers(
        choose: impl Fn(Arc<W>) -> Box<dyn WorkloadHandler> + Send + Sync + 'static,
    ) -> Self {
        Self {
            choose: Box::new(choose),
            owned: OwnedKinds::default(),
            additions: Vec::new(),
        }
    }

    /// Lets handlers make children of this kind, beside Deployments, AppWrappers and Jobs.
    pub fn owning(mut self, resource: ApiResource) -> Self {
        self.owned.children.insert(resource);
        self
    }

    /// Declares the other watches and permissions that your handlers need.
    pub fn declaring(
        mut self,
        add: impl Fn(Declaration) -> Declaration + Send + Sync + 'static,
    ) -> Self {
        self.additions.push(Box::new(add));
        self
    }

    /// Deletes a workload's volume claims when it is terminated, and not only when it is deleted.
    pub fn deleting_claims_on_termination(mut self) -> Self {
        self.owned.claims_end_on_termination = true;
        self
    }
}

#[async_trait]
impl<W: KaiwoWorkload + Resource<DynamicType = ()> + View> Reconciler for KaiwoReconciler<W> {
    type Snapshot = Snapshot;

    fn declare(&self) -> Declaration {
        let own = declaration::declare::<W>(&self.owned);
        self.additions.iter().fold(own, |all, add| add(all))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Snapshot, ReadError> {
        let stored = cluster.get(&watches::own::<W>(), key.namespace(), key.name())?;
        let live = stored.filter(|it| !it.is_deleting() && !it.status.status.is_terminal());
        let Some(stored) = live else {
            return Ok(Snapshot(None));
        };
        let subject = Subject {
            pinned: stored.pinned().clone(),
            generation: stored.generation,
            stored: stored.status.clone(),
            handler: stored.workload.clone().map(&self.choose),
            actual: None,
        };
        let observer = Observer {
            cluster,
            subject,
            resource: ApiResource::of_kube::<W>(),
            owned: &self.owned,
        };
        observer.snapshot().await
    }

    fn decide(&self, seen: &Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        decide::decide(seen, now)
    }

    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        Some(failed.warning_on(&seen.0.as_ref()?.0.pinned))
    }
}

impl<W> fmt::Debug for KaiwoReconciler<W> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("KaiwoReconciler")
            .field("owned", &self.owned)
            .finish_non_exhaustive()
    }
}
