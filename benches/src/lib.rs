//! Benchmarks of the workload crates.

pub mod timing;
