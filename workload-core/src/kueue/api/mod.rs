//! Kueue's objects, as far as an integration reads and writes them.

/// Implements k8s-openapi's traits for a type with a `metadata` field.
macro_rules! kueue_resource {
    ($type:ident, $plural:literal, $scope:ident) => {
        impl k8s_openapi::Resource for $type {
            const API_VERSION: &'static str = "kueue.x-k8s.io/v1beta2";
            const GROUP: &'static str = "kueue.x-k8s.io";
            const KIND: &'static str = stringify!($type);
            const VERSION: &'static str = "v1beta2";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::$scope;
        }

        impl k8s_openapi::ListableResource for $type {
            const LIST_KIND: &'static str = concat!(stringify!($type), "List");
        }

        impl k8s_openapi::Metadata for $type {
            type Ty = ObjectMeta;

            fn metadata(&self) -> &ObjectMeta {
                &self.metadata
            }

            fn metadata_mut(&mut self) -> &mut ObjectMeta {
                &mut self.metadata
            }
        }
    };
}

mod queues;
mod status;
mod version;
mod workload;

pub use queues::{
    LocalQueue, LocalQueueSpec, ResourceFlavor, ResourceFlavorSpec, WorkloadPriorityClass,
};
pub use status::{Admission, AdmissionCheck, PodSetAssignment, ReclaimablePods, WorkloadStatus};
pub use version::KueueVersion;
pub use workload::{PriorityClassRef, Workload, WorkloadSpec};
