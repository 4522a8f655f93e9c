//! Jobs made of several objects, as a pod group is.
//!
//! A [`GenericJob`](super::GenericJob) is one object that can be suspended. Anything else needs an
//! [`Integration`] that loads it as a [`ComposableJob`], which plans its own starting and stopping.
//! The [`JobReconciler`](super::JobReconciler) does the rest: priority, eviction, quota and
//! completion.

pub(super) mod catalog;
mod context;
mod integration;
mod job;
pub(super) mod outcome;
mod workloads;
pub(super) mod writes;

pub use context::JobContext;
pub use integration::{Integration, Loaded};
pub use job::{ComposableJob, Matching, Start, Stop};
pub use workloads::{SeenWorkload, Workloads};
