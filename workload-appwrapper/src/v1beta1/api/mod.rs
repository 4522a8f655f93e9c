//! The wire types. Each reads null and absent alike, and writes only what is set.

mod cluster_info;
mod scheduling;
mod status;
#[cfg(test)]
mod tests;
mod wrapper;

use serde::{Deserialize, Serialize};

pub use cluster_info::{ClusterInfo, ClusterInfoList, ClusterInfoSpec, ClusterInfoStatus};
pub use scheduling::{DispatchDurationSpec, RequeuingSpec, SchedulingSpec};
pub use status::{AppWrapperStatus, QueuedReason, State, Step, Transition};
pub use wrapper::{
    AppWrapper, AppWrapperList, AppWrapperResources, AppWrapperService, AppWrapperSpec,
    CustomPodResource, GenericItem,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum ApiVersion {
    #[default]
    #[serde(rename = "workload.codeflare.dev/v1beta1")]
    V1beta1,
}
