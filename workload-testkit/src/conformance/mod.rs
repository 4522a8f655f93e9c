//! A check that your own [`GenericJob`](workload_core::kueue::GenericJob) behaves as the job reconciler needs it to.
//!
//! It takes one sample job, and samples of the statuses that your controller writes. It needs no
//! cluster.
//!
//! ```
//! use serde_json::json;
//! use workload_core::kueue::JobKind;
//! use workload_testkit::conformance::JobConformance;
//!
//! let sample = json!({
//!     "apiVersion": "batch/v1",
//!     "kind": "Job",
//!     "metadata": {"name": "sample"},
//!     "spec": {"template": {"spec": {"containers": [{"name": "main", "image": "app:1"}]}}},
//! });
//! JobConformance::new(JobKind::batch(), sample)
//!     .starting(json!({"active": 1}))
//!     .ready(json!({"active": 1, "ready": 1}))
//!     .succeeded(json!({"conditions": [{"type": "Complete", "status": "True"}]}))
//!     .check()?;
//! # Ok::<(), workload_testkit::conformance::Nonconformance>(())
//! ```

mod admission_check;
mod check;
mod dispatch;
mod elastic;
mod ensure;
mod queueing;
mod round_trip;
mod statuses;
mod stored;

pub use admission_check::CheckConformance;
pub use check::{JobConformance, Nonconformance, Requirement};
use ensure::ensure;
