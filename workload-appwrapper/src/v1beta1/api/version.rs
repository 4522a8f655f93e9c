use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) enum ApiVersion {
    #[default]
    #[serde(rename = "workload.codeflare.dev/v1beta1")]
    V1beta1,
}
