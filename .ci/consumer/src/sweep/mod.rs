//! A second operator, of the usual kube-rs kind. `queueing` and the lines marked `// glue` are all
//! that was added so that Kueue queues it.

mod controller;
mod queueing; // glue

pub use controller::{Sweep, run};
pub use queueing::operator; // glue
