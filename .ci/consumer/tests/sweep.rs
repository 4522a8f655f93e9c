use consumer::sweep::{Sweep, operator};
use kube::CustomResourceExt;
use serde_json::{Value, json};
use workload_core::kueue::{JobKind, keys::QUEUE_NAME};
use workload_testkit::conformance::JobConformance;
use workload_testkit::kueue::{API_VERSION as KUEUE, Flavor, stand_in_crds};
use workload_testkit::{ControlPlane, condition};

type Result = std::result::Result<(), Box<dyn std::error::Error>>;

fn spec() -> Value {
    json!({"image": "example.com/trial:1", "rates": ["0.1", "0.01"]})
}

#[test]
fn sweeps_conform() -> Result {
    JobConformance::new(JobKind::<Sweep>::of(), json!({"spec": spec()}))
        .starting(json!({"active": 2, "running": 1}))
        .ready(json!({"active": 2, "running": 2}))
        .stopped(json!({"active": 0}))
        .succeeded(json!({"ended": 2}))
        .check()?;
    Ok(())
}

#[tokio::test]
async fn a_sweep_runs_on_its_flavor_until_it_is_evicted() -> Result {
    let crds = stand_in_crds().into_iter().chain([json!(Sweep::crd())]);
    let plane = ControlPlane::builder().crds(crds).start().await?;
    let ns = plane.namespace().await?;
    let namespace = ns.name().to_owned();
    let build = move || operator(namespace.clone());
    let mut operator = plane.run_operator(build).await?;

    let metadata = json!({"name": "rates", "labels": {QUEUE_NAME: "main"}});
    let sweep = json!({"apiVersion": "example.com/v1", "kind": "Sweep", "metadata": metadata, "spec": spec()});
    ns.create(&sweep).await?;
    let workloads = ns.wait_for_list(KUEUE, "Workload", "", |all| all.len() == 1);
    let workload = workloads.await?.remove(0);
    assert!(ns.list("v1", "Pod", "").await?.is_empty());

    let flavor = Flavor::new("first").node_label("kubernetes.io/hostname", "node-1");
    ns.admit_on(&workload, &flavor).await?;
    let pods = ns.wait_for_list("v1", "Pod", "", |all| all.len() == 2);
    let selector = &pods.await?[0]["spec"]["nodeSelector"];
    assert_eq!(selector["kubernetes.io/hostname"], "node-1");

    ns.evict(&workload).await?;
    let released = |all: &[Value]| condition(&all[0], "QuotaReserved")["status"] == "False";
    ns.wait_for_list(KUEUE, "Workload", "", released).await?;
    assert!(ns.list("v1", "Pod", "").await?.is_empty());
    Ok(operator.stop().await?)
}
