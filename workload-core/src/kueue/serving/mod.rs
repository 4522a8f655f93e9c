//! Queue a Deployment, a StatefulSet or a LeaderWorkerSet.
//!
//! None of them can be suspended, so their pods are marked for the [pod integration](super::pod),
//! which has to run too. Each pod of a Deployment is queued alone. A StatefulSet is one group, and so
//! is each replica of a LeaderWorkerSet.
//!
//! ```
//! use workload_core::kueue::Options;
//! use workload_core::kueue::serving::{ServingGroupReconciler, ServingKind, ServingWebhook};
//!
//! let defaulting = ServingWebhook::defaulting(ServingKind::StatefulSet, Options::new());
//! let validating = ServingWebhook::validating(ServingKind::StatefulSet, Options::new());
//! let reconciler = ServingGroupReconciler::stateful_sets(Options::new());
//! ```

mod groups;
mod kind;
mod rollout;
mod webhook;
mod written;

pub use groups::ServingGroupReconciler;
pub use kind::ServingKind;
pub use rollout::RolloutReconciler;
pub use webhook::ServingWebhook;
