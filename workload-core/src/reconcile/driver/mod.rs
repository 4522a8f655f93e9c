//! The part of an operator that needs no I/O: the cache, triggers, passes and back-off.
//!
//! Only authors of adapters need this module. `workload-kube` feeds a [`Driver`] from a real cluster
//! and `workload-testkit` from a simulated one, so that a simulation runs the code that production
//! does. An adapter
//!
//! 1. adds the reconcilers, and the declarations of the webhooks;
//! 2. lists and watches each of [`Driver::streams`], and hands the events to [`Driver::apply`];
//! 3. once [`Driver::is_synced`], calls [`Driver::reconcile`] for each task that is due, never for
//!    one task twice at once. A task that is asked for several times runs at the earliest of them.

pub(super) mod cache;
mod cluster;
mod expectation;
mod pass;
mod perform;
pub(super) mod store;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::time::Duration;

pub use cluster::Cluster;
pub use pass::{Outcome, Pass, PassError};
pub use store::Stream;
use store::Transition;

use super::{Cache, Declaration, Key, ReadError, Reader, Reconciler};

/// A set of reconcilers over one cache.
#[derive(Default)]
pub struct Driver {
    cache: Cache,
    reconcilers: Vec<Registered>,
    memories: Mutex<HashMap<Task, pass::Memory>>,
}

struct Registered {
    planner: Box<dyn pass::Planner>,
    declaration: Declaration,
    streams: BTreeSet<usize>,
}

/// Names one of a driver's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(usize);

/// What a stream delivers. Objects are JSON text.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum WatchEvent<'a> {
    /// A listing of all objects begins, at the start or after the watch was lost.
    ListStarted,
    /// An object of that listing.
    Listed(&'a str),
    /// The listing is whole, and replaces what was cached.
    ListFinished,
    /// An object was added or changed.
    Changed(&'a str),
    /// An object was deleted, or is no longer selected.
    Deleted(&'a str),
}

/// One key of one reconciler.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Task {
    reconciler: usize,
    key: Key,
}

impl Task {
    /// The key.
    pub fn key(&self) -> &Key {
        &self.key
    }

    /// The position of its reconciler among [`Driver::declarations`].
    pub fn reconciler(&self) -> usize {
        self.reconciler
    }
}

/// What an event led to.
#[derive(Debug)]
#[non_exhaustive]
pub struct Applied {
    /// The tasks to run, each after its delay.
    pub tasks: Vec<(Task, Duration)>,
    /// Set if the object did not decode, for the adapter to log.
    pub error: Option<ReadError>,
}

impl Driver {
    /// A driver with no reconcilers.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a reconciler and the streams that it declares.
    pub fn add(&mut self, reconciler: impl Reconciler) {
        let declaration = reconciler.declare();
        let streams = declaration
            .sources
            .iter()
            .map(|source| self.cache.register(source))
            .collect();
        self.reconcilers.push(Registered {
            planner: Box::new(reconciler),
            declaration,
            streams,
        });
    }

    /// Adds the streams of something that only reads, such as a webhook.
    pub fn add_reads(&mut self, declaration: &Declaration) {
        for source in &declaration.sources {
            self.cache.register(source);
        }
    }

    /// What the reconcilers declared, in the order that they were added.
    pub fn declarations(&self) -> impl Iterator<Item = &Declaration> {
        self.reconcilers
            .iter()
            .map(|reconciler| &reconciler.declaration)
    }

    /// What the reconciler of `task` declared; `None` for another driver's task.
    pub fn declaration_of(&self, task: &Task) -> Option<&Declaration> {
        self.declarations().nth(task.reconciler)
    }

    /// The streams to keep open.
    pub fn streams(&self) -> impl Iterator<Item = (StreamId, &Stream)> {
        self.cache
            .streams
            .iter()
            .enumerate()
            .map(|(position, (source, _))| (StreamId(position), &source.stream))
    }

    /// Whether a stream counts as empty, and not as an error, while its kind is not served.
    pub fn is_optional(&self, stream: StreamId) -> bool {
        self.cache
            .streams
            .get(stream.0)
            .is_some_and(|(source, _)| source.optional)
    }

    /// Whether every stream has finished a listing.
    pub fn is_synced(&self) -> bool {
        self.cache
            .streams
            .iter()
            .all(|(_, store)| cache::read(store).synced)
    }

    /// Updates the cache, and works out which tasks the event concerns.
    pub fn apply(&self, stream: StreamId, event: WatchEvent<'_>) -> Applied {
        let (transitions, error) = self.cache.apply(stream.0, event);
        let tasks = earliest_of_each(self.triggered(stream.0, &transitions));
        Applied { tasks, error }
    }

    /// The tasks of a fresh start, for a replica that becomes the leader with its cache already full.
    pub fn all_tasks(&self) -> Vec<(Task, Duration)> {
        let mut tasks = Vec::new();
        for (stream, (_, store)) in self.cache.streams.iter().enumerate() {
            let added: Vec<_> = (cache::read(store).objects.within(""))
                .map(|entry| (None, Some(entry.clone())))
                .collect();
            tasks.extend(self.triggered(stream, &added));
        }
        earliest_of_each(tasks)
    }

    fn triggered(&self, stream: usize, transitions: &[Transition]) -> Vec<(Task, Duration)> {
        let mut tasks = Vec::new();
        for (reconciler, registered) in self.reconcilers.iter().enumerate() {
            for trigger in &registered.declaration.triggers {
                if self.cache.position(&trigger.stream) != Some(stream) {
                    continue;
                }
                let keys = transitions.iter().flat_map(|(old, new)| {
                    contained(|| (trigger.keys)(old.as_deref(), new.as_deref(), &self.cache))
                        .unwrap_or_default()
                });
                tasks.extend(keys.map(|key| (Task { reconciler, key }, trigger.delay)));
            }
        }
        tasks
    }

    /// A reader over the cache and `cluster`, for a webhook.
    pub fn reader<'a>(&'a self, cluster: &'a dyn Cluster) -> Reader<'a> {
        Reader {
            cache: &self.cache,
            cluster,
            failed_write: None,
            confirming: false,
        }
    }
}

fn earliest_of_each(mut tasks: Vec<(Task, Duration)>) -> Vec<(Task, Duration)> {
    tasks.sort_unstable();
    tasks.dedup_by(|later, earlier| later.0 == earlier.0);
    tasks
}

/// Runs a user's code on one object, so that a panic there costs that object and not its stream.
/// The panic hook has already reported it.
fn contained<T>(code: impl FnOnce() -> T) -> Option<T> {
    catch_unwind(AssertUnwindSafe(code)).ok()
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.declarations()).finish()
    }
}
