//! One run of the operator on a replayed cluster: a list, a settled cache, and a second list.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;
use tokio::time::sleep;
use workload_benches::operator::{Deployment, Replica};
use workload_testkit::{eventually_within, free_address};

use crate::proxy::Proxy;
use crate::samples::Sample;

const PATIENCE: Duration = Duration::from_mins(5);

pub(crate) struct Run {
    /// Resident megabytes once every key has had its pass.
    pub(crate) steady: f64,
    /// The most resident megabytes, through both lists.
    pub(crate) peak: f64,
    /// The requests for pages that the first list took.
    pub(crate) pages: f64,
}

pub(crate) async fn run(
    operator: &Deployment,
    cluster: &[(&Sample, usize)],
    failing: Option<u32>,
) -> Result<Run> {
    let cluster = cluster
        .iter()
        .map(|&(sample, copies)| (sample.clone(), copies));
    let proxy = Proxy::new(operator.account().client()?, cluster.collect(), failing);
    let (address, _server) = proxy.serve().await?;
    let kubeconfig = tempfile::NamedTempFile::new()?;
    let config = json!({
        "current-context": "proxy",
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        "clusters": [{"name": "proxy", "cluster": {"server": format!("http://{address}")}}],
    });
    std::fs::write(&kubeconfig, config.to_string())?;

    let replica = operator
        .start_on(kubeconfig.path(), free_address()?, PATIENCE)
        .await?;
    settle(&replica).await?;
    let (steady, pages) = (replica.megabytes("VmRSS")?, proxy.pages.load(SeqCst));

    let twice = proxy.lists.load(SeqCst) * 2;
    proxy.expire_watches();
    let lists = || async { anyhow::Ok(proxy.lists.load(SeqCst)) };
    eventually_within(PATIENCE, "a second list", lists, |lists| *lists >= twice).await?;
    settle(&replica).await?;
    let peak = replica.megabytes("VmHWM")?;

    let failures = replica
        .metric("controller_runtime_reconcile_errors_total")
        .await?;
    ensure!(
        failures == 0.0 && proxy.writes.load(SeqCst) == 0,
        "the copies are not settled"
    );
    replica.kill().await?;
    Ok(Run {
        steady,
        peak,
        pages: pages.into(),
    })
}

/// Waits until a second goes by without a pass.
async fn settle(replica: &Replica) -> Result<()> {
    let passes = || replica.metric("controller_runtime_reconcile_total");
    let more = || async {
        let before = passes().await?;
        sleep(Duration::from_secs(1)).await;
        anyhow::Ok(passes().await? - before)
    };
    eventually_within(PATIENCE, "the last pass", more, |more| *more == 0.0).await?;
    Ok(())
}
