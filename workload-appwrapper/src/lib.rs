//! AppWrappers: bundles of Kubernetes objects that are queued, run and removed as one unit.
//!
//! | Module | Has |
//! |---|---|
//! | [`v1beta2`] | The current API, which Kueue queues: types, a builder, reconcilers and webhooks. |
//! | [`v1beta1`] | MCAD's API, which has a queue of its own: types, reconcilers and a webhook. |
//! | [`migrate`] | The way from v1beta1 to v1beta2, with every loss spelled out. |
//!
//! The two generations share the name of their CRD, so a cluster holds only one.
//!
//! Nothing here does I/O or reads a clock. `kube::Api` takes the types as they are, and the
//! `Operator` of `workload-kube` runs the reconcilers and webhooks. The feature `schema` adds a
//! generated CustomResourceDefinition, `crd()`, to each kind.
//!
//! # Example
//!
//! Four workers and their Service, to be admitted together:
//!
//! ```
//! use serde_json::json;
//! use workload_appwrapper::v1beta2::{AppWrapper, keys};
//! use workload_core::kueue::GenericJob;
//!
//! let job = json!({
//!     "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "train"},
//!     "spec": {"parallelism": 4, "template": {"spec": {
//!         "restartPolicy": "Never",
//!         "containers": [{"name": "main", "image": "trainer:1"}],
//!     }}},
//! });
//! let service = json!({
//!     "apiVersion": "v1", "kind": "Service", "metadata": {"name": "train"},
//!     "spec": {"clusterIP": "None", "selector": {keys::OWNER_LABEL: "train"}},
//! });
//! let wrapper = AppWrapper::builder("train")
//!     .queue("team-a")
//!     .annotation(keys::RETRY_LIMIT, "5")
//!     .component(&job)
//!     .component(&service)
//!     .build()?;
//!
//! // What Kueue is asked for.
//! let pod_sets = wrapper.pod_sets()?;
//! assert_eq!((pod_sets[0].name.as_str(), pod_sets[0].count), ("train-0", 4));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod access;
mod api;
mod cluster;
mod components;
mod expiry;
#[cfg(test)]
mod fixtures;
mod kinds;
mod lineage;
pub mod migrate;
mod teardown;
mod template;
pub mod v1beta1;
pub mod v1beta2;

pub use kinds::ComponentKinds;
