//! How many pods an elastic job asks for and runs, and the counts that its slices should have.

use k8s_openapi::jiff::Timestamp;

use super::census::Census;
use super::view::Stage;
use crate::kinds::Scaling;
use crate::kueue::{PodSet, ReclaimablePods, Workload, WorkloadSpec};

/// One for each pod set, in the order that the job and its slices have them.
#[derive(Debug)]
pub(in crate::kueue) struct Sizes(Vec<Size>);

#[derive(Debug)]
struct Size {
    /// What the job asks for.
    count: i32,
    /// The same, less the pods that are done for good.
    needed: i32,
    /// The pods that are not being deleted, gated or not.
    present: i32,
    /// The pods that use quota: ungated, and perhaps terminating.
    running: i32,
    ready: i32,
}

/// One pod set of a slice, beside the job's.
struct Pair<'a> {
    size: &'a Size,
    name: &'a str,
    count: i32,
    reclaimed: i32,
    /// What it is charged for, or would be once admitted.
    granted: i32,
}

impl Pair<'_> {
    /// The pods that have to stay charged.
    fn kept(&self) -> i32 {
        self.size.needed.max(self.size.running)
    }

    /// An admission for an earlier count can land on a slice that has been raised since.
    fn is_short(&self) -> bool {
        self.size.count > self.count || self.size.needed.min(self.size.present) > self.granted
    }

    /// The least that the count can fall to. Kueue takes the reclaimed pods off whatever it is, and
    /// lets their number fall only afterwards, when the difference may be another job's.
    fn lowered(&self) -> i32 {
        let least = self.reclaimed.saturating_add(self.kept());
        self.size.count.max(least).min(self.count)
    }

    fn cannot_shrink_in_place(&self) -> bool {
        self.size.count < self.count
            && self.size.running <= self.size.needed
            && self.lowered() == self.count
    }
}

impl Sizes {
    pub(in crate::kueue) fn new(
        sets: &[PodSet],
        done: &[ReclaimablePods],
        census: &Census,
        now: Timestamp,
    ) -> Self {
        let size = |set: &PodSet| {
            let those = |counts: &dyn Fn(&Stage) -> bool| {
                let members = census.members(&set.name).filter(|(_, stage)| counts(stage));
                i32::try_from(members.count()).unwrap_or(i32::MAX)
            };
            let present = those(&|stage| !matches!(stage, Stage::Terminating(_)));
            let count = match census.scaling {
                Scaling::ByPods => set.count.max(present),
                Scaling::BySpec | Scaling::Fixed => set.count,
            };
            let done = ReclaimablePods::count_in(done, &set.name);
            Size {
                count,
                needed: count.saturating_sub(done.max(0)).max(0),
                present,
                running: those(&|stage| match stage {
                    Stage::Gated(_) => false,
                    Stage::Unready | Stage::Ready => true,
                    Stage::Terminating(end) => now < *end,
                }),
                ready: those(&|stage| *stage == Stage::Ready),
            }
        };
        Self(sets.iter().map(size).collect())
    }

    fn beside<'a>(&'a self, slice: &'a Workload) -> impl Iterator<Item = Pair<'a>> {
        let sets = self.0.iter().zip(&slice.spec.pod_sets).enumerate();
        sets.map(|(index, (size, set))| {
            let reclaimed = slice.status.reclaimed(&set.name);
            let admitted = slice.status.assignment(index).and_then(|it| it.count);
            let unreclaimed = set.count.saturating_sub(reclaimed);
            Pair {
                size,
                name: &set.name,
                count: set.count,
                reclaimed,
                granted: unreclaimed.min(admitted.unwrap_or(set.count)),
            }
        })
    }

    /// For each pod set, how many more pods may run. A replacement can be admitted at any moment, so
    /// they have to fit that too.
    pub(in crate::kueue) fn room(&self, slice: &Workload, next: Option<&Workload>) -> Vec<usize> {
        let pairs = self.beside(slice).zip(self.beside(next.unwrap_or(slice)));
        let room = pairs.map(|(now, then)| {
            let most = now.granted.min(then.granted).min(now.size.needed);
            usize::try_from(most.saturating_sub(now.size.running)).unwrap_or(0)
        });
        room.collect()
    }

    /// The spec of a reserved slice, less the pods that the job has given up and that have ended.
    pub(in crate::kueue) fn shrunk(&self, slice: &Workload) -> WorkloadSpec {
        with_counts(&slice.spec, self.beside(slice).map(|pair| pair.lowered()))
    }

    /// The counts of the replacement that a reserved slice needs, if it needs one. They cover the
    /// pods that still terminate in a set that shrinks while another grows.
    pub(in crate::kueue) fn replacement(&self, slice: &Workload) -> Option<Vec<i32>> {
        let is_needed = |pair: Pair<'_>| pair.is_short() || pair.cannot_shrink_in_place();
        let count = |pair: Pair<'_>| pair.size.count.max(pair.size.running.min(pair.count));
        (self.beside(slice).any(is_needed)).then(|| self.beside(slice).map(count).collect())
    }

    /// The pods of a slice that are done. Those that a job gives up lower its count instead.
    pub(in crate::kueue) fn reclaimable(&self, slice: &Workload) -> Vec<ReclaimablePods> {
        let done = |pair: Pair<'_>| {
            let spare = pair.count.min(pair.size.count).saturating_sub(pair.kept());
            ReclaimablePods::new(pair.name, spare.max(0))
        };
        self.beside(slice).map(done).collect()
    }

    /// Whether the job lacks only pods that the slice has no room for. Kueue would otherwise evict
    /// it as unready while it waits to grow.
    pub(in crate::kueue) fn is_ready_within(&self, slice: &Workload) -> bool {
        let is_ready = |pair: Pair<'_>| pair.size.ready >= pair.granted.min(pair.size.needed);
        self.beside(slice).any(|pair| pair.is_short()) && self.beside(slice).all(is_ready)
    }
}

pub(in crate::kueue) fn with_counts(
    spec: &WorkloadSpec,
    counts: impl IntoIterator<Item = i32>,
) -> WorkloadSpec {
    let mut spec = spec.clone();
    for (set, count) in spec.pod_sets.iter_mut().zip(counts) {
        set.count = count;
    }
    spec
}
