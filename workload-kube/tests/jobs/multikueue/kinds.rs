//! The example's Render, as a type and by a description.

use serde_json::{Value, json};
use workload_core::kueue::{DeclaredJob, JobDescription, JobKind};

use crate::render::{CONTROLLER, RENDERS, Render};
use crate::support::{queued, template};

pub(super) fn typed() -> JobKind<Render> {
    JobKind::new(RENDERS)
}

pub(super) fn declared() -> JobKind<DeclaredJob> {
    let description = json!({
        "apiVersion": "example.com/v1",
        "kind": "Render",
        "plural": "renders",
        "controllerName": CONTROLLER,
        "suspend": "spec.suspend",
        "podSets": [{"template": "spec.template", "count": [{"path": "spec.workers"}]}],
        "active": {"field": "status.active"},
        "ready": {"sum": ["status.running", "status.succeeded"], "atLeast": "spec.workers"},
        "succeeded": {"sum": ["status.succeeded"], "atLeast": "spec.workers"},
    });
    JobKind::declared(JobDescription::from_json(&description).unwrap())
}

/// A queued Render with pods of one CPU.
pub(super) fn render(name: &str, workers: usize) -> Value {
    let spec = json!({"workers": workers, "template": template("1")});
    queued("example.com/v1", "Render", name, &spec)
}
