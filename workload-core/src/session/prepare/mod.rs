//! From a manifest or a pod spec to the object that is applied.

mod inject;
mod metadata;
mod node;
mod pod_spec;
mod sidecar;
mod template;

pub use inject::Inject;
pub(super) use inject::{Slot, slots};
pub(super) use metadata::{Stamp, identify};
pub(super) use node::{Node, items, text, to_json};
pub use pod_spec::DEFAULT_TARGET_CONTAINER;
pub(super) use pod_spec::{Treatment, prepare_pod, target_container};
pub use template::TemplateVars;
