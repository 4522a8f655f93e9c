use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::quota::QuotaAudit;
use crate::simulation::client::Admission;
use crate::simulation::clock::START;
use crate::simulation::faults::Dice;
use crate::simulation::server::Server;
use crate::simulation::{Check, Cluster, Simulation};

/// What the operator's passes share with the engine.
pub(in crate::simulation) struct World {
    pub(in crate::simulation) cluster: Cluster,
    pub(in crate::simulation) dice: Dice,
    /// Set by a crash, until the engine has dropped the operator.
    pub(super) crashed: bool,
    /// Set during the final restart, when no write is expected.
    pub(super) settled: bool,
}

impl World {
    pub(super) fn new(simulation: &Simulation, seed: Option<u64>) -> Self {
        Self {
            cluster: Cluster {
                server: Server::new(START, simulation.discovery.clone()),
                rules: simulation.rules.clone(),
                admission: Admission::default(),
                audit: (!simulation.skipped.contains(&Check::QuotaAudit)).then(QuotaAudit::new),
                seed,
                events: Vec::new(),
                notes: Vec::new(),
                author: "setup".into(),
                wake_at: None,
                violation: None,
            },
            dice: Dice::new(seed, &simulation.faults, simulation.longest_delay),
            crashed: false,
            settled: false,
        }
    }
}

#[derive(Clone)]
pub(super) struct Shared(pub(super) Arc<Mutex<World>>);

impl Shared {
    pub(super) fn lock(&self) -> MutexGuard<'_, World> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
