//! The reconciler that creates, watches, retries and removes a wrapper's objects.

mod census;
mod creation;
mod health;
mod phases;
mod placement;
mod progress;
mod reconciler;
mod recording;
mod removal;
mod snapshot;
#[cfg(test)]
mod tests;
mod views;

pub use reconciler::LifecycleReconciler;
pub(super) use views::CachedWrapper;
