//! The first half of a pass: seeing to it that a job has exactly one Workload, made for it.

use std::collections::HashSet;
use std::mem::discriminant;

use serde_json::json;

use super::context::JobContext;
use super::lifecycle::Pass;
use super::{refusal, writes};
use crate::kueue::composable::{ComposableJob, Matching, SeenWorkload};
use crate::kueue::{JobError, PodSet, PriorityClassRef, StopReason, Workload, keys};
use crate::names::NameRule;
use crate::object::MetaExt;
use crate::reconcile::{Event, Observed, Plan, ReconcileError, Write};

type Decision = Result<Plan, ReconcileError>;

pub(super) fn decide<J: ComposableJob>(
    mut job: J,
    workloads: &[SeenWorkload],
    context: &JobContext<'_>,
) -> Decision {
    if job.metadata().label(keys::PREBUILT_WORKLOAD).is_some() {
        return Pass { job: &job, context }
            .follow_prebuilt(workloads.first().map(|workload| &**workload));
    }
    let Matching {
        matched,
        surplus,
        upkeep,
    } = job
        .match_workloads(workloads, context)
        .map_err(|error| refusal(job.pinned(), error))?;
    let pass = Pass { job: &job, context };
    let rest = match matched {
        Some(workload) if surplus.is_empty() => pass.follow_with_priority(&workload),
        Some(_) => Ok(pass.discard(&surplus)),
        None => pass.replace(&surplus),
    };
    first(upkeep, rest)
}

/// Does `plan` even if what follows it fails. Its writes lead to another pass, which meets the error again.
fn first(plan: Plan, rest: Decision) -> Decision {
    match rest {
        Ok(rest) => Ok(plan.and(rest)),
        Err(error) if plan.is_empty() => Err(error),
        Err(_) => Ok(plan),
    }
}

impl<J: ComposableJob> Pass<'_, J> {
    fn follow_prebuilt(&self, named: Option<&Observed<Workload>>) -> Decision {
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
                    None,
                    StopReason::NoMatchingWorkload,
                    "The prebuilt Workload is missing or does not fit",
                )?);
            }
        }
        match free {
            // Finishing it frees its quota, which has to wait for the pods.
            Some(workload)
                if workload.is_finished() || (workload.is_reserved() && self.has_pods()) =>
            {
                Ok(plan)
            }
            Some(workload) => Ok(plan.then(writes::finish(
                workload,
                "OutOfSync",
                "The job does not fit this Workload",
                self.context.now,
            ))),
            None if self.job.finished().is_some() => Ok(plan),
            None => {
                let name = self
                    .job
                    .metadata()
                    .label(keys::PREBUILT_WORKLOAD)
                    .unwrap_or_default();
                first(
                    plan,
                    Err(ReconcileError::transient(format!(
                        "the prebuilt Workload {name:?} is missing or belongs to another job"
                    ))),
                )
            }
        }
    }

    fn has_pods(&self) -> bool {
        self.job.finished().is_none() && self.job.is_active(self.context.now)
    }

    /// Follows the job's priority label, then the Workload. A missing class must not hold up an eviction.
    fn follow_with_priority(&self, workload: &Observed<Workload>) -> Decision {
        let current = workload.priority_class();
        let stale = match &current {
            None => !self.workload_class().is_empty(),
            Some(PriorityClassRef::Workload(name)) => name != self.workload_class(),
            Some(PriorityClassRef::Pod(_)) => false,
        };
        if !stale || workload.is_finished() || workload.is_deleting() {
            return self.follow(workload);
        }
        let mut updated = Workload::clone(workload);
        if let Err(missing) = self.prioritize(&mut updated) {
            return first(self.follow(workload)?, Err(missing));
        }
        // While quota is reserved, Kueue accepts another class only of the same kind.
        if workload.is_reserved()
            && updated.priority_class().as_ref().map(discriminant)
                != current.as_ref().map(discriminant)
        {
            return self.follow(workload);
        }
        first(self.update(workload, &updated), self.follow(workload))
    }

    /// Deals with a job that none of its Workloads fits, or that has none.
    fn replace(&self, surplus: &[SeenWorkload]) -> Decision {
        if self.job.finished().is_some() {
            return Ok(self.discard(surplus).and(self.finalize()?));
        }
        let reserved = surplus
            .iter()
            .any(|workload| workload.is_reserved() && !workload.is_finished());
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
            _ if self.has_pods() && (reserved || surplus.is_empty() || !plan.is_empty()) => {
                Ok(plan)
            }
            [] => first(plan, self.compose(|workload| self.create(&workload))),
            [only]
                if self.job.is_suspended()
                    && !only.is_reserved()
                    && !only.is_finished()
                    && !only.is_deleting() =>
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
                    self.update(only, &fresh)
                })
            }
            _ => Ok(plan.and(self.discard(surplus))),
        }
    }

    fn compose(&self, store: impl FnOnce(Workload) -> Plan) -> Decision {
        let refuse = |error| refusal(self.job.pinned(), error);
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

    fn create(&self, workload: &Workload) -> Plan {
        Plan::new()
            .then(Write::create(json!(workload)))
            .then(self.event("CreatedWorkload", "Created", workload))
    }

    fn update(&self, workload: &Observed<Workload>, wanted: &Workload) -> Plan {
        let Some(write) = writes::change_spec(workload, &wanted.spec) else {
            return Plan::new();
        };
        Plan::new()
            .then(write)
            .then(self.event("UpdatedWorkload", "Updated", workload))
    }

    fn discard(&self, surplus: &[SeenWorkload]) -> Plan {
        let mut plan = Plan::new();
        for workload in surplus {
            plan.extend(writes::remove_finalizer(workload));
            if !workload.is_deleting() {
                plan = plan.then(Write::delete(workload.pinned())).then(self.event(
                    "DeletedWorkload",
                    "Deleted",
                    workload,
                ));
            }
        }
        plan
    }

    pub(super) fn event(&self, reason: &str, verb: &str, workload: &Workload) -> Event {
        Event::normal(
            self.job.pinned(),
            reason,
            format!(
                "{verb} Workload {}",
                workload.metadata.name.as_deref().unwrap_or_default()
            ),
        )
    }
}

/// What the Workload CRD would refuse, said in terms of the job.
pub(in crate::kueue) fn check_pod_sets(sets: &[PodSet]) -> Result<(), JobError> {
    let invalid = |message| Err(JobError::Invalid(message));
    if !(1..=8).contains(&sets.len()) {
        return invalid(format!(
            "the job has {} pod sets, but Kueue takes from 1 to 8",
            sets.len()
        ));
    }
    if sets.iter().filter(|set| set.min_count.is_some()).count() > 1 {
        return invalid("only one pod set may have a minimum count".to_owned());
    }
    let mut names = HashSet::new();
    for PodSet {
        name,
        count,
        min_count,
        ..
    } in sets
    {
        NameRule::DnsLabel
            .check(name)
            .or_else(|error| invalid(format!("the name of a pod set: {error}")))?;
        if !names.insert(name) {
            return invalid(format!("two pod sets are named {name:?}"));
        }
        if *count < 0 || min_count.is_some_and(|least| !(1..=*count).contains(&least)) {
            return invalid(format!(
                "pod set {name:?} needs a count from 0, and any minimum from 1 to that count"
            ));
        }
    }
    Ok(())
}
