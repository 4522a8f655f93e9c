//! Keeps jobs in flight while the operator and the API server fail, and checks what came of it.

mod fleet;
mod history;
mod leftovers;
mod load;
mod recorder;
mod service;
mod undecodable;

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Parser, value_parser};
use tokio::time::sleep;
use workload_benches::jobs::QUEUE;
use workload_benches::operator;
use workload_benches::timing::median;
use workload_testkit::kueue::{Flavor, Kueue, Queue};
use workload_testkit::{Component, ControlPlane, Namespace};

use crate::fleet::Fleet;
use crate::load::Load;
use crate::recorder::Recorder;

/// The longest that a new leader may work before it is killed, in milliseconds.
const LONGEST_TERM: u64 = 2000;
const OUTAGE: Duration = Duration::from_secs(3);

/// Runs two replicas of the `operator` example beside a real Kueue on a local control plane, and
/// breaks things while jobs run. It fails unless every job finishes, none runs without admission
/// and nothing is left stranded. It needs Linux, and Go to build Kueue.
#[derive(Parser)]
#[command(name = "faults")]
struct Cli {
    /// How many Jobs and pod groups are unfinished at any time, until the last fault
    #[arg(long, default_value_t = 200, value_parser = value_parser!(u16).range(2..=2000))]
    in_flight: u16,
    /// How often to kill the leader
    #[arg(long, default_value_t = 20)]
    kills: u16,
    /// How long a dead leader keeps the other replica waiting
    #[arg(long, default_value_t = 4, value_parser = value_parser!(u16).range(1..=60))]
    lease_seconds: u16,
    /// Decides how long each leader lives
    #[arg(long, default_value_t = 1)]
    seed: u64,
    /// Use this build of the operator instead of making one
    #[arg(long, value_name = "PROGRAM")]
    operator: Option<PathBuf>,
}

#[tokio::main]
async fn main() -> Result<()> {
    let cli = Cli::parse();
    let program = cli.operator.clone().map_or_else(operator::build, Ok)?;
    operator::until_sigterm(Box::pin(run(&cli, program))).await
}

async fn run(cli: &Cli, program: PathBuf) -> Result<()> {
    // Watches then come straight from etcd and resume after a restart, so the record has no gap.
    let plane = ControlPlane::builder()
        .without_quota_audit()
        .arg(Component::ApiServer, "--watch-cache=false")
        .arg(Component::ApiServer, "--etcd-compaction-interval=0")
        .crds([undecodable::crd()]);
    let plane = plane.start().await?;
    let kueue = Kueue::builder().start(&plane).await?;
    kueue.workload_priority_class(load::URGENT, 100).await?;
    let namespace = plane.namespace().await?;
    // A quarter of what is in flight fits.
    let cpus = cli.in_flight.div_ceil(4) * load::SIZE;
    let flavor = Flavor::new("cpus").quota("cpu", &cpus.to_string());
    let queue = Queue::new(QUEUE).flavor(flavor).preempt_lower_priority();
    let queue = queue.apply(&namespace).await?;

    let mut fleet = Fleet::start(&plane, program, cli.lease_seconds).await?;
    let recorder = Recorder::default();
    let load = Load::new(&plane, &namespace, &recorder)?;
    let started = Instant::now();
    let faults = async {
        load.until_begun(cli.in_flight).await?;
        let takeovers = inject(cli, &plane, &namespace, &mut fleet).await?;
        eprintln!("no more faults; waiting for the rest to finish");
        load.wind_down();
        anyhow::Ok((takeovers, load.finished(), Instant::now()))
    };
    let scenario = async {
        let (faults, ()) = tokio::try_join!(faults, load.run(cli.in_flight))?;
        let drained = Instant::now();
        let leftovers = leftovers::wait_for_none(&namespace, &queue).await?;
        anyhow::Ok((faults, drained, leftovers))
    };
    let outcome = tokio::select! {
        outcome = Box::pin(scenario) => outcome,
        error = recorder.follow(plane.client()?, namespace.name()) => Err(error),
    };

    let audit = history::audit(recorder.history());
    for violation in &audit.violations {
        eprintln!("{violation}");
    }
    let ((takeovers, during_faults, calm), drained, leftovers) = outcome?;
    fleet.stop().await?;
    for leftover in &leftovers {
        eprintln!("{leftover}");
    }

    let seconds =
        |time: Option<Duration>| format!("{:.1} s", time.unwrap_or_default().as_secs_f64());
    println!("| Figure | Measured |\n|---|--:|");
    let row = |figure: &str, value: &dyn std::fmt::Display| println!("| {figure} | {value} |");
    row("Jobs and pod groups in flight", &cli.in_flight);
    row("Leaders killed", &takeovers.len());
    row(
        "Longest takeover",
        &seconds(takeovers.iter().copied().max()),
    );
    row("Median takeover", &seconds(median(takeovers)));
    row(
        "From the start to the last fault",
        &seconds(Some(calm - started)),
    );
    row(
        "From then until all had finished",
        &seconds(Some(drained - calm)),
    );
    row("Submitted", &load.submitted());
    row("Finished", &load.finished());
    row("Finished before the last fault", &during_faults);
    row("Admissions given up after preemption", &audit.releases);
    row("Object versions checked", &audit.versions);
    row(
        "Times that something ran without admission",
        &audit.violations.len(),
    );
    row("Finalizers or quota left stranded", &leftovers.len());
    ensure!(
        audit.violations.is_empty(),
        "something ran without admission"
    );
    ensure!(leftovers.is_empty(), "something is stranded");
    Ok(())
}

/// Kills leaders, with each other fault once in between. Returns how long each takeover took.
async fn inject(
    cli: &Cli,
    plane: &ControlPlane,
    namespace: &Namespace,
    fleet: &mut Fleet,
) -> Result<Vec<Duration>> {
    let mut random = fastrand::Rng::with_seed(cli.seed);
    let mut takeovers = Vec::new();
    for round in 0..=cli.kills {
        if round == cli.kills / 4 {
            eprintln!("adding objects that do not decode");
            let added = undecodable::add(plane, namespace).await;
            added.context("an object that does not decode held up more than itself")?;
        }
        if round == cli.kills / 2 {
            eprintln!("killing the API server");
            plane.stop_api_server();
            sleep(OUTAGE).await;
            plane.restart_api_server().await?;
        }
        if round == cli.kills - cli.kills / 4 {
            eprintln!("rotating the webhook certificate");
            fleet.rotate_certificate(plane).await?;
        }
        if round < cli.kills {
            let term = Duration::from_millis(random.u64(..LONGEST_TERM));
            let takeover = fleet.replace_leader(term).await?;
            eprintln!("leader {} killed; taken over in {takeover:.1?}", round + 1);
            takeovers.push(takeover);
        }
    }
    Ok(takeovers)
}
