//! The real Kueue manager on a [`ControlPlane`](crate::ControlPlane), with its own CRDs and webhooks.
//!
//! The first use builds v0.19.2 with Go, from a pinned module, into the per-user cache. The CRDs and
//! webhook rules come from the same module. Unless a test chooses a [`Release`], these variables
//! change that:
//!
//! | Variable | Meaning |
//! |---|---|
//! | `KUEUE_VERSION` | `v0.17.0` or `v0.19.2`. |
//! | `KUEUE_BIN` | A manager that was built elsewhere. |
//! | `KUEUE_SOURCE` | A copy of that manager's source. With both, Go is not needed at all. |
//!
//! To test without Kueue, install its [`stand_in_crds`] and [admit](crate::Namespace::admit) and
//! [evict](crate::Namespace::evict) Workloads yourself.
//!
//! ```no_run
//! use workload_testkit::{
//!     ControlPlane,
//!     kueue::{API_VERSION, Flavor, Kueue, Queue},
//! };
//!
//! # async fn test() -> workload_testkit::Result<()> {
//! let kueue = Kueue::builder().shared(ControlPlane::builder()).await?;
//! let ns = kueue.plane().namespace().await?;
//! let flavor = Flavor::new("small").quota("cpu", "4");
//! Queue::new("main").flavor(flavor).apply(&ns).await?;
//!
//! // Run your operator, and create a job with the label `kueue.x-k8s.io/queue-name: main`.
//!
//! ns.wait_for_list(API_VERSION, "Workload", "", |workloads| {
//!     workloads.iter().any(|w| w["status"]["admission"].is_object())
//! })
//! .await?;
//! # Ok(())
//! # }
//! ```

mod builder;
mod manager;
mod multikueue;
mod names;
mod queue;
mod release;
mod stand_in;
mod wiring;

pub use builder::{Integration, KueueBuilder};
pub use manager::Kueue;
pub use multikueue::{MultiKueue, MultiKueueBuilder};
pub use names::API_VERSION;
pub use queue::{Flavor, Queue};
pub use release::Release;
pub use stand_in::stand_in_crds;
