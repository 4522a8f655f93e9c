//! `workload.codeflare.dev/v1beta2`: AppWrappers that Kueue admits as one unit.
//!
//! Make one with [`AppWrapper::builder`]. An operator runs them with these parts:
//!
//! - [`LifecycleReconciler`] creates their objects, judges their health, retries and removes them;
//! - [`AppWrapperWebhook`] keeps users from wrapping what they could not create themselves;
//! - [`WorkloadReconciler`] queues them, where Kueue's own AppWrapper integration is off;
//! - [`ChildWorkloadReconciler`] admits wrapped jobs, where Kueue does not know AppWrappers at all.
//!
//! An object of any kind can be wrapped. Declare its pods unless they
//! [are inferred](Component::infer_pod_sets):
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::v1beta2::{AppWrapper, PodSet};
//!
//! let render = json!({
//!     "apiVersion": "example.com/v1", "kind": "Render", "metadata": {"name": "film"},
//!     "spec": {"workers": 8, "worker": {"spec": {
//!         "containers": [{"name": "main", "image": "renderer:1"}],
//!     }}},
//! });
//! let workers = PodSet::new("template.spec.worker", 8);
//! let wrapper = AppWrapper::builder("film").component_with_pod_sets(&render, [workers]).build()?;
//! assert_eq!(wrapper.expected_pods()?, 8);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod children;
mod component;
mod config;
#[cfg(test)]
mod fixtures;
pub(crate) mod inference;
pub mod keys;
mod lifecycle;
mod node_health;
pub(crate) mod paths;
mod pod_sets;
mod pod_template;
mod queueing;
mod settings;
mod status;
#[cfg(test)]
mod tests;
pub(crate) mod validation;
mod webhook;
mod wrapper;

pub use builder::Builder;
pub use children::ChildWorkloadReconciler;
pub use component::{Component, PodSet, PodSetInfo};
pub use config::{Config, ConfigError};
pub use lifecycle::LifecycleReconciler;
pub use node_health::NodeHealth;
pub use queueing::WorkloadReconciler;
pub use settings::FaultTolerance;
pub use status::{AppWrapperStatus, ComponentStatus, ConditionType, Phase};
pub use validation::InvalidAppWrapper;
pub use webhook::AppWrapperWebhook;
pub use wrapper::{AppWrapper, AppWrapperSpec};
