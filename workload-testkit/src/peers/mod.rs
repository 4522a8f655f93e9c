//! Other projects' real controllers on a [`ControlPlane`](crate::ControlPlane): KubeRay, JobSet,
//! LeaderWorkerSet, Kubeflow's training operator and Go's AppWrapper.
//!
//! The first use of each builds it with Go, from a pinned module, into the per-user cache. Its CRDs
//! and webhook rules come from the same module. It listens on loopback only, and calls nothing but
//! the API server and, in KubeRay's case, a [`RayDashboard`].
//!
//! ```no_run
//! use workload_testkit::{ControlPlane, peers::Controller};
//!
//! # async fn test() -> workload_testkit::Result<()> {
//! let crds = Controller::JobSet.crds().await?;
//! let plane = ControlPlane::builder().crds(crds).start().await?;
//! let _jobset = Controller::JobSet.start(&plane).await?;
//! let ns = plane.namespace().await?;
//!
//! // Create a JobSet.
//!
//! ns.wait_for_list("v1", "Pod", "", |pods| !pods.is_empty()).await?;
//! # Ok(())
//! # }
//! ```

mod controller;
mod peer;
mod ray;
mod webhooks;

pub use controller::Controller;
pub use peer::Peer;
pub use ray::{RayDashboard, RayJobStatus, ServeStatus};
pub(crate) use webhooks::Webhooks;
