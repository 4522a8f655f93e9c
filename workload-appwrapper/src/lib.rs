//! AppWrappers: bundles of Kubernetes objects that are queued, run and removed as one unit.

mod access;
mod components;
pub mod migrate;
mod teardown;
mod template;
pub mod v1beta1;
pub mod v1beta2;

pub use components::ComponentKinds;
