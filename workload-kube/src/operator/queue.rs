//! Runs the passes of each reconciler as they fall due.

use std::collections::{HashSet, VecDeque};
use std::panic::AssertUnwindSafe;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;
use workload_core::reconcile::driver::{Outcome, PassError, Task};

use super::cluster::ApiServer;
use super::lock;
use super::metrics::{Ending, Measurement};
use super::run::Shared;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(10);
/// Keeps a far-off wake-up within what an `Instant` can hold. Waking early costs one idle pass.
const LONGEST_DELAY: Duration = Duration::from_hours(24 * 30);

/// The way into each reconciler's queue. While this replica does not lead, tasks are dropped.
#[derive(Default)]
pub(super) struct Queues(Mutex<Vec<UnboundedSender<ScheduleRequest<Task>>>>);

impl Queues {
    pub(super) fn add(&self, tasks: impl IntoIterator<Item = (Task, Duration)>) {
        let (queues, now) = (lock(&self.0), Instant::now());
        for (message, delay) in tasks {
            if let Some(queue) = queues.get(message.reconciler()) {
                let run_at = now + delay.min(LONGEST_DELAY);
                let _ = queue.send(ScheduleRequest { message, run_at });
            }
        }
    }
}

/// Reconciles everything, and then whatever changes. After shutdown is asked for, it returns as
/// soon as the running passes end; dropping it cancels them.
pub(super) async fn work(shared: &Arc<Shared>, cluster: ApiServer) {
    let _leading = shared.health.while_leading();
    let cluster = Arc::new(cluster);
    let (senders, workers): (Vec<_>, Vec<_>) = (shared.driver.declarations())
        .map(|declaration| {
            let (sender, requests) = unbounded_channel();
            (
                sender,
                drain(shared, &cluster, declaration.name(), requests),
            )
        })
        .unzip();
    *lock(&shared.queues.0) = senders;
    shared.queues.add(shared.driver.all_tasks());
    tokio::join!(join_all(workers), shared.stopping());
}

async fn drain(
    shared: &Arc<Shared>,
    cluster: &Arc<ApiServer>,
    name: &str,
    mut requests: UnboundedReceiver<ScheduleRequest<Task>>,
) {
    let mut due = pin!(scheduler(stream::poll_fn(|cx| requests.poll_recv(cx))));
    let mut stopping = pin!(shared.stopping());
    let (mut line, mut passes) = (Line::default(), JoinSet::new());
    let measure = |measurement| shared.meter.record(name, measurement);
    measure(Measurement::Workers(shared.concurrency));
    loop {
        tokio::select! {
            biased;
            () = &mut stopping => break,
            Some(Ok((task, again_in))) = passes.join_next() => {
                // A pass that is already in line will give a newer answer.
                if let (false, Some(delay)) = (line.finish(&task), again_in) {
                    shared.queues.add([(task, delay)]);
                }
            }
            Some(task) = due.next() => {
                if line.add(task) {
                    measure(Measurement::Queued);
                }
            }
        }
        while passes.len() < shared.concurrency
            && let Some(task) = line.start()
        {
            passes.spawn(pass(shared.clone(), cluster.clone(), task));
        }
        measure(Measurement::Load {
            waiting: line.waiting.len(),
            running: passes.len(),
        });
    }
    while passes.join_next().await.is_some() {}
}

async fn pass(
    shared: Arc<Shared>,
    cluster: Arc<ApiServer>,
    task: Task,
) -> (Task, Option<Duration>) {
    if let Some(term) = &cluster.term {
        term.renewed_in_time().await;
    }
    let declaration = shared.driver.declaration_of(&task);
    let controller = declaration.map_or("", |declaration| declaration.name());
    let key = task.key();
    let started = Instant::now();
    let attempt = AssertUnwindSafe(shared.driver.reconcile(&task, &*cluster))
        .catch_unwind()
        .instrument(tracing::debug_span!("reconcile", controller, %key));
    let Ok(pass) = attempt.await else {
        tracing::error!(controller, %key, "the reconciler panicked");
        let panicked = Measurement::Pass(Ending::Panic, started.elapsed());
        shared.meter.record(controller, panicked);
        return (task, Some(RETRY_AFTER_PANIC));
    };
    let ending = match &pass.outcome {
        Outcome::Done if pass.again_in.is_some() => Ending::RequeueAfter,
        Outcome::Done => Ending::Success,
        Outcome::Failed(error) if error.is_stale() => {
            tracing::debug!(controller, %key, %error, "lost a race; retrying");
            Ending::Requeue
        }
        Outcome::Failed(error) => {
            tracing::warn!(controller, %key, %error, "reconcile failed");
            match error {
                PassError::Decide(error) if !error.is_transient() => Ending::TerminalError,
                _ => Ending::Error,
            }
        }
        _ => return (task, pass.again_in),
    };
    let measurement = Measurement::Pass(ending, started.elapsed());
    shared.meter.record(controller, measurement);
    (task, pass.again_in)
}

/// The tasks that are due, first come first served, each at most once and never while it runs.
struct Line<T> {
    order: VecDeque<T>,
    waiting: HashSet<T>,
    running: HashSet<T>,
}

impl<T> Default for Line<T> {
    fn default() -> Self {
        Self {
            order: VecDeque::new(),
            waiting: HashSet::new(),
            running: HashSet::new(),
        }
    }
}

impl<T: Clone + Eq + std::hash::Hash> Line<T> {
    /// Returns whether the task was not waiting already.
    fn add(&mut self, task: T) -> bool {
        let is_new = self.waiting.insert(task.clone());
        if is_new && !self.running.contains(&task) {
            self.order.push_back(task);
        }
        is_new
    }

    fn start(&mut self) -> Option<T> {
        let task = self.order.pop_front()?;
        self.running.extend(self.waiting.take(&task));
        Some(task)
    }

    /// Returns whether the task fell due again while it ran.
    fn finish(&mut self, task: &T) -> bool {
        let again = (self.running.take(task)).filter(|task| self.waiting.contains(task));
        again.map(|task| self.order.push_back(task)).is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Line;

    #[test]
    fn a_task_that_falls_due_while_it_runs_goes_to_the_back_once() {
        let mut line = Line::default();
        assert!(line.add('a'));
        assert_eq!(line.start(), Some('a'));
        assert!(line.add('a'));
        assert!(!line.add('a'));
        assert_eq!(line.start(), None);
        line.add('b');
        assert!(line.finish(&'a'));
        let started = [line.start(), line.start(), line.start()];
        assert_eq!(started, [Some('b'), Some('a'), None]);
        assert!(!line.finish(&'a'));
    }
}
