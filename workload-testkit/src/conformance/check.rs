use std::fmt;

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, PodSet};
use workload_core::path::FieldPath;

use super::statuses::{self, Stage};
use super::stored::Stored;
use super::{dispatch, elastic, queueing, round_trip};

/// The conformance check for one kind of job. See the [module docs](super).
#[derive(Debug)]
#[must_use]
pub struct JobConformance<J> {
    kind: JobKind<J>,
    sample: Value,
    statuses: Vec<(Stage, Value)>,
    earlier: Vec<Vec<PodSet>>,
    growths: Vec<(FieldPath, i32)>,
}

/// What a [`GenericJob`] has to do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Requirement {
    /// The sample decodes, and passes the job's own validation.
    Sample,
    /// The pod sets are the same, in the same order, each time that the job is read.
    StablePodSets,
    /// Suspending shows in the stored job, can be repeated, and leaves the pod sets alone.
    Suspend,
    /// Running unsuspends the job, gives each pod set all of its own info and takes nothing away.
    /// It refuses a wrong number of infos.
    Run,
    /// Stopping suspends the job and undoes the run, also when it is resumed after any step.
    Restore,
    /// Activity, readiness and completion follow the status, whether or not the job is suspended.
    Status,
    /// In a simulated cluster with faults, the job is admitted, evicted and admitted again.
    Queueing,
    /// A running job stays running on a Workload that an earlier version of the operator made: one
    /// with other containers if the job [computes its pods](GenericJob::computes_pods), and one for
    /// each of [`earlier_pod_sets`](JobConformance::earlier_pod_sets).
    Upgrade,
    /// If its kind has a [controller name](GenericJob::controller_name): the job is queued on a
    /// simulated manager, and its copy starts on a worker, before and after an eviction.
    MultiKueue,
    /// A job that [can scale](GenericJob::scaling) takes the gate of an elastic job, shows in its
    /// pod sets what a start adds, and grows by each [`grown`](JobConformance::grown) and shrinks
    /// again without being stopped.
    Elastic,
}

/// The first way in which a job falls short. It prints the same through `Debug`, for `unwrap`.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[error("the job does not meet the requirement {requirement:?}: {problem}")]
#[non_exhaustive]
pub struct Nonconformance {
    /// What it had to do.
    pub requirement: Requirement,
    /// What it did instead.
    pub problem: String,
}

impl fmt::Debug for Nonconformance {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl<J: GenericJob> JobConformance<J> {
    /// Checks `kind` on `sample`, a job as a user would submit it. The more pod sets it has, and the
    /// more node selectors, tolerations and labels of its own, the more the check can find.
    ///
    /// It needs no `apiVersion`, `kind` or `metadata`.
    pub fn new(kind: JobKind<J>, mut sample: Value) -> Self {
        let gvk = kind.resource().gvk();
        let name = sample["metadata"]["name"].as_str().unwrap_or("sample");
        let identity = json!({"apiVersion": gvk.api_version(), "kind": gvk.kind(), "metadata": {"name": name}});
        json_patch::merge(&mut sample, &identity);
        Self {
            kind,
            sample,
            statuses: Vec::new(),
            earlier: Vec::new(),
            growths: Vec::new(),
        }
    }

    /// Adds a `status` of the sample with pods, not all of which are ready.
    pub fn starting(self, status: Value) -> Self {
        self.with(Stage::Starting, status)
    }

    /// Adds a `status` of the sample with all of its pods ready.
    pub fn ready(self, status: Value) -> Self {
        self.with(Stage::Ready, status)
    }

    /// Adds a `status` of the sample after it has been suspended and its pods have gone.
    pub fn stopped(self, status: Value) -> Self {
        self.with(Stage::Idle, status)
    }

    /// Adds a `status` of the sample after it has succeeded.
    pub fn succeeded(self, status: Value) -> Self {
        self.with(Stage::Succeeded, status)
    }

    /// Adds a `status` of the sample after it has failed for good.
    pub fn failed(self, status: Value) -> Self {
        self.with(Stage::Failed, status)
    }

    /// Adds the pod sets that a released version of your operator gives for the sample.
    pub fn earlier_pod_sets(mut self, sets: impl Into<Vec<PodSet>>) -> Self {
        self.earlier.push(sets.into());
        self
    }

    /// Adds a field of the sample, by its path, and a higher value that gives the job more pods.
    pub fn grown(mut self, field: FieldPath, count: i32) -> Self {
        self.growths.push((field, count));
        self
    }

    fn with(mut self, stage: Stage, status: Value) -> Self {
        self.statuses.push((stage, status));
        self
    }

    /// Checks every [`Requirement`], in order.
    ///
    /// # Errors
    ///
    /// The first that is not met.
    pub fn check(&self) -> Result<(), Nonconformance> {
        let unmet = |requirement| {
            move |problem| Nonconformance {
                requirement,
                problem,
            }
        };
        let sample = Stored::new(&self.kind, self.sample.clone())
            .and_then(|sample| sample.accepts(None).map(|()| sample))
            .map_err(unmet(Requirement::Sample))?;
        round_trip::stable_pod_sets(&sample).map_err(unmet(Requirement::StablePodSets))?;
        let waiting = round_trip::suspend(&sample).map_err(unmet(Requirement::Suspend))?;
        let running = round_trip::run(&waiting).map_err(unmet(Requirement::Run))?;
        round_trip::restore(&waiting, &running).map_err(unmet(Requirement::Restore))?;
        statuses::check(&waiting, &self.statuses).map_err(unmet(Requirement::Status))?;
        queueing::check(&self.kind, &waiting).map_err(unmet(Requirement::Queueing))?;
        queueing::upgrade(&self.kind, &waiting, &self.earlier)
            .map_err(unmet(Requirement::Upgrade))?;
        dispatch::check(&self.kind, &waiting).map_err(unmet(Requirement::MultiKueue))?;
        elastic::check(&self.kind, &waiting, &self.growths).map_err(unmet(Requirement::Elastic))
    }
}
