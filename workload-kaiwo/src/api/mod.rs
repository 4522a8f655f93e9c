//! The API types, which read and write the same JSON as Kaiwo's.
//!
//! Decoding applies the defaults of the CRDs, so a manifest from disk equals one from a cluster.
//!
//! ```
//! use serde_json::json;
//! use workload_kaiwo::api::KaiwoService;
//!
//! let service = KaiwoService::from_json(&json!({"metadata": {"name": "chat"}, "spec": {"gpus": 4}}))?;
//! assert_eq!(service.spec.common.gpu_vendor, "amd");
//!
//! let error = KaiwoService::from_json(&json!({"spec": {"gpus": "four"}})).unwrap_err();
//! assert_eq!(error.field, "spec.gpus");
//! # Ok::<(), workload_kaiwo::InvalidSpec>(())
//! ```

/// Implements k8s-openapi's traits, and `Serialize` with the type in front of the `fields`.
macro_rules! kaiwo_resource {
    ($type:ident, $group:literal, $plural:literal, $scope:ident, [$($field:ident),+]) => {
        workload_core::impl_resource!($type, $group, "v1alpha1", $plural, $scope);

        impl Serialize for $type {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                use k8s_openapi::Resource;
                use serde::ser::SerializeMap;

                let mut object = serializer.serialize_map(None)?;
                object.serialize_entry("apiVersion", Self::API_VERSION)?;
                object.serialize_entry("kind", Self::KIND)?;
                $(object.serialize_entry(stringify!($field), &self.$field)?;)+
                object.end()
            }
        }
    };
}

mod common;
mod config;
mod service;
mod status;
mod storage;
#[cfg(test)]
mod tests;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::de::{self, DeserializeOwned};
use serde::{Deserialize, Deserializer};
use serde_json::Value;

pub use common::{CommonSpec, EnvVar, Resources, SecretName, SecretVolume};
pub use config::{
    KaiwoConfig, KaiwoConfigSpec, NodesConfig, RayConfig, ResourceMonitoringConfig,
    SchedulingConfig, StorageConfig,
};
pub use service::{KaiwoService, KaiwoServiceSpec};
pub use status::{CommonStatus, WorkloadStatus};
pub use storage::{
    AzureBlobDownload, Bucket, Credential, DataStorage, Downloads, FileDownload, FolderDownload,
    GcsDownload, GitDownload, HuggingFaceRepo, HuggingFaceStorage, S3Download, StorageSpec,
};

use crate::error::{InvalidSpec, decode, without_nulls};

/// An object with Kaiwo's common spec and status: a [`KaiwoService`], or a kind of your own.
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

/// For `deserialize_with`: a null, at any depth, leaves the default in place.
fn defaulted<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(
    deserializer: D,
) -> Result<T, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Null => Ok(T::default()),
        value => serde_path_to_error::deserialize(without_nulls(&value)).map_err(de::Error::custom),
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
