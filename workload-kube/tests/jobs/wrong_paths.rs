//! A description that names a field which its kind does not have.

use std::future::pending;

use serde_json::{Value, json};
use workload_core::kueue::{DeclaredJob, JobDescription, JobKind, JobReconciler, Options};
use workload_core::reconcile::Scope;
use workload_kube::operator::Operator;
use workload_testkit::kueue::stand_in_crds;
use workload_testkit::{ControlPlane, eventually, stand_in_crd};

use crate::support::{Bench, queued, template};

const API: &str = "paths.example.com/v1";

fn crd(kind: &str, policy: &Value) -> Value {
    let open = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let spec = json!({
        "runPolicy": {"type": "object", "properties": policy},
        "replicas": {"type": "integer"},
        "template": open,
    });
    let properties = json!({"spec": {"type": "object", "properties": spec}, "status": open});
    let mut crd = stand_in_crd(API, kind, Scope::Namespaced);
    crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"] =
        json!({"type": "object", "properties": properties});
    crd
}

async fn plane(crd: &Value) -> &'static ControlPlane {
    let plane = ControlPlane::builder()
        .crds(stand_in_crds())
        .shared()
        .await
        .unwrap();
    plane.install_crd(crd).await.unwrap();
    plane
}

fn reconciler(kind: &str, suspend: &str, count: &str) -> JobReconciler<JobKind<DeclaredJob>> {
    let description = JobDescription::from_json(&json!({
        "apiVersion": API,
        "kind": kind,
        "plural": format!("{}s", kind.to_lowercase()),
        "suspend": suspend,
        "podSets": [{"template": "spec.template", "count": [{"path": count}]}],
        "active": {"field": "status.active"},
    }));
    JobReconciler::new(JobKind::declared(description.unwrap()), Options::new())
}

fn suspendable() -> Value {
    json!({"suspend": {"type": "boolean"}})
}

#[tokio::test]
async fn the_operator_refuses_to_start_and_names_the_nearest_paths() {
    let plane = plane(&crd("Typo", &suspendable())).await;
    let operator = Operator::new().reconciler(reconciler("Typo", "spec.suspend", "spec.replica"));
    let error = operator
        .run(plane.client().unwrap(), pending())
        .await
        .unwrap_err();
    assert_eq!(
        error.to_string(),
        "the schema of typos.paths.example.com does not match: \
         spec.suspend does not exist (the nearest that fits is spec.runPolicy.suspend); \
         spec.replica does not exist (the nearest that fits is spec.replicas)"
    );
}

#[tokio::test]
async fn a_crd_that_comes_late_is_checked_too_before_its_jobs_are_queued() {
    let plane = plane(&crd("Typo", &suspendable())).await;
    let add = |operator: Operator| {
        operator
            .reconciler(reconciler("Wrong", "spec.suspend", "spec.replicas"))
            .reconciler(reconciler(
                "Right",
                "spec.runPolicy.suspend",
                "spec.replicas",
            ))
    };
    let bench = Bench::on(plane, add).await;
    let spec = json!({"runPolicy": {"suspend": true}, "template": template("1")});
    let mut jobs = Vec::new();
    for kind in ["Wrong", "Right"] {
        plane.install_crd(&crd(kind, &suspendable())).await.unwrap();
        jobs.push(bench.create(&queued(API, kind, "late", &spec)).await);
    }
    bench.workload(&jobs[1], |_| true).await;
    let events = bench.ns.list("v1", "Event", "").await.unwrap();
    assert!(
        events
            .iter()
            .all(|it| it["involvedObject"]["kind"] != "Wrong"),
        "{events:?}"
    );
}

#[tokio::test]
async fn a_suspension_that_the_server_prunes_is_not_called_a_stop() {
    let plane = plane(&crd("Pruned", &suspendable())).await;
    let add = |operator: Operator| {
        operator.reconciler(reconciler(
            "Pruned",
            "spec.runPolicy.suspend",
            "spec.replicas",
        ))
    };
    let bench = Bench::on(plane, add).await;
    plane.install_crd(&crd("Pruned", &json!({}))).await.unwrap();
    let spec = json!({"runPolicy": {"suspend": true}, "template": template("1")});
    let job = queued(API, "Pruned", "free", &spec);
    let is_pruned = |stored: &Value| stored["spec"]["runPolicy"] == json!({});
    eventually("the new schema", || bench.ns.dry_run(&job), is_pruned)
        .await
        .unwrap();

    bench.create(&job).await;
    let warning = bench.event("SuspensionIgnored").await;
    assert!(
        warning["message"].as_str().unwrap().contains("suspend"),
        "{warning}"
    );
    let events = bench.ns.list("v1", "Event", "").await.unwrap();
    assert!(events.iter().all(|event| event["reason"] != "Stopped"));
}

#[tokio::test]
async fn a_suspension_that_is_stored_and_never_read_is_reported() {
    let plane = plane(&stand_in_crd(API, "Deaf", Scope::Namespaced)).await;
    let add = |operator: Operator| {
        operator.reconciler(reconciler("Deaf", "spec.suspnd", "spec.replicas"))
    };
    let bench = Bench::on(plane, add).await;
    let mut pods = template("1");
    pods["spec"]["terminationGracePeriodSeconds"] = json!(0);
    let job = bench
        .create(&queued(API, "Deaf", "free", &json!({"template": pods})))
        .await;
    bench
        .ns
        .patch_status(&job, &json!({"active": 1}))
        .await
        .unwrap();
    assert_eq!(bench.event("SuspensionIgnored").await["type"], "Warning");
}
