//! Takes a workload from manifest to ready to its end, and says why it waits.

mod cli;
mod demo;
mod ready;
mod run;
mod show;

use std::io::{Write, stderr, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::Parser;
use tracing_subscriber::EnvFilter;
use workload_core::session::{Claims, ExplainClient};

use crate::cli::{Cli, Command, Manifest};
use crate::show::note;

#[tokio::main(worker_threads = 1)]
async fn main() -> ExitCode {
    let filter = EnvFilter::try_from_default_env().unwrap_or_else(|_| EnvFilter::new("off"));
    tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(stderr)
        .init();
    let outcome = Box::pin(execute(Cli::parse().command)).await;
    outcome.unwrap_or_else(|error| {
        note(&format!("error: {error:#}"));
        ExitCode::FAILURE
    })
}

async fn execute(command: Option<Command>) -> Result<ExitCode> {
    match command {
        None => demo::demo().await?,
        Some(Command::Run(manifest)) => return run::run(&manifest).await,
        Some(Command::Attach(named)) => {
            let (client, job) = named.find().await?;
            return run::attach(&client, job).await;
        }
        Some(Command::Why(named)) => {
            let (client, object) = named.find().await?;
            writeln!(stdout(), "{object}: {}", client.explain(&object).await?)?;
        }
        Some(Command::Render(manifest)) => {
            let runtime = manifest.runtime()?;
            let object = runtime.prepare(&manifest.namespace(&runtime)?)?;
            writeln!(stdout(), "{object:#}")?;
        }
        Some(Command::Up(manifest)) => {
            let runtime = manifest.runtime()?;
            let (namespace, client) = (manifest.namespace(&runtime)?, manifest.client().await?);
            ready::up(&runtime, &client, &namespace, manifest.patience()).await?;
        }
        Some(Command::Down {
            manifest,
            delete_claims,
        }) => down(&manifest, delete_claims).await?,
    }
    Ok(ExitCode::SUCCESS)
}

async fn down(manifest: &Manifest, delete_claims: bool) -> Result<()> {
    let client = manifest.client().await?;
    // A lone workload is looked for where `up` puts it.
    if let Ok(runtime) = manifest.runtime()
        && runtime.prepare("default").is_ok()
    {
        return ready::down(&runtime, &client, &manifest.namespace(&runtime)?).await;
    }
    let claims = if delete_claims {
        Claims::Delete
    } else {
        Claims::Keep
    };
    for (object, removal) in manifest.submission().delete(&client, claims).await? {
        note(&format!("{object} {removal}"));
    }
    Ok(())
}
