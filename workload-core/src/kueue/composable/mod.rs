//! A job as the [`JobReconciler`](super::JobReconciler) drives it.
//!
//! A [`GenericJob`](super::GenericJob) is one object that can be suspended. A pod group is several
//! that cannot, so as a [`ComposableJob`] it plans its own starting and stopping. The reconciler does
//! the rest: priority, eviction, quota and completion.

mod cached;
pub(super) mod catalog;
mod context;
mod integration;
mod job;
pub(super) mod outcome;
mod workloads;
pub(super) mod writes;

pub(super) use cached::State;
pub use cached::{CachedWorkload, SeenWorkload};
pub use context::JobContext;
pub use integration::{Integration, Loaded};
pub use job::{ComposableJob, Matching, Start, Stop};
pub(super) use workloads::Named;
pub use workloads::Workloads;
