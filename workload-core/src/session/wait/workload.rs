//! What the workload object says about its pods.

use serde_json::Value;

use crate::kinds::KnownKind;
use crate::object::Gvk;
use crate::session::prepare::{items, text};

/// The default stands for a workload that the client does not report.
#[derive(Default)]
pub(super) struct WorkloadState {
    pub(super) uid: Option<String>,
    /// Why the rollout is not done.
    pub(super) rollout: Option<String>,
    pub(super) failure: Option<String>,
    pub(super) complete: bool,
    pub(super) is_suspended: bool,
    /// Why pods may be missing.
    pub(super) notes: Vec<String>,
}

impl WorkloadState {
    pub(super) fn read(gvk: &Gvk, kind: Option<&KnownKind>, object: Option<&Value>) -> Self {
        let Some(object) = object else {
            return Self {
                rollout: has_rollout(gvk).then(|| "there is no rollout".to_owned()),
                notes: vec![format!("the {} does not exist", gvk.kind())],
                ..Self::default()
            };
        };
        let outcome = kind.and_then(|kind| kind.outcome(object));
        let is_suspended = match kind {
            Some(kind) => kind.is_suspended(object),
            // A guess, which is only ever shown.
            None => object["spec"]["suspend"] == true,
        };
        let suspended = is_suspended.then(|| format!("the {} is suspended", gvk.kind()));
        let replica_failure = items(&object["status"]["conditions"])
            .iter()
            .find(|found| found["type"] == "ReplicaFailure" && found["status"] == "True")
            .map(|found| format!("{}: {}", text(found, "/reason"), text(found, "/message")));
        Self {
            uid: object["metadata"]["uid"].as_str().map(str::to_owned),
            rollout: has_rollout(gvk).then(|| pending_rollout(object)).flatten(),
            complete: outcome.as_ref().is_some_and(|outcome| outcome.succeeded),
            failure: outcome
                .filter(|outcome| !outcome.succeeded)
                .map(|failure| format!("{}: {}", failure.reason, failure.message)),
            is_suspended,
            notes: suspended.into_iter().chain(replica_failure).collect(),
        }
    }

    /// Whether this state could end the wait, wrongly, if it were judged with pods seen earlier.
    pub(super) fn supersedes(&self, earlier: &Self) -> bool {
        self.uid != earlier.uid
            || (self.rollout.is_none() && earlier.rollout.is_some())
            || (self.failure.is_some() && earlier.failure.is_none())
    }
}

pub(super) fn has_rollout(gvk: &Gvk) -> bool {
    gvk.group() == "apps" && matches!(gvk.kind(), "Deployment" | "StatefulSet")
}

fn pending_rollout(object: &Value) -> Option<String> {
    let number = |field| object.pointer(field).and_then(Value::as_i64).unwrap_or(0);
    let generation = number("/metadata/generation");
    if number("/status/observedGeneration") < generation {
        return Some(format!(
            "the controller has not yet seen generation {generation}"
        ));
    }
    if text(object, "/spec/updateStrategy/type") == "OnDelete" {
        return None;
    }
    let updated = number("/status/updatedReplicas");
    // The spec counts too: a new object reports 0 of 0 before it has made any pod.
    let replicas = number("/status/replicas").max(number("/spec/replicas"));
    let (wanted, is_done) = match number("/spec/updateStrategy/rollingUpdate/partition") {
        partition @ 1.. => {
            let wanted = number("/spec/replicas").saturating_sub(partition);
            (wanted, updated >= wanted)
        }
        _ => (replicas, updated == replicas),
    };
    (!is_done).then(|| format!("the rollout has updated {updated} of {wanted} pods"))
}
