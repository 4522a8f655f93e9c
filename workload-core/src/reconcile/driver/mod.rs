//! The part of an operator that needs no I/O: the cache, triggers, passes and back-off.
//!
//! It is for our own crates, and may change. `workload-kube` feeds a [`Driver`] from a real cluster
//! and `workload-testkit` from a simulated one, so that a simulation runs the code that production
//! does. An adapter
//!
//! 1. adds the reconcilers, and the declarations of the webhooks;
//! 2. lists and watches each of [`Driver::streams`], and hands the events to [`Driver::apply`];
//! 3. once [`Driver::is_synced`], calls [`Driver::reconcile`] for each task that is due, never for
//!    one task twice at once. A task that is asked for several times runs at the earliest of them.

mod expectation;
mod memory;
mod outcome;
mod pass;
mod perform;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, HashMap};
use std::fmt;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use memory::Memory;
pub use outcome::{Outcome, Pass, PassError};
use pass::Registered;

pub use super::cache::WatchEvent;
pub use super::cluster::Cluster;
pub use super::store::Stream;
use super::store::{Transition, catch_panic};
use super::{Cache, Declaration, Key, ReadError, Reader, ReconcileError, Reconciler, cache};

/// A set of reconcilers over one cache.
#[derive(Default)]
pub struct Driver {
    cache: Cache,
    reconcilers: Vec<Registered>,
    memories: Mutex<HashMap<Task, Memory>>,
}

/// Names one of a driver's streams.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct StreamId(usize);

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
        let mut registered = Registered::new(reconciler, &mut self.cache);
        (registered.declaration).distinguish_from(self.declarations());
        self.reconcilers.push(registered);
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
        let mut tasks = BTreeMap::new();
        self.trigger(stream.0, &transitions, &mut tasks);
        let tasks = tasks.into_iter().collect();
        Applied { tasks, error }
    }

    /// The tasks of a fresh start, for a replica that becomes the leader with its cache already full.
    pub fn all_tasks(&self) -> Vec<(Task, Duration)> {
        let mut tasks = BTreeMap::new();
        for (stream, (_, store)) in self.cache.streams.iter().enumerate() {
            let added: Vec<_> = (cache::read(store).objects.within(""))
                .map(|entry| (None, Some(entry.clone())))
                .collect();
            self.trigger(stream, &added, &mut tasks);
        }
        tasks.into_iter().collect()
    }

    /// Adds the tasks that `transitions` concern, each once and with its shortest delay.
    fn trigger(
        &self,
        stream: usize,
        transitions: &[Transition],
        tasks: &mut BTreeMap<Task, Duration>,
    ) {
        for (reconciler, registered) in self.reconcilers.iter().enumerate() {
            for trigger in &registered.declaration.triggers {
                if self.cache.position(&trigger.stream) != Some(stream) {
                    continue;
                }
                let keys = transitions.iter().flat_map(|(old, new)| {
                    catch_panic(|| (trigger.keys)(old.as_deref(), new.as_deref(), &self.cache))
                        .unwrap_or_default()
                });
                for key in keys {
                    let delay = tasks
                        .entry(Task { reconciler, key })
                        .or_insert(trigger.delay);
                    *delay = trigger.delay.min(*delay);
                }
            }
        }
    }

    /// Observes, decides and performs for one task. The caller runs no task twice at once.
    pub async fn reconcile(&self, task: &Task, cluster: &dyn Cluster) -> Pass {
        let Some(reconciler) = self.reconcilers.get(task.reconciler) else {
            let error = ReconcileError::permanent("the task belongs to another driver");
            return Pass {
                outcome: Outcome::Failed(error.into()),
                again_in: None,
            };
        };
        let memories = || self.memories.lock().unwrap_or_else(PoisonError::into_inner);
        let mut memory = memories().remove(task).unwrap_or_default();
        let pass = reconciler
            .pass(&task.key, &self.cache, cluster, &mut memory)
            .await;
        if memory.is_needed() {
            memories().insert(task.clone(), memory);
        }
        pass
    }

    /// A reader over the cache and `cluster`, for a webhook.
    pub fn reader<'a>(&'a self, cluster: &'a dyn Cluster) -> Reader<'a> {
        Reader::new(&self.cache, cluster)
    }
}

impl fmt::Debug for Driver {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.declarations()).finish()
    }
}
