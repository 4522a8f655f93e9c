use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex};

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::operator::{self, Operator};
use super::world::{Shared, World};
use crate::simulation::actors::GarbageCollector;
use crate::simulation::clock::{START, later};
use crate::simulation::{Actor, Cause, Check, Cluster, Failure, Simulation, oracle};

struct Player {
    actor: Box<dyn Actor>,
    name: Arc<str>,
    weight: u32,
    /// When its next turn is due.
    due: Option<Timestamp>,
}

enum Move {
    Operator(operator::Move),
    Actor(usize),
}

struct Engine<'a> {
    simulation: &'a Simulation,
    world: Shared,
    operator: Operator,
    players: Vec<Player>,
    now: Timestamp,
    /// How many changes the actors have been told of.
    announced: usize,
    last_change: Timestamp,
    steps: usize,
}

/// Runs one schedule, or the one without faults, and compares its end with `expected`.
pub(in crate::simulation) fn run(
    simulation: &Simulation,
    seed: Option<u64>,
    expected: Option<&Value>,
) -> Result<World, Failure> {
    let shared = Shared(Arc::new(Mutex::new(World::new(simulation, seed))));
    let play = || Engine::new(simulation, shared.clone())?.play(expected);
    let result = catch_unwind(AssertUnwindSafe(play)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
        Err(Cause::Panic(text.unwrap_or("(no message)").to_owned()))
    });
    let world = std::mem::replace(&mut *shared.lock(), World::new(simulation, None));
    match result {
        Ok(()) => Ok(world),
        Err(cause) => Err(Failure {
            seed,
            cause,
            trace: world.cluster.trace().to_string(),
        }),
    }
}

impl<'a> Engine<'a> {
    fn new(simulation: &'a Simulation, shared: Shared) -> Result<Self, Cause> {
        let mut world = shared.lock();
        let Cluster { server, author, .. } = &mut world.cluster;
        for object in &simulation.objects {
            server
                .create(author, object.clone(), &mut |_, _, _, _, _| Ok(()))
                .map_err(|error| Cause::Setup(format!("an initial object is refused: {error}")))?;
        }
        world.cluster.audit_from(0);
        let collector: Box<dyn Actor> = Box::new(GarbageCollector);
        let actors = simulation.actors.iter().map(|make| make());
        let players = [collector].into_iter().chain(actors).map(|actor| Player {
            name: actor.name().into(),
            actor,
            weight: world.dice.weight(),
            due: Some(START),
        });
        let players = players.collect();
        let operator = Operator::start(simulation, &mut world, START)?;
        drop(world);
        Ok(Self {
            simulation,
            world: shared,
            operator,
            players,
            now: START,
            announced: 0,
            last_change: START,
            steps: 0,
        })
    }

    fn play(mut self, expected: Option<&Value>) -> Result<(), Cause> {
        loop {
            self.exhaust_moves()?;
            let Some(time) = self.next_time() else { break };
            self.now = time;
            self.world.lock().cluster.server.now = time;
        }
        for Player { actor, .. } in &self.players {
            if let Some(awaited) = actor.waiting_for() {
                let name = actor.name().to_owned();
                let problem = format!("still waits for: {awaited}");
                return Err(Cause::Actor { name, problem });
            }
        }
        if !self.simulation.skipped.contains(&Check::NoWriteWhenSettled) {
            let mut world = self.world.lock();
            world.dice.stop_faults();
            world.settled = true;
            world
                .cluster
                .note("all is at rest; the operator restarts".into());
            self.operator = Operator::start(self.simulation, &mut world, self.now)?;
            drop(world);
            self.exhaust_moves()?;
        }
        check_end(self.simulation, &self.world.lock().cluster, expected)
    }

    /// Makes moves until there is none left at this instant.
    fn exhaust_moves(&mut self) -> Result<(), Cause> {
        let mut moves = Vec::new();
        loop {
            self.operator.offer(self.now, |offered, weight| {
                moves.push((Move::Operator(offered), weight));
            });
            for (position, player) in self.players.iter().enumerate() {
                if player.due.is_some_and(|due| due <= self.now) {
                    moves.push((Move::Actor(position), player.weight));
                }
            }
            // Otherwise bad luck could push a retry past the end, and pass for a cluster at rest.
            let lull_from = later(self.last_change, self.simulation.quiet_period / 2);
            self.world.lock().dice.lull = lull_from <= self.now;
            let chosen = self.world.lock().dice.pick(&mut moves);
            match chosen {
                Some(Move::Operator(chosen)) => self.operator.make(chosen, &self.world),
                Some(Move::Actor(position)) => self.give_turn(position),
                None => return Ok(()),
            }
            self.take_stock()?;
        }
    }

    fn give_turn(&mut self, position: usize) {
        let Some(player) = self.players.get_mut(position) else {
            return;
        };
        let cluster = &mut self.world.lock().cluster;
        cluster.author = player.name.clone();
        if let Err(error) = player.actor.act(cluster) {
            let (name, problem) = (player.name.to_string(), format!("failed: {error}"));
            cluster.violate(Cause::Actor { name, problem });
        }
        player.due = cluster.wake_at.take();
    }

    /// Passes on what the last move changed, and carries out a crash.
    fn take_stock(&mut self) -> Result<(), Cause> {
        let mut world = self.world.lock();
        if let Some(cause) = world.cluster.violation.take() {
            return Err(cause);
        }
        self.steps += 1;
        if self.steps > self.simulation.most_steps {
            return Err(Cause::Restless(self.simulation.most_steps));
        }
        let cluster = &world.cluster;
        for change in cluster.history().get(self.announced..).unwrap_or_default() {
            if !cluster.rules.heartbeats.contains(change.object.gvk()) {
                self.last_change = self.now;
            }
            self.operator.announce(change);
            for player in &mut self.players {
                if player.actor.is_concerned(change) {
                    player.due = Some(self.now);
                }
            }
        }
        self.announced = cluster.history().len();
        if std::mem::take(&mut world.crashed) {
            let downtime = world.dice.delay();
            let note = format!("the operator crashes, and is down for {downtime:?}");
            world.cluster.note(note);
            let back_at = later(self.now, downtime);
            self.operator = Operator::start(self.simulation, &mut world, back_at)?;
        }
        Ok(())
    }

    /// When the next move is due; `None` if the run is over.
    fn next_time(&self) -> Option<Timestamp> {
        let certain = self.players.iter().filter_map(|player| player.due);
        let certain = certain.chain(self.operator.next_delivery()).min();
        let horizon = later(self.last_change, self.simulation.quiet_period);
        let pass = self.operator.next_pass();
        let pass = pass.filter(|time| certain.is_some() || *time <= horizon);
        certain.into_iter().chain(pass).min()
    }
}

fn check_end(
    simulation: &Simulation,
    cluster: &Cluster,
    expected: Option<&Value>,
) -> Result<(), Cause> {
    if !simulation.skipped.contains(&Check::NoFinalizerLeft) {
        for object in cluster.objects().filter(|object| object.is_deleting()) {
            if let Some(finalizer) = object.finalizers().next() {
                return Err(Cause::FinalizerLeft(format!("{finalizer} on {object}")));
            }
        }
    }
    let mut breaches = (cluster.audit.iter()).flat_map(|audit| audit.once_quiet(cluster.now()));
    if let Some(breach) = breaches.next() {
        return Err(Cause::Quota(breach));
    }
    for (name, holds) in &simulation.final_checks {
        holds(cluster).map_err(|detail| Cause::Invariant {
            name: name.clone(),
            detail,
        })?;
    }
    let compare = |expected| oracle::differences(expected, &(simulation.end_state)(cluster));
    expected
        .and_then(compare)
        .map_or(Ok(()), |lines| Err(Cause::EndState(lines)))
}
