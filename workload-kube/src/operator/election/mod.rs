//! Leader election on a Lease.

mod campaign;
mod decision;
mod settings;

pub(super) use campaign::campaign;
pub use settings::LeaderElection;
