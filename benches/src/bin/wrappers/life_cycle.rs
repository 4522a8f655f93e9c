//! AppWrappers from creation to deletion, under Go's controller and under ours.

use std::path::Path;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use workload_testkit::peers::Controller;
use workload_testkit::{Behavior, condition};

use crate::site::{self, Site, Usage};

const PODS_EACH: u16 = 2;

pub(crate) async fn compare(program: &Path, count: usize) -> Result<String> {
    let crds = Controller::AppWrapper.crds().await?;
    eprintln!("{count} AppWrappers under Go's controller");
    let go = {
        let plane = site::plane(crds.clone()).await?;
        let peer = Controller::AppWrapper.start(&plane).await?;
        let pid = peer.pid().context("Go's controller has ended")?;
        run(
            &Site::new(&plane, "v1beta2", pid, peer.user()).await?,
            count,
        )
        .await?
    };
    eprintln!("{count} AppWrappers under the operator");
    let ours = {
        let plane = site::plane(crds).await?;
        let (deployment, replica) = site::start_operator(&plane, program, "appwrapper").await?;
        let user = deployment.account().name();
        run(
            &Site::new(&plane, "v1beta2", replica.pid()?, user).await?,
            count,
        )
        .await?
    };
    let total = |usage: Usage| usage.controller_seconds + usage.server_seconds;
    Ok(format!(
        "| {count} AppWrappers | {}\n{}\n{}\n\nCPU against Go's: {:.2} for the controller (target 0.2), \
         {:.2} with the API server and etcd. Live reads: {} (target {}).\n",
        Usage::HEADER,
        go.row("Go's controller"),
        ours.row("The operator"),
        ours.controller_seconds / go.controller_seconds,
        total(ours) / total(go),
        ours.gets + ours.lists,
        2 * count,
    ))
}

async fn run(site: &Site, count: usize) -> Result<Usage> {
    site.warm_up(&wrapper(0)).await?;
    let before = site.usage().await?;
    site.pods_will(Behavior::Ready);
    site.create((0..count).map(wrapper)).await?;
    let is_ready = |wrapper: &Value| condition(wrapper, "PodsReady")["status"] == "True";
    site.until_wrappers(count, is_ready).await?;
    site.pods_will(Behavior::Succeed);
    site.until_wrappers(count, |it| it["status"]["phase"] == "Succeeded")
        .await?;
    site.delete_all().await?;
    Ok(site.usage().await?.since(before))
}

fn wrapper(number: usize) -> Value {
    let name = format!("wrapper-{number}");
    // A slow machine must not cause a retry.
    let patience = json!({
        "workload.codeflare.dev.appwrapper/admissionGracePeriodDuration": "1h",
        "workload.codeflare.dev.appwrapper/warmupGracePeriodDuration": "1h",
    });
    json!({
        "apiVersion": "workload.codeflare.dev/v1beta2",
        "kind": "AppWrapper",
        "metadata": {"name": name, "annotations": patience},
        "spec": {"components": [{"template": site::job(&name, PODS_EACH)}]},
    })
}
