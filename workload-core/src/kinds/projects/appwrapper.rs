use serde_json::Value;

use crate::kinds::entry::{KnownKind, Outcome, OwnerRole, TemplateChange};
use crate::kinds::fields::{condition, holds, name, path, text};

/// Its templates are in its components, which `workload-appwrapper` reads.
pub(in crate::kinds) fn app_wrapper() -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Queued,
        template_change: TemplateChange::IgnoredByChildren,
        pod_labels: |it| vec![("workload.codeflare.dev/appwrapper", name(it))],
        suspend: Some(path("spec.suspend")),
        active: |wrapper| holds(wrapper, "QuotaReserved"),
        ready: |wrapper| holds(wrapper, "PodsReady"),
        outcome: Some(outcome),
        ..KnownKind::new(
            "workload.codeflare.dev/v1beta2",
            "AppWrapper",
            "appwrappers",
        )
    }
}

/// A failed wrapper has ended only once its components are gone.
fn outcome(wrapper: &Value) -> Option<Outcome> {
    let report = |type_| condition(wrapper, type_).unwrap_or(&Value::Null);
    match text(&wrapper["status"]["phase"]) {
        "Succeeded" => Some(Outcome::new(true, report("QuotaReserved"))),
        "Failed" if !holds(wrapper, "ResourcesDeployed") => {
            Some(Outcome::new(false, report("Unhealthy")))
        }
        _ => None,
    }
}
