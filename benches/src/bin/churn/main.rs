//! Passes waves of objects through one operator, and checks that its memory stops growing.

mod wave;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::{Parser, value_parser};
use tokio::time::sleep;
use workload_benches::jobs::QUEUE;
use workload_benches::operator::{self, Deployment, Replica};
use workload_testkit::kueue::{Flavor, Kueue, Queue};
use workload_testkit::{ControlPlane, eventually, free_address};

use crate::wave::Wave;

/// How far the heap at rest may rise in the second half of the run, against the first.
const TOLERANCE: f64 = 1.1;
/// The operator is at rest when it has run no pass for this long.
const QUIET: Duration = Duration::from_millis(500);

/// Creates Jobs and pod groups under new names, lets a real Kueue admit them, and deletes them,
/// wave after wave. It fails if the memory of the `operator` example keeps growing. It needs Linux,
/// and Go to build Kueue.
#[derive(Parser)]
#[command(name = "churn")]
struct Cli {
    /// How many Jobs and pods to create in all, rounded up to whole groups
    #[arg(long, default_value_t = 10_000, value_parser = value_parser!(u32).range(1..=10_000_000))]
    objects: u32,
    /// In how many waves
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u32).range(2..=10_000))]
    waves: u32,
    /// The pods of each group. There are as many Jobs as groups
    #[arg(long, default_value_t = 24, value_parser = value_parser!(u16).range(1..=1000))]
    group_size: u16,
    /// Use this build of the operator instead of making one
    #[arg(long, value_name = "PROGRAM")]
    operator: Option<PathBuf>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let program = cli.operator.clone().map_or_else(operator::build, Ok)?;
    operator::until_sigterm(Box::pin(run(&cli, program))).await
}

async fn run(cli: &Cli, program: PathBuf) -> Result<()> {
    let plane = ControlPlane::builder()
        .without_quota_audit()
        .api_server_only()
        .start()
        .await?;
    let _kueue = Kueue::builder().without_rate_limit().start(&plane).await?;
    let namespace = plane.namespace().await?;
    let plenty = Flavor::new("plenty").quota("cpu", "10M");
    Queue::new(QUEUE).flavor(plenty).apply(&namespace).await?;
    let deployment = Deployment::new(&plane, program, vec!["--integrations=job,pod".into()])?;
    let webhooks = free_address()?;
    deployment.install(webhooks).await?;
    let replica = deployment.start(webhooks).await?;

    let started = Instant::now();
    let objects = cli.objects.div_ceil(cli.waves);
    let wave = Wave::new(plane.client()?, &namespace, objects, cli.group_size);
    println!("| Objects so far | Peak MB so far | Resident MB at rest | Of that, heap MB |");
    println!("|--:|--:|--:|--:|");
    report(0, &replica)?;
    let mut heaps = Vec::new();
    for number in 1..=cli.waves {
        wave.rise(number).await?;
        wave.fall().await?;
        rest(&replica).await?;
        heaps.push(report(number * wave.objects(), &replica)?);
    }

    let (early, late) = heaps.split_at(heaps.len() / 2);
    let [early, late] = [early, late].map(|half| half.iter().copied().fold(0.0, f64::max));
    let (growth, time) = (late / early, started.elapsed());
    println!(
        "\nThe largest heap at rest in the second half is {growth:.3} times that of the first \
         (at most {TOLERANCE}). The waves took {time:.0?}."
    );
    ensure!(growth <= TOLERANCE, "memory has not reached a plateau");
    Ok(())
}

/// Prints a row, and returns the size of the heap.
fn report(objects: u32, replica: &Replica) -> Result<f64> {
    let [peak, resident, heap] = ["VmHWM", "VmRSS", "RssAnon"].map(|size| replica.megabytes(size));
    let (peak, resident, heap) = (peak?, resident?, heap?);
    println!("| {objects} | {peak:.1} | {resident:.1} | {heap:.2} |");
    Ok(heap)
}

async fn rest(replica: &Replica) -> Result<()> {
    let passes = || replica.metric("controller_runtime_reconcile_total");
    let new_passes = || async {
        let before = passes().await?;
        sleep(QUIET).await;
        anyhow::Ok(passes().await? - before)
    };
    eventually("the operator to rest", new_passes, |&new| new < 1.0).await?;
    Ok(())
}
