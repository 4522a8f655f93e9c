use serde_json::Value;

use crate::kinds::entry::{KnownKind, Outcome, OwnerRole, TemplateChange};
use crate::kinds::fields::{holds, number, text};
use crate::kinds::layout::TemplateLayout;
use crate::kinds::phase::PodPhase;
use crate::object::Gvk;

pub(in crate::kinds) fn pod() -> KnownKind {
    fn phase(pod: &Value) -> PodPhase {
        PodPhase::parse(text(&pod["status"]["phase"]))
    }
    KnownKind {
        wrapped_by_default: true,
        layouts: vec![TemplateLayout::default().required()],
        active: |pod| !phase(pod).has_ended(),
        ready: |pod| holds(pod, "Ready") || phase(pod) == PodPhase::Succeeded,
        outcome: Some(|pod| {
            let outcome = || Outcome::new(phase(pod) == PodPhase::Succeeded, &pod["status"]);
            phase(pod).has_ended().then(outcome)
        }),
        ..KnownKind::new("v1", "Pod", "pods")
    }
}

pub(in crate::kinds) fn deployment() -> KnownKind {
    KnownKind {
        pod_owners: vec![Gvk::from_static("apps/v1", "ReplicaSet")],
        ..replicated("Deployment", "deployments")
    }
}

pub(in crate::kinds) fn stateful_set() -> KnownKind {
    replicated("StatefulSet", "statefulsets")
}

pub(in crate::kinds) fn replica_set() -> KnownKind {
    KnownKind {
        wrapped_by_default: false,
        template_change: TemplateChange::Ignored,
        ..replicated("ReplicaSet", "replicasets")
    }
}

fn replicated(kind: &'static str, plural: &'static str) -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Relay,
        wrapped_by_default: true,
        layouts: vec![TemplateLayout::replicated("spec")],
        template_change: TemplateChange::RolledOut,
        active: has_replicas,
        ready: replicas_are_ready,
        ..KnownKind::new("apps/v1", kind, plural)
    }
}

pub(super) fn has_replicas(object: &Value) -> bool {
    number(&object["status"]["replicas"]) != 0
}

pub(super) fn replicas_are_ready(object: &Value) -> bool {
    let wanted = object["spec"]["replicas"].as_i64().unwrap_or(1);
    number(&object["status"]["readyReplicas"]) >= wanted.into()
}
