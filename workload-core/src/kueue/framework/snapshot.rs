//! What has been observed of one job, and the decision that follows from it.

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::pass::{Decision, Pass, first, refusal, stopping_deadline};
use super::{deletion, dispatch, matching};
use crate::kueue::composable::catalog::Catalog;
use crate::kueue::composable::{ComposableJob, JobContext, Loaded, SeenWorkload, writes};
use crate::kueue::scope::AncestryError;
use crate::kueue::{Options, keys};
use crate::object::MetaExt;
use crate::reconcile::{ApiErrorKind, Event, FailedWrite, Plan, ReconcileError, Verb, Write};

/// What a [`JobReconciler`](super::JobReconciler) has observed about one job.
#[derive(Debug)]
pub struct JobSnapshot<J> {
    pub(super) loaded: Loaded<J>,
    /// Read only for a job that is present.
    pub(super) standing: Standing,
    pub(super) catalog: Catalog,
}

/// Whose quota a job is to run on.
#[derive(Debug)]
pub(super) enum Standing {
    /// Nobody's: its namespace is not managed.
    Unmanaged,
    /// Nobody's: it names no queue.
    Unqueued,
    /// Its own.
    Queued,
    /// That of a queued job that owns it.
    Child(Parent),
    /// Its owners cannot be followed.
    Unknown(AncestryError),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Parent {
    Waiting,
    Admitted,
    /// It has finished or is being deleted. What it runs now cleans up, and must not be held back.
    Ending,
}

impl<J: ComposableJob> JobSnapshot<J> {
    pub(super) fn decide(&self, options: &Options, now: Timestamp) -> Decision {
        match &self.loaded {
            Loaded::Ignored | Loaded::Dequeued | Loaded::Child { .. } => Ok(Plan::new()),
            Loaded::Malformed { object, error } => Err(refusal(object, (**error).clone())),
            Loaded::Unlabelled { object, key, value } => {
                let patch = json!({"metadata": {"labels": {*key: value}}});
                Ok(Plan::new().then(Write::patch(object, patch)))
            }
            Loaded::Gone { job, workloads } => deletion::gone(job.as_ref(), workloads, now),
            Loaded::Vacant { workload } => Ok(deletion::vacant(workload, Plan::new(), now)),
            Loaded::Absorbed { workloads } => Ok(workloads
                .iter()
                .flat_map(|workload| writes::discard(workload))
                .collect()),
            Loaded::Doomed { workloads } => Ok(workloads
                .iter()
                .filter_map(|workload| writes::remove_finalizer(workload))
                .collect()),
            Loaded::Present { job, workloads } => {
                let catalog = &self.catalog;
                let context = JobContext {
                    options,
                    catalog,
                    now,
                };
                self.decide_present(job.clone(), workloads, &context)
            }
        }
    }

    fn decide_present(
        &self,
        mut job: J,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Decision {
        let now = context.now();
        let is_queued = matches!(self.standing, Standing::Queued) || !workloads.is_empty();
        let sweep = job.sweep(is_queued, now);
        if let [workload] = workloads
            && job.is_vacant()
        {
            return Ok(deletion::vacant(workload, sweep, now));
        }
        let awaited = dispatch::await_worker(&mut job, workloads, now);
        let sweep = awaited.into_iter().fold(sweep, Plan::waking_at);
        let terminating = job.terminating_until().filter(|end| now < *end);
        let sweep = terminating.into_iter().fold(sweep, Plan::waking_at);
        // The sweep comes last, when a replacement owns the Workload in place of the pod that goes.
        match self.follow_standing(&job, workloads, context) {
            Ok(plan) => Ok(plan.and(sweep)),
            Err(error) => first(sweep, Err(error)),
        }
    }

    fn follow_standing(
        &self,
        job: &J,
        workloads: &[SeenWorkload],
        context: &JobContext<'_>,
    ) -> Decision {
        let pass = Pass { job, context };
        // A job may have lost its queue, or gained an owner, after it got a Workload.
        let is_own = |workload: &&SeenWorkload| {
            job.owns(workload)
                && (!workload.is_finished()
                    || workload.metadata.has_finalizer(keys::RESOURCE_IN_USE))
        };
        let own: Vec<_> = match self.standing {
            Standing::Queued | Standing::Unmanaged => Vec::new(),
            _ => workloads.iter().filter(is_own).cloned().collect(),
        };
        let runs = || !job.is_suspended() && job.finished().is_none();
        let suspend = || job.suspend_as_child().map_err(|error| pass.refusal(error));
        match &self.standing {
            Standing::Unqueued if job.finished().is_none() && !pass.has_pods() => {
                Ok(pass.discard(&own))
            }
            Standing::Child(Parent::Admitted) if runs() => Ok(pass.discard(&own)),
            standing if matches!(standing, Standing::Queued) || !own.is_empty() => {
                let plan = matching::decide(job.clone(), workloads, context)?;
                pass.watch_elasticity(workloads, pass.watch_suspension(workloads, plan)?)
            }
            Standing::Child(Parent::Waiting) if runs() => suspend(),
            Standing::Unknown(error) => {
                let reported = match error {
                    AncestryError::TooDeep => ReconcileError::permanent(error.clone())
                        .reported_on(job.pinned(), "JobNestingTooDeep"),
                    AncestryError::Missing(_) => ReconcileError::transient(error.clone()),
                };
                let held_back = runs() && context.options.wants_queueing(job.metadata());
                first(
                    if held_back { suspend()? } else { Plan::new() },
                    Err(reported),
                )
            }
            _ => Ok(Plan::new()),
        }
    }

    /// Shows a failed write on the job, which is where its user looks, or on what is left of it.
    pub(super) fn warning(&self, failed: &FailedWrite) -> Option<Event> {
        let object = match &self.loaded {
            Loaded::Present { job, .. } | Loaded::Gone { job: Some(job), .. } => job.pinned(),
            Loaded::Gone { workloads, .. }
            | Loaded::Absorbed { workloads }
            | Loaded::Doomed { workloads } => workloads.first()?.pinned(),
            Loaded::Vacant { workload } => workload.pinned(),
            Loaded::Unlabelled { object, .. } | Loaded::Malformed { object, .. } => object,
            Loaded::Ignored | Loaded::Dequeued | Loaded::Child { .. } => return None,
        };
        let reason = match (failed.error.kind, failed.verb) {
            (ApiErrorKind::Discarded, _) => "SuspensionIgnored",
            (ApiErrorKind::Invalid | ApiErrorKind::Forbidden, Verb::Create) => "ErrWorkloadCompose",
            _ => return Some(failed.warning_on(object)),
        };
        Some(Event::warning(object, reason, failed.to_string()))
    }
}

impl<J: ComposableJob> Pass<'_, J> {
    /// A schema that keeps unknown fields stores a suspension that the job's controller never reads.
    /// All that shows is that the pods stay.
    fn watch_suspension(&self, workloads: &[SeenWorkload], plan: Plan) -> Decision {
        let is_entitled =
            |workload: &SeenWorkload| workload.is_reserved() && workload.eviction().is_none();
        if !plan.is_empty() || !self.job.runs_while_suspended() || workloads.iter().any(is_entitled)
        {
            return Ok(plan);
        }
        let evictions = workloads
            .iter()
            .filter_map(|workload| workload.eviction()?.since());
        let created = self.job.metadata().creation_timestamp.as_ref();
        let since = evictions.chain(created.map(|time| time.0)).max();
        let sets = self.job.pod_sets().map_err(|error| self.refusal(error))?;
        match since.and_then(|since| stopping_deadline(since, &sets)) {
            Some(deadline) if self.context.now() < deadline => Ok(plan.waking_at(deadline)),
            Some(_) => Err(ReconcileError::permanent(
                "the job is suspended and not admitted, but its status still shows running pods; \
                 check that its controller reads the field that suspends it",
            )
            .reported_on(self.job.pinned(), "SuspensionIgnored")),
            None => Ok(plan),
        }
    }
}
