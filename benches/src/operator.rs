//! The `operator` example as a process on a local control plane.

use std::env;
use std::ffi::OsString;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use tokio::process::{Child, Command};
use tokio::signal::unix::{SignalKind, signal};
use workload_core::manifest;
use workload_testkit::{ControlPlane, ServingCertificate, User, eventually_within, free_address};

/// The namespace of the operator's account, which its webhooks exclude.
pub const HOME: &str = "workload-system";

/// Builds the example for release, and returns its path.
///
/// # Errors
///
/// If cargo fails.
pub fn build() -> Result<PathBuf> {
    // `cargo run` describes this package in variables that ring's build script watches. Passed on, they
    // would have ring and all that uses it built again, here and at the next run.
    let inherited = env::vars_os().filter(|(name, _)| {
        let name = name.to_string_lossy();
        !name.starts_with("CARGO_PKG_") && !name.starts_with("CARGO_MANIFEST_")
    });
    let built = std::process::Command::new(env::var_os("CARGO").unwrap_or_else(|| "cargo".into()))
        .env_clear()
        .envs(inherited)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .args(["build", "--release", "--package=workload-kube"])
        .args([
            "--example=operator",
            "--message-format=json-render-diagnostics",
        ])
        .stderr(Stdio::inherit())
        .output()
        .context("cannot run cargo")?;
    ensure!(built.status.success(), "the operator does not build");
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let programs =
        messages.filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()));
    programs.last().context("cargo named no program")
}

/// Runs `benchmark`, but drops it on SIGTERM, so that no replica outlives this process.
///
/// # Errors
///
/// Those of `benchmark`, or the signal.
pub async fn until_sigterm(benchmark: impl Future<Output = Result<()>>) -> Result<()> {
    let mut sigterm = signal(SignalKind::terminate())?;
    tokio::select! {
        outcome = benchmark => outcome,
        _ = sigterm.recv() => bail!("terminated"),
    }
}

/// What the replicas of one operator have in common.
pub struct Deployment {
    plane: ControlPlane,
    program: PathBuf,
    flags: Vec<OsString>,
    account: User,
    certificate: ServingCertificate,
}

/// One process of a [`Deployment`]. Dropping it kills it.
pub struct Replica {
    child: Child,
    webhooks: SocketAddr,
    probes: kube::Client,
}

#[expect(clippy::missing_errors_doc, reason = "any error ends the benchmark")]
impl Deployment {
    /// `flags` say what to run. The addresses and the certificate are added to them.
    pub fn new(plane: &ControlPlane, program: PathBuf, flags: Vec<OsString>) -> Result<Self> {
        Ok(Self {
            plane: plane.clone(),
            program,
            flags,
            account: plane.service_account(HOME, "workload-operator")?,
            certificate: plane.serving_certificate()?,
        })
    }

    /// The service account that every replica runs as.
    pub fn account(&self) -> &User {
        &self.account
    }

    /// The key pair that every replica reads.
    pub fn certificate(&self) -> &ServingCertificate {
        &self.certificate
    }

    /// Applies the RBAC and the webhook configurations that the operator prints for itself. The API
    /// server then calls `webhooks`, and trusts what is in the certificate's `ca.crt`.
    pub async fn install(&self, webhooks: SocketAddr) -> Result<()> {
        let mut command = self.command(webhooks);
        let printed = command.arg("--print-manifests").output().await;
        let printed = printed.with_context(|| format!("cannot run {}", self.program.display()))?;
        let complaint = String::from_utf8_lossy(&printed.stderr);
        ensure!(printed.status.success(), "no manifests: {complaint}");
        let manifests = manifest::parse("the manifests", &printed.stdout)?;
        Ok(self.plane.install_operator(&manifests).await?)
    }

    /// Starts a replica that serves its webhooks on this address, and waits until it is ready.
    pub async fn start(&self, webhooks: SocketAddr) -> Result<Replica> {
        (self.start_on(self.account.kubeconfig(), webhooks, Duration::from_mins(1))).await
    }

    /// The same on the cluster of another kubeconfig, whose caches may take `patience` to fill.
    pub async fn start_on(
        &self,
        kubeconfig: &Path,
        webhooks: SocketAddr,
        patience: Duration,
    ) -> Result<Replica> {
        let http = free_address()?;
        let mut command = self.command(webhooks);
        command.env("KUBECONFIG", kubeconfig);
        let mut child = command.arg(format!("--http-addr={http}")).spawn()?;
        let probes = client(&format!("http://{http}"), Vec::new())?;
        tokio::select! {
            ready = eventually_within(patience, "a replica", || get(&probes, "/readyz"), |_| true) => drop(ready?),
            status = child.wait() => bail!("a replica ended as it started, with {}", status?),
        }
        Ok(Replica {
            child,
            webhooks,
            probes,
        })
    }

    fn command(&self, webhooks: SocketAddr) -> Command {
        let mut command = Command::new(&self.program);
        command
            .args(&self.flags)
            .args([&format!("--webhook-addr={webhooks}"), "--cert-dir"])
            .arg(self.certificate.dir())
            .env("KUBECONFIG", self.account.kubeconfig())
            .env(
                "RUST_LOG",
                env::var_os("RUST_LOG").unwrap_or_else(|| "workload_kube=error".into()),
            )
            .kill_on_drop(true);
        command
    }
}

#[expect(clippy::missing_errors_doc, reason = "any error ends the benchmark")]
impl Replica {
    /// Where it serves its webhooks.
    pub fn webhooks(&self) -> SocketAddr {
        self.webhooks
    }

    /// Its process id.
    pub fn pid(&self) -> Result<u32> {
        self.child.id().context("the replica has ended")
    }

    /// The sum of all series of a metric; zero if there are none.
    pub async fn metric(&self, name: &str) -> Result<f64> {
        let page = get(&self.probes, "/metrics").await?;
        let series = page.lines().filter_map(|line| line.rsplit_once(' '));
        let named = series.filter(|(series, _)| series.split('{').next() == Some(name));
        named.map(|(_, value)| Ok(value.parse::<f64>()?)).sum()
    }

    /// A size of `/proc/PID/status`, such as `VmRSS`, in megabytes.
    pub fn megabytes(&self, field: &str) -> Result<f64> {
        crate::usage::megabytes(self.pid()?, field)
    }

    /// Sends SIGKILL, and waits for the end. It is an error if the process had ended by itself.
    pub async fn kill(mut self) -> Result<()> {
        if let Some(status) = self.child.try_wait()? {
            bail!("a replica ended by itself, with {status}");
        }
        Ok(self.child.kill().await?)
    }
}

/// A client of a replica that does not retry, and trusts these authorities alone.
///
/// # Errors
///
/// If the URL or a certificate is malformed.
pub fn client(url: &str, authorities: Vec<Vec<u8>>) -> Result<kube::Client> {
    let mut config = kube::Config::new(url.parse()?);
    config.root_cert = Some(authorities);
    config.default_retry = false;
    Ok(config.try_into()?)
}

/// The body of a successful answer.
///
/// # Errors
///
/// If there is no answer, or another.
pub async fn get(client: &kube::Client, path: &str) -> Result<String, kube::Error> {
    let request = http::Request::get(path).body(Vec::new());
    (client.request_text(request.map_err(kube::Error::HttpError)?)).await
}
