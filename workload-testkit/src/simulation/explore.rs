use std::collections::BTreeMap;
use std::env::{self, VarError};
use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};
use std::thread;

use serde_json::Value;

use super::failure::SEED_VARIABLE;
use super::{Cause, Check, Cluster, Failure, Fault, Simulation, engine};

const SCHEDULES_VARIABLE: &str = "WORKLOAD_SIMULATION_SCHEDULES";

/// What an exploration that found nothing wrong has covered.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Report {
    /// How many schedules ran, not counting the one without faults.
    pub schedules: u64,
    /// How many changes to objects they made in all.
    pub changes: usize,
    /// How often each fault was injected.
    pub faults: BTreeMap<Fault, usize>,
}

impl Simulation {
    /// Runs the scenario without faults, and returns the cluster as it came to rest.
    ///
    /// Caches are then always fresh, and an actor has a turn only when the operator and the actors
    /// added before it have nothing to do.
    ///
    /// # Errors
    ///
    /// If an invariant or a check fails.
    pub fn run(&self) -> Result<Cluster, Failure> {
        Ok(engine::run(self, None, None)?.cluster)
    }

    /// Runs the schedule with this seed, and returns the cluster as it came to rest. The same
    /// scenario and seed always give the same run.
    ///
    /// # Errors
    ///
    /// If an invariant or a check fails, in that schedule or in the run without faults.
    pub fn replay(&self, seed: u64) -> Result<Cluster, Failure> {
        Ok(engine::run(self, Some(seed), self.oracle()?.as_ref())?.cluster)
    }

    /// Runs the scenario without faults, and then in the schedules with the seeds `0..schedules`,
    /// on all cores.
    ///
    /// The environment variable `WORKLOAD_SIMULATION_SCHEDULES` overrides the number, and
    /// `WORKLOAD_SIMULATION_SEED` picks a single schedule.
    ///
    /// # Errors
    ///
    /// The failure with the lowest seed, if there is one.
    pub fn explore(&self, schedules: u64) -> Result<Report, Failure> {
        match setting(SEED_VARIABLE)? {
            Some(seed) => self.explore_seeds(seed..seed.saturating_add(1)),
            None => self.explore_seeds(0..setting(SCHEDULES_VARIABLE)?.unwrap_or(schedules)),
        }
    }

    /// Like [`explore`](Self::explore), for these seeds whatever the environment says.
    ///
    /// # Errors
    ///
    /// The failure with the lowest seed, if there is one.
    pub fn explore_seeds(&self, seeds: Range<u64>) -> Result<Report, Failure> {
        let expected = self.oracle()?;
        let next = AtomicU64::new(seeds.start);
        let outcome = Mutex::new(Ok(Report::default()));
        // Seeds are taken in order and always finished, so the lowest that fails is never missed.
        let work = || {
            let take = |seed: u64| (seed < seeds.end).then(|| seed + 1);
            while let Ok(seed) = next.fetch_update(Ordering::Relaxed, Ordering::Relaxed, take) {
                let run = engine::run(self, Some(seed), expected.as_ref());
                let mut outcome = outcome.lock().unwrap_or_else(PoisonError::into_inner);
                match (run, &mut *outcome) {
                    (Ok(run), Ok(report)) => report.add(&run),
                    (Ok(_), Err(_)) => return,
                    (Err(_), Err(Failure { seed: first, .. })) if *first < Some(seed) => return,
                    (Err(failure), outcome) => return *outcome = Err(failure),
                }
            }
        };
        thread::scope(|scope| {
            for _ in 1..thread::available_parallelism().map_or(1, usize::from) {
                scope.spawn(work);
            }
            work();
        });
        outcome.into_inner().unwrap_or_else(PoisonError::into_inner)
    }

    fn oracle(&self) -> Result<Option<Value>, Failure> {
        let cluster = self.run()?;
        let compared = !self.skipped.contains(&Check::SameEndState);
        Ok(compared.then(|| (self.end_state)(&cluster)))
    }
}

impl Report {
    fn add(&mut self, run: &engine::World) {
        self.schedules += 1;
        self.changes += run.cluster.history().len();
        for fault in &run.dice.injected {
            *self.faults.entry(*fault).or_default() += 1;
        }
    }
}

fn setting(variable: &str) -> Result<Option<u64>, Failure> {
    let number = match env::var(variable) {
        Err(VarError::NotPresent) => return Ok(None),
        text => text.ok().and_then(|text| text.parse().ok()),
    };
    number.map(Some).ok_or_else(|| Failure {
        seed: None,
        cause: Cause::Setup(format!("{variable} must be a whole number")),
        trace: String::new(),
    })
}
