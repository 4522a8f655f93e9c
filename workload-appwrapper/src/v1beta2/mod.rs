//! `workload.codeflare.dev/v1beta2`: AppWrappers that Kueue admits as one unit.
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::v1beta2::AppWrapper;
//!
//! let job = json!({
//!     "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"},
//!     "spec": {"parallelism": 4, "template": {"spec": {
//!         "restartPolicy": "Never",
//!         "containers": [{"name": "main", "image": "trainer:1"}],
//!     }}},
//! });
//! let wrapper = AppWrapper::builder("train").queue("team-a").component(&job).build()?;
//! assert_eq!(wrapper.expected_pods()?, 4);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod builder;
mod children;
mod config;
#[cfg(test)]
mod fixtures;
pub mod keys;
mod lifecycle;
mod node_health;
pub(crate) mod pod_sets;
mod pod_template;
mod queueing;
mod settings;
mod status;
#[cfg(test)]
mod tests;
mod types;
pub(crate) mod validation;
mod webhook;

pub use builder::Builder;
pub use children::ChildWorkloadReconciler;
pub use config::{Config, ConfigError};
pub use lifecycle::LifecycleReconciler;
pub use node_health::NodeHealth;
pub use queueing::WorkloadReconciler;
pub use settings::FaultTolerance;
pub use status::{AppWrapperStatus, ComponentStatus, ConditionType, Phase};
pub use types::{AppWrapper, AppWrapperSpec, Component, PodSet, PodSetInfo};
pub use validation::InvalidAppWrapper;
pub use webhook::AppWrapperWebhook;
