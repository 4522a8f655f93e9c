use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::LeaderTask;
use super::fence::fenced;
use crate::operator::cluster::ApiServer;
use crate::operator::metrics::Measurement;
use crate::operator::shared::Shared;
use crate::operator::workers;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(1);

/// Does all that a leader does, until shutdown or until it is dropped.
pub(in crate::operator) async fn lead(
    shared: &Arc<Shared>,
    cluster: ApiServer,
    tasks: &[LeaderTask],
) {
    let mut running = JoinSet::new();
    for task in tasks {
        running.spawn(keep_running(shared.clone(), cluster.clone(), task.clone()));
    }
    // They are gone before the Lease is released.
    let cancel = async {
        shared.stopping().await;
        running.shutdown().await;
    };
    tokio::join!(workers::work(shared, cluster), cancel);
}

async fn keep_running(shared: Arc<Shared>, cluster: ApiServer, task: LeaderTask) {
    let (name, mut pause) = (&task.name, FIRST_PAUSE);
    shared.meter.record(name, Measurement::TaskEnded(false));
    loop {
        let started = Instant::now();
        let run = AssertUnwindSafe(async {
            let (client, _fence) = fenced(&cluster);
            (task.start)(client).await;
        });
        let ending = run.catch_unwind().await.map_or("panicked", |()| "returned");
        if started.elapsed() > LONGEST_PAUSE {
            pause = FIRST_PAUSE;
        }
        tracing::error!(
            task = name,
            "the task {ending}, and starts again in {pause:?}"
        );
        shared.meter.record(name, Measurement::TaskEnded(true));
        sleep(pause).await;
        pause = (pause * 2).min(LONGEST_PAUSE);
    }
}
