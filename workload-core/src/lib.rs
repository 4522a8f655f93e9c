//! Traits and pure logic to run Kubernetes workloads and queue them with Kueue.

pub mod admission;
#[cfg(feature = "schema")]
pub mod crd;
pub mod duration;
pub mod kinds;
pub mod kueue;
pub mod manifest;
pub mod names;
pub mod object;
pub mod path;
pub mod reconcile;
pub mod resources;
pub mod session;
