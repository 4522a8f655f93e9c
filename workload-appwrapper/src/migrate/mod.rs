//! Rewriting MCAD's [`v1beta1`](crate::v1beta1) AppWrappers as [`v1beta2`](crate::v1beta2) ones, with
//! every loss spelled out.
//!
//! It needs no cluster and goes one way. What changes for one wrapper is in its [`Warning`]s, and
//! what changes for all is in [`GeneralChange::ALL`].
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::migrate::{Options, Warning, migrate};
//! use workload_appwrapper::v1beta1::{AppWrapper, GenericItem};
//!
//! let pod = json!({
//!     "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "main"},
//!     "spec": {"containers": [{"name": "main", "image": "trainer:1"}]},
//! });
//! let old = AppWrapper::new("train", [GenericItem::new(pod)]);
//! let migration = migrate(&old, &Options::new().queue("team-a"))?;
//! assert_eq!(migration.wrapper.expected_pods()?, 1);
//! assert_eq!(migration.warnings, [Warning::UnlimitedRetries]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod components;
mod ignored;
mod metadata;
mod migration;
mod options;
#[cfg(test)]
mod tests;
mod warning;

pub use migration::{Error, Migration, migrate};
pub use options::Options;
pub use warning::{GeneralChange, Warning};
