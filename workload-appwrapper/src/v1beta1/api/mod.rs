//! The wire types. Each reads null and absent alike, and writes only what is set.

mod cluster_info;
mod scheduling;
mod status;
#[cfg(test)]
mod tests;
mod version;
mod wrapper;

pub use cluster_info::{ClusterInfo, ClusterInfoList, ClusterInfoSpec, ClusterInfoStatus};
pub use scheduling::{DispatchDurationSpec, RequeuingSpec, SchedulingSpec};
pub use status::{AppWrapperStatus, QueuedReason, State, Step, Transition};
pub use wrapper::{
    AppWrapper, AppWrapperList, AppWrapperResources, AppWrapperService, AppWrapperSpec,
    CustomPodResource, GenericItem,
};
