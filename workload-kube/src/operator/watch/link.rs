//! The client that kube's watcher is given.
//!
//! By itself the watcher starts a list over when one page fails, reads a page however large it is,
//! and takes a watch that has gone silent for one in which nothing happens.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::time::Duration;

use bytes::Bytes;
use futures_util::{Stream, stream};
use http::request::Parts;
use http::{Request, Response};
use http_body::Frame;
use http_body_util::{BodyExt, Either, LengthLimitError, Limited, StreamBody};
use kube::client::Body;
use tokio::time::timeout;
use tower::BoxError;

use super::freshness::Freshness;
use crate::operator::cluster::{PAGE_SIZE, retry};

/// The server ends each watch after this long, so a healthy one is never silent for longer.
pub(super) const WATCH_SECONDS: u32 = 20;
/// The watcher gives up on a watch, without a word, one second later.
const SILENCE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);
/// A page that is larger is asked for again with fewer objects.
const MOST_PAGE_BYTES: usize = 16 << 20;
/// The size that pages are aimed at. A page is in memory three times over while it is decoded, and
/// the allocator keeps that room afterwards.
const USUAL_PAGE_BYTES: u64 = 512 << 10;

#[derive(Debug, thiserror::Error)]
#[error("the API server has sent nothing for {0:?}")]
struct Silence(Duration);

struct Link {
    client: kube::Client,
    page_timeout: Duration,
    page_size: AtomicU32,
    /// Whether the last watch went silent. Then it proves nothing that the next one is accepted.
    was_silent: AtomicBool,
    freshness: Arc<Freshness>,
}

pub(super) fn client(
    client: &kube::Client,
    page_timeout: Duration,
    freshness: &Arc<Freshness>,
) -> kube::Client {
    let link = Arc::new(Link {
        client: client.clone(),
        page_timeout,
        page_size: PAGE_SIZE.into(),
        was_silent: false.into(),
        freshness: freshness.clone(),
    });
    let service = tower::service_fn(move |request: Request<Body>| {
        let link = link.clone();
        async move {
            let (head, _) = request.into_parts();
            if !has_parameter(&head.uri, "watch=true") {
                let page = retry::until_answered(|| link.page(&head)).await?;
                return Ok(page.map(Either::Left));
            }
            let response = link.client.send(Request::from_parts(head, Body::empty()));
            let response = timeout(SILENCE, response)
                .await
                .map_err(|_| Silence(SILENCE))??;
            if !response.status().is_success() {
                return Ok(response.map(Either::Left));
            }
            if !link.was_silent.load(Relaxed) {
                link.freshness.heard();
            }
            Ok::<_, BoxError>(response.map(|events| Either::Right(link.listen_to(events))))
        }
    });
    kube::Client::new(service, client.default_namespace())
}

fn has_parameter(uri: &http::Uri, parameter: &str) -> bool {
    (uri.query().unwrap_or_default().split('&')).any(|found| found == parameter)
}

/// How many objects to ask for, after asking for `size` has brought this many bytes.
fn next_page_size(size: u32, bytes: usize) -> u32 {
    let fitting = u64::from(size) * USUAL_PAGE_BYTES / (bytes as u64).max(1);
    (u32::try_from(fitting).unwrap_or(u32::MAX)).clamp(1, PAGE_SIZE.min(size * 2))
}

impl Link {
    /// One attempt at one page.
    async fn page(&self, head: &Parts) -> Result<Response<Body>, BoxError> {
        let page = timeout(self.page_timeout, self.page_of_bounded_size(head)).await;
        let page = page.unwrap_or_else(|_| Err(Silence(self.page_timeout).into()));
        match &page {
            Ok(page) if page.status().is_success() => self.freshness.heard(),
            Ok(page) if retry::may_pass(page.status()) => {
                self.freshness
                    .failed(&format_args!("a list was answered with {}", page.status()));
            }
            // The watcher reports a refusal, with its message.
            Ok(_) => {}
            Err(error) => self.freshness.failed(error),
        }
        page
    }

    async fn page_of_bounded_size(&self, head: &Parts) -> Result<Response<Body>, BoxError> {
        loop {
            let (size, mut head) = (self.page_size.load(Relaxed), head.clone());
            let [usual, wanted] = [PAGE_SIZE, size].map(|size| format!("&limit={size}"));
            head.uri = head.uri.to_string().replacen(&usual, &wanted, 1).parse()?;
            let request = Request::from_parts(head, Body::empty());
            let (head, body) = self.client.send(request).await?.into_parts();
            let limit = if size > 1 {
                MOST_PAGE_BYTES
            } else {
                usize::MAX
            };
            match Limited::new(body, limit).collect().await {
                Err(error) if error.is::<LengthLimitError>() => {
                    self.page_size.store(size.div_ceil(8), Relaxed);
                }
                body => {
                    let body = body?.to_bytes();
                    self.page_size
                        .store(next_page_size(size, body.len()), Relaxed);
                    return Ok(Response::from_parts(head, body.into()));
                }
            }
        }
    }

    /// The body of a watch, which ends with an error if it goes silent.
    fn listen_to(
        self: Arc<Self>,
        events: Body,
    ) -> StreamBody<impl Stream<Item = Result<Frame<Bytes>, BoxError>>> {
        StreamBody::new(stream::unfold(Some((self, events)), |open| async {
            let (link, mut events) = open?;
            let next = timeout(SILENCE, events.frame()).await;
            link.was_silent.store(next.is_err(), Relaxed);
            match next {
                Err(_) => Some((Err(Silence(SILENCE).into()), None)),
                Ok(Some(Err(broken))) => Some((Err(broken.into()), None)),
                Ok(frame) => {
                    link.freshness.heard();
                    Some((Ok(frame?.ok()?), Some((link, events))))
                }
            }
        }))
    }
}
