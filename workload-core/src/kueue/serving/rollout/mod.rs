//! Making room for a Deployment's rollout in a full queue.

mod reconciler;
mod snapshot;
#[cfg(test)]
mod tests;
mod views;

pub use reconciler::RolloutReconciler;
