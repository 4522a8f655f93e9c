//! Traits and pure logic to run Kubernetes workloads and queue them with Kueue.
//!
//! Nothing here touches the network or reads a clock, and there is no async runtime: `workload-kube`
//! connects it to a cluster, and `workload-testkit` to a local or a simulated one.
//!
//! | To | Start at | In |
//! |---|---|---|
//! | Apply a manifest, wait for it, pick a pod, delete it | [`GenericRuntime`](session::GenericRuntime) | [`session`] |
//! | Have Kueue queue your own kind | [`GenericJob`](kueue::GenericJob), or a [`JobDescription`](kueue::JobDescription) without code | [`kueue`] |
//! | Queue plain pods and pod groups | [`PodIntegration`](kueue::pod::PodIntegration) | [`kueue::pod`] |
//! | Write a reconciler | [`Reconciler`](reconcile::Reconciler) | [`reconcile`] |
//! | Write an admission webhook | [`Webhook`](admission::Webhook) | [`admission`] |
//! | Read YAML as kubectl does | [`read`](manifest::read) | [`manifest`] |
//! | Add up what pods request | [`PodResources`](resources::PodResources) | [`resources`] |
//!
//! The other modules hold the types that those take and return.
//!
//! This works out what Kueue would charge for a Job:
//!
//! ```
//! use workload_core::kueue::{GenericJob, JobKind};
//! use workload_core::manifest;
//!
//! let objects = manifest::parse("job.yaml", "
//! apiVersion: batch/v1
//! kind: Job
//! metadata: {name: train}
//! spec:
//!   parallelism: 4
//!   template:
//!     spec:
//!       containers: [{name: main, resources: {requests: {cpu: 0.5}}}]
//! ")?;
//! let sets = JobKind::batch().decode(&objects[0])?.pod_sets()?;
//! let total = sets[0].requests_per_pod()?.checked_mul(sets[0].count.into())?;
//! assert_eq!(total.amount("cpu").to_string(), "2");
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Features
//!
//! | Feature | Adds |
//! |---|---|
//! | `mock` | mockall mocks of the session traits |
//! | `schema` | The module `crd`, which generates CRDs through schemars |
//!
//! Your application chooses the Kubernetes version, with a feature of `k8s-openapi` such as `v1_33`.

pub mod admission;
#[cfg(feature = "schema")]
pub mod crd;
#[doc(hidden)]
pub mod duration;
pub mod kinds;
pub mod kueue;
pub mod manifest;
pub mod names;
pub mod object;
pub mod path;
pub mod reconcile;
pub mod resources;
pub mod session;
