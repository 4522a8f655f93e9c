//! Runs any of the reconcilers of the workload crates, as one operator.

mod integrations;

use std::io::{Write, stderr, stdout};
use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use workload_core::kueue::KueueVersion;
use workload_kube::operator::{Installation, LeaderElection, Operator, served_kueue_version};

use integrations::{Integration, Selection};

/// Runs reconcilers on the cluster that KUBECONFIG names, until SIGTERM.
#[derive(Parser)]
#[command(name = "operator")]
struct Cli {
    /// What to run, separated by commas
    #[arg(
        long,
        value_name = "LIST",
        value_delimiter = ',',
        required_unless_present = "declare"
    )]
    integrations: Vec<Integration>,
    /// Also queue the job kind that this file describes (repeatable)
    #[arg(long, value_name = "FILE")]
    declare: Vec<PathBuf>,
    /// Serve the admission webhooks on this address
    #[arg(long, value_name = "ADDR", requires = "cert_dir")]
    webhook_addr: Option<SocketAddr>,
    /// The folder that holds tls.crt and tls.key
    #[arg(long, value_name = "DIR", requires = "webhook_addr")]
    cert_dir: Option<PathBuf>,
    /// Serve /healthz, /readyz and /metrics on this address
    #[arg(long, value_name = "ADDR")]
    http_addr: Option<SocketAddr>,
    /// Reconcile only while holding this Lease
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = lease)]
    leader_elect: Option<(String, String)>,
    /// How long a dead leader keeps the other replicas waiting
    #[arg(
        long,
        value_name = "SECONDS",
        default_value_t = 15,
        requires = "leader_elect"
    )]
    lease_seconds: u16,
    /// Print the RBAC and webhook configurations for these flags, and exit
    #[arg(long)]
    print_manifests: bool,
}

fn lease(text: &str) -> Result<(String, String)> {
    let (namespace, name) = text.split_once('/').context("write NAMESPACE/NAME")?;
    Ok((namespace.to_owned(), name.to_owned()))
}

// One thread costs the least, and is enough for thousands of pods.
#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    // kube's own log would repeat every failure that the operator reports.
    let quiet = |_| EnvFilter::new("workload_kube=info");
    tracing_subscriber::fmt()
        .with_env_filter(EnvFilter::try_from_default_env().unwrap_or_else(quiet))
        .with_writer(stderr)
        .with_ansi(false)
        .log_internal_errors(false)
        .init();
    match run(Cli::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(stderr(), "error: {}", explain(&error));
            ExitCode::FAILURE
        }
    }
}

/// The error and its causes, less those that an earlier one quotes.
fn explain(error: &anyhow::Error) -> String {
    let mut text = error.to_string();
    for cause in error.chain().map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

async fn run(cli: Cli) -> Result<()> {
    let selection = integrations::select(&cli.integrations, &cli.declare)?;
    if cli.print_manifests {
        // They are the same for every version of Kueue.
        return print_manifests(&operator(selection, KueueVersion::default(), &cli), &cli);
    }

    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut shutdown = pin!(async {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    });
    let client = kube::Client::try_default().await?;
    let kueue = tokio::select! {
        // Without Kueue's CRDs, `run` names those that the selection needs.
        served = served_kueue_version(&client) => served?.unwrap_or_default(),
        () = &mut shutdown => return Ok(()),
    };
    Ok(operator(selection, kueue, &cli)
        .run(client, shutdown)
        .await?)
}

fn operator(selection: Selection, kueue: KueueVersion, cli: &Cli) -> Operator {
    let mut operator = integrations::operator(selection, kueue);
    if let Some((namespace, name)) = &cli.leader_elect {
        let election = LeaderElection::new(namespace, name).lease_seconds(cli.lease_seconds);
        operator = operator.leader_election(election);
    }
    if let Some((address, dir)) = cli.webhook_addr.zip(cli.cert_dir.as_ref()) {
        operator = operator.serve_webhooks(address, dir);
    }
    if let Some(address) = cli.http_addr {
        operator = operator.serve_health(address).metrics(Arc::default());
    }
    operator
}

fn print_manifests(operator: &Operator, cli: &Cli) -> Result<()> {
    let home = cli.leader_elect.as_ref().map(|(namespace, _)| &**namespace);
    let mut installation =
        Installation::new(home.unwrap_or("workload-system"), "workload-operator");
    // No Service can reach a loopback address.
    if let Some(address) = cli
        .webhook_addr
        .filter(|address| address.ip().is_loopback())
    {
        installation = installation.webhook_url(format!("https://{address}"));
    }
    let authority = cli.cert_dir.as_ref().map(|dir| dir.join("ca.crt"));
    if let Some(path) = authority.filter(|path| path.exists()) {
        let pem =
            std::fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        installation = installation.ca_bundle(pem);
    }
    let objects = operator.manifests(&installation)?;
    if cli.webhook_addr.is_none() && objects.iter().any(|object| object["webhooks"].is_array()) {
        let warning = "warning: the webhook configurations block what they cover unless the \
                       operator runs with --webhook-addr";
        writeln!(stderr(), "{warning}")?;
    }
    let yaml = serde_saphyr::to_string_multiple(&objects)?;
    Ok(stdout().write_all(yaml.as_bytes())?)
}
