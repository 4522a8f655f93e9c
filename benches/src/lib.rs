//! Benchmarks of the workload crates.
