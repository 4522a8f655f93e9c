//! Why a spec cannot be acted on. The workload shows `ERROR`, and nothing else is written.

use workload_core::object::{Condition, Gvk, MetaExt, ObjectRef};
use workload_core::reconcile::Observed;

use crate::InvalidSpec;
use crate::api::WorkloadStatus;
use crate::handler::{Child, Observation};
use crate::reconciler::conditions::SPEC_ACCEPTED;
use crate::reconciler::subject::Subject;

#[derive(Debug, thiserror::Error)]
pub(super) enum Obstacle {
    #[error(transparent)]
    InvalidSpec(#[from] InvalidSpec),
    #[error("metadata.name: {object} {whose}: delete it, or use another name")]
    NameTaken {
        object: Box<ObjectRef>,
        whose: String,
    },
    #[error(
        "The cluster does not serve {0}, which this workload needs: install its CRD and its controller"
    )]
    NotInstalled(Gvk),
}

impl Obstacle {
    pub(super) fn verdict(&self) -> Observation {
        let reason = match self {
            Self::InvalidSpec(_) => "InvalidSpec",
            Self::NameTaken { .. } => "NameTaken",
            Self::NotInstalled(_) => "NotInstalled",
        };
        let message = self.to_string();
        let condition = Condition::new(SPEC_ACCEPTED, false, reason, &message);
        let error = Observation::new(WorkloadStatus::Error).because(message);
        error.with_condition(condition)
    }
}

/// Fails for an object that has a name which the workload needs, and is not the workload's.
pub(super) fn require_control(object: &Observed<Child>, subject: &Subject) -> Result<(), Obstacle> {
    if subject.controls(&object.metadata) {
        return Ok(());
    }
    let whose = match object.metadata.controller() {
        Some(owner) => format!(
            "belongs to {} {} (UID {})",
            owner.kind, owner.name, owner.uid
        ),
        None => "was made by somebody else".to_owned(),
    };
    let object = Box::new(object.pinned().object.clone());
    Err(Obstacle::NameTaken { object, whose })
}
