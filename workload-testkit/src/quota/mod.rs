//! The quota audit: the pods that exist, against what Kueue charges for them.
//!
//! It reads the objects' JSON and shares no logic with the integrations that it judges. Every
//! [`Simulation`](crate::simulation::Simulation) and every [`ControlPlane`](crate::ControlPlane)
//! runs one. To audit objects from elsewhere, give them to a [`QuotaAudit`].

mod amounts;
mod audit;
mod breach;
mod changes;
mod ledger;
mod quiet;
mod records;

pub use audit::QuotaAudit;
pub use breach::{Breach, Rule};
