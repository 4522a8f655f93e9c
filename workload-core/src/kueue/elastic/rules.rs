//! Which jobs are queued as elastic ones, and what the validating webhook refuses in them.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use super::marks::{is_elastic, is_gated, is_started_in};
use crate::admission::FieldError;
use crate::kinds::Scaling;
use crate::kueue::composable::{ComposableJob, SeenWorkload};
use crate::kueue::keys::{ELASTIC_GATE, ELASTIC_JOB, WORKLOAD_SLICE_NAME};
use crate::kueue::metadata::prebuilt_workload;
use crate::kueue::webhook::labels::annotation_path;
use crate::kueue::{GenericJob, Options, PodSet};
use crate::object::MetaExt;

/// Why a job that asks to be elastic cannot be, whatever its pod sets.
pub(in crate::kueue) fn obstacle(
    metadata: &ObjectMeta,
    scaling: Scaling,
    options: &Options,
) -> Option<&'static str> {
    if scaling == Scaling::Fixed {
        Some("this kind cannot be resized while it runs; remove the annotation")
    } else if !options.elastic_jobs {
        Some(
            "the operator does not serve elastic jobs; turn them on there, or remove the annotation",
        )
    } else if prebuilt_workload(metadata).is_some() {
        Some("a prebuilt Workload cannot be resized; remove its name or the annotation")
    } else {
        None
    }
}

/// A job that got an ordinary Workload before elastic jobs were served runs on as an ordinary one.
pub(in crate::kueue) fn applies(
    job: &impl ComposableJob,
    workloads: &[SeenWorkload],
    options: &Options,
) -> bool {
    let is_ordinary = |workload: &SeenWorkload| {
        job.owns(workload)
            && (workload.is_reserved() || !workload.is_active())
            && !is_elastic(&workload.metadata)
            && !workload.spec.pod_sets.iter().any(is_gated)
    };
    is_elastic(job.metadata())
        && obstacle(job.metadata(), job.scaling(), options).is_none()
        && !workloads.iter().any(is_ordinary)
}

/// `old` is the job before an update, if it was queued then.
pub(in crate::kueue) fn validate<J: GenericJob>(
    new: (&ObjectMeta, &J),
    old: Option<(&ObjectMeta, &J)>,
    options: &Options,
) -> Vec<FieldError> {
    // A child has these marks from the job that made it, and runs on that one's slices.
    if (new.0.controller()).is_some_and(|owner| options.is_queued(owner)) {
        return Vec::new();
    }
    let mut found = faults(new, options);
    if let Some(old) = old.filter(|old| !found.is_empty() || is_elastic(old.0) || is_elastic(new.0))
    {
        // An update is refused only for faults that it brings in; else the job could never be stopped.
        let tolerated = faults(old, options);
        found.retain(|fault| !tolerated.contains(fault));
        let is_correction = is_elastic(old.0) && !tolerated.is_empty();
        if is_elastic(old.0) != is_elastic(new.0) && !is_correction {
            found.push("it cannot change once the job is queued".to_owned());
        }
        found.extend(lost_marks(old.1, new.1));
    }
    let forbid = |fault| FieldError::forbidden(annotation_path(ELASTIC_JOB), fault);
    found.iter().map(forbid).collect()
}

fn faults<J: GenericJob>((metadata, job): (&ObjectMeta, &J), options: &Options) -> Vec<String> {
    let sets = job.pod_sets().unwrap_or_default();
    if !is_elastic(metadata) {
        let gated = sets.iter().filter(|set| is_gated(set));
        let fault = |set: &PodSet| {
            let name = &set.name;
            format!("without it, nothing would remove the gate {ELASTIC_GATE} of pod set {name:?}")
        };
        return gated.map(fault).collect();
    }
    let obstacle = obstacle(metadata, job.scaling(), options);
    let own = obstacle.map(str::to_owned).into_iter();
    own.chain(sets.iter().filter_map(unfit)).collect()
}

/// What a slice cannot have.
pub(in crate::kueue) fn unfit(set: &PodSet) -> Option<String> {
    let topology = set.topology_request.as_ref();
    let what = if set.min_count.is_some() {
        "a minimum count"
    } else if topology.is_some_and(|it| it.required.is_some() || it.preferred.is_some()) {
        "a required or preferred topology"
    } else {
        return None;
    };
    let name = &set.name;
    Some(format!(
        "an elastic job cannot have {what}, as pod set {name:?} does"
    ))
}

/// Applying a manifest again replaces a list of templates whole, and so drops what a start added.
fn lost_marks<J: GenericJob>(old: &J, new: &J) -> Option<String> {
    if old.is_suspended() || new.is_suspended() {
        return None;
    }
    let (before, after) = (old.pod_sets().ok()?, new.pod_sets().ok()?);
    let has_lost = |set: &&PodSet| {
        let mut same = before
            .iter()
            .filter(|old| old.name == set.name && is_gated(old));
        let chain = same.find_map(PodSet::started_in);
        chain.is_some_and(|chain| !is_gated(set) || !is_started_in(set, chain))
    };
    let name = &after.iter().find(has_lost)?.name;
    Some(format!(
        "while the job runs, pod set {name:?} has to keep the gate {ELASTIC_GATE} and \
         {WORKLOAD_SLICE_NAME}; patch its count alone"
    ))
}
