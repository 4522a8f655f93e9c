use serde_json::{Value, json};
use workload_core::kueue::keys::{self, ELASTIC_GATE, ELASTIC_JOB};
use workload_testkit::Error;

use super::support::{elastic_job, serving};
use crate::support::{Bench, HOSTNAME, batch, job};

fn changed(change: &Value) -> Value {
    let mut job = elastic_job(2);
    json_patch::merge(&mut job, change);
    job
}

fn annotated(annotations: &Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn gates(names: &[&str]) -> Value {
    let gates: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    json!({"spec": {"template": {"spec": {"schedulingGates": gates}}}})
}

#[track_caller]
fn assert_refused(outcome: Result<Value, Error>, why: &str) {
    let message = outcome.unwrap_err().to_string();
    assert!(
        message.contains(ELASTIC_JOB) && message.contains(why),
        "{message}"
    );
}

#[tokio::test]
async fn an_elastic_job_gets_its_gate_and_keeps_its_annotation() {
    let bench = Bench::without_kueue(serving).await;
    let both = ["example.com/own", ELASTIC_GATE];
    for given in [&both[..1], &both] {
        let created = bench.ns.dry_run(&changed(&gates(given))).await.unwrap();
        let at = "/spec/template/spec/schedulingGates";
        assert_eq!(created.pointer(at), gates(&both).pointer(at));
    }

    let topology = |key: &str| json!({"spec": {"template": annotated(&json!({key: HOSTNAME}))}});
    let mut only_gated = gates(&[ELASTIC_GATE]);
    only_gated["metadata"] = json!({"annotations": null});
    for (change, why) in [
        (
            annotated(&json!({keys::JOB_MIN_PARALLELISM: "1"})),
            "a minimum count",
        ),
        (topology(keys::REQUIRED_TOPOLOGY), "topology"),
        (topology(keys::PREFERRED_TOPOLOGY), "topology"),
        (
            annotated(&json!({keys::PREBUILT_WORKLOAD: "mine"})),
            "prebuilt",
        ),
        (only_gated, "nothing would remove the gate"),
    ] {
        assert_refused(bench.ns.dry_run(&changed(&change)).await, why);
    }

    for (job, value) in [
        (elastic_job(2), json!(null)),
        (job("plain", 2), json!("true")),
    ] {
        let (job, patch) = (
            bench.create(&job).await,
            annotated(&json!({ELASTIC_JOB: value})),
        );
        assert_refused(bench.ns.patch(&job, &patch).await, "it cannot change");
    }
}

#[tokio::test]
async fn an_operator_that_would_not_ungate_refuses_an_elastic_job() {
    let bench = Bench::without_kueue(batch()).await;
    let outcome = bench.ns.dry_run(&elastic_job(2)).await;
    assert_refused(outcome, "does not serve elastic jobs");
}
