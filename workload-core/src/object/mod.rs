//! What every Kubernetes object has: a kind, a name, owners and conditions.
//!
//! ```
//! use workload_core::object::{Gvk, ObjectRef};
//!
//! let job = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), "team-a", "train");
//! assert_eq!(job.gvk.group(), "batch");
//! assert_eq!(job.to_string(), "Job team-a/train");
//! ```

mod identity;

pub use identity::{ApiResource, Gvk, ObjectRef};
