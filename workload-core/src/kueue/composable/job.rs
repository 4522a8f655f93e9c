use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::outcome::{Completion, StopReason};
use super::{JobContext, SeenWorkload, writes};
use crate::kinds::Scaling;
use crate::kueue::elastic::Census;
use crate::kueue::podset::equivalence;
use crate::kueue::{JobError, PodSet, PodSetInfo, ReclaimablePods, Workload, keys};
use crate::object::{Condition, MetaExt};
use crate::reconcile::{Observed, Pinned, Plan};

/// An order to start a job.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Start<'a> {
    /// The admitted Workload.
    pub workload: &'a Observed<Workload>,
    /// What the admission adds to each pod set.
    pub infos: &'a [PodSetInfo],
    /// The text for the `Started` event.
    pub message: &'a str,
    /// The time of the pass.
    pub now: Timestamp,
}

/// An order to stop a job.
#[derive(Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct Stop<'a> {
    /// The Workload, if there is one.
    pub workload: Option<&'a Observed<Workload>>,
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
#[doc(hidden)]
pub struct Matching {
    /// The one that fits it.
    pub matched: Option<SeenWorkload>,
    /// The others, which are updated to fit or deleted.
    pub surplus: Vec<SeenWorkload>,
    /// What keeps the job's objects in step with it. The rest of the pass follows this.
    pub upkeep: Plan,
    /// An object that cannot run on it, and why. The user is told once nothing else is to be done.
    pub left_out: Option<(Pinned, JobError)>,
}

impl Matching {
    /// Matches a job that is one object with the first equivalent Workload that it controls.
    /// Those of an earlier job with its name are let go.
    pub fn of_controlled(
        job: &impl ComposableJob,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Self {
        let (mut matching, uid) = (Self::default(), job.pinned().uid.as_str());
        for workload in workloads {
            let is_controlled = workload.metadata.is_controlled_by(uid);
            if is_controlled && matching.matched.is_none() && Self::fits(job, workload, context) {
                matching.matched = Some(workload.clone());
            } else if is_controlled || workload.metadata.label(keys::JOB_UID) == Some(uid) {
                matching.surplus.push(workload.clone());
            } else if workload.is_orphan() {
                matching
                    .upkeep
                    .extend(writes::abandon(workload, context.now()));
            } else {
                matching.upkeep.extend(writes::remove_finalizer(workload));
            }
        }
        matching
    }

    pub(in crate::kueue) fn fits(
        job: &impl ComposableJob,
        workload: &Workload,
        context: &JobContext<'_>,
    ) -> bool {
        // Once it runs, a job's templates have what the admission added.
        job.is_equivalent(workload, context)
            && (!job.is_suspended()
                || job.finished().is_some()
                || (job.pod_sets()).is_ok_and(|sets| equivalence::same_placement(&sets, workload)))
    }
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

    /// Whether it still uses its quota.
    fn is_active(&self, now: Timestamp) -> bool;

    /// When the last of its terminating pods is taken to have ended, even if its node never says so.
    #[doc(hidden)]
    fn terminating_until(&self) -> Option<Timestamp> {
        None
    }

    /// Whether its controller reports running pods although all of it is suspended.
    #[doc(hidden)]
    fn runs_while_suspended(&self) -> bool {
        false
    }

    /// Sets aside the parts that somebody has deleted, and plans to let them go once they have
    /// ended. It is called first, and its plan is carried out last. Parts that have succeeded count
    /// only for a job that `is_queued`.
    #[doc(hidden)]
    fn sweep(&mut self, is_queued: bool, now: Timestamp) -> Plan {
        let _ = (is_queued, now);
        Plan::new()
    }

    /// Whether, after the [`sweep`](Self::sweep), it is unfinished and only deleted parts are left.
    #[doc(hidden)]
    fn is_vacant(&self) -> bool {
        false
    }

    /// Whether its waiting Workload moves to the queue that it names now.
    #[doc(hidden)]
    fn follows_queue_name(&self) -> bool {
        true
    }

    /// Whether its controller leaves it to MultiKueue. Its status is then a worker cluster's, and
    /// the pods in that do not make it [active](Self::is_active).
    #[doc(hidden)]
    fn is_remote(&self) -> bool {
        false
    }

    /// Has those pods count after all, for this pass.
    #[doc(hidden)]
    fn heed_worker(&mut self) {}

    /// Whether all of its pods are ready or have succeeded.
    fn pods_ready(&self) -> bool;

    /// How it ended, once it has.
    fn finished(&self) -> Option<Completion>;

    /// What starts the parts that wait. An error ends the Workload as `FailedToStart`.
    fn start(&self, start: &Start<'_>) -> Result<Plan, JobError>;

    /// What stops the parts that run; nothing if none does.
    fn stop(&self, stop: &Stop<'_>) -> Result<Plan, JobError>;

    /// Whether a stop was interrupted and must be completed before anything else.
    #[doc(hidden)]
    fn is_stopping(&self) -> bool {
        false
    }

    /// What cleans up after it; nothing once that is done.
    fn finalize(&self) -> Result<Plan, JobError> {
        Ok(Plan::new())
    }

    /// Whether its owners are of no concern.
    #[doc(hidden)]
    fn is_top_level(&self) -> bool {
        true
    }

    /// What suspends a job that is not top level, without restoring it.
    #[doc(hidden)]
    fn suspend_as_child(&self) -> Result<Plan, JobError> {
        Ok(Plan::new())
    }

    /// Whether it can be resized while it runs.
    #[doc(hidden)]
    fn scaling(&self) -> Scaling {
        Scaling::Fixed
    }

    /// Its pods, if it is queued as an elastic job.
    #[doc(hidden)]
    fn census(&self) -> Option<&Census> {
        None
    }

    /// What gives the templates of a suspended elastic job their gate.
    #[doc(hidden)]
    fn gate(&self) -> Result<Plan, JobError> {
        Ok(Plan::new())
    }

    /// Whether one of the loaded Workloads was made or adopted for this job.
    #[doc(hidden)]
    fn owns(&self, workload: &Workload) -> bool {
        workload.metadata.is_controlled_by(&self.pinned().uid)
    }

    /// Whether `workload` was made for the job as it is now.
    #[doc(hidden)]
    fn is_equivalent(&self, workload: &Workload, context: &JobContext<'_>) -> bool {
        let sets = self.pod_sets();
        sets.is_ok_and(|sets| {
            context.is_equivalent(self.metadata(), &sets, self.is_suspended(), workload)
        })
    }

    /// Sorts the loaded Workloads. It may narrow the job down to what the rest of the pass is to see.
    fn match_workloads(
        &mut self,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Result<Matching, JobError> {
        Ok(Matching::of_controlled(self, workloads, context))
    }

    /// What makes a prebuilt Workload the job's own; nothing if it is.
    #[doc(hidden)]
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
    #[doc(hidden)]
    fn is_ready_to_queue(&self, now: Timestamp) -> bool {
        let _ = now;
        true
    }

    /// A new Workload for the job. The reconciler adds the priority.
    #[doc(alias = "ConstructComposableWorkload")]
    fn compose(&self, context: &JobContext<'_>) -> Result<Workload, JobError> {
        Ok(context.controlled_workload(self.pinned(), self.metadata(), self.pod_sets()?))
    }

    /// The pods that are done for good.
    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        Vec::new()
    }

    /// For how long a pod that is done may go unreported to `workload`, and since when one has been.
    #[doc(hidden)]
    fn reclaim_batch(&self, workload: &Workload) -> Option<(SignedDuration, Timestamp)> {
        let _ = workload;
        None
    }

    /// The PriorityClass of its pods, where that is not the first that a template names.
    #[doc(hidden)]
    fn priority_class(&self) -> Option<String> {
        None
    }

    /// Conditions of its own to keep on the Workload.
    #[doc(hidden)]
    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        let _ = workload;
        Vec::new()
    }

    /// What the Workload's `spec.active` should be, if the job decides that.
    #[doc(hidden)]
    fn workload_active(&self) -> Option<bool> {
        None
    }
}
