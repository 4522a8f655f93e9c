//! Serves Kaiwo's `KaiwoService`: each becomes a Deployment, or a RayService in an AppWrapper, that
//! Kueue queues.
//!
//! | To | Use |
//! |---|---|
//! | run services | [`KaiwoReconciler`], in an operator of `workload-kube` |
//! | read and write the objects | [`api`] |
//! | see what a service becomes | [`handler::for_service`] |
//! | run a service some other way | [`WorkloadHandler`] and [`PodBuilder`] |
//! | serve a kind of your own | those, and [`api::KaiwoWorkload`] |
//!
//! The crate does no I/O and reads no clock, so a child can be built without a cluster:
//!
//! ```
//! use serde_json::json;
//! use workload_kaiwo::api::KaiwoConfigSpec;
//! use workload_kaiwo::{ClusterContext, GpuNode, KaiwoService, handler};
//!
//! let service = KaiwoService::from_json(&json!({
//!     "metadata": {"name": "chat", "namespace": "team-a"},
//!     "spec": {"image": "vllm:1", "gpus": 14, "entrypoint": "vllm serve my-model"},
//! }))?;
//! let node = |name| json!({"metadata": {"name": name}, "status": {"allocatable": {"amd.com/gpu": "8"}}});
//! let nodes: Vec<GpuNode> = serde_json::from_value(json!([node("a"), node("b")]))?;
//! let config = KaiwoConfigSpec::unconfigured();
//! let cluster = ClusterContext::new(&service.spec.common, &config, &nodes);
//!
//! let deployment = handler::for_service(service).build_desired(&config, &cluster)?;
//! let container = &deployment["spec"]["template"]["spec"]["containers"][0];
//! assert_eq!(deployment["spec"]["replicas"], 2);
//! assert_eq!(container["resources"]["limits"]["amd.com/gpu"], "7");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! An operator that serves them is one line:
//!
//! ```
//! use workload_kaiwo::KaiwoReconciler;
//! use workload_kube::operator::Operator;
//!
//! let operator = Operator::new().reconciler(KaiwoReconciler::new());
//! ```
//!
//! # Features
//!
//! - `schema`: `KaiwoService::crd` and `KaiwoConfig::crd`.
//! - `mock`: `handler::MockWorkloadHandler`.

pub mod api;
mod cluster;
mod error;
mod gpu;
pub mod handler;
mod labels;
mod pod;
mod pod_builder;
mod reconciler;
mod storage;

pub use api::KaiwoService;
pub use cluster::{ClusterContext, QueueConfig};
pub use error::InvalidSpec;
pub use gpu::{GpuFigures, GpuNode, GpuShape};
pub use handler::WorkloadHandler;
pub use pod_builder::PodBuilder;
pub use reconciler::KaiwoReconciler;
