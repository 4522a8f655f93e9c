//! The two arrangements, each on a control plane of its own.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result};
use tokio::time::sleep;
use workload_benches::operator::{Deployment, Replica};
use workload_benches::usage::{Process, Usage, server_cpu_seconds};
use workload_testkit::kueue::{Flavor, Integration, Kueue, Queue};
use workload_testkit::{ControlPlane, eventually, free_address};

use crate::load::{Load, QUEUE};
use crate::traffic::{self, Timing};

/// A cluster has settled when it has seen no write for this long.
const QUIET: Duration = Duration::from_secs(2);
const MOST_QUIET_PERIODS: u8 = 60;
/// How long a settled cluster is watched for further writes.
const AFTERMATH: Duration = Duration::from_secs(6);

/// What one load cost one process.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Cost {
    pub(crate) usage: Usage,
    pub(crate) writes_once_settled: f64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Run {
    pub(crate) timing: Timing,
    pub(crate) kueue: Cost,
    /// Nothing where Kueue ran alone.
    pub(crate) operator: Cost,
    /// The CPU time of the API server and etcd.
    pub(crate) server_seconds: f64,
    /// What a bare client takes to ungate the load, if that is one group.
    pub(crate) by_hand: Option<Duration>,
}

pub(crate) async fn kueue_alone(load: Load) -> Result<Run> {
    measure(&start_kueue(Some(Integration::Pod)).await?, None, load).await
}

pub(crate) async fn with_operator(load: Load, program: &Path) -> Result<Run> {
    let kueue = start_kueue(None).await?;
    let plane = kueue.plane();
    let (_replica, operator) = start_operator(plane, program).await?;
    let mut run = measure(&kueue, Some(operator), load).await?;
    // Several groups are admitted while others are still being created, which is not comparable.
    if load.groups == 1 {
        let namespace = plane.namespace().await?;
        run.by_hand =
            Some(traffic::ungate_by_hand(&plane.client()?, namespace.name(), load).await?);
    }
    Ok(run)
}

async fn start_kueue(integration: Option<Integration>) -> Result<Kueue> {
    let plane = ControlPlane::builder()
        .without_quota_audit()
        .api_server_only()
        .start()
        .await?;
    let options = Kueue::builder()
        .integrations(integration)
        .without_rate_limit();
    Ok(options.start(&plane).await?)
}

/// Runs the operator under the RBAC and the webhook configurations that it prints for itself.
async fn start_operator(plane: &ControlPlane, program: &Path) -> Result<(Replica, Process)> {
    let deployment = Deployment::new(plane, program.into(), vec!["--integrations=pod".into()])?;
    let webhooks = free_address()?;
    deployment.install(webhooks).await?;
    let replica = deployment.start(webhooks).await?;
    let process = Process {
        pid: replica.pid()?,
        user: deployment.account().name().to_owned(),
    };
    Ok((replica, process))
}

async fn measure(kueue: &Kueue, operator: Option<Process>, load: Load) -> Result<Run> {
    let plane = kueue.plane();
    let namespace = plane.namespace().await?;
    let plenty = Flavor::new("plenty")
        .quota("cpu", "1M")
        .quota("memory", "1Pi");
    Queue::new(QUEUE).flavor(plenty).apply(&namespace).await?;
    let sample = load.manifests().next().context("the load is empty")?;
    eventually("the pod webhooks", || namespace.dry_run(&sample), |_| true).await?;

    let manager = Process {
        pid: kueue.pid().context("Kueue has ended")?,
        user: "kueue".to_owned(),
    };
    let read = || {
        let operator = operator.as_ref().map(|process| process.usage(plane));
        anyhow::Ok([
            manager.usage(plane)?,
            operator.transpose()?.unwrap_or_default(),
        ])
    };
    settle(plane).await?;
    let (before, server_before) = (read()?, server_cpu_seconds(plane)?);
    let timing = traffic::run(&plane.client()?, namespace.name(), load).await?;
    settle(plane).await?;
    let (settled, server_after) = (read()?, server_cpu_seconds(plane)?);
    sleep(AFTERMATH).await;
    let later = read()?;

    let [kueue, operator] = [0, 1].map(|process| Cost {
        usage: settled[process].since(before[process]),
        writes_once_settled: later[process].since(settled[process]).writes,
    });
    Ok(Run {
        timing,
        kueue,
        operator,
        server_seconds: server_after - server_before,
        by_hand: None,
    })
}

/// Waits for the writes that trail a load, such as events. Any that never end count as unsettled.
async fn settle(plane: &ControlPlane) -> Result<()> {
    let mut seen = plane.writes()?.len();
    for _ in 0..MOST_QUIET_PERIODS {
        sleep(QUIET).await;
        if std::mem::replace(&mut seen, plane.writes()?.len()) == seen {
            break;
        }
    }
    Ok(())
}
