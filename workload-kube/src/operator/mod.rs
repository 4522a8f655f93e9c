//! Runs reconcilers and webhooks on a cluster.
//!
//! An [`Operator`] keeps one indexed cache for all of them, runs their passes with bounded
//! concurrency and back-off, and records their Events. Leader election, the webhook server, health
//! endpoints and metrics are each optional. [`Operator::manifests`] gives the objects that install it, and
//! a [`LeaderTask`] runs a controller of your own beside its reconcilers.
//!
//! ```no_run
//! use workload_core::reconcile::Reconciler;
//! use workload_kube::operator::{LeaderElection, Operator};
//!
//! async fn run(reconciler: impl Reconciler) -> Result<(), Box<dyn std::error::Error>> {
//!     let client = kube::Client::try_default().await?;
//!     let interrupted = async { drop(tokio::signal::ctrl_c().await) };
//!     Operator::new()
//!         .reconciler(reconciler)
//!         .leader_election(LeaderElection::new("my-system", "my-operator"))
//!         .run(client, interrupted)
//!         .await?;
//!     Ok(())
//! }
//! ```

mod awaited;
mod builder;
mod cluster;
mod election;
mod error;
mod events;
mod health;
mod hook;
mod inboxes;
mod jobs;
mod kueue;
mod manifests;
mod metrics;
mod preflight;
mod queue;
mod rbac;
mod run;
mod schema;
#[cfg(feature = "server")]
mod server;
mod shared;
mod task;
mod waiting;
mod watch;
mod workers;

pub use builder::Operator;
pub use election::LeaderElection;
pub use error::OperatorError;
pub use health::Health;
pub use kueue::served_kueue_version;
pub use manifests::{Installation, Part};
pub use task::LeaderTask;
