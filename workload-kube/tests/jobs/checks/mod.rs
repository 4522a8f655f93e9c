//! Admission checks, and the example `budget`.

mod conformance;
mod example;
mod kueue;
mod simulated;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::kueue::checks::{AdmissionCheck, Answer, PodSetUpdate, Reservation};
use workload_core::object::{MetaExt, MetadataOnly};
use workload_testkit::kueue::API_VERSION;

use crate::support::job;

const GPU: &str = "nvidia.com/gpu";
/// The annotation of a Workload that tells [`Obedient`] what to answer.
const ORDER: &str = "example.com/order";

/// A check with this controller name.
struct Obedient(String);

impl AdmissionCheck for Obedient {
    type Parameters = MetadataOnly;

    fn controller_name(&self) -> &str {
        &self.0
    }

    fn answer(&self, workload: &Reservation, check: &MetadataOnly, _: Timestamp) -> Answer {
        let update = || PodSetUpdate::new("main");
        match workload.metadata.annotation(ORDER) {
            Some("ready") => Answer::ready(),
            Some("label") => {
                let name = check.metadata.name.as_deref().unwrap();
                Answer::ready_with([update().label(name, "passed")])
            }
            Some("retry") if workload.retries < 2 => Answer::retry("Try again"),
            Some("reject") => Answer::reject("Never"),
            Some("bad toleration") => {
                let toleration = json!({"key": "a", "operator": "Exists", "value": "b"});
                Answer::ready_with([
                    update().toleration(serde_json::from_value(toleration).unwrap())
                ])
            }
            _ => Answer::pending(format!("No order after {} retries", workload.retries)),
        }
    }
}

fn order(what: &str) -> Value {
    json!({"metadata": {"annotations": {ORDER: what}}})
}

fn check_object(name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "AdmissionCheck", "metadata": {"name": name}, "spec": spec})
}

fn budget_check(name: &str) -> Value {
    let parameters = json!({"apiGroup": "example.com", "kind": "Budget", "name": name});
    check_object(
        name,
        &json!({"controllerName": "example.com/budget", "parameters": parameters}),
    )
}

fn budget(name: &str, queue: &str, hours: f64) -> Value {
    let spec = json!({"gpuHours": {queue: hours}});
    json!({"apiVersion": "example.com/v1", "kind": "Budget", "metadata": {"name": name}, "spec": spec})
}

/// A suspended Job of one pod.
fn gpu_job(name: &str, gpus: u32) -> Value {
    let mut job = job(name, 1);
    job["spec"]["suspend"] = json!(true);
    job["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"] =
        json!({GPU: gpus.to_string()});
    job
}

fn entry(workload: &Value) -> &Value {
    &workload["status"]["admissionChecks"][0]
}
