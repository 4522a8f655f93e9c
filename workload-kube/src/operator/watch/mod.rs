//! Keeps one stream of the cache filled.

mod freshness;
mod link;
mod raw;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::core::Status;
use kube::runtime::watcher;
use tokio::time::{Instant, sleep};
use workload_core::reconcile::driver::{Stream, StreamId, WatchEvent};
use workload_core::reconcile::{ApiError, ApiErrorKind};

use self::freshness::Freshness;
use self::raw::Raw;
use super::cluster::{PAGE_SIZE, classify, invalid};
use super::shared::Shared;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Also how long a new CRD can go unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Lists and watches until dropped.
pub(super) async fn follow(shared: Arc<Shared>, id: StreamId, stream: Stream) {
    let freshness = Freshness::new(stream.resource(), &shared.health, &shared.meter);
    let mut follower = Follower {
        shared: &shared,
        id,
        stream: &stream,
        freshness: Arc::new(freshness),
        pause: FIRST_PAUSE,
        failed_at: Instant::now(),
    };
    loop {
        let error = follower.list_and_watch().await;
        let is_absent = error.kind == ApiErrorKind::KindNotServed;
        if is_absent {
            // That is an answer, and no event is being missed.
            follower.freshness.heard();
        }
        if is_absent && shared.driver.is_optional(id) {
            follower.deliver(WatchEvent::ListStarted);
            follower.deliver(WatchEvent::ListFinished);
        } else {
            follower.freshness.failed(&error);
        }
        shared.cluster.discovery.forget(stream.resource().gvk());
        follower.back_off().await;
    }
}

struct Follower<'a> {
    shared: &'a Shared,
    id: StreamId,
    stream: &'a Stream,
    freshness: Arc<Freshness>,
    pause: Duration,
    failed_at: Instant,
}

impl Follower<'_> {
    /// Returns only for a failure that kube's watcher would not recover from.
    async fn list_and_watch(&mut self) -> ApiError {
        let mut events = pin!(match self.open().await {
            Ok((api, config)) => watcher(api, config),
            Err(error) => return error,
        });
        while let Some(event) = events.next().await {
            match event {
                Ok(event) => {
                    self.deliver(match &event {
                        watcher::Event::Init => WatchEvent::ListStarted,
                        watcher::Event::InitApply(raw) => WatchEvent::Listed(raw.json.get()),
                        watcher::Event::InitDone => WatchEvent::ListFinished,
                        watcher::Event::Apply(raw) => WatchEvent::Changed(raw.json.get()),
                        watcher::Event::Delete(raw) => WatchEvent::Deleted(raw.json.get()),
                    });
                    // A busy stream is always ready, and must not starve webhooks and the lease.
                    tokio::task::consume_budget().await;
                    continue;
                }
                Err(watcher::Error::InitialListFailed(error)) => return classify(error),
                // An expired version is routine: the watcher lists again.
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {}
                Err(
                    watcher::Error::WatchError(status)
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if cannot_resume(&status) => return classify(kube::Error::Api(status)),
                Err(error) => self.freshness.failed(&error),
            }
            self.back_off().await;
        }
        ApiError::new(ApiErrorKind::Unavailable, "the watcher has ended")
    }

    async fn open(&self) -> Result<(kube::Api<Raw>, watcher::Config), ApiError> {
        let cluster = &self.shared.cluster;
        let endpoint = cluster.endpoint(self.stream.resource().gvk()).await?;
        let collection = match &self.shared.namespace {
            Some(namespace) => endpoint.within(namespace).map_err(invalid)?,
            None => endpoint.everywhere(),
        };
        let labels = self.stream.selector().to_query().map_err(invalid)?;
        let client = link::client(&cluster.client, cluster.timeout, &self.freshness);
        Ok((
            kube::Api::all_with(client, &collection.url_path),
            watcher::Config::default()
                .labels(&labels)
                .page_size(PAGE_SIZE)
                .timeout(link::WATCH_SECONDS),
        ))
    }

    fn deliver(&self, event: WatchEvent<'_>) {
        let applied = self.shared.driver.apply(self.id, event);
        if let Some(error) = applied.error {
            tracing::warn!(%error, "an object is ignored");
        }
        self.shared.inboxes.add(applied.tasks);
        if let WatchEvent::ListFinished = event {
            self.shared.listed.notify_one();
        }
    }

    async fn back_off(&mut self) {
        if self.failed_at.elapsed() > LONGEST_PAUSE * 3 {
            self.pause = FIRST_PAUSE;
        }
        self.failed_at = Instant::now();
        sleep(self.pause.mul_f64(0.5 + fastrand::f64() / 2.0)).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
    }
}

/// Whether the kind is gone, or the server has forgotten our version or, restored from a backup,
/// never knew it.
fn cannot_resume(status: &Status) -> bool {
    let mut causes = status.details.iter().flat_map(|details| &details.causes);
    matches!(status.code, 404 | 410)
        || causes.any(|cause| cause.reason == "ResourceVersionTooLarge")
}
