//! GPU arithmetic: how many replicas, with how many GPUs each.

use super::nodes::GpuFigures;
use crate::api::CommonSpec;
use crate::error::InvalidSpec;

/// How a workload's GPUs are spread over replicas.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct GpuShape {
    /// The number of replicas.
    pub replicas: u32,
    /// The GPUs in each.
    pub gpus_per_replica: u32,
}

impl GpuShape {
    /// The shape of `spec` on a cluster with these GPUs.
    ///
    /// With `gpusPerReplica`, or with no GPUs, it is what the spec says. With `gpus` alone, it is
    /// the fewest equal replicas that fit the smallest node, so the total may be rounded up.
    ///
    /// # Errors
    ///
    /// If a count is negative, or too large for Kubernetes.
    #[doc(alias = "CalculateResourceConfig")]
    pub fn of(spec: &CommonSpec, cluster: &GpuFigures) -> Result<Self, InvalidSpec> {
        let gpus = count(spec.gpus, "spec.gpus")?;
        let replicas = count(spec.replicas, "spec.replicas")?;
        let each = count(spec.gpus_per_replica, "spec.gpusPerReplica")?;
        let (replicas, gpus_per_replica) = if replicas == 0 {
            (0, 0)
        } else if each > 0 || gpus == 0 {
            (replicas, each)
        } else {
            let replicas = gpus.div_ceil(cluster.node_size_for(gpus).unwrap_or(gpus));
            (replicas, gpus.div_ceil(replicas))
        };
        Ok(Self {
            replicas,
            gpus_per_replica,
        })
    }

    /// The GPUs of all replicas.
    pub fn total(self) -> u64 {
        u64::from(self.replicas) * u64::from(self.gpus_per_replica)
    }
}

fn count(value: i64, field: &str) -> Result<u32, InvalidSpec> {
    let fitting = i32::try_from(value).and_then(u32::try_from);
    fitting.map_err(|_| {
        InvalidSpec::new(
            field,
            format_args!("{value} is out of range: use 0 to {}", i32::MAX),
        )
    })
}
