//! Runs Kueue's own pod integration and ours under the same loads, and prints what each costs.

mod contender;
mod load;
mod report;
mod traffic;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use workload_benches::operator;

use crate::load::Load;
use crate::report::Comparison;

/// Compares the cost of Kueue's pod integration with that of the `operator` example, each on a
/// fresh local control plane. It needs Linux, and Go to build Kueue.
#[derive(Parser)]
#[command(name = "pods")]
struct Cli {
    /// The loads, such as 20x50 for 20 groups of 50 pods
    #[arg(long, value_delimiter = ',', default_value = "20x50,1x1000,200x50")]
    loads: Vec<Load>,
    /// Run each load this often, and report the median of each figure
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// Use this build of the operator instead of making one
    #[arg(long, value_name = "PROGRAM")]
    operator: Option<PathBuf>,
    /// Leave out Kueue's own integration, and the targets that compare with it
    #[arg(long)]
    operator_only: bool,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let operator = cli.operator.map_or_else(operator::build, Ok)?;
    let mut comparisons = Vec::new();
    for load in cli.loads {
        let (mut kueue, mut ours) = (Vec::new(), Vec::new());
        for run in 1..=cli.runs {
            if !cli.operator_only {
                eprintln!("{load}, run {run}: Kueue with its own pod integration");
                kueue.push(Box::pin(contender::kueue_alone(load)).await?);
            }
            eprintln!("{load}, run {run}: Kueue with the operator");
            ours.push(Box::pin(contender::with_operator(load, &operator)).await?);
        }
        comparisons.push(Comparison { load, kueue, ours });
    }
    println!("{}", report::markdown(&comparisons));
    Ok(())
}
