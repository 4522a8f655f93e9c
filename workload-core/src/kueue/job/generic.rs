use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use crate::admission::FieldError;
use crate::kinds::Scaling;
use crate::kueue::elastic::marks;
use crate::kueue::podset::computed;
use crate::kueue::{
    Completion, JobError, PodSet, PodSetInfo, ReclaimablePods, StopReason, Workload,
};
use crate::object::Condition;

/// A kind of object that Kueue can queue.
///
/// Methods that change the job do so in memory. The reconciler sends the difference as a patch,
/// so fields that the type does not know are safe. It reads labels and owners from the stored
/// object, so the type needs no metadata. `workload-testkit` has a conformance check for
/// implementations.
///
/// ```
/// use k8s_openapi::api::core::v1::PodTemplateSpec;
/// use serde::{Deserialize, Serialize};
/// use workload_core::kueue::{Completion, GenericJob, JobError, PodSet, PodSetInfo};
///
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Render { spec: Spec, #[serde(default)] status: Status }
/// #[derive(Clone, Serialize, Deserialize)]
/// struct Spec { #[serde(default)] suspend: bool, workers: i32, template: PodTemplateSpec }
/// #[derive(Clone, Default, Serialize, Deserialize)]
/// struct Status { running: i32, done: bool }
///
/// impl GenericJob for Render {
///     fn is_suspended(&self) -> bool { self.spec.suspend }
///     fn suspend(&mut self) { self.spec.suspend = true; }
///     fn is_active(&self) -> bool { self.status.running > 0 }
///     fn pods_ready(&self) -> bool { self.status.running == self.spec.workers }
///
///     fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
///         Ok(vec![PodSet::new("workers", self.spec.workers, &self.spec.template)?])
///     }
///
///     fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
///         let [workers] = PodSetInfo::exactly(infos)?;
///         workers.merge_into(&mut self.spec.template)?;
///         self.spec.suspend = false;
///         Ok(())
///     }
///
///     fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
///         let [workers] = PodSetInfo::exactly(infos)?;
///         workers.restore(&mut self.spec.template)
///     }
///
///     fn finished(&self) -> Option<Completion> {
///         self.status.done.then(|| Completion::Succeeded("All frames are rendered".into()))
///     }
/// }
/// ```
pub trait GenericJob: Clone + Serialize + Send + Sync + 'static {
    /// Whether the job is told not to run.
    fn is_suspended(&self) -> bool;

    /// Tells the job not to run.
    fn suspend(&mut self);

    /// The pods that the job needs: from 1 to 18 sets, always in the same order.
    ///
    /// # Errors
    ///
    /// If the job is malformed. The user is told through an event.
    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError>;

    /// Merges each info into the template of its pod set, and lets the job run.
    ///
    /// # Errors
    ///
    /// If the infos do not fit. The job is left as it was, and its Workload ends as `FailedToStart`.
    #[doc(alias = "RunWithPodSetsInfo")]
    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError>;

    /// Undoes what [`run`](Self::run) did to the templates, and returns whether that changed any.
    ///
    /// # Errors
    ///
    /// If the infos do not fit, as after an edit to the job. It is then suspended without restoring.
    #[doc(alias = "RestorePodSetsInfo")]
    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError>;

    /// How the job ended, once it has.
    fn finished(&self) -> Option<Completion>;

    /// Whether any of its pods still runs. After an eviction, its quota is held until none does.
    fn is_active(&self) -> bool;

    /// Whether all of its pods are ready or have succeeded.
    fn pods_ready(&self) -> bool;

    /// For a suspended job whose terminating pods do not count as [active](Self::is_active): when
    /// they are taken to have ended, even if their node never says so. Its quota is held until then.
    fn terminating_until(&self) -> Option<Timestamp> {
        None
    }

    /// Whether your code has a part in the containers of its pod sets, so that a new version of it
    /// may change them. Once quota is reserved, they are then compared only by what they request.
    ///
    /// By default that is so unless they all stand in the job, exactly as they are.
    fn computes_pods(&self) -> bool {
        let job = serde_json::to_value(self).ok();
        let known = self.pod_sets().ok().zip(job);
        known.is_some_and(|(sets, job)| !computed::are_stored_in(&sets, &job))
    }

    /// Whether the job may keep running on this admitted Workload although its pod sets differ, as
    /// they do when an earlier version of the operator counted them another way.
    fn accepts_running(&self, workload: &Workload) -> bool {
        let _ = workload;
        false
    }

    /// The pods that are done for good, whose quota others may have before the job ends.
    fn reclaimable_pods(&self) -> Vec<ReclaimablePods> {
        Vec::new()
    }

    /// Whether it can be resized while it runs, which lets its users ask for an
    /// [elastic job](crate::kueue::Options::elastic_jobs). Its [`pod_sets`](Self::pod_sets) then have
    /// to show what [`run`](Self::run) and [`restore`](Self::restore) did, and its pods to get the
    /// labels, annotations and scheduling gates of their templates.
    fn scaling(&self) -> Scaling {
        Scaling::Fixed
    }

    /// The states that stop a running job, each stored before the next. By default there is one:
    /// suspended and restored. `original` is `None` if the Workload that knew it is gone.
    ///
    /// A job that needs several implements [`is_stopping`](Self::is_stopping) too, and if one
    /// changes the status, its kind is [`JobKind::writing_status`](crate::kueue::JobKind::writing_status).
    #[doc(alias = "Stop")]
    fn stop_steps(&self, original: Option<&[PodSetInfo]>, reason: StopReason) -> Vec<Self> {
        let _ = reason;
        let mut stopped = restored(self, original);
        stopped.suspend();
        vec![stopped]
    }

    /// Whether only some of the [`stop_steps`](Self::stop_steps) were stored. They are then asked
    /// for again, whatever has happened to the Workload since.
    fn is_stopping(&self) -> bool {
        false
    }

    /// Cleans up once the job has finished or is being deleted, say by dropping a finalizer.
    fn finalize(&mut self) {}

    /// Whether to leave this job alone altogether.
    fn skip(&self) -> bool {
        false
    }

    /// The PriorityClass of its pods, where that is not the first that a template names.
    fn priority_class(&self) -> Option<String> {
        None
    }

    /// Conditions of its own to keep on the Workload.
    #[doc(alias = "CustomWorkloadConditions")]
    fn workload_conditions(&self, workload: &Workload) -> Vec<Condition> {
        let _ = workload;
        Vec::new()
    }

    /// What the Workload's `spec.active` should be; `None` leaves that to users and Kueue.
    #[doc(alias = "IsWorkloadActive")]
    fn workload_active(&self) -> Option<bool> {
        None
    }

    /// What your controller is called in `spec.managedBy`, such as `example.com/render`. Naming it
    /// lets MultiKueue run the kind in other clusters, and promises that the CRD has that field and
    /// that the controller touches no job in which it holds another name.
    #[doc(alias("ManagedBy", "JobWithManagedBy"))]
    fn controller_name() -> Option<&'static str> {
        None
    }

    /// Whether it gets a Workload of its own even when a queued job owns it.
    fn is_top_level(&self) -> bool {
        false
    }

    /// Further reasons to refuse the job. `old` is `None` when it is being created.
    fn validate(&self, old: Option<&Self>) -> Vec<FieldError> {
        let _ = old;
        Vec::new()
    }
}

/// A copy of `job` with `original` restored, if there is one and all of it fits.
pub(in crate::kueue) fn restored<J: GenericJob>(job: &J, original: Option<&[PodSetInfo]>) -> J {
    let mut copy = job.clone();
    if original.is_some_and(|infos| copy.restore(infos).is_ok()) {
        copy
    } else {
        job.clone()
    }
}

/// Gives each template of a suspended job the gate of an elastic one.
pub(in crate::kueue) fn gate(job: &mut impl GenericJob) -> Result<(), JobError> {
    let sets = job.pod_sets()?;
    let infos = sets.iter().map(PodSetInfo::of);
    let mut infos = infos.collect::<Result<Vec<_>, _>>()?;
    infos.iter_mut().for_each(marks::add_gate);
    job.restore(&infos).map(drop)
}
