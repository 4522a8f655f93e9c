//! Exact amounts of compute resources, and what a pod needs of them.
//!
//! A [`Quantity`] is one amount, a [`ResourceList`] holds one amount per resource, and
//! [`PodResources`] works out what a pod requests in all, as the scheduler and Kueue do.
//!
//! ```
//! use serde_json::json;
//! use workload_core::resources::{PodResources, Quantity};
//!
//! let memory: Quantity = "1.5Gi".parse()?;
//! assert_eq!(memory.to_string(), "1536Mi");
//!
//! let pod = PodResources::from_spec(&json!({
//!     "initContainers": [{"restartPolicy": "Always", "resources": {"requests": {"cpu": "250m"}}}],
//!     "containers": [{"resources": {"limits": {"cpu": 2}}}],
//! }))?;
//! let four_pods = pod.requests()?.checked_mul(4)?;
//! assert_eq!(four_pods.amount("cpu").to_string(), "9");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod list;
mod pod;
mod quantity;

pub use list::{OverflowError, ResourceList};
pub use pod::{PodRequests, PodResources, RequestsError};
pub use quantity::{ParseQuantityError, Quantity};
