//! Handlers: what turns one workload into one child, and reads that child's status.
//!
//! [`for_service`] chooses between [`DeploymentHandler`] and [`RayServiceHandler`]. To add a handler
//! of your own, implement [`WorkloadHandler`] and hand it to
//! [`KaiwoReconciler::with_handlers`](crate::KaiwoReconciler::with_handlers).
//!
//! ```
//! use std::sync::Arc;
//!
//! use serde_json::{Value, json};
//! use workload_core::object::ApiResource;
//! use workload_core::reconcile::{Observed, Reader, async_trait};
//! use workload_kaiwo::api::{KaiwoConfigSpec, KaiwoWorkload, WorkloadStatus};
//! use workload_kaiwo::handler::{self, Child, Observation, ObserveError};
//! use workload_kaiwo::*;
//!
//! const SERVERS: ApiResource = ApiResource::from_static("example.com/v1", "Server", "servers");
//!
//! /// Runs a service as a Server, a kind for which Kueue keeps one Workload.
//! struct ServerHandler(Arc<KaiwoService>);
//!
//! #[async_trait]
//! impl WorkloadHandler for ServerHandler {
//!     fn workload(&self) -> &dyn KaiwoWorkload {
//!         &*self.0
//!     }
//!
//!     fn child_resource(&self) -> ApiResource {
//!         SERVERS
//!     }
//!
//!     fn build_desired(&self, config: &KaiwoConfigSpec, cluster: &ClusterContext) -> Result<Value, InvalidSpec> {
//!         let pods = PodBuilder::new(self.workload(), config, cluster)?;
//!         let template = pods.build(&json!({"spec": {"containers": [{"name": "server"}]}}), "spec")?;
//!         let mut server = self.initialized_object();
//!         server["metadata"]["labels"] = json!(pods.child_labels());
//!         server["spec"] = json!({"replicas": pods.shape().replicas, "template": template});
//!         Ok(server)
//!     }
//!
//!     async fn observe_status(
//!         &self,
//!         _cluster: &Reader<'_>,
//!         server: &Observed<Child>,
//!         _previous: &WorkloadStatus,
//!     ) -> Result<Observation, ObserveError> {
//!         let is_ready = server.condition("Ready", "True").is_some();
//!         Ok(Observation::new(if is_ready { WorkloadStatus::Running } else { WorkloadStatus::Starting }))
//!     }
//! }
//!
//! let reconciler = KaiwoReconciler::with_handlers(|service: Arc<KaiwoService>| {
//!     if service.spec.common.image.starts_with("example.com/") {
//!         Box::new(ServerHandler(service))
//!     } else {
//!         handler::for_service(service)
//!     }
//! })
//! .owning(SERVERS);
//! ```

pub(crate) mod admission;
mod child;
mod choice;
mod contract;
pub(crate) mod deployment;
#[cfg(feature = "mock")]
mod mock;
mod objects;
mod observation;
pub(crate) mod ray;

pub use child::Child;
pub use choice::for_service;
pub use contract::{Mutation, WorkloadHandler};
pub use deployment::DeploymentHandler;
#[cfg(feature = "mock")]
pub use mock::MockWorkloadHandler;
pub use observation::{Observation, ObserveError};
pub use ray::RayServiceHandler;
