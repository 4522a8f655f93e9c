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

use super::run::Shared;
use super::{Hook, Operator, OperatorError};
use certificate::Certificate;

/// How long shutdown waits for requests in flight.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Addresses {
    webhooks: Option<(SocketAddr, PathBuf)>,
    health: Option<SocketAddr>,
}

impl Operator {
    /// Serves the webhooks over HTTPS, from the moment that the caches are synced.
    ///
    /// `certificate_dir` holds `tls.crt` and `tls.key`, as a mounted TLS Secret does. They are read
    /// again every two seconds, and a broken or mismatched pair leaves the last good one in use.
    pub fn serve_webhooks(
        mut self,
        address: SocketAddr,
        certificate_dir: impl Into<PathBuf>,
    ) -> Self {
        self.listen.webhooks = Some((address, certificate_dir.into()));
        self
    }

    /// Serves `/healthz`, `/readyz` and, if there is a registry, `/metrics` over plain HTTP.
    pub fn serve_health(mut self, address: SocketAddr) -> Self {
        self.listen.health = Some(address);
        self
    }
}

/// Dropping it closes the listeners and every connection.
pub(super) struct Servers {
    /// Bound, but not accepting until the caches are synced.
    admission: Option<(TcpListener, Certificate)>,
    control: axum_server::Control,
    serving: JoinSet<std::io::Result<()>>,
    reloading: JoinSet<()>,
}

impl Servers {
    /// Binds both addresses and starts the probes. Webhooks without an address are discarded, so
    /// that nothing is watched for them.
    pub(super) async fn bind(operator: &mut Operator) -> Result<Self, OperatorError> {
        let mut servers = Self {
            admission: None,
            control: axum_server::Control::new(),
            serving: JoinSet::new(),
            reloading: JoinSet::new(),
        };
        match operator.listen.webhooks.take() {
            Some((address, dir)) => {
                let certificate = Certificate::load(dir).await?;
                servers.admission = Some((listen(address).await?, certificate));
            }
            None => operator.webhooks.clear(),
        }
        if let Some(address) = operator.listen.health {
            let routes = probes::routes(operator.health(), operator.meter.clone());
            let server = servers.server(listen(address).await?);
            servers
                .serving
                .spawn(server.serve(routes.into_make_service()));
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
        self.serving.spawn(server.serve(routes.into_make_service()));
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

async fn listen(address: SocketAddr) -> Result<TcpListener, OperatorError> {
    let bound = TcpListener::bind(address).await;
    bound.map_err(|source| OperatorError::Listen { address, source })
}
