//! Pod sets, and what an admission adds to them.

pub(super) mod computed;
pub(super) mod equivalence;
mod go;
mod info;
mod pod_set;
#[cfg(feature = "schema")]
mod schema;
mod template;
#[cfg(test)]
mod tests;
pub(super) mod topology;
pub(super) mod validation;

pub(super) use go::{is_set, parse_bool};
pub use info::PodSetInfo;
pub use pod_set::PodSet;
pub use topology::{SliceConstraint, TopologyRequest};
