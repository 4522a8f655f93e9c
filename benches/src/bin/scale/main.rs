//! Measures the operator on a full cluster, with a failing API server, and beside a bad tenant.

mod memory;
mod proxy;
mod samples;
mod tenants;

use std::path::PathBuf;

use anyhow::Result;
use clap::Parser;
use workload_benches::operator::{self, Deployment};
use workload_testkit::kueue::stand_in_crds;
use workload_testkit::{ControlPlane, free_address};

use crate::samples::{GROUP_SIZE, Samples};

const OTHER_JOBS: u16 = 20_000;
const WORKLOADS: u16 = 10_000;
const GROUPS: u16 = 3000;

/// Measures what the `operator` example costs on a cluster of 150,000 pods, which a proxy replays
/// from real objects, and how it fares beside a namespace whose webhook hangs. It needs Linux.
#[derive(Parser)]
#[command(name = "scale")]
struct Cli {
    /// Use this build of the operator instead of making one
    #[arg(long, value_name = "PROGRAM")]
    operator: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let program = Cli::parse().operator.map_or_else(operator::build, Ok)?;
    operator::until_sigterm(Box::pin(measure(program))).await
}

async fn measure(program: PathBuf) -> Result<()> {
    let builder = ControlPlane::builder()
        .without_quota_audit()
        .api_server_only();
    let plane = builder.crds(stand_in_crds()).start().await?;
    let operator = Deployment::new(&plane, program, vec!["--integrations=job,pod".into()])?;
    let webhooks = free_address()?;
    operator.install(webhooks).await?;
    let replica = operator.start(webhooks).await?;
    let samples = Samples::create(&plane.namespace().await?).await?;

    println!("| What | Measured | At most | Verdict |\n|---|--:|--:|---|");
    let writes = tenants::writes_as_members_succeed(&plane, operator.account().name()).await?;
    println!("| Writes to the Workload of a group while 999 members succeed | {writes} | | |");
    let wait = tenants::wait_beside_a_hanging_webhook(&plane).await?;
    row(
        "A Job's longest wait beside 100 whose webhook hangs, s",
        wait.as_secs_f64(),
        1.0,
    );
    replica.kill().await?;
    Box::pin(replay(&operator, &samples)).await
}

async fn replay(operator: &Deployment, samples: &Samples) -> Result<()> {
    let empty = memory::run(operator, &[], None).await?.steady;
    let bytes_each =
        |run: &memory::Run, copies: u16| (run.steady - empty) * 1e6 / f64::from(copies);
    let other_jobs = (&samples.other_job, OTHER_JOBS.into());
    let other_workloads = (&samples.other_workload, WORKLOADS.into());
    let groups = (&samples.group, GROUPS.into());

    let run = memory::run(operator, &[other_jobs], None).await?;
    let size = samples.other_job.lean_bytes;
    row(
        &format!("A Job that is not queued ({size} bytes), bytes"),
        bytes_each(&run, OTHER_JOBS),
        1000.0,
    );
    row(
        "Peak through a second list of those, against steady",
        run.peak / run.steady,
        1.2,
    );

    let run = memory::run(operator, &[other_workloads], None).await?;
    let size = samples.other_workload.lean_bytes;
    row(
        &format!("A Workload of another kind ({size} bytes), bytes"),
        bytes_each(&run, WORKLOADS),
        1000.0,
    );

    let run = memory::run(operator, &[(&samples.own_job, WORKLOADS.into())], None).await?;
    let size = u32::try_from(samples.own_job.lean_bytes)?;
    let what = format!("A queued Job and its Workload, against their JSON ({size} bytes)");
    row(&what, bytes_each(&run, WORKLOADS) / f64::from(size), 1.5);

    let full = [groups, other_jobs, other_workloads];
    let clean = memory::run(operator, &full, None).await?;
    let (pods, size) = (
        u32::from(GROUPS) * u32::from(GROUP_SIZE),
        samples.group.lean_bytes / usize::from(GROUP_SIZE),
    );
    let what = format!("Peak with all the others and {pods} gated pods ({size} bytes each), MB");
    row(&what, clean.peak, 384.0);
    row("That peak against steady", clean.peak / clean.steady, 1.2);

    let failing = memory::run(operator, &full, Some(100)).await?;
    row(
        "Requests to list that while 1% get a 500, against a clean list",
        failing.pages / clean.pages,
        1.2,
    );
    Ok(())
}

fn row(what: &str, measured: f64, limit: f64) {
    let verdict = if measured <= limit {
        "met"
    } else {
        "**missed**"
    };
    let digits = if measured < 100.0 { 2 } else { 0 };
    println!("| {what} | {measured:.digits$} | {limit} | {verdict} |");
}
