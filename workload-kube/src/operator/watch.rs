//! Keeps one stream of the cache filled.

use std::borrow::Cow;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use kube::core::{DynamicResourceScope, ObjectMeta};
use kube::runtime::watcher;
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;
use tokio::time::{Instant, sleep, timeout};
use workload_core::reconcile::driver::{Stream, StreamId, WatchEvent};
use workload_core::reconcile::{ApiError, ApiErrorKind};

use super::cluster::{PAGE_SIZE, classify, invalid};
use super::shared::Shared;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
/// Also how long a new CRD can go unnoticed.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Lists and watches until dropped.
pub(super) async fn follow(shared: Arc<Shared>, id: StreamId, stream: Stream) {
    let mut follower = Follower {
        shared: &shared,
        id,
        stream: &stream,
        pause: FIRST_PAUSE,
        failed_at: Instant::now(),
    };
    loop {
        let error = follower.list_and_watch().await;
        if error.kind == ApiErrorKind::KindNotServed && shared.driver.is_optional(id) {
            follower.deliver(WatchEvent::ListStarted);
            follower.deliver(WatchEvent::ListFinished);
        } else {
            follower.report(&error);
        }
        shared.cluster.discovery.forget(stream.resource().gvk());
        follower.back_off().await;
    }
}

struct Follower<'a> {
    shared: &'a Shared,
    id: StreamId,
    stream: &'a Stream,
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
        let mut is_listing = true;
        loop {
            // The watcher limits how long a watch may be silent, but not a list.
            let event = if is_listing {
                let next = timeout(self.shared.cluster.timeout, events.next());
                next.await.ok().flatten()
            } else {
                events.next().await
            };
            match event {
                None => return ApiError::new(ApiErrorKind::Unavailable, "the list timed out"),
                Some(Ok(event)) => {
                    is_listing =
                        matches!(event, watcher::Event::Init | watcher::Event::InitApply(_));
                    self.deliver(match &event {
                        watcher::Event::Init => WatchEvent::ListStarted,
                        watcher::Event::InitApply(raw) => WatchEvent::Listed(raw.json.get()),
                        watcher::Event::InitDone => WatchEvent::ListFinished,
                        watcher::Event::Apply(raw) => WatchEvent::Changed(raw.json.get()),
                        watcher::Event::Delete(raw) => WatchEvent::Deleted(raw.json.get()),
                    });
                    // A busy stream is always ready, and must not starve webhooks and the lease.
                    tokio::task::consume_budget().await;
                }
                Some(Err(watcher::Error::InitialListFailed(error))) => return classify(error),
                Some(Err(watcher::Error::WatchStartFailed(error @ kube::Error::Api(_)))) => {
                    return classify(error);
                }
                Some(Err(error)) => {
                    // An expired version is routine: the watcher lists again.
                    if !matches!(&error, watcher::Error::WatchError(status) if status.code == 410) {
                        self.report(&error);
                    }
                    self.back_off().await;
                }
            }
        }
    }

    async fn open(&self) -> Result<(kube::Api<Raw>, watcher::Config), ApiError> {
        let cluster = &self.shared.cluster;
        let endpoint = cluster.endpoint(self.stream.resource().gvk()).await?;
        let collection = match &self.shared.namespace {
            Some(namespace) => endpoint.within(namespace).map_err(invalid)?,
            None => endpoint.everywhere(),
        };
        let labels = self.stream.selector().to_query().map_err(invalid)?;
        Ok((
            kube::Api::all_with(cluster.client.clone(), &collection.url_path),
            watcher::Config::default()
                .labels(&labels)
                .page_size(PAGE_SIZE),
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

    fn report(&self, error: &dyn std::error::Error) {
        tracing::warn!(resource = %self.stream.resource(), %error, "watch failed; retrying");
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

/// An object as text, with the one field that the watcher reads.
#[derive(Clone, Debug)]
struct Raw {
    json: Box<RawValue>,
    metadata: ObjectMeta,
}

impl<'de> Deserialize<'de> for Raw {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        struct Header {
            metadata: Version,
        }
        #[derive(Deserialize)]
        #[serde(rename_all = "camelCase")]
        struct Version {
            resource_version: Option<String>,
        }

        let json = Box::<RawValue>::deserialize(deserializer)?;
        let header: Header = serde_json::from_str(json.get()).map_err(serde::de::Error::custom)?;
        let metadata = ObjectMeta {
            resource_version: header.metadata.resource_version,
            ..ObjectMeta::default()
        };
        Ok(Self { json, metadata })
    }
}

/// A collection of raw objects is known by its path alone.
impl kube::Resource for Raw {
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn url_path(path: &String, _: Option<&str>) -> String {
        path.clone()
    }

    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
