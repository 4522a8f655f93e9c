//! The two listeners: admission over HTTPS, and probes and metrics over HTTP.

mod admission;
mod certificate;
mod probes;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsAcceptor;
use axum_server::{Handle, Server};
use tokio::net::TcpListener;
use tokio::task::JoinSet;

use super::hook::Hook;
use super::metrics::Meter;
use super::shared::Shared;
use super::{Health, OperatorError};
use certificate::Certificate;

/// How long shutdown waits for requests in flight.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Addresses {
    pub(super) webhooks: Option<(SocketAddr, PathBuf)>,
    pub(super) health: Option<SocketAddr>,
}

/// Dropping it closes the listeners and every connection.
pub(super) struct Servers {
    /// Bound, but not accepting until the caches are synced.
    admission: Option<(TcpListener, Certificate)>,
    control: axum_server::Control,
    serving: JoinSet<()>,
    reloading: JoinSet<()>,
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
        };
        if let Some((address, dir)) = &addresses.webhooks {
            let certificate = Certificate::load(dir.clone()).await?;
            servers.admission = Some((listen(*address).await?, certificate));
        }
        if let Some(address) = addresses.health {
            let routes = probes::routes(health.clone(), meter.clone());
            let server = servers.server(listen(address).await?);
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
        let tls = RustlsAcceptor::new(certificate.config()).acceptor(NoDelayAcceptor::new());
        let routes = admission::routes(shared.clone(), hooks);
        let server = self.server(listener).acceptor(tls);
        let serving = server.serve(routes.into_make_service());
        self.serving.spawn(logged("webhook", serving));
        self.reloading
            .spawn(certificate.keep_fresh(shared.meter.clone()));
    }

    pub(super) async fn close(mut self) {
        self.control.graceful_shutdown(Some(GRACE));
        while self.serving.join_next().await.is_some() {}
    }

    fn server(&self, listener: TcpListener) -> Server<SocketAddr> {
        Server::from_listener(listener).handle(Handle::with_control(self.control.clone()))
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
