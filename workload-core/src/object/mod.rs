//! What every Kubernetes object has: a kind, a name, owners and conditions.
//!
//! ```
//! use workload_core::object::{Gvk, ObjectRef};
//!
//! let job = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), "team-a", "train");
//! assert_eq!(job.gvk.group(), "batch");
//! assert_eq!(job.to_string(), "Job team-a/train");
//! ```

mod conditions;
mod identity;
mod metadata;
mod patch;
mod resource;
mod text;

#[doc(hidden)]
pub use conditions::whole_seconds;
pub use conditions::{Condition, ConditionStatus, Conditions};
pub use identity::{ApiResource, Gvk, ObjectRef};
pub use metadata::{MetaExt, MetadataOnly, lean_metadata, null_as_default};
pub(crate) use patch::carry_over;
pub use patch::{Lossless, merge_patch};
pub(crate) use text::{with_write_times_only, without_managed_fields};
