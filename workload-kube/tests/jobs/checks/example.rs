//! The built example, driven as a script would.

use serde_json::Value;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{ControlPlane, Scope, condition, stand_in_crd};

use super::{budget, budget_check};
use crate::examples::example;

#[tokio::test]
async fn it_activates_a_check_under_the_crd_that_it_prints() {
    let printed = example("budget").arg("--print-crd").output().unwrap();
    let crds = [
        serde_json::from_slice(&printed.stdout).unwrap(),
        stand_in_crd(API_VERSION, "Workload", Scope::Namespaced),
        stand_in_crd(API_VERSION, "AdmissionCheck", Scope::Cluster),
    ];
    let plane = ControlPlane::builder().api_server_only().crds(crds);
    let plane = plane.start().await.unwrap();
    let _operator = tokio::process::Command::from(example("budget"))
        .env("KUBECONFIG", plane.kubeconfig())
        .env("RUST_LOG", "off")
        .kill_on_drop(true)
        .spawn()
        .unwrap();

    let ns = plane.namespace().await.unwrap();
    let becomes = async |reason: &str| {
        let has_reason = |check: &Value| condition(check, "Active")["reason"] == reason;
        let found = ns.wait_for(API_VERSION, "AdmissionCheck", "gpus", has_reason);
        found.await.unwrap();
    };
    ns.create(&budget_check("gpus")).await.unwrap();
    becomes("BadParametersRef").await;
    let books = ns.create(&budget("gpus", "main", 1.5)).await.unwrap();
    becomes("Active").await;
    ns.delete(&books).await.unwrap();
    becomes("BadParametersRef").await;
}
