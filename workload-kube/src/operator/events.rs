//! Sends Events in the background, so that no pass waits for one.

use std::collections::HashMap;
use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until, timeout};
use workload_core::object::{ApiResource, ObjectRef};
use workload_core::reconcile::driver::Cluster;
use workload_core::reconcile::{ApiError, ApiErrorKind, Event, EventType, Pinned, Write};

use super::metrics::{Measurement, Meter};

pub(super) const EVENTS: ApiResource = ApiResource::from_static("v1", "Event", "events");

/// Beyond this many unsent Events, new ones are dropped.
const QUEUE_LENGTH: usize = 1024;
/// How many distinct Events are remembered in order to count their repeats.
const REMEMBERED: usize = 1024;
/// Repeats are counted at once and written this much later, so a hot loop costs few writes.
const REPEAT_DELAY: Duration = Duration::from_secs(5);
/// Events are sent one by one, and a namespace's own webhook may hang on them. One whose Event has
/// taken this long gets none for a while, so that it cannot hold up the others.
const PATIENCE: Duration = Duration::from_secs(5);
const MUTED_FOR: Duration = Duration::from_mins(1);
/// The limits of `events.k8s.io`, in bytes.
const MESSAGE_LIMIT: usize = 1024;
const REASON_LIMIT: usize = 128;
const NAME_PREFIX_LIMIT: usize = 236;

pub(super) struct Report {
    reporter: String,
    event: Event,
}

#[derive(Clone)]
pub(super) struct Recorder(mpsc::Sender<Report>, Meter);

pub(super) fn channel() -> (Recorder, mpsc::Receiver<Report>) {
    let (sender, receiver) = mpsc::channel(QUEUE_LENGTH);
    (Recorder(sender, Meter::default()), receiver)
}

impl Recorder {
    /// Counts the starts and stops of jobs. Their Events follow the writes that succeeded.
    pub(super) fn measured(self, meter: Meter) -> Self {
        Self(self.0, meter)
    }

    pub(super) fn record(&self, reporter: &str, mut event: Event) {
        match &*event.reason {
            "Started" => self.1.record(reporter, Measurement::JobStarted),
            "Stopped" => self.1.record(reporter, Measurement::JobStopped),
            _ => {}
        }
        let Event {
            reason, message, ..
        } = &mut event;
        reason.truncate(reason.floor_char_boundary(REASON_LIMIT));
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        let reporter = reporter.to_owned();
        if self.0.try_send(Report { reporter, event }).is_err() {
            tracing::debug!("an Event is dropped because too many are waiting");
        }
    }
}

/// Sends what is recorded. Once `finish` is dropped it sends what is left, and returns.
pub(super) async fn publish(
    cluster: impl Cluster,
    mut reports: mpsc::Receiver<Report>,
    mut finish: oneshot::Receiver<()>,
) {
    let mut log = Log {
        sender: Sender {
            cluster: &cluster,
            muted: HashMap::new(),
        },
        hasher: RandomState::new(),
        series: HashMap::new(),
        flush_at: None,
    };
    loop {
        let flush_at = log.flush_at;
        tokio::select! {
            biased;
            () = sleep_until(flush_at.unwrap_or_else(Instant::now)), if flush_at.is_some() => {
                log.flush().await;
            }
            Some(report) = reports.recv() => log.add(report).await,
            _ = &mut finish => return log.flush().await,
        }
    }
}

struct Sender<'a> {
    cluster: &'a dyn Cluster,
    /// Namespaces, and since when.
    muted: HashMap<String, Instant>,
}

impl Sender<'_> {
    /// `None` if the Event is dropped.
    async fn send(&mut self, write: &Write) -> Option<Result<String, ApiError>> {
        let namespace = write.object().namespace;
        self.muted.retain(|_, since| since.elapsed() < MUTED_FOR);
        if self.muted.contains_key(&namespace) {
            return None;
        }
        let answer = timeout(PATIENCE, self.cluster.write(write)).await.ok();
        if answer.is_none() {
            tracing::warn!(
                namespace,
                "an Event got no answer, so the namespace gets none for a minute"
            );
            self.muted.insert(namespace, Instant::now());
        }
        answer
    }
}

struct Log<'a> {
    sender: Sender<'a>,
    hasher: RandomState,
    /// By a hash of what makes two Events the same, which saves keeping their text.
    series: HashMap<u64, Series>,
    flush_at: Option<Instant>,
}

/// One Event object and its repeats.
struct Series {
    stored: Pinned,
    count: u32,
    /// The latest repeat, if it is not yet in the stored count.
    unsent: Option<Box<Report>>,
}

impl Log<'_> {
    async fn add(&mut self, report: Report) {
        let Report { reporter, event } = &report;
        let is_warning = event.type_ == EventType::Warning;
        let text = (&event.reason, &event.message);
        let key = (self.hasher).hash_one((reporter, &event.object.uid, is_warning, text));
        if let Some(series) = self.series.get_mut(&key) {
            series.count = series.count.saturating_add(1);
            series.unsent = Some(Box::new(report));
            self.flush_at.get_or_insert(Instant::now() + REPEAT_DELAY);
            return;
        }
        if self.series.len() >= REMEMBERED {
            self.flush().await;
            self.series.clear();
        }
        if let Some(stored) = create(&mut self.sender, &report, 1).await {
            let series = Series {
                stored,
                count: 1,
                unsent: None,
            };
            self.series.insert(key, series);
        }
    }

    async fn flush(&mut self) {
        self.flush_at = None;
        for series in self.series.values_mut() {
            let Some(report) = series.unsent.take() else {
                continue;
            };
            let patch =
                json!({"count": series.count, "lastTimestamp": Time(self.sender.cluster.now())});
            match self.sender.send(&Write::patch(&series.stored, patch)).await {
                None | Some(Ok(_)) => {}
                // The API server expires Events, after an hour by default.
                Some(Err(error)) if error.kind == ApiErrorKind::NotFound => {
                    if let Some(stored) = create(&mut self.sender, &report, series.count).await {
                        series.stored = stored;
                    }
                }
                Some(Err(error)) => tracing::warn!(%error, "cannot count an Event's repeats"),
            }
        }
    }
}

async fn create(sender: &mut Sender<'_>, report: &Report, count: u32) -> Option<Pinned> {
    #[derive(Deserialize)]
    struct Reply {
        metadata: Identity,
    }
    #[derive(Deserialize)]
    struct Identity {
        uid: String,
    }

    let write = Write::create(object(report, count, &Time(sender.cluster.now())));
    let reply = sender.send(&write).await?;
    let reply = reply.inspect_err(|error| match error.kind {
        // Routine in a namespace that is being deleted. The permission was checked at the start.
        ApiErrorKind::Forbidden | ApiErrorKind::NotFound => {
            tracing::debug!(%error, "cannot record an Event");
        }
        _ => tracing::warn!(%error, "cannot record an Event"),
    });
    let Reply { metadata } = serde_json::from_str(&reply.ok()?).ok()?;
    Some(Pinned::new(write.object(), metadata.uid))
}

fn object(Report { reporter, event }: &Report, count: u32, now: &Time) -> Value {
    let ObjectRef {
        gvk,
        namespace,
        name,
    } = &event.object.object;
    let prefix = name.get(..NAME_PREFIX_LIMIT).unwrap_or(name);
    let prefix = prefix.trim_end_matches(['-', '.']);
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {
            "name": format!("{prefix}.{:016x}", fastrand::u64(..)),
            "namespace": if namespace.is_empty() { "default" } else { namespace },
        },
        "involvedObject": {
            "apiVersion": gvk.api_version(),
            "kind": gvk.kind(),
            "namespace": namespace,
            "name": name,
            "uid": event.object.uid,
        },
        "type": match event.type_ {
            EventType::Normal => "Normal",
            EventType::Warning => "Warning",
        },
        "reason": event.reason,
        "message": event.message,
        "source": {"component": reporter},
        "reportingComponent": reporter,
        "count": count,
        "firstTimestamp": now,
        "lastTimestamp": now,
    })
}
