//! How tasks get from the watches to the workers.

use std::sync::Mutex;
use std::time::Duration;

use kube::runtime::scheduler::ScheduleRequest;
use tokio::sync::mpsc::UnboundedSender;
use tokio::time::Instant;
use workload_core::reconcile::driver::Task;

use crate::lock::lock;

/// Keeps a far-off wake-up within what an `Instant` can hold. Waking early costs one idle pass.
const LONGEST_DELAY: Duration = Duration::from_hours(24 * 30);

/// The way into each reconciler's queue. While this replica does not lead, tasks are dropped.
#[derive(Default)]
pub(super) struct Inboxes(Mutex<Vec<UnboundedSender<ScheduleRequest<Task>>>>);

impl Inboxes {
    /// Has tasks go to `senders` from now on, which are in the order of the reconcilers.
    pub(super) fn open(&self, senders: Vec<UnboundedSender<ScheduleRequest<Task>>>) {
        *lock(&self.0) = senders;
    }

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
