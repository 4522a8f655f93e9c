//! Prints the objects that an operator has stored in mid-flight, for the upgrade test's fixtures.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Parser;
use serde_json::{Value, json};
use workload_benches::operator::{Deployment, until_sigterm};
use workload_testkit::kueue::{API_VERSION, Flavor, Kueue, Queue, Release};
use workload_testkit::{Behavior, ControlPlane, Namespace, Scope, free_address, stand_in_crd};

const WRAPPERS: &str = "workload.codeflare.dev/v1beta2";
const MCAD: &str = "workload.codeflare.dev/v1beta1";
const KAIWO: &str = "kaiwo.silogen.ai/v1alpha1";
const SETTLING: Duration = Duration::from_secs(20);

#[derive(Parser)]
#[command(about)]
struct Args {
    /// The `operator` example of the release
    operator: PathBuf,
    /// Run MCAD, whose CRD cannot be served beside AppWrapper's
    #[arg(long)]
    mcad: bool,
}

fn object(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "labels": {"kueue.x-k8s.io/queue-name": "main"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

fn unqueued(mut object: Value) -> Value {
    object["metadata"]["labels"] = json!({});
    object
}

fn pod_spec(cpu: &str) -> Value {
    let container =
        json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}});
    json!({"restartPolicy": "Never", "containers": [container]})
}

fn job(name: &str, pods: u32, cpu: &str) -> Value {
    let spec = json!({"parallelism": pods, "completions": pods, "completionMode": "Indexed", "template": {"spec": pod_spec(cpu)}});
    object("batch/v1", "Job", name, &spec)
}

fn member(group: &str, rank: usize, spec: &Value) -> Value {
    let mut pod = object("v1", "Pod", &format!("{group}-{rank}"), spec);
    pod["metadata"]["labels"]["kueue.x-k8s.io/pod-group-name"] = json!(group);
    pod["metadata"]["annotations"] = json!({"kueue.x-k8s.io/pod-group-total-count": "2"});
    pod
}

async fn queue_everything(ns: &Namespace) -> Result<()> {
    let flavor = Flavor::new("cpu").quota("cpu", "8").quota("memory", "64Gi");
    Queue::new("main")
        .flavor(flavor.node_label("kubernetes.io/os", "linux"))
        .apply(ns)
        .await?;
    let queue = ns.get(API_VERSION, "LocalQueue", "main").await?;
    let service = json!({"image": "app", "clusterQueue": queue["spec"]["clusterQueue"], "resources": {"requests": {"cpu": "100m"}}});
    let wrapped = json!({"components": [{"template": unqueued(job("wrapped", 2, "100m"))}]});
    let mut objects = vec![
        job("running", 2, "100m"),
        job("waiting", 2, "9"),
        object("v1", "Pod", "single", &pod_spec("100m")),
        object(WRAPPERS, "AppWrapper", "wrapper", &wrapped),
        unqueued(object(KAIWO, "KaiwoService", "service", &service)),
    ];
    for (rank, cpu) in ["100m", "300m"].into_iter().enumerate() {
        let pod_level = json!({"resources": {"requests": {"cpu": cpu}}, "containers": [{"name": "main", "image": "app"}]});
        let mut named = member("named-role", rank, &pod_spec(cpu));
        named["metadata"]["annotations"]["kueue.x-k8s.io/role-hash"] = json!("worker");
        objects.extend([named, member("pod-level", rank, &pod_level)]);
        objects
            .extend(["half-done", "evicted"].map(|group| member(group, rank, &pod_spec("100m"))));
        objects.push(member("waiting", rank, &pod_spec("9")));
    }
    for object in &objects {
        ns.create(object).await?;
    }
    tokio::time::sleep(SETTLING).await;
    ns.set_pod("half-done-0", Behavior::Succeed).await?;
    let evicted = ns.get(API_VERSION, "Workload", "evicted").await?;
    ns.patch(&evicted, &json!({"spec": {"active": false}}))
        .await?;
    Ok(())
}

async fn dispatch_some(ns: &Namespace) -> Result<()> {
    ns.create(&unqueued(object(
        MCAD,
        "ClusterInfo",
        "cluster",
        &json!({}),
    )))
    .await?;
    for (name, cpu) in [("running", "100m"), ("waiting", "9000")] {
        let demand = json!([{"replicas": 2, "requests": {"cpu": cpu}}]);
        let item =
            json!({"generictemplate": unqueued(job(name, 2, cpu)), "custompodresources": demand});
        let spec =
            json!({"resources": {"GenericItems": [item]}, "schedulingSpec": {"minAvailable": 2}});
        ns.create(&unqueued(object(MCAD, "AppWrapper", name, &spec)))
            .await?;
    }
    Ok(())
}

async fn capture(Args { operator, mcad }: Args) -> Result<()> {
    // Owners come before what they own.
    let (integrations, own, others): (_, &[_], &[_]) = if mcad {
        (
            "mcad",
            &[(MCAD, "AppWrapper"), (MCAD, "ClusterInfo")],
            &[("batch/v1", "Job"), ("v1", "Pod")],
        )
    } else {
        (
            "job,pod,appwrapper,appwrapper-queue,kaiwo",
            &[(WRAPPERS, "AppWrapper"), (KAIWO, "KaiwoService")],
            &[
                ("apps/v1", "Deployment"),
                ("apps/v1", "ReplicaSet"),
                ("batch/v1", "Job"),
                ("v1", "Pod"),
                (API_VERSION, "ResourceFlavor"),
                (API_VERSION, "ClusterQueue"),
                (API_VERSION, "LocalQueue"),
                (API_VERSION, "Workload"),
            ],
        )
    };
    let crds = own.iter().map(|(api_version, kind)| {
        let crd = stand_in_crd(api_version, kind, Scope::Namespaced).to_string();
        serde_json::from_str(&crd.replace("clusterinfos", "clusterinfo"))
    });
    let crds: Vec<Value> = crds.collect::<Result<_, _>>()?;
    let plane = ControlPlane::builder()
        .without_quota_audit()
        .crds(crds)
        .start()
        .await?;
    let _kueue = Kueue::builder()
        .release(Release::V0_17)
        .start(&plane)
        .await?;
    let deployment = Deployment::new(
        &plane,
        operator,
        vec![format!("--integrations={integrations}").into()],
    )?;
    let address = free_address()?;
    deployment.install(address).await?;
    let _replica = deployment.start(address).await?;

    let ns = plane.namespace().await?;
    if mcad {
        dispatch_some(&ns).await?;
    } else {
        queue_everything(&ns).await?;
    }
    tokio::time::sleep(SETTLING).await;
    for (api_version, kind) in own.iter().chain(others) {
        for mut object in ns.list(api_version, kind, "").await? {
            (object["apiVersion"], object["kind"]) = (json!(api_version), json!(kind));
            object["metadata"]
                .as_object_mut()
                .context("no metadata")?
                .remove("managedFields");
            println!("{object}");
        }
    }
    Ok(())
}

#[tokio::main]
async fn main() -> Result<()> {
    until_sigterm(capture(Args::parse())).await
}
