//! AppWrappers: bundles of Kubernetes objects that are queued, run and removed as one unit.

#[allow(dead_code, reason = "the reconcilers and webhooks are next")]
mod access;
#[allow(dead_code, reason = "the reconcilers and webhooks are next")]
mod components;
#[allow(dead_code, reason = "the reconcilers and webhooks are next")]
mod teardown;
#[allow(dead_code, reason = "the reconcilers and webhooks are next")]
mod template;
#[allow(dead_code, reason = "the reconcilers and webhooks are next")]
pub mod v1beta2;

pub use components::ComponentKinds;
