//! What one pass saw. It holds objects as they were read, and no conclusions.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use workload_core::kueue::Workload;
use workload_core::object::Gvk;
use workload_core::reconcile::{FailedWrite, Observed, Pinned};

use super::contender::Contender;
use super::subject::Subject;
use crate::api::KaiwoConfigSpec;
use crate::handler::admission::WorkloadPod;
use crate::handler::{Child, Observation, ObserveError};
use crate::{ClusterContext, InvalidSpec};

/// What a [`KaiwoReconciler`](crate::KaiwoReconciler) saw of one workload.
pub struct Snapshot(pub(super) Option<(Subject, Seen)>);

/// What was read beside the workload, which depends on its status.
pub(super) enum Seen {
    Active(Box<Surroundings>),
    /// The objects in its namespace of the kinds that termination deletes.
    Terminating(Vec<Arc<Observed<Child>>>),
    /// Nothing, since its spec does not decode.
    Undecodable(InvalidSpec),
    /// The handler could not say.
    Unobservable(ObserveError),
}

/// All that concerns a workload which is neither finished nor terminating.
pub(super) struct Surroundings {
    pub(super) config: KaiwoConfigSpec,
    pub(super) context: ClusterContext,
    pub(super) queues: Queues,
    pub(super) children: Children,
    pub(super) storage: StorageObjects,
    /// The workloads of its queue and vendor, itself included. They are read once it is preemptable.
    pub(super) rivals: Vec<Rival>,
    pub(super) failed_write: Option<FailedWrite>,
}

pub(super) struct Queues {
    pub(super) has_kueue: bool,
    pub(super) cluster_queue: Option<Pinned>,
    pub(super) has_local_queue: bool,
}

#[derive(Default)]
pub(super) struct Children {
    /// Objects with the workload's name, of the kinds that other handlers make.
    pub(super) of_other_kinds: Vec<Arc<Observed<Child>>>,
    /// A kind that a new child would need, and that the cluster does not serve.
    pub(super) unserved: Option<Gvk>,
    /// What the handler says of the child, if that exists and is not being deleted.
    pub(super) report: Option<ChildReport>,
}

pub(super) struct ChildReport {
    pub(super) kueue_workloads: Vec<Arc<Observed<Workload>>>,
    pub(super) observation: Observation,
}

/// The objects that have the names of a workload's storage, whoever owns them.
#[derive(Default)]
pub(super) struct StorageObjects {
    /// By name.
    pub(super) claims: BTreeMap<String, Arc<Observed<Child>>>,
    pub(super) job: Option<Arc<Observed<Child>>>,
    /// Read only to confirm a plan.
    pub(super) download: Option<DownloadObjects>,
}

#[derive(Default)]
pub(super) struct DownloadObjects {
    pub(super) config_map: Option<Observed<Child>>,
    pub(super) pods: Vec<Observed<Child>>,
}

pub(super) struct Rival {
    pub(super) workload: Arc<Observed<Contender>>,
    /// Those that are neither finished nor being deleted.
    pub(super) pods: Vec<Arc<Observed<WorkloadPod>>>,
    /// The Kueue Workloads of its child as a whole. A Deployment has none.
    pub(super) kueue_workloads: Vec<Arc<Observed<Workload>>>,
}

impl fmt::Debug for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let subject = self.0.as_ref().map(|(subject, _)| &subject.pinned);
        f.debug_tuple("Snapshot").field(&subject).finish()
    }
}
