//! Benchmarks of the workload crates.

pub mod jobs;
#[cfg(doctest)]
mod manual;
pub mod operator;
pub mod timing;
pub mod usage;
