//! A whole operator whose own kind, Render, is queued by Kueue.

mod controller;
mod queueing;
mod render;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use workload_core::crd::Crd;
use workload_core::reconcile::Scope;
use workload_kube::operator::Operator;

/// Runs Render jobs on the cluster that KUBECONFIG names, each when Kueue admits it.
#[derive(Parser)]
#[command(name = "custom_job")]
struct Cli {
    /// Prints the CRD of Render, to pipe into `kubectl apply -f -`
    #[arg(long)]
    print_crd: bool,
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
        let crd = Crd::new::<render::Render>(render::RENDERS, Scope::Namespaced);
        return Ok(writeln!(stdout(), "{:#}", crd.to_json())?);
    }
    tracing_subscriber::fmt().with_writer(stderr).init();
    let client = kube::Client::try_default()
        .await
        .context("cannot find a cluster")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let operator = Operator::new()
        .reconciler(controller::Controller::new())
        .reconciler(queueing::reconciler());
    let shutdown = async { terminate.recv().await.unwrap_or_default() };
    Ok(operator.run(client, shutdown).await?)
}
