//! The application's own tasks, which run while this replica leads.

mod fence;
mod leader_task;
mod supervisor;

pub use leader_task::LeaderTask;
pub(super) use supervisor::lead;
