//! Queue plain pods, alone or in groups that are admitted together.
//!
//! A pod cannot be suspended. The [`PodWebhook`] creates it behind a scheduling gate, and the
//! reconciler starts it by removing the gate and stops it by deleting it. Replacements come from
//! whoever made the pods.
//!
//! ```
//! use k8s_openapi::api::core::v1::Pod;
//! use workload_core::kueue::pod::{PodGroup, PodIntegration, PodWebhook, keys};
//! use workload_core::kueue::{JobReconciler, Options};
//! use workload_core::object::MetaExt;
//!
//! // What an operator runs in place of Kueue's own pod integration.
//! let reconciler = JobReconciler::new(PodIntegration::new(), Options::new());
//! let defaulting = PodWebhook::defaulting(Options::new());
//! let validating = PodWebhook::validating(Options::new());
//!
//! // What a creator of pods does to have them admitted together.
//! let mut pods = vec![Pod::default(); 3];
//! PodGroup::new("train", "team-a").stamp(pods.iter_mut().map(|pod| &mut pod.metadata))?;
//! assert_eq!(pods[0].metadata.annotation(keys::GROUP_TOTAL_COUNT), Some("3"));
//! # Ok::<(), workload_core::kueue::pod::StampError>(())
//! ```
//!
//! Labels, gates, [role hashes](role_hash) and Workloads are those of Kueue v0.19, so either
//! integration can take over the other's pods at any time. Run only one of them at a time.

mod integration;
mod job;
pub mod keys;
mod role;
mod stamp;
mod text;
mod view;
mod webhook;

pub use integration::PodIntegration;
pub use job::PodJob;
pub(super) use role::hash_of_text;
pub use role::role_hash;
pub use stamp::{PodGroup, StampError};
pub use view::ManagedPod;
pub use webhook::{PodWebhook, has_queued_owner};
