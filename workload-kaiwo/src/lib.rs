//! Serves Kaiwo's `KaiwoService`: each becomes a Deployment or a RayService that Kueue queues.
//!
//! | To | Use |
//! |---|---|
//! | run services | [`KaiwoReconciler`], in an operator of `workload-kube` |
//! | read and write the objects | [`api`] |
//! | see what a service becomes | [`handler::for_service`] |
//! | run a service some other way | [`WorkloadHandler`] and [`PodBuilder`] |
//! | serve a kind of your own | those, and [`api::KaiwoWorkload`] |
//!
//! The crate does no I/O and reads no clock.
//!
//! ```
//! use workload_core::reconcile::Reconciler;
//! use workload_kaiwo::KaiwoReconciler;
//!
//! let rights = KaiwoReconciler::new().declare().permissions();
//! assert!(rights.iter().any(|right| right.resource.plural() == "deployments"));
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
mod reconciler;
mod storage;

pub use api::KaiwoService;
pub use cluster::{ClusterContext, GpuFigures, GpuNode, QueueConfig};
pub use error::InvalidSpec;
pub use gpu::GpuShape;
pub use handler::WorkloadHandler;
pub use pod::PodBuilder;
pub use reconciler::{KaiwoReconciler, Snapshot};
