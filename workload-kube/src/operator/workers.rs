//! Runs the passes of each reconciler as they fall due.

use std::panic::{AssertUnwindSafe, resume_unwind};
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use futures_util::{FutureExt, StreamExt, stream};
use kube::runtime::scheduler::{ScheduleRequest, scheduler};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};
use tokio::task::JoinSet;
use tokio::time::Instant;
use tracing::Instrument;
use workload_core::reconcile::Key;
use workload_core::reconcile::driver::{Outcome, Pass, PassError, Task};

use super::cluster::ApiServer;
use super::metrics::{Ending, Measurement};
use super::queue::WorkQueue;
use super::shared::Shared;

const RETRY_AFTER_PANIC: Duration = Duration::from_secs(10);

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
    shared.inboxes.open(senders);
    shared.inboxes.add(shared.driver.all_tasks());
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
    let mut queue = match shared.namespace {
        // There is nobody to leave workers to.
        Some(_) => WorkQueue::new(shared.concurrency, |_| ""),
        None => WorkQueue::new(shared.concurrency, |task: &Task| task.key().namespace()),
    };
    let mut passes = JoinSet::<Passed>::new();
    let measure = |measurement| shared.meter.record(name, measurement);
    measure(Measurement::Workers(shared.concurrency));
    loop {
        tokio::select! {
            biased;
            () = &mut stopping => break,
            Some(ended) = passes.join_next() => {
                // Not a reconciler's panic, which is caught. After this one its key would never run.
                let Passed { task, again_in, has_failed } = ended.unwrap_or_else(|error| {
                    resume_unwind(error.try_into_panic().unwrap_or_else(|error| Box::new(error)))
                });
                // A pass that is already queued will give a newer answer.
                if let (false, Some(delay)) = (queue.finish(&task, has_failed), again_in) {
                    shared.inboxes.add([(task, delay)]);
                }
            }
            Some(task) = due.next() => {
                if queue.add(task) {
                    measure(Measurement::Queued);
                }
            }
        }
        while let Some(task) = queue.start() {
            passes.spawn(pass(shared.clone(), cluster.clone(), task));
        }
        measure(Measurement::Load {
            waiting: queue.depth(),
            running: passes.len(),
        });
    }
    while passes.join_next().await.is_some() {}
}

struct Passed {
    task: Task,
    again_in: Option<Duration>,
    /// Whether its next pass is a retry.
    has_failed: bool,
}

async fn pass(shared: Arc<Shared>, cluster: Arc<ApiServer>, task: Task) -> Passed {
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
    let (ending, again_in) = if let Ok(pass) = attempt.await {
        (ending_of(&pass, controller, key), pass.again_in)
    } else {
        tracing::error!(controller, %key, "the reconciler panicked");
        (Some(Ending::Panic), Some(RETRY_AFTER_PANIC))
    };
    if let Some(ending) = ending {
        (shared.meter).record(controller, Measurement::Pass(ending, started.elapsed()));
    }
    Passed {
        task,
        again_in,
        has_failed: matches!(ending, Some(Ending::Error | Ending::Panic)),
    }
}

/// Logs a failure. `None` for a pass that did not run.
fn ending_of(pass: &Pass, controller: &str, key: &Key) -> Option<Ending> {
    Some(match &pass.outcome {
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
        _ => return None,
    })
}
