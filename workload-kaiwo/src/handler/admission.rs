//! Finding the Workloads that Kueue keeps for an object or for a workload's pods.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;
use workload_core::kinds::PodPhase;
use workload_core::kueue::composable::CachedWorkload;
use workload_core::kueue::{KueueVersion, Workload};
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{Index, Observed, Pinned, ReadError, Reader, Selector, Watch};
use workload_core::resources::{PodRequests, RequestsError, ResourceList};

use super::ObserveError;
use crate::labels::{self, Labels};

pub(crate) const BY_JOB: Index<CachedWorkload> = Index::new("kaiwo/job-uid", |workload| {
    Vec::from_iter(
        workload
            .job_uid()
            .filter(|_| workload.is_whole())
            .map(str::to_owned),
    )
});
pub(crate) const BY_RUN: Index<WorkloadPod> =
    Index::new("kaiwo/run-id", |pod| vec![pod.run_id.clone()]);

/// Kueue's Workloads, of which those are cached whole that may be for a job of one of these kinds.
pub(crate) fn workloads(kinds: Vec<Gvk>) -> Watch<CachedWorkload> {
    let wanted = move |workload: &CachedWorkload| match workload.controller_uid() {
        Some(_) => kinds.iter().any(|kind| workload.is_controlled_by_a(kind)),
        None => workload.job_uid().is_some(),
    };
    CachedWorkload::watch(KueueVersion::V1Beta2, wanted).optional()
}

pub(crate) fn pods() -> Watch<WorkloadPod> {
    Watch::new(ApiResource::of::<Pod>()).selecting(Selector::all().exists(labels::RUN_ID))
}

/// A pod of a workload.
#[derive(Debug, PartialEq, Eq, Deserialize)]
#[serde(try_from = "PodFields")]
pub(crate) struct WorkloadPod {
    /// The name of the workload.
    pub(crate) workload: String,
    run_id: String,
    finished: bool,
    /// Whether it has scheduling gates, as it has until Kueue admits it.
    pub(crate) gated: bool,
    /// Its requests for extended resources, such as GPUs.
    pub(crate) devices: ResourceList,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodFields {
    metadata: PodMetadata,
    spec: Value,
    status: PodStatus,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodMetadata {
    labels: Labels,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodStatus {
    phase: PodPhase,
}

impl TryFrom<PodFields> for WorkloadPod {
    type Error = RequestsError;

    fn try_from(pod: PodFields) -> Result<Self, RequestsError> {
        let mut labels = pod.metadata.labels;
        let PodRequests(mut devices) = PodRequests::from_spec(&pod.spec)?;
        devices.retain(|resource, _| resource.contains('/'));
        Ok(Self {
            workload: labels.remove(labels::NAME).unwrap_or_default(),
            run_id: labels.remove(labels::RUN_ID).unwrap_or_default(),
            finished: pod.status.phase.has_ended(),
            gated: pod.spec.pointer("/schedulingGates/0").is_some(),
            devices,
        })
    }
}

/// The Workloads of a child or a pod.
pub(crate) fn workloads_of(
    cluster: &Reader<'_>,
    job: &Pinned,
) -> Result<Vec<Arc<Observed<Workload>>>, ReadError> {
    let found = cluster.lookup(
        &workloads(Vec::new()),
        &BY_JOB,
        &job.object.namespace,
        &job.uid,
    )?;
    (found.iter())
        .filter_map(|workload| CachedWorkload::whole(workload).transpose())
        .collect()
}

pub(super) fn workload_of(
    cluster: &Reader<'_>,
    job: &Pinned,
) -> Result<Option<Arc<Observed<Workload>>>, ObserveError> {
    let mut found = workloads_of(cluster, job)?;
    if found.len() > 1 {
        return Err(ObserveError::SeveralWorkloads(job.object.clone()));
    }
    Ok(found.pop())
}

/// The pods of the workload with this UID that are neither finished nor being deleted.
pub(crate) fn live_pods(
    cluster: &Reader<'_>,
    namespace: &str,
    uid: &str,
) -> Result<Vec<Arc<Observed<WorkloadPod>>>, ReadError> {
    let mut pods = cluster.lookup(&pods(), &BY_RUN, namespace, uid)?;
    pods.retain(|pod| !pod.finished && !pod.is_deleting());
    Ok(pods)
}
