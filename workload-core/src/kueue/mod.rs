//! Let [Kueue](https://kueue.sigs.k8s.io) queue, admit and preempt any kind of job.
//!
//! Kueue decides on [`Workload`]s. An *integration* makes a Workload for each job, starts the job
//! when that is admitted, stops it when that is evicted, and reports when it is done. Here that is a
//! [`JobReconciler`], with two [`JobWebhook`]s that see to it that no job starts before its turn.
//! All three take a [`JobKind`]:
//!
//! | Your job is | Its kind is |
//! |---|---|
//! | a type of your own | [`JobKind::new`], once it implements [`GenericJob`] |
//! | any custom resource | [`JobKind::declared`], from a [`JobDescription`] of where its fields are |
//! | a `batch/v1` Job | [`JobKind::batch`] |
//! | a plain pod, or a group of them | not needed: see [`pod`] |
//!
//! ```
//! use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options};
//! use workload_core::reconcile::Reconciler;
//!
//! let options = Options::new();
//! let reconciler = JobReconciler::new(JobKind::batch(), options.clone());
//! let defaulting = JobWebhook::defaulting(JobKind::batch(), options.clone());
//! let validating = JobWebhook::validating(JobKind::batch(), options);
//! assert_eq!(reconciler.declare().name(), "kueue-job");
//! ```
//!
//! Names, labels, hashes and field managers are those of Kueue v0.19, so its own integration for a
//! kind and this one can take over each other's jobs. Run only one of them at a time.

mod api;
mod batch;
pub mod checks;
pub mod composable;
mod configuration;
mod declared;
mod elastic;
mod error;
mod framework;
mod job;
pub mod keys;
mod metadata;
mod multikueue;
mod naming;
mod options;
pub mod pod;
mod podset;
mod scope;
pub mod serving;
mod webhook;

#[doc(inline)]
pub use crate::kinds::Scaling;
pub use api::*;
pub use batch::BatchJob;
pub use composable::outcome::{Completion, StopReason};
pub use configuration::ConfigurationError;
pub use declared::{DeclaredJob, DescriptionError, JobDescription};
pub use error::JobError;
pub use framework::JobReconciler;
pub use job::{GenericJob, JobKind};
pub use naming::WorkloadName;
pub use options::Options;
pub use podset::validation::MOST_POD_SETS;
pub use podset::{PodSet, PodSetInfo, SliceConstraint, TopologyRequest};
pub use webhook::JobWebhook;
