//! Traits and pure logic to run Kubernetes workloads and queue them with Kueue.

pub mod duration;
pub mod kinds;
pub mod manifest;
pub mod names;
pub mod object;
pub mod path;
pub mod resources;
