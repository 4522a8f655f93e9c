//! Keeps the number of waiting jobs in the metrics.

use std::sync::Arc;
use std::time::Duration;

use super::metrics::Measurement;
use super::shared::Shared;

const COUNT_EVERY: Duration = Duration::from_secs(2);

/// Counts at once, so that every series exists before a job starts, and then until it is dropped.
pub(super) fn count(shared: &Arc<Shared>) -> impl Future<Output = ()> + use<> {
    let shared = shared.clone();
    measure(&shared);
    async move {
        while shared.meter.is_on() {
            tokio::time::sleep(COUNT_EVERY).await;
            measure(&shared);
        }
    }
}

fn measure(shared: &Shared) {
    let cache = shared.driver.reader(&shared.cluster);
    for declaration in shared.driver.declarations() {
        if let Some(jobs) = declaration.waiting_jobs(&cache) {
            (shared.meter).record(declaration.name(), Measurement::JobsWaiting(jobs));
        }
    }
}
