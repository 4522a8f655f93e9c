//! A dispatched wrapper's objects: creating, watching and deleting them.

mod creation;
mod failure;
mod hand_over;
mod health;
mod objects;
mod reconciler;
mod removal;
#[cfg(test)]
mod tests;

pub use reconciler::LifecycleReconciler;
