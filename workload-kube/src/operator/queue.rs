use std::collections::{HashSet, VecDeque};

/// The tasks that are due, first come first served, each at most once and never while it runs.
pub(super) struct WorkQueue<T> {
    order: VecDeque<T>,
    waiting: HashSet<T>,
    running: HashSet<T>,
}

impl<T> Default for WorkQueue<T> {
    fn default() -> Self {
        Self {
            order: VecDeque::new(),
            waiting: HashSet::new(),
            running: HashSet::new(),
        }
    }
}

impl<T: Clone + Eq + std::hash::Hash> WorkQueue<T> {
    pub(super) fn depth(&self) -> usize {
        self.waiting.len()
    }

    /// Returns whether the task was not waiting already.
    pub(super) fn add(&mut self, task: T) -> bool {
        let is_new = self.waiting.insert(task.clone());
        if is_new && !self.running.contains(&task) {
            self.order.push_back(task);
        }
        is_new
    }

    pub(super) fn start(&mut self) -> Option<T> {
        let task = self.order.pop_front()?;
        self.running.extend(self.waiting.take(&task));
        Some(task)
    }

    /// Returns whether the task fell due again while it ran.
    pub(super) fn finish(&mut self, task: &T) -> bool {
        let again = (self.running.take(task)).filter(|task| self.waiting.contains(task));
        again.map(|task| self.order.push_back(task)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::WorkQueue;

    #[test]
    fn a_task_that_falls_due_while_it_runs_goes_to_the_back_once() {
        let mut queue = WorkQueue::default();
        assert!(queue.add('a'));
        assert_eq!(queue.start(), Some('a'));
        assert!(queue.add('a'));
        assert!(!queue.add('a'));
        assert_eq!(queue.start(), None);
        queue.add('b');
        assert!(queue.finish(&'a'));
        let started = [queue.start(), queue.start(), queue.start()];
        assert_eq!(started, [Some('b'), Some('a'), None]);
        assert!(!queue.finish(&'a'));
    }
}
