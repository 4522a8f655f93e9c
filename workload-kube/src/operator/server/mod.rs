//! The two listeners: admission over HTTPS, and probes and metrics over HTTP.

mod admission;
mod body;
mod certificate;
mod connections;
mod expiry;
mod probes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum_server::tls_rustls::RustlsAcceptor;
use axum_server::{Handle, Server};
use tokio::net::TcpListener;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};

use super::hook::Hook;
use super::metrics::Meter;
use super::shared::Shared;
use super::{Health, OperatorError};
use certificate::Certificate;
use connections::Connections;

/// How long shutdown waits for requests in flight.
const GRACE: Duration = Duration::from_secs(5);
/// How long a Service may go on sending connections to a pod that is being deleted.
const DRAIN_DELAY: Duration = Duration::from_secs(5);
/// Together they leave room for watches and certificate files within 1,024 file descriptors.
const WEBHOOK_CONNECTIONS: usize = 512;
const PROBE_CONNECTIONS: usize = 64;
/// What one connection may buffer, and so the most that a request's headers may take.
const BUFFER: usize = 32 << 10;

#[derive(Default)]
pub(super) struct Addresses {
    pub(super) webhooks: Option<(SocketAddr, PathBuf)>,
    pub(super) health: Option<SocketAddr>,
    pub(super) drain_delay: Option<Duration>,
}

impl Addresses {
    pub(super) fn drain_delay(&self) -> Duration {
        match (&self.webhooks, self.drain_delay) {
            (Some(_), Some(chosen)) => chosen,
            // No Service leads to a loopback address.
            (Some((address, _)), None) if !address.ip().is_loopback() => DRAIN_DELAY,
            _ => Duration::ZERO,
        }
    }
}

/// Dropping it closes the listeners and every connection.
pub(super) struct Servers {
    /// Bound, but not accepting until the caches are synced.
    admission: Option<(TcpListener, Certificate)>,
    control: axum_server::Control,
    serving: JoinSet<()>,
    reloading: JoinSet<()>,
    drain_delay: Duration,
    is_draining: Arc<AtomicBool>,
    drain_began: Option<Instant>,
}

impl Servers {
    /// Binds both addresses and starts the probes.
    pub(super) async fn bind(
        addresses: &Addresses,
        health: &Health,
        meter: &Meter,
    ) -> Result<Self, OperatorError> {
        let mut servers = Self {
            admission: None,
            control: axum_server::Control::new(),
            serving: JoinSet::new(),
            reloading: JoinSet::new(),
            drain_delay: addresses.drain_delay(),
            is_draining: Arc::default(),
            drain_began: None,
        };
        if let Some((address, dir)) = &addresses.webhooks {
            let certificate = Certificate::load(dir.clone(), meter).await?;
            servers.admission = Some((listen(*address).await?, certificate));
        }
        if let Some(address) = addresses.health {
            let routes = probes::routes(health.clone(), meter.clone());
            let server = servers.server(listen(address).await?);
            let server = server.acceptor(Connections::new(PROBE_CONNECTIONS));
            let serving = server.serve(routes.into_make_service());
            servers.serving.spawn(logged("health", serving));
        }
        Ok(servers)
    }

    /// Starts to answer admission requests.
    pub(super) fn admit(&mut self, shared: &Arc<Shared>, hooks: Vec<Hook>) {
        let Some((listener, certificate)) = self.admission.take() else {
            return;
        };
        let tls = RustlsAcceptor::new(certificate.config())
            .acceptor(Connections::new(WEBHOOK_CONNECTIONS));
        let routes = admission::routes(shared.clone(), hooks, self.is_draining.clone());
        let server = self.server(listener).acceptor(tls);
        let serving = server.serve(routes.into_make_service());
        self.serving.spawn(logged("webhook", serving));
        self.reloading
            .spawn(certificate.keep_fresh(shared.meter.clone()));
    }

    /// Goes on answering, but keeps no connection open after its answer.
    pub(super) fn begin_draining(&mut self) {
        self.drain_began = Some(Instant::now());
        self.is_draining.store(true, Ordering::Relaxed);
    }

    /// Waits out the rest of the drain delay, and then for the requests in flight.
    pub(super) async fn close(mut self) {
        if let Some(began) = self.drain_began {
            sleep(self.drain_delay.saturating_sub(began.elapsed())).await;
        }
        self.control.graceful_shutdown(Some(GRACE));
        while self.serving.join_next().await.is_some() {}
    }

    fn server(&self, listener: TcpListener) -> Server<SocketAddr> {
        let mut server = Server::from_listener(listener).http1_only();
        server.http_builder().http1().max_buf_size(BUFFER);
        server.handle(Handle::with_control(self.control.clone()))
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        self.control.shutdown();
    }
}

async fn logged(server: &'static str, serving: impl Future<Output = std::io::Result<()>>) {
    if let Err(error) = serving.await {
        tracing::error!(%error, "the {server} server has stopped");
    }
}

async fn listen(address: SocketAddr) -> Result<TcpListener, OperatorError> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|source| OperatorError::Listen { address, source })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_webhooks_that_a_service_can_reach_drain_by_default() {
        for (address, chosen, seconds) in [
            (Some("0.0.0.0:9443"), None, 5),
            (Some("127.0.0.1:9443"), None, 0),
            (Some("127.0.0.1:9443"), Some(2), 2),
            (None, Some(2), 0),
        ] {
            let addresses = Addresses {
                webhooks: address.map(|address| (address.parse().unwrap(), PathBuf::new())),
                health: None,
                drain_delay: chosen.map(Duration::from_secs),
            };
            assert_eq!(addresses.drain_delay().as_secs(), seconds);
        }
    }
}
