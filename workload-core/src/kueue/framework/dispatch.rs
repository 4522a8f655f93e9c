//! Jobs on a MultiKueue manager, which run in another cluster or not at all.

use k8s_openapi::jiff::Timestamp;

use super::pass::{Decision, Pass, first, stopping_deadline};
use crate::kueue::composable::{ComposableJob, SeenWorkload};
use crate::kueue::keys::MULTIKUEUE;
use crate::kueue::{StopReason, Workload};
use crate::reconcile::{Observed, ReconcileError};

/// Has an evicted job wait for its worker's pods to end, and returns until when.
///
/// An eviction is the only stop that Kueue passes on and reports back, and it cannot once the worker
/// or the copy is lost. The job's status then shows running pods for good.
pub(super) fn await_worker(
    job: &mut impl ComposableJob,
    workloads: &[SeenWorkload],
    now: Timestamp,
) -> Option<Timestamp> {
    if !job.is_remote() {
        return None;
    }
    let holders = workloads.iter().filter(|workload| workload.holds_quota());
    let evicted = holders.filter_map(|workload| {
        stopping_deadline(workload.eviction()?.since()?, &workload.spec.pod_sets)
    });
    let deadline = evicted.max().filter(|deadline| now < *deadline)?;
    job.heed_worker();
    Some(deadline)
}

impl<J: ComposableJob> Pass<'_, J> {
    /// Holds back an admitted job whose `managedBy` disagrees with where it was admitted.
    ///
    /// Kueue names the worker in the write that readies the check, so telling takes no permission
    /// to read admission checks.
    pub(super) fn hold_if_misplaced(&self, workload: &Observed<Workload>) -> Option<Decision> {
        if !workload.is_admitted() {
            return None;
        }
        let warn = |reason, message: String| {
            Err(ReconcileError::permanent(message).reported_on(self.job.pinned(), reason))
        };
        match (workload.worker_cluster(), self.job.is_remote()) {
            (Some(worker), false) => {
                let message = format!(
                    "the job is admitted on the worker cluster {worker:?} and stays suspended here, \
                     since its spec.managedBy is not {MULTIKUEUE} or its kind has no controller name"
                );
                let stop = self.stop(Some(workload), StopReason::NotAdmitted, &message);
                Some(stop.and_then(|stop| first(stop, warn("AdmittedElsewhere", message))))
            }
            (None, true) if self.job.is_suspended() => Some(warn(
                "NotDispatched",
                format!(
                    "spec.managedBy is {MULTIKUEUE}, but the queue admitted the job without a worker \
                     cluster; create it without that field, or in a queue with a MultiKueue check"
                ),
            )),
            _ => None,
        }
    }
}
