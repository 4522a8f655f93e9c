//! Benchmarks of the workload crates.

pub mod jobs;
pub mod operator;
pub mod timing;
