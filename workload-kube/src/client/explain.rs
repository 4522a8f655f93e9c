//! The reads behind an explanation, and when to make them again.

use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::stream::{self, BoxStream};
use kube::core::Request;
use kube::core::params::{GetParams, ListParams};
use serde_json::Value;
use tokio::time::{Instant, sleep, timeout};
use workload_core::object::ObjectRef;
use workload_core::session::{Answer, Error, ExplainClient, Explanation, Lookup, Target};

use super::SessionClient;
use super::follow::Page;
use super::request::{Failure, within};
use crate::discovery::Endpoint;

/// How many objects are read of a list that has no selector.
const SAMPLE: u32 = 500;
/// kube would ask an aggregated API that is down for minutes.
const VISIBILITY_TIMEOUT: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

#[async_trait]
impl ExplainClient for SessionClient {
    async fn look_up(&self, lookup: &Lookup) -> Result<Answer, Error> {
        let endpoint = match &lookup.plural {
            Some(plural) => Endpoint::presumed(&lookup.gvk, plural, !lookup.namespace.is_empty()),
            None => self.endpoint(&lookup.gvk).await?,
        };
        let Some(endpoint) = endpoint else {
            return Ok(Answer::Unserved);
        };
        let collection = within(&endpoint, &lookup.namespace)?;
        let list = async |params: ListParams| {
            let page: Page<Value> = self.insist(|| collection.list(&params)).await?;
            Ok(page.items.unwrap_or_default())
        };
        let all = ListParams::default();
        let found: Result<_, Failure> = match &lookup.target {
            Target::Name(name) => match self
                .insist(|| collection.get(name, &GetParams::default()))
                .await
            {
                Err(failure) if failure.is_absence_of(&endpoint.plural, name) => Ok(Vec::new()),
                found => found.map(|object| vec![object]),
            },
            Target::Labels(selector) if selector.is_empty() => list(all.limit(SAMPLE)).await,
            Target::Labels(selector) => list(all.labels(selector)).await,
            Target::Fields(selector) => list(all.fields(selector)).await,
            Target::PendingWorkloads(queue) => return Ok(self.pending(&collection, queue).await),
        };
        match found {
            Ok(objects) => Ok(Answer::Found(objects)),
            Err(Failure::Status(status)) if status.code == 403 => {
                Ok(Answer::Denied(status.message))
            }
            Err(failure) if failure.code() == Some(404) => Ok(Answer::Unserved),
            Err(failure) => Err(failure.into_error(format!("read {}", endpoint.plural))),
        }
    }
}

impl SessionClient {
    /// The place in a queue is an extra, so any failure only leaves it unknown.
    async fn pending(&self, queues: &Request, name: &str) -> Answer {
        let page = self.send::<Page<Value>>(queues.get_subresource("pendingworkloads", name));
        match timeout(VISIBILITY_TIMEOUT, page).await {
            Ok(Ok(page)) => Answer::Found(page.items.unwrap_or_default()),
            _ => Answer::Unserved,
        }
    }

    /// Explains `object` without end, at growing pauses. Start afresh whenever it changes.
    pub(super) fn explanations(&self, object: &ObjectRef) -> BoxStream<'static, Box<Explanation>> {
        let start = (self.clone(), object.clone(), FIRST_PAUSE);
        let attempts = stream::unfold(start, |(client, object, pause)| async move {
            sleep(pause).await;
            let began = Instant::now();
            let explained = client.explain(&object).await;
            // A job of thousands of pods must not keep the API server busy.
            let pause = (pause * 2).min(LONGEST_PAUSE).max(began.elapsed() * 10);
            Some((
                explained,
                (client, object, pause.min(Duration::from_mins(1))),
            ))
        });
        // The watches beside this report an outage, a refusal or a deletion.
        let told = attempts.filter_map(|explained| async {
            let explained =
                explained.inspect_err(|error| tracing::debug!(%error, "no explanation"));
            explained.ok().map(Box::new)
        });
        told.boxed()
    }
}
