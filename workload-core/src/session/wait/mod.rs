//! The pure half of waiting: a judge of what a client sees.

mod cause;
mod judge;
mod one_pod;
mod pod_set;
mod protocol;
mod report;
mod workload;

pub use judge::{OnProgress, Wait};
pub(super) use one_pod::check_live;
pub(super) use pod_set::Goal;
pub use protocol::{Next, Observation};
pub use report::Stall;
