//! An ordinary kube-rs operator, with a derived CRD and a `Controller`, to which queueing is added.

mod controller;
mod queueing;
mod training;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use kube::CustomResourceExt;
use tokio::signal::unix::{SignalKind, signal};

/// Runs Trainings on the cluster that KUBECONFIG names, each when Kueue admits it.
#[derive(Parser)]
#[command(name = "kube_controller")]
struct Cli {
    /// Prints the CRD of Training, to pipe into `kubectl apply -f -`
    #[arg(long)]
    print_crd: bool,
    /// Serves one namespace instead of all
    #[arg(long, value_name = "NS")]
    namespace: Option<String>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let Err(error) = run(Cli::parse()).await else {
        return ExitCode::SUCCESS;
    };
    let _ = writeln!(stderr(), "error: {error:#}");
    ExitCode::FAILURE
}

async fn run(cli: Cli) -> Result<()> {
    if cli.print_crd {
        let crd = serde_json::to_value(training::Training::crd())?;
        return Ok(writeln!(stdout(), "{crd:#}")?);
    }
    tracing_subscriber::fmt().with_writer(stderr).init();
    let client = kube::Client::try_default()
        .await
        .context("cannot find a cluster")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let shutdown = async { terminate.recv().await.unwrap_or_default() };
    Ok(queueing::operator(cli.namespace)
        .run(client, shutdown)
        .await?)
}
