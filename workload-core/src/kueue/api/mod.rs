//! Kueue's objects, as far as an integration reads and writes them.

macro_rules! kueue_resource {
    ($kind:ident, $plural:literal, $scope:ident) => {
        crate::impl_resource!($kind, "kueue.x-k8s.io", "v1beta2", $plural, $scope);
    };
}

mod queues;
mod status;
mod version;
mod workload;

pub use queues::{
    LocalQueue, LocalQueueSpec, ResourceFlavor, ResourceFlavorSpec, WorkloadPriorityClass,
};
pub use status::{
    Admission, AdmissionCheckState, PodSetAssignment, ReclaimablePods, WorkloadStatus,
};
pub use version::KueueVersion;
pub use workload::{PriorityClassRef, Workload, WorkloadSpec};
