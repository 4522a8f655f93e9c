//! `workload.codeflare.dev/v1beta1`: MCAD's AppWrappers, which are queued without Kueue.
//!
//! Besides the types, this is MCAD for one cluster, in four parts that run together:
//!
//! - [`CapacityReconciler`] writes what the nodes offer into a [`ClusterInfo`];
//! - [`DispatchReconciler`] chooses wrappers by priority, within that capacity and the quotas;
//! - [`LifecycleReconciler`] creates their objects, counts their pods, and deletes after a failure;
//! - [`AppWrapperWebhook`] keeps users from wrapping what they could not create themselves.
//!
//! This version and [`v1beta2`](crate::v1beta2) share the name of their CRD, so a cluster holds only
//! one of them. [`migrate`](crate::migrate) leads from this one to that.
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::v1beta1::{AppWrapper, GenericItem};
//!
//! let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"}});
//! let each = serde_json::from_value(json!({"cpu": "500m"}))?;
//! let mut wrapper = AppWrapper::new("train", [GenericItem::new(job).requesting(4, each)]);
//! wrapper.spec.priority = 5;
//! assert_eq!(wrapper.spec.total_requests()?.amount("cpu").to_string(), "2");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod api;
mod capacity;
mod demand;
mod dispatch;
pub(crate) mod items;
pub mod keys;
mod lifecycle;
mod pods;
mod scope;
mod webhook;
mod wrapper;

pub use api::{
    AppWrapper, AppWrapperList, AppWrapperResources, AppWrapperService, AppWrapperSpec,
    AppWrapperStatus, ClusterInfo, ClusterInfoList, ClusterInfoSpec, ClusterInfoStatus,
    CustomPodResource, DispatchDurationSpec, GenericItem, QueuedReason, RequeuingSpec,
    SchedulingSpec, State, Step, Transition,
};
pub use capacity::CapacityReconciler;
pub use dispatch::DispatchReconciler;
pub use lifecycle::LifecycleReconciler;
pub use webhook::AppWrapperWebhook;
