//! The endpoint from which the API server fetches the logs of pods.

use std::{
    collections::HashMap,
    convert::Infallible,
    fmt::Write,
    net::Ipv4Addr,
    sync::{Arc, Mutex},
};

use axum::{
    Router,
    body::Body,
    extract::{Path, RawQuery, State},
    http::StatusCode,
    routing::get,
};
use axum_server::{Server, tls_rustls::RustlsConfig};
use futures_util::stream;
use k8s_openapi::jiff::Timestamp;
use tokio::{net::TcpListener, sync::watch};

use super::{
    rules::Written,
    status::{Pod, has_finished},
};
use crate::{Error, Result, ServingCertificate, host::lock};

/// The bound pods, by namespace and name. A receiver closes when its pod is gone.
pub(super) type Directory = Arc<Mutex<HashMap<(String, String), watch::Receiver<Arc<Pod>>>>>;

type Shared = (Directory, watch::Receiver<Vec<Written>>);

/// The port, and the server to run.
pub(super) async fn bind(
    certificate: &ServingCertificate,
    shared: Shared,
) -> Result<(u16, impl Future<Output = std::io::Result<()>> + use<>)> {
    let dir = certificate.dir();
    let tls = RustlsConfig::from_pem_file(dir.join("tls.crt"), dir.join("tls.key")).await;
    let tls = tls.map_err(Error::io("read", dir))?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await;
    let listener = listener.map_err(Error::NoPort)?;
    let port = listener.local_addr().map_err(Error::NoPort)?.port();
    let routes = Router::new()
        .route("/containerLogs/{namespace}/{pod}/{container}", get(log))
        .with_state(shared);
    let server = Server::<std::net::SocketAddr>::from_listener(listener);
    let server = server.acceptor(axum_server::tls_rustls::RustlsAcceptor::new(tls));
    Ok((port, server.serve(routes.into_make_service())))
}

struct Reading {
    pod: watch::Receiver<Arc<Pod>>,
    container: String,
    written: watch::Receiver<Vec<Written>>,
    next: usize,
    follows: bool,
    stamps: bool,
    since: Option<Timestamp>,
}

async fn log(
    State((directory, written)): State<Shared>,
    Path((namespace, pod, container)): Path<(String, String, String)>,
    RawQuery(query): RawQuery,
) -> Result<Body, StatusCode> {
    let query = query.unwrap_or_default();
    let query: HashMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
    let is_set = |flag| query.get(flag).is_some_and(|value| value == "true");
    let pod = lock(&directory).get(&(namespace, pod)).cloned();
    let reading = Reading {
        pod: pod.ok_or(StatusCode::NOT_FOUND)?,
        container,
        written,
        next: 0,
        follows: is_set("follow"),
        stamps: is_set("timestamps"),
        since: query.get("sinceTime").and_then(|time| time.parse().ok()),
    };
    Ok(Body::from_stream(stream::unfold(
        reading,
        |mut reading| async { Some((Ok::<_, Infallible>(reading.next().await?), reading)) },
    )))
}

impl Reading {
    async fn next(&mut self) -> Option<String> {
        loop {
            let is_gone = self.pod.has_changed().is_err();
            let pod = self.pod.borrow_and_update().clone();
            if let Some(text) = self.take(&pod) {
                return Some(text);
            }
            if !self.follows || is_gone || has_finished(&pod) {
                return None;
            }
            tokio::select! {
                _ = self.pod.changed() => {}
                changed = self.written.changed() => changed.ok()?,
            }
        }
    }

    fn take(&mut self, pod: &Pod) -> Option<String> {
        let written = self.written.borrow_and_update();
        let unread = written.get(self.next..)?.iter();
        let entry = unread.inspect(|_| self.next += 1).find(|entry| {
            entry.container == self.container
                && Some(entry.at) >= self.since
                && entry.pods.contains(&pod.metadata, &pod.spec.node_name)
        })?;
        let stamp = if self.stamps {
            format!("{:.9} ", entry.at)
        } else {
            String::new()
        };
        let mut text = String::new();
        for line in entry.text.split_terminator('\n') {
            writeln!(text, "{stamp}{line}").ok()?;
        }
        Some(text)
    }
}
