//! Queue a Deployment or a StatefulSet.
//!
//! Neither can be suspended, so their pods are marked for the [pod integration](super::pod), which
//! has to run too. Each pod of a Deployment is queued alone, and a StatefulSet as one group.
//!
//! ```
//! use workload_core::kueue::Options;
//! use workload_core::kueue::serving::{ServingKind, ServingWebhook, StatefulSetReconciler};
//!
//! let defaulting = ServingWebhook::defaulting(ServingKind::StatefulSet, Options::new());
//! let validating = ServingWebhook::validating(ServingKind::StatefulSet, Options::new());
//! // A Deployment needs only the webhooks.
//! let reconciler = StatefulSetReconciler::new(Options::new());
//! ```

mod kind;
mod reconciler;
mod snapshot;
mod views;
mod webhook;

pub use kind::ServingKind;
pub use reconciler::StatefulSetReconciler;
pub use webhook::ServingWebhook;
