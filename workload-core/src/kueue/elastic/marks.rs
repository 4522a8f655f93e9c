//! The annotations and the gate by which elastic jobs, their slices and their pods are known.

use k8s_openapi::api::core::v1::PodSchedulingGate;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::kueue::{PodSet, PodSetInfo, Workload, WorkloadName, keys};
use crate::object::MetaExt;
use crate::reconcile::Pinned;

/// Pod label: the UID of the job that we ungated it for.
pub(super) const UNGATED_FOR: &str = "workload-core/ungated-for";

/// Whether a job asks to be elastic, or a Workload is a slice.
pub(in crate::kueue) fn is_elastic(metadata: &ObjectMeta) -> bool {
    metadata.annotation(keys::ELASTIC_JOB) == Some("true")
}

/// The name of the first slice of the chain, by which pods are found. That one may be long gone.
pub(in crate::kueue) fn chain_of(slice: &Workload) -> &str {
    let first = slice.metadata.annotation(keys::WORKLOAD_SLICE_NAME);
    first.or(slice.metadata.name.as_deref()).unwrap_or_default()
}

/// The name of the slice that this one was made to replace.
pub(in crate::kueue) fn predecessor_of(slice: &Workload) -> Option<&str> {
    let key = slice.metadata.annotation(keys::SLICE_REPLACEMENT_FOR)?;
    Some(key.split_once('/')?.1)
}

pub(in crate::kueue) fn is_gated(set: &PodSet) -> bool {
    let gates = set.template["spec"]["schedulingGates"].as_array();
    gates.is_some_and(|gates| gates.iter().any(|gate| gate["name"] == keys::ELASTIC_GATE))
}

/// Whether the pods of a template would be found for the pod set of this name, in this chain.
pub(in crate::kueue) fn is_started_in(set: &PodSet, chain: &str) -> bool {
    set.started_in() == Some(chain)
        && set.template["metadata"]["labels"][keys::POD_SET] == *set.name
}

pub(in crate::kueue) fn add_gate(info: &mut PodSetInfo) {
    let name = keys::ELASTIC_GATE.to_owned();
    let gate = PodSchedulingGate { name };
    if !info.scheduling_gates.contains(&gate) {
        info.scheduling_gates.push(gate);
    }
}

/// Adds what the admission of a slice gives a template, beyond that of any Workload.
pub(in crate::kueue) fn add_start(info: &mut PodSetInfo, workload: &Workload) {
    if is_elastic(&workload.metadata) {
        let chain = chain_of(workload).to_owned();
        (info.annotations).insert(keys::WORKLOAD_SLICE_NAME.to_owned(), chain);
        add_gate(info);
    }
}

/// A name for a new slice. A job can need several in one generation, so one that `is_taken` is
/// passed over.
pub(in crate::kueue) fn slice_name(
    job: &Pinned,
    metadata: &ObjectMeta,
    is_taken: impl Fn(&str) -> bool,
) -> String {
    let base = WorkloadName::new(&job.object.gvk, &job.object.name, &job.uid);
    let generation = metadata.generation.unwrap_or(0).to_string();
    let (mut name, mut attempt) = (base.with_extra(&generation).to_string(), 0_u64);
    while is_taken(&name) {
        attempt += 1;
        name = base
            .with_extra(&format!("{generation}_{attempt}"))
            .to_string();
    }
    name
}

/// Makes a new Workload the slice after `previous`, or the first of a chain.
pub(in crate::kueue) fn make_slice(
    workload: &mut Workload,
    name: String,
    previous: Option<&Workload>,
) {
    let chain = previous.map_or(name.as_str(), chain_of).to_owned();
    let annotations = workload.metadata.annotations.get_or_insert_default();
    annotations.insert(keys::ELASTIC_JOB.to_owned(), "true".to_owned());
    annotations.insert(keys::WORKLOAD_SLICE_NAME.to_owned(), chain);
    if let Some(ObjectMeta {
        namespace: Some(namespace),
        name: Some(name),
        ..
    }) = previous.map(|previous| &previous.metadata)
    {
        let key = format!("{namespace}/{name}");
        annotations.insert(keys::SLICE_REPLACEMENT_FOR.to_owned(), key);
    }
    workload.metadata.name = Some(name);
}
