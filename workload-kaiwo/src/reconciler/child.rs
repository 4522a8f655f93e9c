//! Keeping a workload's child in step with its spec.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use workload_core::object::MetaExt;
use workload_core::reconcile::{Observed, Plan, Reader, Write};

use super::Owned;
use super::observe::Halt;
use super::report::{ACCEPTED, Obstacle, Subject};
use crate::handler::{Child, Mutation, Observation, WorkloadHandler};
use crate::labels;

const GENERATION_ANNOTATION: &str = "kaiwo.silogen.ai/owner-generation";
const HASH_ANNOTATION: &str = "kaiwo.silogen.ai/spec-hash";

/// The reason of `SpecAccepted` after an edit that changes nothing in the child. It stands in for
/// the child's record of the generation, which could not be updated without disturbing the child.
pub(super) const UNCHANGED: &str = "ChildUnchanged";

pub(super) struct ChildState {
    pub(super) need: Need,
    /// Whether the child has Kueue Workloads, and all of them are admitted.
    pub(super) admitted: bool,
    /// What the child says, if it exists and is not on its way out.
    pub(super) observation: Option<Observation>,
    /// Children of other kinds, from before the handler changed.
    predecessors: Vec<Arc<Observed<Child>>>,
    desired: Value,
    /// A merge patch that records what the child was built from.
    record: Value,
}

/// What the child needs.
pub(super) enum Need {
    Nothing,
    /// Nothing, although the spec has been edited since the child was last written.
    NothingDespiteEdit,
    Creation,
    /// Only the record, without which no later edit would be noticed.
    Adoption,
    Change(Mutation),
}

impl ChildState {
    pub(super) async fn observe(
        subject: &Subject,
        handler: &dyn WorkloadHandler,
        mut desired: Value,
        cluster: &Reader<'_>,
        owned: &Owned,
    ) -> Result<Self, Halt> {
        // Under another name the child would never be found again.
        json_patch::merge(&mut desired, &handler.initialized_object());
        desired.sort_all_objects();
        let hash = hex::encode(Sha256::digest(desired.to_string()));
        let generation = subject.generation.unwrap_or_default().to_string();
        let mut state = Self {
            need: Need::Nothing,
            admitted: false,
            observation: None,
            predecessors: Vec::new(),
            desired,
            record: json!({"metadata": {
                "labels": {labels::RUN_ID: subject.pinned.uid},
                "annotations": {GENERATION_ANNOTATION: generation, HASH_ANNOTATION: hash},
            }}),
        };
        let (resource, name) = (handler.child_resource(), &subject.pinned.object.name);
        for other in owned.children.iter().filter(|other| **other != resource) {
            let found = cluster.get(&Child::watch(other), subject.namespace(), name)?;
            state
                .predecessors
                .extend(found.filter(|old| subject.controls(&old.metadata)));
        }

        let Some(child) = &subject.child else {
            require_kinds(handler, cluster).await?;
            state.need = Need::Creation;
            return Ok(state);
        };
        if child.is_deleting() {
            return Ok(state);
        }
        let recorded = |key| child.metadata.annotation(key);
        let noted = subject
            .current(ACCEPTED)
            .is_some_and(|c| c.reason == UNCHANGED);
        state.need = match recorded(GENERATION_ANNOTATION).zip(recorded(HASH_ANNOTATION)) {
            None => Need::Adoption,
            // With the spec as it was, a difference comes from nodes or settings.
            Some((built_at, _)) if built_at == generation => Need::Nothing,
            Some((_, built)) if built == hash || noted => Need::NothingDespiteEdit,
            Some(_) => Need::Change(handler.mutate_actual(&state.desired, child)),
        };
        let workloads = handler.kueue_workloads(cluster, child).await?;
        state.admitted = !workloads.is_empty() && workloads.iter().all(|it| it.is_admitted());
        let previous = &subject.stored.status;
        state.observation = Some(handler.observe_status(cluster, child, previous).await?);
        Ok(state)
    }

    pub(super) fn work(&self, subject: &Subject) -> Plan {
        let recorded = |object: &Value| {
            let mut object = object.clone();
            json_patch::merge(&mut object, &self.record);
            object
        };
        // In the foreground, so that its quota is free before its successor asks for it.
        let remove = |child: &Arc<Observed<Child>>| {
            subject.announced(Write::delete_in_foreground(child.pinned()))
        };
        if !self.predecessors.is_empty() {
            let remaining = self.predecessors.iter().filter(|old| !old.is_deleting());
            return remaining.map(remove).fold(Plan::new(), Plan::and);
        }
        match (&self.need, &subject.child) {
            (Need::Creation, _) => subject.create(recorded(&self.desired)),
            (Need::Adoption, Some(child)) => {
                Plan::new().then(Write::patch(child.pinned(), self.record.clone()))
            }
            (Need::Change(Mutation::Replace), Some(child)) => remove(child),
            (Need::Change(Mutation::Patch(patch)), Some(child)) => {
                subject.announced(Write::patch(child.pinned(), recorded(patch)))
            }
            _ => Plan::new(),
        }
    }
}

async fn require_kinds(handler: &dyn WorkloadHandler, cluster: &Reader<'_>) -> Result<(), Halt> {
    let child = handler.child_resource().gvk().clone();
    for kind in [child].into_iter().chain(handler.required_kinds()) {
        if cluster.discover(&kind).await?.is_none() {
            return Err(Halt::Blocked(Obstacle {
                reason: "NotInstalled",
                message: format!(
                    "The cluster does not serve {kind}, which this workload needs: install its CRD and its controller"
                ),
            }));
        }
    }
    Ok(())
}
