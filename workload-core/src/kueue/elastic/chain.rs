//! Which of a job's slices it runs on, and which it waits for.

use std::collections::HashSet;

use k8s_openapi::jiff::Timestamp;

use super::marks::predecessor_of;
use crate::kueue::composable::{SeenWorkload, writes};
use crate::kueue::{Workload, keys};
use crate::reconcile::Plan;

const REPLACED: &str = "WorkloadSliceReplaced";
const OUT_OF_SYNC: &str = "OutOfSync";
/// An autoscaler makes slices without end, and each pass reads them all.
const MOST_RETIRED: usize = 10;

/// The Workloads that an elastic job controls.
#[derive(Debug, Default)]
pub(in crate::kueue) struct Chain {
    /// The one that the job follows.
    pub(in crate::kueue) current: Option<SeenWorkload>,
    /// The replacement of that one, which has no quota yet.
    pub(in crate::kueue) pending: Option<SeenWorkload>,
    /// Those that have finished, oldest first.
    pub(in crate::kueue) retired: Vec<SeenWorkload>,
    /// The rest, each with whether a slice that has had quota replaces it.
    strays: Vec<(SeenWorkload, bool)>,
}

/// Whether it has finished only to make way for another slice.
fn has_made_way(slice: &Workload) -> bool {
    let end = slice.status.conditions.holding(keys::condition::FINISHED);
    end.is_some_and(|end| [REPLACED, OUT_OF_SYNC].contains(&end.reason.as_str()))
}

impl Chain {
    /// Several slices can be made within the second that their timestamps resolve, so age only
    /// breaks the ties that the replacement annotations leave.
    pub(in crate::kueue) fn of(mut slices: Vec<SeenWorkload>) -> Self {
        let age = |slice: &SeenWorkload| {
            let created = slice.metadata.creation_timestamp.as_ref();
            (created.map(|time| time.0), slice.uid().to_owned())
        };
        slices.sort_by_cached_key(age);
        let reserved = slices.iter().filter(|slice| slice.is_reserved());
        let replaced: HashSet<_> = reserved.filter_map(|it| predecessor_of(it)).collect();
        let candidates = slices.iter().filter(|slice| !has_made_way(slice));
        let current = candidates.max_by_key(|slice| {
            (
                !slice.is_finished(),
                slice.is_reserved(),
                !replaced.contains(slice.name()),
                slice.eviction().is_none(),
            )
        });

        let mut chain = Self {
            current: current.cloned(),
            ..Self::default()
        };
        let current = current.map(|slice| slice.name());
        for slice in slices.iter().filter(|slice| Some(slice.name()) != current) {
            let waits = !slice.is_reserved() && !slice.is_deleting();
            if slice.is_finished() {
                chain.retired.push(slice.clone());
            } else if waits && predecessor_of(slice) == current && chain.pending.is_none() {
                chain.pending = Some(slice.clone());
            } else {
                let is_replaced = replaced.contains(slice.name());
                chain.strays.push((slice.clone(), is_replaced));
            }
        }
        chain
    }

    pub(in crate::kueue) fn has(&self, name: &str) -> bool {
        let strays = self.strays.iter().map(|(slice, _)| slice);
        let mut all = (self.current.iter().chain(&self.pending)).chain(strays.chain(&self.retired));
        all.any(|slice| slice.name() == name)
    }

    /// Leaves no slice open but the current one and its replacement, and lets the finished ones go.
    pub(in crate::kueue) fn tidy(&self, now: Timestamp) -> Plan {
        let mut plan = Plan::new();
        for (stray, is_replaced) in &self.strays {
            let (reason, message) = if *is_replaced {
                (REPLACED, "A later slice has taken its place")
            } else {
                (OUT_OF_SYNC, "The job runs on another slice")
            };
            if stray.is_reserved() {
                plan.push(writes::finish(stray, reason, message, now));
            } else {
                plan.extend(writes::discard(stray));
            }
        }
        let surplus = self.retired.len().saturating_sub(MOST_RETIRED);
        for (position, slice) in self.retired.iter().enumerate() {
            if position < surplus {
                plan.extend(writes::discard(slice));
            } else {
                plan.extend(writes::remove_finalizer(slice));
            }
        }
        plan
    }

    /// Whether the current slice has other flavors than the one before it. Kueue keeps them, unless
    /// that one had lost its quota by then.
    pub(in crate::kueue) fn has_moved(&self) -> bool {
        let moved = |current: &SeenWorkload| {
            let name = predecessor_of(current)?;
            let before = self.retired.iter().find(|slice| slice.name() == name)?;
            let [old, new] = [before, current].map(|slice| slice.status.admission.as_ref());
            let mut pairs = (old?.pod_set_assignments.iter()).zip(&new?.pod_set_assignments);
            Some(pairs.any(|(old, new)| {
                let mut flavors = old.flavors.iter();
                flavors.any(|(resource, was)| new.flavors.get(resource).is_some_and(|is| is != was))
            }))
        };
        self.current.as_ref().and_then(moved) == Some(true)
    }
}
