//! Stands between the operator and the API server, and lists copies of samples in place of the
//! cluster's Jobs, Workloads and pods.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use anyhow::Result;
use axum::body::{Body, Bytes};
use axum::extract::State;
use futures_util::stream;
use http::request::Parts;
use http::{Method, Request, Response, StatusCode};
use tokio::net::TcpListener;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::samples::Sample;

const REPLAYED: [&str; 3] = ["jobs", "workloads", "pods"];
const EXPIRED: &str = "{\"type\":\"ERROR\",\"object\":{\"status\":\"Failure\",\"reason\":\"Expired\",\"code\":410}}\n";

pub(crate) struct Proxy {
    upstream: kube::Client,
    /// Each sample, and its number of copies.
    cluster: Vec<(Sample, usize)>,
    /// If set, one in this many requests for a page gets a 500.
    failing: Option<u32>,
    expiry: Notify,
    pub(crate) pages: AtomicU32,
    /// The lists that have been read to their end.
    pub(crate) lists: AtomicU32,
    pub(crate) writes: AtomicU32,
}

impl Proxy {
    pub(crate) fn new(
        upstream: kube::Client,
        cluster: Vec<(Sample, usize)>,
        failing: Option<u32>,
    ) -> Arc<Self> {
        Arc::new(Self {
            upstream,
            cluster,
            failing,
            expiry: Notify::new(),
            pages: 0.into(),
            lists: 0.into(),
            writes: 0.into(),
        })
    }

    /// Serves on loopback until the set is dropped.
    pub(crate) async fn serve(
        self: &Arc<Self>,
    ) -> Result<(SocketAddr, JoinSet<std::io::Result<()>>)> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let (address, mut server) = (listener.local_addr()?, JoinSet::new());
        let router = axum::Router::new()
            .fallback(answer)
            .with_state(self.clone());
        server.spawn(axum::serve(listener, router).into_future());
        Ok((address, server))
    }

    /// Tells every open watch of the copies that its version has expired.
    pub(crate) fn expire_watches(&self) {
        self.expiry.notify_waiters();
    }

    /// A watch in which nothing happens.
    fn watch(self: Arc<Self>, seconds: u64) -> Body {
        Body::from_stream(stream::once(async move {
            let expiry = timeout(Duration::from_secs(seconds), self.expiry.notified());
            Ok::<_, Infallible>(expiry.await.map_or("", |()| EXPIRED))
        }))
    }

    fn page(&self, plural: &str, from: usize, limit: usize) -> String {
        let (mut items, mut skip) = (Vec::new(), from);
        for (sample, copies) in &self.cluster {
            let objects = sample.of_kind(plural);
            let all = objects.len() * copies;
            let copy = |index| sample.copy(objects[index % objects.len()], index / objects.len());
            let wanted = limit - items.len();
            items.extend((skip..all).take(wanted).map(copy));
            skip = skip.saturating_sub(all);
        }
        let next = if items.len() == limit {
            (from + limit).to_string()
        } else {
            self.lists.fetch_add(1, SeqCst);
            String::new()
        };
        format!(
            r#"{{"metadata":{{"resourceVersion":"1","continue":"{next}"}},"items":[{}]}}"#,
            items.join(",")
        )
    }

    async fn answer(self: Arc<Self>, head: Parts, body: Bytes) -> Result<Response<Body>> {
        let (path, query) = (head.uri.path(), head.uri.query().unwrap_or_default());
        let parameter = |name: &str| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
        };
        let status = |code: StatusCode| Ok(Response::builder().status(code).body(Body::empty())?);
        if head.method != Method::GET && !path.ends_with("reviews") {
            self.writes.fetch_add(1, SeqCst);
            return status(StatusCode::FORBIDDEN);
        }
        let Some(mut plural) = path
            .rsplit('/')
            .next()
            .filter(|last| REPLAYED.contains(last))
        else {
            let mut request = Request::new(body.into());
            *request.method_mut() = head.method;
            *request.uri_mut() = head.uri;
            *request.headers_mut() = head.headers;
            return Ok(self.upstream.send(request).await?.map(Body::new));
        };
        if let Some(seconds) = parameter("timeoutSeconds") {
            return Ok(Response::new(self.watch(seconds.parse()?)));
        }
        // The one selector with `!=` asks for pods that have lost their label, and none has.
        if query.contains("%21%3D") {
            plural = "";
        }
        let count = self.pages.fetch_add(1, SeqCst) + 1;
        if self
            .failing
            .is_some_and(|every| count.is_multiple_of(every))
        {
            return status(StatusCode::INTERNAL_SERVER_ERROR);
        }
        let number = |name, default| parameter(name).map_or(Ok(default), str::parse);
        let page = self.page(plural, number("continue", 0)?, number("limit", usize::MAX)?);
        Ok(Response::new(page.into()))
    }
}

async fn answer(
    State(proxy): State<Arc<Proxy>>,
    head: Parts,
    body: Bytes,
) -> Result<Response<Body>, (StatusCode, String)> {
    let answer = proxy.answer(head, body).await;
    answer.map_err(|error| (StatusCode::BAD_GATEWAY, format!("{error:#}")))
}
