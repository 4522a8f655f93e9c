//! Which of the tasks that are due runs next.
//!
//! A namespace's own webhook can make every write to it hang. So namespaces take turns, and none
//! takes more than half of the workers that the others leave. The same limit holds for all retries
//! together, which also go after other tasks.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

/// Holds each task at most once, and starts none while it runs.
pub(super) struct WorkQueue<T> {
    workers: usize,
    /// Whom a task is for. Those of nobody, which is the empty name, have no limit.
    namespace: fn(&T) -> &str,
    fresh: Turns<T>,
    retries: Turns<T>,
    waiting: HashSet<T>,
    running: HashSet<T>,
    /// The tasks whose last pass failed.
    failed: HashSet<T>,
}

impl<T: Clone + Eq + Hash> WorkQueue<T> {
    pub(super) fn new(workers: usize, namespace: fn(&T) -> &str) -> Self {
        Self {
            workers,
            namespace,
            fresh: Turns::default(),
            retries: Turns::default(),
            waiting: HashSet::new(),
            running: HashSet::new(),
            failed: HashSet::new(),
        }
    }

    pub(super) fn depth(&self) -> usize {
        self.waiting.len()
    }

    /// Returns whether the task was not waiting already.
    pub(super) fn add(&mut self, task: T) -> bool {
        let is_new = self.waiting.insert(task.clone());
        if is_new && !self.running.contains(&task) {
            self.line_up(task);
        }
        is_new
    }

    /// The next task, if a worker is free for it.
    pub(super) fn start(&mut self) -> Option<T> {
        let free = self.workers.saturating_sub(self.running.len());
        if free == 0 || self.waiting.is_empty() {
            return None;
        }
        let has_room = |namespace: &str| {
            let running = self.running.iter().map(self.namespace);
            namespace.is_empty() || running.filter(|its| *its == namespace).count() < free
        };
        let retrying = self.running.intersection(&self.failed).count();
        let mut retry = || (retrying < free).then(|| self.retries.next(has_room))?;
        // One of several workers is for retries, or a busy operator would never get to them.
        let task = (retrying == 0 && self.workers > 1)
            .then(&mut retry)
            .flatten();
        let task = task.or_else(|| self.fresh.next(has_room)).or_else(retry)?;
        self.running.extend(self.waiting.take(&task));
        Some(task)
    }

    /// Returns whether the task fell due again while it ran.
    pub(super) fn finish(&mut self, task: &T, has_failed: bool) -> bool {
        if has_failed {
            self.failed.insert(task.clone());
        } else {
            self.failed.remove(task);
        }
        let again = (self.running.take(task)).filter(|task| self.waiting.contains(task));
        again.map(|task| self.line_up(task)).is_some()
    }

    fn line_up(&mut self, task: T) {
        let turns = if self.failed.contains(&task) {
            &mut self.retries
        } else {
            &mut self.fresh
        };
        turns.push((self.namespace)(&task).to_owned(), task);
    }
}

/// Tasks by namespace, and the order in which the namespaces are served.
struct Turns<T> {
    order: VecDeque<String>,
    tasks: HashMap<String, VecDeque<T>>,
}

impl<T> Default for Turns<T> {
    fn default() -> Self {
        Self {
            order: VecDeque::new(),
            tasks: HashMap::new(),
        }
    }
}

impl<T> Turns<T> {
    fn push(&mut self, namespace: String, task: T) {
        let tasks = self.tasks.entry(namespace).or_insert_with_key(|namespace| {
            self.order.push_back(namespace.clone());
            VecDeque::new()
        });
        tasks.push_back(task);
    }

    /// Only a namespace with a running task lacks room, so few are passed over.
    fn next(&mut self, has_room: impl Fn(&str) -> bool) -> Option<T> {
        let turn = self
            .order
            .iter()
            .position(|namespace| has_room(namespace))?;
        let namespace = self.order.remove(turn)?;
        let tasks = self.tasks.get_mut(&namespace)?;
        let task = tasks.pop_front();
        if tasks.is_empty() {
            self.tasks.remove(&namespace);
        } else {
            self.order.push_back(namespace);
        }
        task
    }
}

#[cfg(test)]
mod tests {
    use super::WorkQueue;

    /// Its tasks are `namespace/name`, or just a name.
    fn queue(workers: usize, tasks: &[&'static str]) -> WorkQueue<&'static str> {
        let mut queue = WorkQueue::new(workers, |task: &&str| {
            task.split_once('/').map_or("", |(namespace, _)| namespace)
        });
        for task in tasks {
            queue.add(task);
        }
        queue
    }

    fn started(queue: &mut WorkQueue<&'static str>) -> Vec<&'static str> {
        std::iter::from_fn(|| queue.start()).collect()
    }

    fn fail_and_retry(queue: &mut WorkQueue<&'static str>) {
        for task in started(queue) {
            queue.finish(&task, true);
            queue.add(task);
        }
    }

    #[test]
    fn a_task_that_falls_due_while_it_runs_goes_to_the_back_once() {
        let mut queue = queue(4, &["a"]);
        assert_eq!(queue.start(), Some("a"));
        assert!(queue.add("a"));
        assert!(!queue.add("a"));
        assert_eq!(queue.start(), None);
        queue.add("b");
        assert!(queue.finish(&"a", false));
        assert_eq!(started(&mut queue), ["b", "a"]);
        assert!(!queue.finish(&"a", false));
    }

    #[test]
    fn a_namespace_takes_half_of_the_workers_that_are_left() {
        let mut queue = queue(8, &["a/1", "a/2", "a/3", "a/4", "a/5", "a/6"]);
        assert_eq!(started(&mut queue).len(), 4);
        for task in ["b/1", "b/2", "b/3"] {
            queue.add(task);
        }
        assert_eq!(started(&mut queue), ["b/1", "b/2"]);
        queue.add("c/1");
        assert_eq!(started(&mut queue), ["c/1"]);
    }

    #[test]
    fn namespaces_take_turns() {
        let mut queue = queue(1, &["a/1", "a/2", "a/3", "b/1", "c/1", "b/2"]);
        let one_by_one = std::iter::from_fn(|| {
            let task = queue.start()?;
            assert_eq!(queue.start(), None);
            queue.finish(&task, false);
            Some(task)
        });
        assert_eq!(
            one_by_one.collect::<Vec<_>>(),
            ["a/1", "b/1", "c/1", "a/2", "b/2", "a/3"]
        );
    }

    #[test]
    fn retries_go_last_except_on_one_worker_and_never_take_all() {
        let mut queue = queue(4, &["r1", "r2", "r3", "r4"]);
        fail_and_retry(&mut queue);
        for task in ["a", "b", "c"] {
            queue.add(task);
        }
        assert_eq!(started(&mut queue), ["r1", "a", "b", "c"]);
        for task in ["a", "b", "c"] {
            queue.finish(&task, false);
        }
        assert_eq!(started(&mut queue), ["r2"]);
    }

    #[test]
    fn a_task_that_has_succeeded_is_no_retry_any_more() {
        let mut queue = queue(1, &["a"]);
        fail_and_retry(&mut queue);
        queue.add("b");
        for (task, again) in [("b", &[][..]), ("a", &["a", "b"])] {
            assert_eq!(started(&mut queue), [task]);
            queue.finish(&task, false);
            for task in again {
                queue.add(task);
            }
        }
        assert_eq!(started(&mut queue), ["a"]);
    }
}
