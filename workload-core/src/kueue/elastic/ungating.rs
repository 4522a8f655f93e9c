//! Letting pods be scheduled. Kueue does that only for the kinds that it queues itself.

use super::census::Census;
use super::marks::UNGATED_FOR;
use super::view::Stage;
use crate::kueue::{JobError, PodSetInfo, keys};
use crate::reconcile::{Effect, Pinned, Plan, Write};

const CONCURRENT_PATCHES: usize = 16;

/// Ungates the first pods of each pod set, by name, that there is `room` for.
///
/// # Errors
///
/// If there is room, but every pod that could use it selects other nodes than the admission does.
pub(in crate::kueue) fn ungate(
    job: &Pinned,
    census: &Census,
    granted: &[PodSetInfo],
    room: &[usize],
) -> Result<Plan, JobError> {
    let (mut writes, mut conflict) = (Vec::new(), None);
    for (granted, room) in granted.iter().zip(room) {
        let patches = census.members(&granted.name).filter_map(|(pod, stage)| {
            let Stage::Gated(placement) = stage else {
                return None;
            };
            let write = release(job, pod, placement, granted);
            write.map_err(|error| conflict = Some(error)).ok()
        });
        writes.extend(patches.take(*room));
    }
    match (Effect::parallel(CONCURRENT_PATCHES, writes), conflict) {
        (Some(patches), _) => Ok(Plan::new().then(patches).confirming_live()),
        (None, Some(conflict)) => Err(conflict),
        (None, None) => Ok(Plan::new()),
    }
}

/// The template has only what the first admission added. A later slice's checks may add more, and a
/// pod set that was empty may get its flavor only now.
fn release(
    job: &Pinned,
    pod: &Pinned,
    placement: &PodSetInfo,
    granted: &PodSetInfo,
) -> Result<Write, JobError> {
    let mut wanted = placement.clone();
    wanted.merge(granted)?;
    for marks in [&mut wanted.labels, &mut wanted.annotations] {
        marks.retain(|key, _| !keys::OF_ADMISSION.contains(&key.as_str()));
    }
    (wanted.labels).insert(UNGATED_FOR.to_owned(), job.uid.clone());
    wanted
        .scheduling_gates
        .clone_from(&placement.scheduling_gates);
    (wanted.scheduling_gates).retain(|gate| gate.name != keys::ELASTIC_GATE);
    let patch = wanted.patch_from(placement).unwrap_or_default();
    Ok(Write::patch(pod, patch))
}
