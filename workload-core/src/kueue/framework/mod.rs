//! The reconciler that every integration shares.

mod deletion;
mod dispatch;
mod lifecycle;
mod matching;
mod pass;
mod reconciler;
mod report;
mod slices;
mod snapshot;

pub use reconciler::JobReconciler;
