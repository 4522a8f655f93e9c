//! The queue: admitting wrappers to it, choosing from it, and taking them back.

mod ledger;
mod quota;
mod reconciler;
mod round;
mod shortage;
#[cfg(test)]
mod tests;

pub use reconciler::DispatchReconciler;
