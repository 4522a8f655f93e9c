//! What all kinds of Kaiwo workload have in common.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::{CommonSpec, CommonStatus};
use crate::error::{InvalidSpec, decode};

/// An object with Kaiwo's common spec and status: a [`KaiwoService`](crate::KaiwoService), or a kind of your own.
pub trait KaiwoWorkload: Send + Sync + 'static {
    /// The value of the label `kaiwo.silogen.ai/type` on its children, such as `service`.
    fn type_label(&self) -> &'static str;

    /// Its metadata.
    fn object_meta(&self) -> &ObjectMeta;

    /// The part of its spec that all Kaiwo workloads share.
    fn common_spec(&self) -> &CommonSpec;

    /// The part of its status that all Kaiwo workloads share.
    fn common_status(&self) -> &CommonStatus;
}

/// Decodes a workload, naming the field at fault even inside the flattened common spec.
pub(crate) fn decode_workload<W: DeserializeOwned>(object: &Value) -> Result<W, InvalidSpec> {
    decode(object, "").map_err(|error| {
        let spec = object.get("spec");
        spec.and_then(|spec| decode::<CommonSpec>(spec, "spec").err())
            .unwrap_or(error)
    })
}
