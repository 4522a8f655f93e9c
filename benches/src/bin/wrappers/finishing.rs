//! How the cost of finishing MCAD's wrappers grows with their number in one namespace.

use std::path::Path;

use anyhow::Result;
use serde_json::{Value, json};
use workload_appwrapper::v1beta1::{AppWrapper, ClusterInfo};
use workload_testkit::Behavior;

use crate::site::{self, Site, Usage};

const API_VERSION: &str = "workload.codeflare.dev/v1beta1";

pub(crate) async fn compare(program: &Path, count: usize) -> Result<String> {
    let (few, many) = (run(program, count).await?, run(program, 10 * count).await?);
    Ok(format!(
        "| MCAD wrappers | {}\n{}\n{}\n{}\n{}\n\nAPI server and etcd CPU for ten times the wrappers: \
         {:.1}x to finish (target 12x), {:.1}x to delete.\n",
        Usage::HEADER,
        few.finishing.row(&format!("Finishing {count}")),
        many.finishing.row(&format!("Finishing {}", 10 * count)),
        few.deleting.row(&format!("Deleting {count}")),
        many.deleting.row(&format!("Deleting {}", 10 * count)),
        many.finishing.server_seconds / few.finishing.server_seconds,
        many.deleting.server_seconds / few.deleting.server_seconds,
    ))
}

struct Costs {
    finishing: Usage,
    deleting: Usage,
}

async fn run(program: &Path, count: usize) -> Result<Costs> {
    eprintln!("{count} MCAD wrappers");
    let crds = [AppWrapper::crd(), ClusterInfo::crd()].map(|crd| crd.to_json());
    let plane = site::plane(crds.into()).await?;
    let (deployment, replica) = site::start_operator(&plane, program, "mcad").await?;
    let site = Site::new(
        &plane,
        "v1beta1",
        replica.pid()?,
        deployment.account().name(),
    )
    .await?;
    let info =
        json!({"apiVersion": API_VERSION, "kind": "ClusterInfo", "metadata": {"name": "cluster"}});
    site.warm_up(&wrapper(0)).await?;
    site.pods_will(Behavior::Ready);
    site.create([info].into_iter().chain((0..count).map(wrapper)))
        .await?;
    site.until_pods_run(count).await?;

    let running = site.usage().await?;
    site.pods_will(Behavior::Succeed);
    site.until_wrappers(count, |it| it["status"]["state"] == "Completed")
        .await?;
    let completed = site.usage().await?;
    site.delete_all().await?;
    Ok(Costs {
        finishing: completed.since(running),
        deleting: site.usage().await?.since(completed),
    })
}

fn wrapper(number: usize) -> Value {
    let name = format!("wrapper-{number}");
    let declared = json!([{"replicas": 1, "requests": {"cpu": 1}}]);
    let item = json!({"custompodresources": declared, "generictemplate": site::job(&name, 1)});
    json!({
        "apiVersion": API_VERSION,
        "kind": "AppWrapper",
        "metadata": {"name": name},
        "spec": {
            // A slow machine must not cause a requeue.
            "schedulingSpec": {"requeuing": {"timeInSeconds": 3600}},
            "resources": {"GenericItems": [item]},
        },
    })
}
