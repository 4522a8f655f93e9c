//! What is cached of any Kaiwo workload, to decide who gives up GPUs for whom.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use workload_core::duration;
use workload_core::object::Condition;

use super::conditions::{ADMITTED, TERMINATED_EARLY};
use crate::api::{CommonSpec, CommonStatus, WorkloadStatus};

/// Any Kaiwo workload. Nothing is kept of one that plays no part in preemption.
#[derive(PartialEq, Deserialize)]
#[serde(from = "AnyWorkload")]
pub(super) struct Contender(Option<Box<(CommonSpec, GpuUse)>>);

/// A workload's part in preemption.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum GpuUse {
    WaitingSince(Timestamp),
    /// It runs, and its `duration` ends or ended at this time.
    ExpiresAt(Timestamp),
    TerminatingSince(Timestamp),
    TerminatedAt(Timestamp),
}

impl Contender {
    pub(super) fn gpu_use(&self) -> Option<GpuUse> {
        self.0.as_deref().map(|(_, gpu_use)| *gpu_use)
    }

    /// Its spec, of which only the queue and the GPUs are kept.
    pub(super) fn spec(&self) -> Option<&CommonSpec> {
        self.0.as_deref().map(|(spec, _)| spec)
    }

    pub(super) fn is_waiting(&self) -> bool {
        matches!(self.gpu_use(), Some(GpuUse::WaitingSince(_)))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct AnyWorkload {
    metadata: Created,
    spec: GpuRequest,
    status: CommonStatus,
}

/// The few fields of the spec that matter, so that a malformed other one harms nobody else.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct GpuRequest {
    cluster_queue: String,
    gpu_vendor: String,
    gpus: i64,
    gpus_per_replica: i64,
    replicas: Option<i64>,
    duration: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Created {
    creation_timestamp: Option<Time>,
}

impl AnyWorkload {
    fn gpu_use(&self, wants_gpus: bool) -> Option<GpuUse> {
        let since = |type_| self.status.conditions.get(type_).and_then(Condition::since);
        match self.status.status {
            WorkloadStatus::Pending if wants_gpus => {
                let created = self.metadata.creation_timestamp.as_ref().map(|time| time.0);
                since(ADMITTED).or(created).map(GpuUse::WaitingSince)
            }
            WorkloadStatus::Running => {
                // A malformed duration is reported by the workload's own pass.
                let duration = duration::parse(self.spec.duration.as_ref()?).ok()?;
                let start = self.status.start_time.as_ref()?.0;
                start.checked_add(duration).ok().map(GpuUse::ExpiresAt)
            }
            WorkloadStatus::Terminating => since(TERMINATED_EARLY).map(GpuUse::TerminatingSince),
            WorkloadStatus::Terminated => since(TERMINATED_EARLY).map(GpuUse::TerminatedAt),
            _ => None,
        }
    }
}

impl From<AnyWorkload> for Contender {
    fn from(workload: AnyWorkload) -> Self {
        let (request, defaults) = (&workload.spec, CommonSpec::default());
        let spec = CommonSpec {
            cluster_queue: request.cluster_queue.clone(),
            gpu_vendor: request.gpu_vendor.clone(),
            gpus: request.gpus,
            gpus_per_replica: request.gpus_per_replica,
            replicas: request.replicas.unwrap_or(defaults.replicas),
            ..defaults
        };
        let gpu_use = workload.gpu_use(spec.wants_gpus());
        Self(gpu_use.map(|gpu_use| Box::new((spec, gpu_use))))
    }
}
