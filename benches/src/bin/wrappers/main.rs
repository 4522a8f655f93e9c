//! What AppWrappers of both generations cost the operator and the API server, and what one huge Job
//! costs the webhooks.

mod finishing;
mod huge_job;
mod life_cycle;
mod site;

use std::path::PathBuf;

use anyhow::Result;
use clap::{Parser, ValueEnum};
use workload_benches::operator;

/// Runs the `operator` example on fresh local control planes, and prints Markdown tables. It needs
/// Linux, and Go to build AppWrapper's own controller.
#[derive(Parser)]
#[command(name = "wrappers")]
struct Cli {
    /// What to measure
    #[arg(
        long,
        value_delimiter = ',',
        default_value = "life-cycle,finishing,huge-job"
    )]
    parts: Vec<Part>,
    /// How many AppWrappers go through their life cycle
    #[arg(long, value_name = "COUNT", default_value_t = 200)]
    wrappers: usize,
    /// How many MCAD wrappers are compared with ten times as many
    #[arg(long, value_name = "COUNT", default_value_t = 100)]
    mcad_wrappers: usize,
    /// Use this build of the operator instead of making one
    #[arg(long, value_name = "PROGRAM")]
    operator: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Part {
    /// AppWrappers from creation to deletion, under Go's controller and under ours
    LifeCycle,
    /// Finishing and deleting MCAD wrappers, and ten times as many
    Finishing,
    /// One Job with 80,000 environment variables, through the webhooks
    HugeJob,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let program = cli.operator.map_or_else(operator::build, Ok)?;
    operator::until_sigterm(Box::pin(async {
        for part in cli.parts {
            let table = match part {
                Part::LifeCycle => life_cycle::compare(&program, cli.wrappers).await?,
                Part::Finishing => finishing::compare(&program, cli.mcad_wrappers).await?,
                Part::HugeJob => huge_job::measure(&program).await?,
            };
            println!("{table}");
        }
        Ok(())
    }))
    .await
}
