//! The Workloads of StatefulSets and LeaderWorkerSets, and the marks that tie pods to them.

mod group;
mod pod_sets;
mod reconciler;
mod snapshot;
#[cfg(test)]
mod tests;
mod views;

pub use reconciler::ServingGroupReconciler;
