//! The first half of a pass: seeing to it that a job has exactly one Workload, made for it.

use std::mem::discriminant;

use serde_json::json;

use super::pass::{Decision, Pass, first, refusal};
use crate::kueue::composable::{ComposableJob, JobContext, Matching, SeenWorkload, writes};
use crate::kueue::elastic::marks::{is_elastic, make_slice, slice_name};
use crate::kueue::metadata::{adds_gates, prebuilt_workload};
use crate::kueue::podset::validation::check_pod_sets;
use crate::kueue::{PodSet, PriorityClassRef, ReclaimablePods, StopReason, Workload, keys};
use crate::object::MetaExt;
use crate::reconcile::{Observed, Plan, ReconcileError, Write};

pub(super) fn decide<J: ComposableJob>(
    mut job: J,
    workloads: &[SeenWorkload],
    context: &JobContext<'_>,
) -> Decision {
    if let Some(name) = prebuilt_workload(job.metadata()) {
        let pass = Pass { job: &job, context };
        let named = workloads.iter().find(|workload| workload.name() == name);
        let is_earlier = |workload: &&SeenWorkload| {
            workload.name() != name
                && workload.metadata.is_controlled_by(&job.pinned().uid)
                && !(workload.holds_quota() && pass.has_pods())
        };
        let earlier: Vec<_> = workloads.iter().filter(is_earlier).cloned().collect();
        return first(
            pass.discard(&earlier),
            pass.follow_prebuilt(name, named.map(|workload| &**workload)),
        );
    }
    if let Some(census) = job.census() {
        return Pass { job: &job, context }.follow_slices(workloads, census);
    }
    let Matching {
        matched,
        surplus,
        upkeep,
        left_out,
    } = job
        .match_workloads(workloads, context)
        .map_err(|error| refusal(job.pinned(), error))?;
    let pass = Pass { job: &job, context };
    let rest = match matched {
        Some(_) if !surplus.is_empty() => Ok(pass.discard(&surplus)),
        Some(workload) => pass.follow_match(&workload),
        None => pass.replace(&surplus),
    };
    let plan = first(upkeep, rest)?;
    match left_out {
        Some((object, error)) => first(plan, Err(refusal(&object, error))),
        None => Ok(plan),
    }
}

/// Kueue's scheduler writes an admission without naming a version, so one that was worked out just
/// before the Workload was updated lands on the new spec.
fn is_admitted_for_less(workload: &Workload) -> bool {
    let reservation = workload
        .status
        .conditions
        .holding(keys::condition::QUOTA_RESERVED);
    let decided_on = reservation.and_then(|condition| condition.observed_generation);
    let is_short = |(index, set): (usize, &PodSet)| {
        let assignment = workload.status.assignment(index)?;
        let count = assignment.count.unwrap_or(set.count);
        let needed = set
            .count
            .saturating_sub(workload.status.reclaimed(&set.name));
        if assignment.name != set.name || count < needed.min(set.min_count.unwrap_or(needed)) {
            return Some(true);
        }
        let requests = set
            .requests_per_pod()
            .ok()?
            .checked_mul(count.into())
            .ok()?;
        let usage = assignment.resource_usage()?;
        Some(requests.exceeding(&usage).next().is_some())
    };
    decided_on.is_some()
        && decided_on < workload.metadata.generation
        && (workload.spec.pod_sets.iter().enumerate()).any(|set| is_short(set) == Some(true))
}

impl<J: ComposableJob> Pass<'_, J> {
    pub(super) fn follow_match(&self, workload: &SeenWorkload) -> Decision {
        if self.is_beyond_repair(workload) {
            return Ok(self.discard(std::slice::from_ref(workload)));
        }
        self.follow_with_priority(workload)
    }

    /// Whether the Workload of a job that is yet to start lacks what Kueue lets nobody add: an
    /// admission gate, or quota, for pods that were reclaimed and are needed again or for an edit.
    pub(super) fn is_beyond_repair(&self, workload: &Observed<Workload>) -> bool {
        let reclaimed = &workload.status.reclaimable_pods;
        let is_short = || {
            let reported = self.reclaimable_pods(workload);
            (reclaimed.iter())
                .any(|pods| pods.count > ReclaimablePods::count_in(&reported, &pods.name))
        };
        let is_open = workload.is_active() && !workload.is_finished() && !workload.is_deleting();
        let may_start = workload.is_admitted() && workload.eviction().is_none();
        is_open
            && (adds_gates(&workload.metadata, self.job.metadata())
                || (may_start
                    && self.job.is_suspended()
                    && ((!reclaimed.is_empty() && is_short()) || is_admitted_for_less(workload))))
            && self.job.finished().is_none()
            && !self.has_pods()
    }

    fn follow_prebuilt(&self, name: &str, named: Option<&Observed<Workload>>) -> Decision {
        let free = named.filter(|workload| {
            workload
                .metadata
                .controller()
                .is_none_or(|owner| owner.uid == self.job.pinned().uid)
        });
        let mut plan = free
            .map(|workload| self.job.adopt(workload))
            .unwrap_or_default();
        match free {
            Some(workload) if self.job.is_equivalent(workload, self.context) => {
                return first(plan, self.follow(workload));
            }
            _ if self.job.finished().is_some() => plan = plan.and(self.finalize()?),
            _ => {
                plan = plan.and(self.stop(
                    free,
                    StopReason::NoMatchingWorkload,
                    "The prebuilt Workload is missing or does not fit",
                )?);
            }
        }
        match free {
            // Finishing it frees its quota, which has to wait for the pods.
            Some(workload) if workload.holds_quota() && self.has_pods() => Ok(plan),
            Some(workload) if workload.is_finished() || workload.is_deleting() => {
                plan.extend(writes::remove_finalizer(workload));
                Ok(plan)
            }
            Some(workload) => Ok(plan.then(writes::finish(
                workload,
                "OutOfSync",
                "The job does not fit this Workload",
                self.context.now,
            ))),
            None if self.job.finished().is_some() => Ok(plan),
            None => first(
                plan,
                Err(ReconcileError::transient(format!(
                    "the prebuilt Workload {name:?} is missing or belongs to another job"
                ))),
            ),
        }
    }

    /// Follows the job's priority label, then the Workload. A missing class must not hold up an eviction.
    pub(super) fn follow_with_priority(&self, workload: &Observed<Workload>) -> Decision {
        match self.reprioritize(workload) {
            Ok(update) => first(update, self.follow(workload)),
            Err(missing) => first(self.follow(workload)?, Err(missing)),
        }
    }

    pub(super) fn reprioritize(&self, workload: &Observed<Workload>) -> Decision {
        let current = workload.priority_class();
        let stale = match &current {
            None => !self.workload_class().is_empty(),
            Some(PriorityClassRef::Workload(name)) => name != self.workload_class(),
            Some(PriorityClassRef::Pod(_)) => false,
        };
        if !stale || workload.is_finished() || workload.is_deleting() {
            return Ok(Plan::new());
        }
        let mut updated = Workload::clone(workload);
        self.prioritize(&mut updated)?;
        // While quota is reserved, Kueue accepts another class only of the same kind.
        if workload.is_reserved()
            && updated.priority_class().as_ref().map(discriminant)
                != current.as_ref().map(discriminant)
        {
            return Ok(Plan::new());
        }
        let write = writes::change_spec(workload, &updated.spec);
        Ok(self.updated(workload, write))
    }

    /// Deals with a job that none of its Workloads fits, or that has none.
    pub(super) fn replace(&self, surplus: &[SeenWorkload]) -> Decision {
        if self.job.finished().is_some() {
            return Ok(self.discard(surplus).and(self.finalize()?));
        }
        let reserved = surplus.iter().any(|workload| workload.holds_quota());
        let only = if let [only] = surplus {
            Some(&**only)
        } else {
            None
        };
        let plan = self.stop(
            only,
            StopReason::NoMatchingWorkload,
            "No Workload fits the job",
        )?;
        match surplus {
            // They hold its quota until its pods are gone, and say what to restore until it has stopped.
            _ if !plan.is_empty() || (self.has_pods() && (reserved || surplus.is_empty())) => {
                Ok(plan)
            }
            [] => self.compose(|mut workload| {
                if self.job.census().is_some() {
                    let name = slice_name(self.job.pinned(), self.job.metadata(), |_| false);
                    make_slice(&mut workload, name, None);
                }
                self.create(&workload)
            }),
            [only]
                if self.job.is_suspended()
                    && !only.is_reserved()
                    && !only.is_finished()
                    && !only.is_deleting()
                    && is_elastic(&only.metadata) == self.job.census().is_some()
                    && !only.metadata.owners().is_empty() =>
            {
                self.compose(|mut fresh| {
                    fresh.spec.active = only.spec.active;
                    let unknown = only
                        .spec
                        .other
                        .iter()
                        .filter(|(field, _)| !field.starts_with("priorityClass"));
                    fresh
                        .spec
                        .other
                        .extend(unknown.map(|(field, value)| (field.clone(), value.clone())));
                    // Kueue refuses a spec that the reclaimable counts do not fit.
                    let reset: Plan = writes::apply_reclaimable(only, &[]).into_iter().collect();
                    let update = self.resubmit(only, Some(&fresh.spec));
                    if update.is_empty() {
                        update
                    } else {
                        reset.and(update)
                    }
                })
            }
            _ => Ok(self.discard(surplus)),
        }
    }

    pub(super) fn compose(&self, store: impl FnOnce(Workload) -> Plan) -> Decision {
        let refuse = |error| self.refusal(error);
        let mut job = self.job.clone();
        let preparation = job.prepare(self.context).map_err(refuse)?;
        if !job.is_ready_to_queue(self.context.now) {
            return Ok(preparation);
        }
        let composed = job
            .compose(self.context)
            .and_then(|workload| check_pod_sets(&workload.spec.pod_sets).map(|()| workload));
        let stored = composed.map_err(refuse).and_then(|mut workload| {
            self.prioritize(&mut workload)?;
            workload.spec.active = job.workload_active();
            Ok(store(workload))
        });
        first(preparation, stored)
    }

    fn workload_class(&self) -> &str {
        self.job
            .metadata()
            .label(keys::PRIORITY_CLASS)
            .unwrap_or_default()
    }

    fn prioritize(&self, workload: &mut Workload) -> Result<(), ReconcileError> {
        let result = self.context.catalog.prioritize(
            workload,
            self.workload_class(),
            self.job.priority_class().as_deref(),
        );
        result.map_err(|missing| {
            ReconcileError::transient(missing).reported_on(self.job.pinned(), "ErrWorkloadCompose")
        })
    }

    pub(super) fn create(&self, workload: &Workload) -> Plan {
        Plan::new()
            .then(Write::create(json!(workload)))
            .then(self.event("CreatedWorkload", "Created", workload))
    }
}
