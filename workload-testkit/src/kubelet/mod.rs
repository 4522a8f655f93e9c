//! Simulated nodes: the objects that the scheduler sees, and the kubelets that report on pods.

mod agent;
mod logs;
mod node;
mod rules;
mod status;

pub(crate) use agent::Agent;
pub use node::Node;
pub use rules::{Behavior, Kubelets, Pods, Termination};
