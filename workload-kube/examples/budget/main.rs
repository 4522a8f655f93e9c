//! An admission check that gives each ClusterQueue a budget of GPU-hours.

mod budget;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use tokio::signal::unix::{SignalKind, signal};
use workload_core::crd::Crd;
use workload_core::kueue::checks::CheckReconciler;
use workload_core::reconcile::Scope;
use workload_kube::operator::{Operator, served_kueue_version};

/// Answers Kueue's admission checks of the controller example.com/budget, on the cluster that
/// KUBECONFIG names. Each names a Budget, which gives ClusterQueues their GPU-hours.
#[derive(Parser)]
#[command(name = "budget")]
struct Cli {
    /// Prints the CRD of Budget, to pipe into `kubectl apply -f -`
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
        let crd = Crd::new::<budget::Budget>(budget::BUDGETS, Scope::Cluster);
        return Ok(writeln!(stdout(), "{:#}", crd.to_json())?);
    }
    tracing_subscriber::fmt().with_writer(stderr).init();
    let client = kube::Client::try_default()
        .await
        .context("cannot find a cluster")?;
    let mut terminate = signal(SignalKind::terminate())?;
    let version = served_kueue_version(&client).await?.unwrap_or_default();
    let check = CheckReconciler::new(budget::BudgetCheck).kueue_version(version);
    let shutdown = async { terminate.recv().await.unwrap_or_default() };
    Ok(Operator::new()
        .reconciler(check)
        .run(client, shutdown)
        .await?)
}
