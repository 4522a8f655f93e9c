//! What well-known kinds mean: which pods an object makes, and what its status says.
//!
//! Sessions, queueing, AppWrapper and MCAD all read this one table. Start at [`KnownKind`].
//!
//! | Project | Kinds |
//! |---|---|
//! | Kubernetes | Pod, Job, Deployment, ReplicaSet, StatefulSet |
//! | Kubeflow | PyTorchJob, TFJob, MPIJob, JAXJob, PaddleJob, XGBoostJob, TrainJob |
//! | KubeRay | RayCluster (also `v1alpha1`), RayJob, RayService |
//! | Others | JobSet, LeaderWorkerSet, AppWrapper |
//!
//! ```
//! use serde_json::json;
//! use workload_core::{kinds::KnownKind, object::Gvk};
//!
//! let job = json!({
//!     "spec": {"parallelism": 3, "completions": 2, "template": {"spec": {}}},
//!     "status": {"conditions": [{"type": "Complete", "status": "True"}]},
//! });
//! let kind = KnownKind::find(&Gvk::new("batch/v1", "Job")).ok_or("unknown kind")?;
//! let pods = kind.pods(&job)?;
//! assert_eq!(pods[0].located.path.to_string(), "spec.template");
//! assert_eq!(pods[0].located.count, 2);
//! assert!(kind.outcome(&job).is_some_and(|outcome| outcome.succeeded));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod assembly;
mod entry;
mod fields;
mod layout;
mod phase;
mod pods;
mod projects;
mod scaling;
mod switch;
mod table;
#[cfg(test)]
mod tests;

pub(crate) use assembly::{Assembly, Draft, Setting};
pub(crate) use entry::TemplateChange;
pub use entry::{KnownKind, Outcome, OwnerRole, Refusal};
pub(crate) use fields::grace_seconds;
pub(crate) use layout::MinCount;
#[doc(hidden)]
pub use layout::{CountFactor, TemplateLayout};
pub use layout::{LayoutError, LocatedTemplate, PodIndexing};
pub use phase::PodPhase;
pub use pods::ExpectedPods;
pub(crate) use projects::batch;
#[doc(hidden)]
pub use scaling::Scaling;
pub(crate) use switch::Switch;
