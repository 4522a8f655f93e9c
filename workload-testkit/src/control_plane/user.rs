use std::{
    fmt,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::atomic::{AtomicU32, Ordering},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::json;

use crate::{Error, Result, host::write_file, tls::Authority};

/// Credentials for a [`ControlPlane`](crate::ControlPlane), in each form that a test may need.
#[derive(Clone)]
pub struct User {
    name: String,
    config: kube::Config,
    kubeconfig: PathBuf,
}

impl User {
    /// The name that RBAC bindings and [`ControlPlane::writes_by`](crate::ControlPlane::writes_by)
    /// know this user by.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// A new client. It belongs to the current tokio runtime, so do not share it between tests.
    ///
    /// # Errors
    ///
    /// If kube cannot build its TLS stack.
    pub fn client(&self) -> Result<kube::Client> {
        connect(self.config())
    }

    /// kube's default settings, aimed at the control plane.
    pub fn config(&self) -> kube::Config {
        self.config.clone()
    }

    /// A self-contained kubeconfig file, for the `KUBECONFIG` of a child process.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }
}

impl fmt::Debug for User {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("User")
            .field("name", &self.name)
            .finish_non_exhaustive()
    }
}

pub(crate) fn connect(config: kube::Config) -> Result<kube::Client> {
    let request = format!("connecting to {}", config.cluster_url);
    kube::Client::try_from(config).map_err(|source| Error::Request {
        request,
        source: source.into(),
    })
}

/// Makes users: the API server trusts any client certificate from this authority.
pub(super) struct Issuer {
    pub(super) authority: Authority,
    server: SocketAddr,
    dir: PathBuf,
    issued: AtomicU32,
}

impl Issuer {
    pub(super) fn new(server: SocketAddr, dir: &Path) -> Result<Self> {
        Ok(Self {
            authority: Authority::new()?,
            server,
            dir: dir.to_owned(),
            issued: AtomicU32::new(0),
        })
    }

    pub(super) fn admin(&self, name: &str) -> Result<User> {
        self.user(name, Some("system:masters"))
    }

    pub(super) fn user(&self, name: &str, group: Option<&str>) -> Result<User> {
        let identity = self.authority.client(name, group)?;
        let server = format!("https://{}", self.server);
        let credentials = json!({
            "client-certificate-data": STANDARD.encode(identity.certificate),
            "client-key-data": STANDARD.encode(identity.key),
        });
        let file = json!({
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testkit",
            "contexts": [{"name": "testkit", "context": {"cluster": "testkit", "user": "testkit"}}],
            "users": [{"name": "testkit", "user": credentials}],
            "clusters": [{"name": "testkit", "cluster": {
                "server": server,
                "certificate-authority-data": STANDARD.encode(self.authority.pem()),
            }}],
        });
        let kubeconfig = self.fresh_path("kubeconfig");
        write_file(&kubeconfig, file.to_string())?;

        // Not read back from the file, because that would pick up a proxy from the environment.
        let url = server.parse().map_err(|e| Error::invalid(&server, e))?;
        let mut config = kube::Config::new(url);
        config.root_cert = Some(vec![self.authority.der()]);
        config.auth_info =
            serde_json::from_value(credentials).map_err(|e| Error::invalid(name, e))?;
        Ok(User {
            name: name.to_owned(),
            config,
            kubeconfig,
        })
    }

    pub(super) fn fresh_path(&self, prefix: &str) -> PathBuf {
        let number = self.issued.fetch_add(1, Ordering::Relaxed);
        self.dir.join(format!("{prefix}-{number}"))
    }
}
