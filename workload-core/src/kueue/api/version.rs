use serde::{Deserialize, Serialize};

use crate::object::ApiResource;

/// A version of Kueue's API. Each type here holds either, and writes back the one that it read.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum KueueVersion {
    /// The only version of Kueue before v0.15.
    #[serde(rename = "kueue.x-k8s.io/v1beta1")]
    V1Beta1,
    /// The current version.
    #[default]
    #[serde(rename = "kueue.x-k8s.io/v1beta2")]
    V1Beta2,
}

impl KueueVersion {
    /// The `apiVersion`.
    pub fn api_version(self) -> &'static str {
        match self {
            Self::V1Beta1 => "kueue.x-k8s.io/v1beta1",
            Self::V1Beta2 => "kueue.x-k8s.io/v1beta2",
        }
    }

    /// The resource of one of Kueue's types, such as [`Workload`](super::Workload), in this version.
    pub const fn resource<K: k8s_openapi::Resource>(self) -> ApiResource {
        match self {
            Self::V1Beta1 => {
                ApiResource::from_static("kueue.x-k8s.io/v1beta1", K::KIND, K::URL_PATH_SEGMENT)
            }
            Self::V1Beta2 => ApiResource::of::<K>(),
        }
    }

    /// The status field that sums up how long a Workload has run. v1beta1 misspells it.
    pub(in crate::kueue) fn time_run_field(self) -> &'static str {
        match self {
            Self::V1Beta1 => "accumulatedPastExexcutionTimeSeconds",
            Self::V1Beta2 => "accumulatedPastExecutionTimeSeconds",
        }
    }
}
