//! Runs any of the reconcilers of the workload crates, as one operator.

mod cli;
mod elastic;
mod integrations;
mod manifests;

use std::io::{Write, stderr};
use std::path::Path;
use std::pin::pin;
use std::process::ExitCode;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;
use workload_core::kueue::{KueueVersion, Options};
use workload_core::manifest;
use workload_kube::operator::{LeaderElection, Operator, served_kueue_version};

use cli::{Cli, Role};
use integrations::Selection;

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

async fn run(mut cli: Cli) -> Result<()> {
    let options = cli.kueue_config.as_deref().map(options).transpose()?;
    let mut options = options.unwrap_or_default();
    if cli.multikueue == Some(Role::Manager) {
        options = options.multikueue_manager();
    }
    let selection = integrations::select(&cli.integrations, &cli.declare, options)?;
    if cli.print_manifests {
        manifests::complete(&mut cli);
        // They are the same for every version of Kueue.
        return manifests::print(&operator(selection, KueueVersion::default(), &cli), &cli);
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
    cli.elastic = tokio::select! {
        served = elastic::is_served(&client, &cli) => served?,
        () = &mut shutdown => return Ok(()),
    };
    Ok(operator(selection, kueue, &cli)
        .run(client, shutdown)
        .await?)
}

fn options(file: &Path) -> Result<Options> {
    let [document] = &manifest::read(file)?[..] else {
        bail!("{} must hold one document", file.display());
    };
    Options::from_configuration(document).with_context(|| file.display().to_string())
}

fn operator(selection: Selection, kueue: KueueVersion, cli: &Cli) -> Operator {
    let mut operator = integrations::operator(selection, kueue, cli.elastic);
    if let Some(namespace) = &cli.namespace {
        operator = operator.namespace(namespace);
    }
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
