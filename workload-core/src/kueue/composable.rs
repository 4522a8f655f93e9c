//! Jobs made of several objects, as a pod group is.
//!
//! A [`GenericJob`](super::GenericJob) is one object that can be suspended. Anything else needs an
//! [`Integration`] that loads it as a [`ComposableJob`], which plans its own starting and stopping.
//! The [`JobReconciler`](super::JobReconciler) does the rest: priority, eviction, quota and
//! completion.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

pub use super::framework::context::JobContext;
use super::framework::writes;
use super::{
    Completion, JobError, KueueVersion, PodSet, PodSetInfo, ReclaimablePods, StopReason, Workload,
};
use crate::object::{ApiResource, Condition, Gvk, MetaExt};
use crate::reconcile::{Cache, Declaration, Index, Key, Observed, Pinned, Plan, ReadError, Watch};

/// A cached Workload.
pub type SeenWorkload = Arc<Observed<Workload>>;

/// Finds the job behind a key.
pub trait Integration: Send + Sync + 'static {
    /// What a key stands for.
    type Job: ComposableJob;

    /// The kind of the job's objects. It names the reconciler and its field manager.
    fn resource(&self) -> &ApiResource;

    /// Adds the watches and rights for the job's own objects, and maps Workload events to keys.
    fn declare(&self, declaration: Declaration, workloads: &Workloads) -> Declaration;

    /// Reads the job and the Workloads that may be its own.
    ///
    /// # Errors
    ///
    /// If a read fails.
    fn load(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<Self::Job>, ReadError>;
}

/// What an [`Integration`] found.
#[derive(Debug)]
#[non_exhaustive]
pub enum Loaded<J> {
    /// Nothing that concerns Kueue.
    Ignored,
    /// A job that cannot be read. The user is told, and nothing else is done.
    Malformed {
        /// The object to blame.
        object: Pinned,
        /// What is wrong with it.
        error: Box<JobError>,
    },
    /// The job is gone or going. Its Workloads lose their finalizer, and it is finalized.
    Gone {
        /// The job, if it still exists.
        job: Option<J>,
        /// Its Workloads.
        workloads: Vec<SeenWorkload>,
    },
    /// The job has become part of another, as a pod that joins a group does.
    Absorbed {
        /// The Workloads that it had on its own, which are deleted.
        workloads: Vec<SeenWorkload>,
    },
    /// A live job.
    Present {
        /// The job.
        job: J,
        /// The Workloads that may be its own. Those that do not match it are deleted.
        workloads: Vec<SeenWorkload>,
    },
}

/// The cached Workloads, in the version of Kueue's API that is in use.
#[derive(Clone, Debug)]
pub struct Workloads(Watch<Workload>);

const BY_CONTROLLER: Index<Workload> = Index::new("controller", |workload| {
    let owner = workload.metadata.controller();
    owner
        .map(|owner| owner_key(&Gvk::of_owner(owner), &owner.name))
        .into_iter()
        .collect()
});

fn owner_key(gvk: &Gvk, name: &str) -> String {
    [gvk.group(), gvk.kind(), name].join("/")
}

impl Workloads {
    /// The Workloads of this version.
    pub fn new(version: KueueVersion) -> Self {
        Self(Watch::new(version.resource::<Workload>()))
    }

    /// The watch, for triggers and for reading by name.
    pub fn watch(&self) -> &Watch<Workload> {
        &self.0
    }

    /// Adds the cache and the index that [`controlled_by`](Self::controlled_by) reads.
    pub fn declare(&self, declaration: Declaration) -> Declaration {
        declaration.index(&self.0, &BY_CONTROLLER)
    }

    /// The Workloads whose controller has this kind and name, whatever its UID.
    ///
    /// # Errors
    ///
    /// If the index was not declared.
    pub fn controlled_by(
        &self,
        cache: &Cache,
        gvk: &Gvk,
        namespace: &str,
        name: &str,
    ) -> Result<Vec<SeenWorkload>, ReadError> {
        cache.lookup(&self.0, &BY_CONTROLLER, namespace, &owner_key(gvk, name))
    }
}

/// An order to start a job.
#[derive(Debug)]
#[non_exhaustive]
pub struct Start<'a> {
    /// The admitted Workload.
    pub workload: &'a Observed<Workload>,
    /// What the admission adds to each pod set.
    pub infos: &'a [PodSetInfo],
    /// The text for the `Started` event.
    pub message: &'a str,
}

/// An order to stop a job.
#[derive(Debug)]
#[non_exhaustive]
pub struct Stop<'a> {
    /// The Workload, if there is one.
    pub workload: Option<&'a Observed<Workload>>,
    /// What the templates had before the start, if that is known.
    pub original: Option<&'a [PodSetInfo]>,
    /// Why.
    pub reason: StopReason,
    /// The text for the `Stopped` event.
    pub message: &'a str,
    /// The time of the pass.
    pub now: Timestamp,
}

/// Which Workload is a job's.
#[derive(Debug, Default)]
#[non_exhaustive]
pub struct Matching {
    /// The one that fits it.
    pub matched: Option<SeenWorkload>,
    /// The others, which are updated to fit or deleted.
    pub surplus: Vec<SeenWorkload>,
    /// What keeps the job's objects in step with it. The rest of the pass follows this.
    pub upkeep: Plan,
}

/// A job as the reconciler drives it. An error from any method is reported to the user and not retried.
#[expect(clippy::missing_errors_doc, reason = "stated once, above")]
pub trait ComposableJob: Clone + Send + Sync {
    /// The object that stands for the job: it receives events, and by default controls the Workload.
    fn pinned(&self) -> &Pinned;

    /// The metadata whose labels, annotations and owners are the job's.
    fn metadata(&self) -> &ObjectMeta;

    /// The pods that the job needs.
    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError>;

    /// Whether any part of the job waits to be started.
    fn is_suspended(&self) -> bool;

    /// Whether it still uses its quota. If time alone can end that, have [`stop`](Self::stop) wake.
    fn is_active(&self, now: Timestamp) -> bool;

    /// Whether all of its pods are ready or have succeeded.
    fn pods_ready(&self) -> bool;

    /// How it ended, once it has.
    fn finished(&self) -> Option<Completion>;

    /// What starts the parts that wait. An error ends the Workload as `FailedToStart`.
    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError>;

    /// What stops the parts that run; nothing if none does.
    fn stop(&self, stop: &Stop<'_>) -> Result<Plan, JobError>;

    /// Whether a stop was interrupted and must be completed before anything else.
    fn is_stopping(&self) -> bool {
        false
    }

    /// What cleans up after it; nothing once that is done.
    fn finalize(&self) -> Result<Plan, JobError> {
        Ok(Plan::new())
    }

    /// Whether its owners are of no concern.
    fn is_top_level(&self) -> bool {
        true
    }

    /// What suspends a job that is not top level, without restoring it.
    fn suspend_as_child(&self) -> Result<Plan, JobError> {
        Ok(Plan::new())
    }

    /// Whether `workload` was made for the job as it is now.
    fn is_equivalent(&self, workload: &Workload, context: &JobContext<'_>) -> bool {
        context.is_equivalent(self, workload)
    }

    /// Sorts the loaded Workloads. It may narrow the job down to what the rest of the pass is to see.
    fn match_workloads(
        &mut self,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Result<Matching, JobError> {
        Ok(context.match_controlled(self, workloads))
    }

    /// What makes a prebuilt Workload the job's own; nothing if it is.
    fn adopt(&self, workload: &Observed<Workload>) -> Plan {
        writes::take_control(self.pinned(), workload)
    }

    /// What must happen before the job gets a new Workload. It may narrow the job down too.
    fn prepare(&mut self, context: &JobContext<'_>) -> Result<Plan, JobError> {
        let _ = context;
        Ok(Plan::new())
    }

    /// Whether to give the prepared job a Workload now. If time alone can change that, have
    /// [`prepare`](Self::prepare) wake.
    fn is_ready_to_queue(&self, now: Timestamp) -> bool {
        let _ = now;
        true
    }

    /// A new Workload for the job. The reconciler adds the priority.
    #[doc(alias = "ConstructComposableWorkload")]
    fn compose(&self, context: &JobContext<'_>) -> Result<Workload, JobError> {
        context.controlled_workload(self)
    }

    /// The pods that are done for good.
    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        Vec::new()
    }

    /// The PriorityClass of its pods, where that is not the first that a template names.
    fn priority_class(&self) -> Option<String> {
        None
    }

    /// Conditions of its own to keep on the Workload.
    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        let _ = workload;
        Vec::new()
    }

    /// What the Workload's `spec.active` should be, if the job decides that.
    fn workload_active(&self) -> Option<bool> {
        None
    }
}
