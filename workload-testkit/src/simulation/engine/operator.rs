//! One life of the operator's process: the driver, its watches, its queue and its passes.

use std::collections::{BTreeMap, VecDeque};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::ReadError;
use workload_core::reconcile::driver::{Driver, Outcome, Pass, PassError, Task};

use super::connection::Connection;
use super::world::{Shared, World};
use crate::simulation::client::{Feed, Identity};
use crate::simulation::clock::later;
use crate::simulation::{Cause, Change, Fault, Simulation};

/// There are about this many watch events for each write of a reconciler.
const EVENTS_PER_WRITE: u32 = 4;

pub(super) struct Operator {
    driver: Arc<Driver>,
    identities: Vec<Arc<Identity>>,
    watches: Vec<Watch>,
    /// When each waiting task is due.
    queue: BTreeMap<Task, Timestamp>,
    passes: Vec<Running>,
    weight: u32,
}

struct Watch {
    feed: Feed,
    weight: u32,
    /// Nothing is delivered before this time.
    resumes_at: Timestamp,
    /// `None` while the watch is not open: its next delivery is a listing.
    backlog: Option<VecDeque<Change>>,
    listed: bool,
}

impl Watch {
    fn next_delivery(&self) -> Option<Timestamp> {
        let waiting = self
            .backlog
            .as_ref()
            .is_none_or(|events| !events.is_empty());
        waiting.then_some(self.resumes_at)
    }
}

/// A pass that is paused before a request, so that anything may happen in between.
struct Running {
    task: Task,
    identity: Arc<Identity>,
    future: Pin<Box<dyn Future<Output = Pass>>>,
}

#[derive(Clone, Copy)]
pub(super) enum Move {
    Deliver(usize),
    Resume(usize),
    /// The task at this position of the queue.
    Begin(usize),
}

impl Operator {
    /// A process whose watches open at `time`.
    pub(super) fn start(
        simulation: &Simulation,
        world: &mut World,
        time: Timestamp,
    ) -> Result<Self, Cause> {
        let mut driver = Driver::new();
        for add in &simulation.reconcilers {
            add(&mut driver);
        }
        let mut watches = Vec::new();
        for feed in Feed::all_of(&driver) {
            if !feed.is_optional(&driver) {
                let served = simulation.discovery.check(feed.stream.resource().gvk());
                served.map_err(|error| Cause::Setup(format!("a watch cannot start: {error}")))?;
            }
            watches.push(Watch {
                feed,
                weight: world.dice.weight(),
                resumes_at: time,
                backlog: None,
                listed: false,
            });
        }
        Ok(Self {
            identities: (driver.declarations().map(Identity::of).map(Arc::new)).collect(),
            driver: Arc::new(driver),
            watches,
            queue: BTreeMap::new(),
            passes: Vec::new(),
            weight: world.dice.weight(),
        })
    }

    pub(super) fn announce(&mut self, change: &Change) {
        for watch in &mut self.watches {
            if let Some(backlog) = &mut watch.backlog
                && watch.feed.carries(change)
            {
                backlog.push_back(change.clone());
            }
        }
    }

    pub(super) fn next_delivery(&self) -> Option<Timestamp> {
        self.watches.iter().filter_map(Watch::next_delivery).min()
    }

    pub(super) fn next_pass(&self) -> Option<Timestamp> {
        let earliest = self.queue.values().min().copied();
        earliest.filter(|_| self.is_synced())
    }

    fn is_synced(&self) -> bool {
        self.watches.iter().all(|watch| watch.listed)
    }

    /// Names each move that is possible `now`, with its weight.
    pub(super) fn offer(&self, now: Timestamp, mut offer: impl FnMut(Move, u32)) {
        for (position, watch) in self.watches.iter().enumerate() {
            if watch.next_delivery().is_some_and(|time| time <= now) {
                offer(Move::Deliver(position), watch.weight);
            }
        }
        for position in 0..self.passes.len() {
            offer(Move::Resume(position), self.weight);
        }
        for (position, (task, due)) in self.queue.iter().enumerate() {
            if *due <= now && self.passes.iter().all(|pass| pass.task != *task) && self.is_synced()
            {
                offer(Move::Begin(position), self.weight);
            }
        }
    }

    pub(super) fn make(&mut self, chosen: Move, world: &Shared) {
        match chosen {
            Move::Deliver(position) => self.deliver(position, &mut world.lock()),
            Move::Resume(position) => self.resume(position, world),
            Move::Begin(position) => self.begin(position, world),
        }
    }

    fn deliver(&mut self, position: usize, world: &mut World) {
        let Some(watch) = self.watches.get_mut(position) else {
            return;
        };
        let (now, resource) = (world.cluster.now(), watch.feed.stream.resource());
        let delivered = if let Some(backlog) = &mut watch.backlog {
            let mut faults = [Fault::StaleCache, Fault::MissedEvents].into_iter();
            if let Some(fault) = faults.find(|fault| world.dice.strikes(*fault)) {
                let delay = world.dice.delay();
                watch.resumes_at = later(now, delay);
                let trouble = if fault == Fault::MissedEvents {
                    watch.backlog = None;
                    "is lost"
                } else {
                    "stalls"
                };
                let note = format!("the watch of {resource} {trouble} for {delay:?}");
                return world.cluster.note(note);
            }
            let Some(change) = backlog.pop_front() else {
                return;
            };
            world.crashed |= world.dice.strikes_one_in(EVENTS_PER_WRITE, Fault::Crash);
            watch.feed.deliver(&self.driver, &change)
        } else {
            (watch.backlog, watch.listed) = (Some(VecDeque::new()), true);
            watch.feed.list(&self.driver, &world.cluster.server)
        };
        for error in delivered.errors {
            world.cluster.note(error.to_string());
        }
        for (task, delay) in delivered.tasks {
            self.enqueue(task, later(now, delay));
        }
    }

    fn enqueue(&mut self, task: Task, time: Timestamp) {
        let due = self.queue.entry(task).or_insert(time);
        *due = time.min(*due);
    }

    /// Two reconcilers may have one name, so the declaration itself is looked for.
    fn identity_of(&self, task: &Task) -> Option<Arc<Identity>> {
        let own = self.driver.declaration_of(task)?;
        let mut declarations = self.driver.declarations();
        let position = declarations.position(|known| std::ptr::eq(own, known))?;
        self.identities.get(position).cloned()
    }

    fn begin(&mut self, position: usize, world: &Shared) {
        let Some(task) = self.queue.keys().nth(position).cloned() else {
            return;
        };
        self.queue.remove(&task);
        let Some(identity) = self.identity_of(&task) else {
            return;
        };
        let connection = Connection {
            world: world.clone(),
            identity: identity.clone(),
        };
        let driver = self.driver.clone();
        self.passes.push(Running {
            task: task.clone(),
            identity,
            future: Box::pin(async move { driver.reconcile(&task, &connection).await }),
        });
        self.resume(self.passes.len() - 1, world);
    }

    fn resume(&mut self, position: usize, world: &Shared) {
        let Some(running) = self.passes.get_mut(position) else {
            return;
        };
        let mut context = Context::from_waker(Waker::noop());
        let Poll::Ready(pass) = running.future.as_mut().poll(&mut context) else {
            return;
        };
        let Running { task, identity, .. } = self.passes.remove(position);
        let cluster = &mut world.lock().cluster;
        if let Outcome::Failed(error) = &pass.outcome {
            let text = format!("{} fails on {}: {error}", identity.name, task.key());
            match error {
                PassError::Read(ReadError::Undeclared(_)) => {
                    cluster.violate(Cause::Undeclared(text));
                }
                _ => cluster.note(text),
            }
        }
        if let Some(delay) = pass.again_in {
            self.enqueue(task, later(cluster.now(), delay));
        }
    }
}
