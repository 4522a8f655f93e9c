//! Finding the Workloads that Kueue keeps for an object or for a workload's pods.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;
use serde_json::Value;
use workload_core::kinds::PodPhase;
use workload_core::kueue::{Workload, keys};
use workload_core::object::{ApiResource, MetaExt};
use workload_core::reconcile::{Index, Observed, Pinned, ReadError, Reader, Selector, Watch};
use workload_core::resources::{PodRequests, RequestsError, ResourceList};

use super::ObserveError;
use crate::labels::{self, Labels};

pub(crate) const BY_JOB: Index<Workload> = Index::new("kaiwo/job-uid", |workload| {
    Vec::from_iter(workload.metadata.label(keys::JOB_UID).map(str::to_owned))
});
pub(crate) const BY_RUN: Index<WorkloadPod> =
    Index::new("kaiwo/run-id", |pod| vec![pod.run_id.clone()]);

pub(crate) fn workloads() -> Watch<Workload> {
    Watch::of().optional()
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

pub(super) fn workload_of(
    cluster: &Reader<'_>,
    job: &Pinned,
) -> Result<Option<Arc<Observed<Workload>>>, ObserveError> {
    let mut found = cluster.lookup(&workloads(), &BY_JOB, &job.object.namespace, &job.uid)?;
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
