//! `up` and `down`, for one workload.

use std::io::{Write, stdout};
use std::time::Duration;

use anyhow::Result;
use workload_core::session::{IfMissing, Runtime};
use workload_kube::SessionClient;

use crate::show::{self, note};

pub(crate) async fn up(
    runtime: &dyn Runtime,
    client: &SessionClient,
    namespace: &str,
    timeout: Duration,
) -> Result<()> {
    let applied = runtime.apply(client, namespace).await?;
    let name = runtime.workload_name()?;
    note(&format!("{applied:?} {namespace}/{name}"));

    let bar = show::bar()?;
    runtime
        .wait_ready(client, namespace, timeout, &|now| show::progress(&bar, now))
        .await?;
    drop(bar);

    let target = runtime.select_target(client, namespace).await?;
    Ok(writeln!(stdout(), "{}", serde_json::to_string(&target)?)?)
}

pub(crate) async fn down(
    runtime: &dyn Runtime,
    client: &SessionClient,
    namespace: &str,
) -> Result<()> {
    runtime.delete(client, namespace, IfMissing::Ignore).await?;
    let name = runtime.workload_name()?;
    note(&format!("Deleted {namespace}/{name}, if it existed"));
    Ok(())
}
