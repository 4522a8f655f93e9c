//! Which members of a group fill the places of its Workload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashSet};

use k8s_openapi::jiff::Timestamp;

use super::places::Places;
use crate::kueue::Workload;
use crate::kueue::pod::view::SeenPod;
use crate::object::MetaExt;

#[derive(Default)]
pub(super) struct Roster {
    /// Those with a place. One that has failed keeps it until another comes.
    pub(super) kept: Vec<SeenPod>,
    /// Those that could run, but whose pod set is full, and those that run without one.
    pub(super) excess: Vec<SeenPod>,
    /// Those that cannot run and hold no place.
    pub(super) replaced: Vec<SeenPod>,
    /// Those that wait, and that no pod set has a place for.
    pub(super) unmatched: Vec<SeenPod>,
    pub(super) has_vacancies: bool,
    pub(super) has_empty_pod_set: bool,
}

impl Roster {
    pub(super) fn new(members: &[SeenPod], workload: &Workload) -> Self {
        let (mut roster, sets) = (Self::default(), Places::of(workload));
        let mut by_set = BTreeMap::<_, Vec<_>>::new();
        for pod in members {
            by_set.entry(sets.find(pod)).or_default().push(pod);
        }
        for set in &workload.spec.pod_sets {
            let places = usize::try_from(set.count).unwrap_or(0);
            let role = by_set
                .remove(&Some(set.name.as_str()))
                .into_iter()
                .flatten();
            let (mut counted, mut lost): (Vec<_>, Vec<_>) =
                role.cloned().partition(|pod| pod.counted);
            let Excess { spare, unwanted } = split_off_excess(&mut counted, places);
            roster.unmatched.extend(spare);
            roster.excess.extend(unwanted);

            let vacancies = places.saturating_sub(counted.len());
            roster.has_vacancies |= vacancies > 0;
            roster.has_empty_pod_set |= vacancies > 0 && counted.is_empty();
            lost.sort_by_key(|pod| {
                let last_active = pod.ended_at.unwrap_or(Timestamp::MAX);
                (!pod.has_finalizer, Reverse(last_active), pod.created_at)
            });
            roster
                .replaced
                .extend(lost.drain(vacancies.min(lost.len())..));
            roster.kept.extend(counted.into_iter().chain(lost));
        }
        for pod in by_set.into_values().flatten().cloned() {
            match (pod.counted, pod.is_suspended()) {
                (true, true) => roster.unmatched.push(pod),
                (true, false) => roster.excess.push(pod),
                (false, _) => roster.replaced.push(pod),
            }
        }
        roster
    }
}

pub(super) fn by_role<'a>(
    pods: impl IntoIterator<Item = &'a SeenPod>,
) -> BTreeMap<&'a str, Vec<&'a SeenPod>> {
    let mut roles = BTreeMap::<_, Vec<_>>::new();
    for pod in pods {
        roles.entry(pod.role()).or_default().push(pod);
    }
    roles
}

/// The pods of a role that has too many.
#[derive(Default)]
pub(super) struct Excess {
    /// Gated ones that a controller would only make again, without end, if they were deleted.
    pub(super) spare: Vec<SeenPod>,
    pub(super) unwanted: Vec<SeenPod>,
}

/// Leaves in `pods` those with the best claim to `places`, and returns the rest.
pub(super) fn split_off_excess(pods: &mut Vec<SeenPod>, places: usize) -> Excess {
    if pods.len() <= places {
        return Excess::default();
    }
    pods.sort_by_key(|pod| (!pod.has_finalizer, pod.gated, pod.created_at));
    let (spare, unwanted) = pods
        .drain(places..)
        .partition(|pod| pod.gated && pod.has_controller);
    Excess { spare, unwanted }
}

pub(super) fn not_owning<'a>(workload: &Workload, pods: &'a [SeenPod]) -> Vec<&'a SeenPod> {
    let owners = workload.metadata.owners().iter();
    let owners: HashSet<&str> = owners.map(|owner| owner.uid.as_str()).collect();
    pods.iter()
        .filter(|pod| !owners.contains(pod.uid()))
        .collect()
}
