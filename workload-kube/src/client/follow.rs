//! A list followed by a watch, started afresh whenever either fails.
//!
//! kube's `watcher` resumes from its last version after most errors, and for ever if a 410 comes as
//! the HTTP status. A wait is short and its lists are small, so here no version is used twice.

use std::error::Error as _;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ListMeta;
use kube::core::params::{ListParams, WatchParams};
use kube::core::{Request, Status, WatchEvent};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, timeout_at};
use workload_core::object::ObjectRef;
use workload_core::session::driver::Link;
use workload_core::session::{Error, PodQuery};

use super::SessionClient;
use super::request::{Backoff, Failure, Outage, within};
use crate::discovery::Endpoint;

/// How long the server keeps one watch open.
const WATCH_SECONDS: u32 = 120;
/// After this long, a watch that the server has not ended is taken for a dead connection.
const WATCH_LIMIT: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 10);

#[derive(Deserialize)]
pub(super) struct Page<T> {
    #[serde(default)]
    metadata: ListMeta,
    pub(super) items: Option<Vec<T>>,
}

pub(super) enum Change<T> {
    /// Everything that matches, which replaces all that was seen before.
    Listed(Vec<T>),
    Changed(T),
    Deleted(T),
    /// A failure that will be retried.
    Outage(String),
}

/// An endless stream, in which an error is one that retrying will not fix.
pub(super) type Changes<T> = BoxStream<'static, Result<Change<T>, Error>>;

enum Scope {
    Fixed(Request),
    /// The collection of this object, which takes discovery to find.
    Of(ObjectRef),
    /// Those of this namespace, in the newest version that is served.
    Workloads(String),
}

enum State<T> {
    List,
    Open(Request, String),
    Watch(BoxStream<'static, kube::Result<WatchEvent<T>>>, Instant),
    Pause,
}

struct Follower<T> {
    client: SessionClient,
    scope: Scope,
    params: ListParams,
    /// What is followed, for errors.
    subject: String,
    state: State<T>,
    backoff: Backoff,
    outage: Outage,
}

impl SessionClient {
    pub(super) fn follow_pods<T: Clone + DeserializeOwned + Send + 'static>(
        &self,
        namespace: &str,
        query: &PodQuery,
    ) -> Result<Changes<T>, Error> {
        let scope = Scope::Fixed(within(&Endpoint::pods(), namespace)?);
        let params = match query {
            PodQuery::Name(name) => named(name),
            PodQuery::Selector(selector) => ListParams::default().labels(selector),
        };
        Ok(self.changes(scope, params, format!("pods in {namespace}")))
    }

    /// While its kind is not served, it is listed as absent.
    pub(super) fn follow_object(&self, object: &ObjectRef) -> Changes<Value> {
        let scope = Scope::Of(object.clone());
        self.changes(scope, named(&object.name), object.to_string())
    }

    /// It is an error if Kueue is not installed.
    pub(super) fn follow_workloads(&self, namespace: &str, link: &Link) -> Changes<Value> {
        let params = match link {
            Link::Name(name) => named(name),
            Link::Labels(selector) => ListParams::default().labels(selector),
        };
        let scope = Scope::Workloads(namespace.to_owned());
        self.changes(scope, params, format!("Workloads in {namespace}"))
    }

    fn changes<T: Clone + DeserializeOwned + Send + 'static>(
        &self,
        scope: Scope,
        params: ListParams,
        subject: String,
    ) -> Changes<T> {
        let follower = Box::new(Follower {
            client: self.clone(),
            scope,
            params,
            subject,
            state: State::List,
            backoff: Backoff::default(),
            outage: Outage::default(),
        });
        let changes = stream::unfold(follower, |mut follower| async {
            Some((follower.next().await, follower))
        });
        changes.boxed()
    }
}

fn named(name: &str) -> ListParams {
    let escaped = name
        .replace('\\', r"\\")
        .replace(',', r"\,")
        .replace('=', r"\=");
    ListParams::default().fields(&format!("metadata.name={escaped}"))
}

impl<T: Clone + DeserializeOwned + Send + 'static> Follower<T> {
    async fn next(&mut self) -> Result<Change<T>, Error> {
        loop {
            match self.step().await {
                Ok(None) => {}
                Ok(Some(change)) => return Ok(change),
                Err(failure) if self.outage.covers(&failure) || failure.is_transient() => {
                    let causes = std::iter::successors(failure.source(), |&cause| cause.source());
                    let root = causes
                        .last()
                        .map(|cause| format!(": {cause}"))
                        .unwrap_or_default();
                    tracing::debug!(subject = self.subject, %failure, "watch will start afresh");
                    return Ok(Change::Outage(format!("{failure}{root}")));
                }
                Err(failure) => return Err(failure.into_error(format!("watch {}", self.subject))),
            }
        }
    }

    /// Every way out but progress leaves the state at `Pause`, which leads to a fresh list.
    async fn step(&mut self) -> Result<Option<Change<T>>, Failure> {
        match std::mem::replace(&mut self.state, State::Pause) {
            State::Pause => {
                self.backoff.pause().await;
                self.state = State::List;
            }
            State::List => return Ok(Some(Change::Listed(self.list().await?))),
            State::Open(collection, version) => {
                let params = WatchParams {
                    label_selector: self.params.label_selector.clone(),
                    field_selector: self.params.field_selector.clone(),
                    timeout: Some(WATCH_SECONDS),
                    ..WatchParams::default()
                };
                let request = collection
                    .watch(&params, &version)
                    .map_err(kube::Error::BuildRequest)?;
                let events = self
                    .client
                    .in_time(self.client.client.request_events(request))
                    .await?;
                self.state = State::Watch(events.boxed(), Instant::now() + WATCH_LIMIT);
            }
            State::Watch(mut events, limit) => {
                let Ok(Some(event)) = timeout_at(limit, events.next()).await else {
                    return Ok(None);
                };
                let change = match event? {
                    WatchEvent::Added(object) | WatchEvent::Modified(object) => {
                        Some(Change::Changed(object))
                    }
                    WatchEvent::Deleted(object) => Some(Change::Deleted(object)),
                    WatchEvent::Bookmark(_) => None,
                    WatchEvent::Error(status) => return Err(Failure::Status(status)),
                };
                (self.state, self.backoff) = (State::Watch(events, limit), Backoff::default());
                return Ok(change);
            }
        }
        Ok(None)
    }

    async fn list(&mut self) -> Result<Vec<T>, Failure> {
        let client = &self.client;
        let collection = match &self.scope {
            Scope::Fixed(collection) => Some(collection.clone()),
            Scope::Of(object) => {
                let endpoint = client
                    .in_time(client.discovery.resolve(&object.gvk))
                    .await?;
                endpoint.and_then(|endpoint| endpoint.within(&object.namespace).ok())
            }
            Scope::Workloads(namespace) => {
                let served = client.in_time(client.discovery.workloads()).await?;
                let unserved = Status::failure("Kueue is not installed", "NotFound").with_code(404);
                let (_, endpoint) = served.ok_or(Failure::Status(unserved.boxed()))?;
                endpoint.within(namespace).ok()
            }
        };
        let Some(collection) = collection else {
            return Ok(Vec::new());
        };
        let page: Page<T> = match (
            client.send(collection.list(&self.params)).await,
            &self.scope,
        ) {
            (Err(failure), Scope::Of(object)) if failure.code() == Some(404) => {
                client.discovery.forget(&object.gvk);
                return Ok(Vec::new());
            }
            (page, _) => page?,
        };
        self.state = State::Open(
            collection,
            page.metadata.resource_version.unwrap_or_default(),
        );
        Ok(page.items.unwrap_or_default())
    }
}
