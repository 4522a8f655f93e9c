//! The first half of a pass over an elastic job: keeping its slices at its size.

use super::pass::{Decision, Pass, first};
use crate::kueue::composable::catalog::GrantError;
use crate::kueue::composable::{ComposableJob, Matching, SeenWorkload, writes};
use crate::kueue::elastic::marks::{self, is_elastic, is_gated};
use crate::kueue::elastic::{Census, Chain, Sizes, rules, ungate, with_counts};
use crate::kueue::{JobError, PodSet, StopReason, Workload, keys};
use crate::reconcile::{Observed, Plan, ReconcileError};

impl<J: ComposableJob> Pass<'_, J> {
    pub(super) fn follow_slices(&self, workloads: &[SeenWorkload], census: &Census) -> Decision {
        let (job, now) = (self.job, self.context.now());
        let (own, others): (Vec<_>, Vec<_>) =
            (workloads.iter().cloned()).partition(|workload| job.owns(workload));
        let (others, chain) = (
            Matching::of_controlled(job, &others, self.context),
            Chain::of(own),
        );
        let tidy = (others.upkeep.and(self.discard(&others.surplus))).and(chain.tidy(now));
        let is_tidy = tidy.is_empty();
        let reserved = chain.current.as_ref().filter(|slice| slice.holds_quota());
        let rest = match (reserved, job.pod_sets()) {
            (Some(slice), Ok(sets)) if self.fits_but_for_counts(slice, &sets) => {
                self.scale(slice, &chain, &sets, census)
            }
            _ if chain.current.is_none() && !is_tidy => Ok(Plan::new()),
            (_, sets) => first(
                self.discard(chain.pending.as_slice()),
                self.requeue(&chain, &sets.unwrap_or_default()),
            ),
        };
        let expiry = census.next_expiry(now).into_iter();
        first(expiry.fold(tidy, Plan::waking_at), rest)
    }

    /// Without quota, or after an edit to more than its counts, the job is like any other.
    fn requeue(&self, chain: &Chain, sets: &[PodSet]) -> Decision {
        let job = self.job;
        let holds_quota = chain.current.iter().any(|slice| slice.holds_quota());
        if job.is_suspended() && job.finished().is_none() && !holds_quota {
            if let Some(fault) = sets.iter().find_map(rules::unfit) {
                let withdrawn = self.discard(chain.current.as_slice());
                return first(withdrawn, Err(self.refusal(JobError::Invalid(fault))));
            }
            // The webhook has done this, where there is one.
            if !sets.iter().all(is_gated) {
                let gating = job.gate().map_err(|error| self.refusal(error))?;
                if !gating.is_empty() {
                    return Ok(gating);
                }
            }
        }
        match &chain.current {
            Some(slice) if slice.is_finished() && job.finished().is_some() => self.follow(slice),
            Some(slice) if self.fits(slice, sets) => self.follow_match(slice),
            Some(slice) => self.replace(std::slice::from_ref(slice)),
            None => match self.replace(&chain.retired)? {
                settled if settled.is_empty() => Ok(settled),
                // A slice that the cache lacks may have another generation in its name.
                plan => Ok(plan.confirming_live()),
            },
        }
    }

    fn fits(&self, slice: &Workload, sets: &[PodSet]) -> bool {
        let name = |set: &PodSet| set.name.clone();
        is_elastic(&slice.metadata)
            && (sets.iter().map(name)).eq(slice.spec.pod_sets.iter().map(name))
            && Matching::fits(self.job, slice, self.context)
    }

    fn fits_but_for_counts(&self, slice: &Workload, sets: &[PodSet]) -> bool {
        let mut resized = slice.clone();
        resized.spec = with_counts(&slice.spec, sets.iter().map(|set| set.count));
        let admission = resized.status.admission.iter_mut();
        for assignment in admission.flat_map(|it| &mut it.pod_set_assignments) {
            assignment.count = None;
        }
        self.fits(&resized, sets)
    }

    /// The first step that has something to write ends the pass.
    fn scale(
        &self,
        slice: &SeenWorkload,
        chain: &Chain,
        sets: &[PodSet],
        census: &Census,
    ) -> Decision {
        let (job, pending) = (self.job, chain.pending.as_ref());
        let withdrawn = || self.discard(chain.pending.as_slice());
        let is_ending = slice.eviction().is_some() || slice.is_deleting() || !slice.is_active();
        if is_ending || job.finished().is_some() || job.is_stopping() {
            // The slice that stays has the job's back-off and deactivation, and is resized in place.
            return first(withdrawn(), self.follow_with_priority(slice));
        }
        if !job.is_suspended()
            && let Some(why) = reason_to_restart(slice, chain, sets)
        {
            return self.stop(Some(slice), StopReason::NotAdmitted, why);
        }
        if self.is_beyond_repair(slice) {
            return Ok(withdrawn().and(self.discard(std::slice::from_ref(slice))));
        }

        let sizes = self.sizes_of(sets, census);
        let room = sizes.room(slice, pending.map(|next| &***next));
        let ungating = match self.ungate(slice, census, &room) {
            Ok(plan) if !plan.is_empty() => return Ok(plan),
            nothing => nothing,
        };
        let mut plan = self.follow_with_priority(slice)?;
        if plan.writes().next().is_none() {
            plan = first(plan, self.resize(slice, chain, &sizes))?;
        }
        first(plan, ungating)
    }

    fn ungate(&self, slice: &Workload, census: &Census, room: &[usize]) -> Decision {
        if !slice.is_admitted() || self.job.is_suspended() || room.iter().all(|room| *room == 0) {
            return Ok(Plan::new());
        }
        let job = self.job.pinned();
        let plan = match self.context.catalog.granted(slice) {
            Ok(granted) => ungate(job, census, &granted, room),
            Err(GrantError::Unfit(error)) => Err(error),
            Err(GrantError::Missing(flavor)) => return Err(ReconcileError::transient(flavor)),
        };
        plan.map_err(|error| ReconcileError::permanent(error).reported_on(job, "FailedToUngate"))
    }

    fn resize(&self, slice: &Observed<Workload>, chain: &Chain, sizes: &Sizes) -> Decision {
        // Kueue gives what a slice lets go to others at once, and two replacements would both get quota.
        if let Some(shrink) = writes::change_spec(slice, &sizes.shrunk(slice)) {
            return Ok(self.updated(slice, Some(shrink)).confirming_live());
        }
        match (sizes.replacement(slice), &chain.pending) {
            (None, pending) => Ok(self.discard(pending.as_slice())),
            (Some(counts), Some(pending)) => self.update_replacement(pending, counts, sizes),
            (Some(counts), None) => {
                let is_taken = |name: &str| chain.has(name);
                let name = marks::slice_name(self.job.pinned(), self.job.metadata(), is_taken);
                let plan = self.compose(|mut next| {
                    marks::make_slice(&mut next, name, Some(slice));
                    // The job's own templates have what the admission added.
                    next.spec.pod_sets = with_counts(&slice.spec, counts).pod_sets;
                    next.spec.queue_name.clone_from(&slice.spec.queue_name);
                    self.create(&next)
                });
                plan.map(Plan::confirming_live)
            }
        }
    }

    /// In place, so that it keeps its turn in the queue.
    fn update_replacement(
        &self,
        pending: &Observed<Workload>,
        counts: Vec<i32>,
        sizes: &Sizes,
    ) -> Decision {
        if let Some(resize) = writes::change_spec(pending, &with_counts(&pending.spec, counts)) {
            let reset: Plan = writes::apply_reclaimable(pending, &[])
                .into_iter()
                .collect();
            return Ok(reset.and(self.updated(pending, Some(resize))));
        }
        match writes::apply_reclaimable(pending, &sizes.reclaimable(pending)) {
            Some(report) => Ok(Plan::new().then(report)),
            None => self.reprioritize(pending),
        }
    }

    /// Tells the user of a job that is not queued as an elastic one, although it asks to be or has
    /// the gate of one.
    pub(super) fn watch_elasticity(&self, workloads: &[SeenWorkload], plan: Plan) -> Decision {
        let job = self.job;
        if !plan.is_empty() || job.census().is_some() || job.finished().is_some() {
            return Ok(plan);
        }
        let mut sets = workloads.iter().flat_map(|it| &it.spec.pod_sets);
        let effect = if sets.any(is_gated) {
            format!("nothing removes the gate {}", keys::ELASTIC_GATE)
        } else if is_elastic(job.metadata()) {
            "scaling restarts the job".to_owned()
        } else {
            return Ok(plan);
        };
        let cause = if is_elastic(job.metadata()) {
            rules::obstacle(job.metadata(), job.scaling(), self.context.options)
                .unwrap_or("it was admitted before elastic jobs were served, and becomes one once it is stopped")
        } else {
            "the job lacks the annotation; create it with that, or without the gate"
        };
        let error = ReconcileError::permanent(format!("{effect}. {}: {cause}", keys::ELASTIC_JOB));
        first(plan, Err(error.reported_on(job.pinned(), "NotElastic")))
    }
}

/// Why a job that runs cannot go on with the pods that it has, although its slice has quota.
fn reason_to_restart(slice: &Workload, chain: &Chain, sets: &[PodSet]) -> Option<&'static str> {
    let is_ungoverned = |(set, charged): (&PodSet, &PodSet)| {
        if is_gated(set) {
            !marks::is_started_in(set, marks::chain_of(slice))
        } else {
            set.count > charged.count
        }
    };
    let name = slice.metadata.name.as_deref();
    if sets.iter().zip(&slice.spec.pod_sets).any(is_ungoverned) {
        Some("The job's templates lack what its admission adds")
    } else if chain.has_moved() && sets.iter().all(|set| set.started_by() != name) {
        Some("The job's new slice has other flavors")
    } else {
        None
    }
}
