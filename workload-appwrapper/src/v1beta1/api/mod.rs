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

/// Keys outside the schema, kept so that a round trip loses nothing.
type Unknown = serde_json::Map<String, serde_json::Value>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum ApiVersion {
    #[default]
    #[serde(rename = "workload.codeflare.dev/v1beta1")]
    V1beta1,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// Makes a type of this group usable with `kube::Api`.
macro_rules! resource {
    ($kind:ident, $plural:literal) => {
        impl $kind {
            /// The kind and its plural.
            pub const RESOURCE: ApiResource = ApiResource::of::<Self>();
        }

        impl k8s_openapi::Resource for $kind {
            const API_VERSION: &'static str = crate::v1beta1::keys::API_VERSION;
            const GROUP: &'static str = "workload.codeflare.dev";
            const KIND: &'static str = stringify!($kind);
            const VERSION: &'static str = "v1beta1";
            const URL_PATH_SEGMENT: &'static str = $plural;
            type Scope = k8s_openapi::NamespaceResourceScope;
        }

        impl k8s_openapi::ListableResource for $kind {
            const LIST_KIND: &'static str = concat!(stringify!($kind), "List");
        }

        impl k8s_openapi::Metadata for $kind {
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
use resource;
