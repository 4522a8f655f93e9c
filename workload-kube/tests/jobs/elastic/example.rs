//! The built `operator` example, under the roles that it prints.

use std::path::Path;

use serde_json::{Value, json};
use tokio::process::{Child, Command};
use workload_core::manifest;
use workload_testkit::kueue::{API_VERSION, stand_in_crds};
use workload_testkit::{ControlPlane, Namespace};

use super::support::elastic_job;
use crate::examples::example;

fn operator(ns: &Namespace) -> Command {
    let mut command = Command::from(example("operator"));
    command.args(["--integrations=job", "--namespace", ns.name()]);
    command.env("RUST_LOG", "off").kill_on_drop(true);
    command
}

fn run(ns: &Namespace, kubeconfig: &Path) -> Child {
    operator(ns).env("KUBECONFIG", kubeconfig).spawn().unwrap()
}

/// Says whether the roles name pods.
async fn install(plane: &ControlPlane, ns: &Namespace, flags: &[&str]) -> bool {
    let mut print = operator(ns);
    let printed = print.arg("--print-manifests").args(flags).output().await;
    let manifests = manifest::parse("stdout", printed.unwrap().stdout).unwrap();
    plane.install_operator(&manifests).await.unwrap();
    json!(manifests).to_string().contains("\"pods\"")
}

#[tokio::test]
async fn it_serves_elastic_jobs_once_it_may_and_says_so_until_then() {
    let plane = ControlPlane::builder().crds(stand_in_crds());
    let plane = plane.shared().await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let account = plane.service_account("workload-system", "workload-operator");
    let account = account.unwrap();
    let mut job = elastic_job(2);
    job["spec"]["suspend"] = json!(true);
    ns.create(&job).await.unwrap();

    assert!(!install(plane, &ns, &[]).await);
    let mut process = run(&ns, account.kubeconfig());
    let warns = |events: &[Value]| events.iter().any(|event| event["reason"] == "NotElastic");
    ns.wait_for_list("v1", "Event", "", warns).await.unwrap();
    process.kill().await.unwrap();

    assert!(install(plane, &ns, &["--elastic"]).await);
    let _process = run(&ns, account.kubeconfig());
    let is_slice = |it: &Value| it["metadata"]["annotations"].is_object();
    let is_one_slice = |all: &[Value]| matches!(all, [one] if is_slice(one));
    let slices = ns
        .wait_for_list(API_VERSION, "Workload", "", is_one_slice)
        .await;
    ns.admit(&slices.unwrap()[0]).await.unwrap();
    let run = |pods: &[Value]| {
        pods.len() == 2 && pods.iter().all(|it| it["status"]["phase"] == "Running")
    };
    ns.wait_for_list("v1", "Pod", "", run).await.unwrap();
}
