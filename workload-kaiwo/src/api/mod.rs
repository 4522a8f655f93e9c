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

mod common;
mod config;
mod serde_support;
mod service;
mod status;
mod storage;
#[cfg(test)]
mod tests;
mod workload;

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
pub use workload::KaiwoWorkload;
pub(crate) use workload::decode_workload;
