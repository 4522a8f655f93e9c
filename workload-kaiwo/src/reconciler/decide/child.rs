//! Keeping a workload's child in step with the workload.

use std::sync::Arc;

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use workload_core::object::{Condition, MetaExt};
use workload_core::reconcile::{Observed, Plan, Write};

use super::obstacle::Obstacle;
use super::{takeover, writes};
use crate::handler::{Child, Mutation, Observation, WorkloadHandler};
use crate::labels;
use crate::reconciler::conditions::{CHILD_UNCHANGED, SPEC_ACCEPTED};
use crate::reconciler::snapshot::Children;
use crate::reconciler::subject::Subject;

const GENERATION_ANNOTATION: &str = "kaiwo.silogen.ai/owner-generation";
const HASH_ANNOTATION: &str = "kaiwo.silogen.ai/spec-hash";
/// A label, since a new annotation would be a new generation of a Deployment.
const METADATA_LABEL: &str = "kaiwo.silogen.ai/metadata-hash";

pub(super) struct ChildState {
    /// Whether the child has Kueue Workloads, and all of them are admitted.
    pub(super) admitted: bool,
    /// What the child says, if it exists and is not being deleted.
    pub(super) observation: Option<Observation>,
    need: Need,
    /// Whether the spec has been edited since the child was written, with no effect on the child.
    is_unchanged_by_edit: bool,
    /// Children of other kinds, from before the handler changed.
    predecessors: Vec<Arc<Observed<Child>>>,
    desired: Value,
    record: Record,
}

/// What the child needs.
enum Need {
    Nothing,
    Creation,
    /// Only this patch of its record, without which a later edit would go unnoticed.
    Record(Value),
    Change(Mutation),
}

/// What a child was built from. It is stored on the child, to tell an edit of the workload from a
/// change of nodes or settings.
struct Record {
    generation: String,
    /// Of the child as it was built.
    hash: String,
    /// Of the workload's labels and annotations, which have no generation.
    metadata_hash: String,
}

impl ChildState {
    pub(super) fn of(
        subject: &Subject,
        handler: &dyn WorkloadHandler,
        mut desired: Value,
        seen: &Children,
    ) -> Result<Self, Obstacle> {
        if let Some(kind) = &seen.unserved {
            return Err(Obstacle::NotInstalled(kind.clone()));
        }
        // Under another name the child would never be found again.
        json_patch::merge(&mut desired, &handler.initialized_object());
        desired.sort_all_objects();
        let mut predecessors = seen.of_other_kinds.clone();
        predecessors.retain(|old| subject.controls(&old.metadata));
        let mut state = Self {
            admitted: false,
            observation: None,
            need: Need::Nothing,
            is_unchanged_by_edit: false,
            predecessors,
            record: Record::of(subject, handler, &desired),
            desired,
        };
        match (subject.child(), &seen.report) {
            (None, _) => state.need = Need::Creation,
            (Some(_), None) => {}
            (Some(child), Some(report)) => {
                let workloads = &report.kueue_workloads;
                state.admitted =
                    !workloads.is_empty() && workloads.iter().all(|it| it.is_admitted());
                state.observation = Some(report.observation.clone());
                if report.observation.needs_new_child {
                    state.need = Need::Change(Mutation::Replace);
                } else {
                    state.compare(subject, handler, child);
                }
            }
        }
        Ok(state)
    }

    fn compare(
        &mut self,
        subject: &Subject,
        handler: &dyn WorkloadHandler,
        child: &Observed<Child>,
    ) {
        let change = || Need::Change(handler.mutate_actual(&self.desired, child));
        let recorded = |key| child.metadata.annotation(key);
        let Some((generation, hash)) =
            recorded(GENERATION_ANNOTATION).zip(recorded(HASH_ANNOTATION))
        else {
            let workload = handler.workload().object_meta();
            self.need = if takeover::missed_an_edit(child, &self.desired, workload) {
                change()
            } else {
                Need::Record(self.record.patch(subject))
            };
            return;
        };
        let accepted = subject.current(SPEC_ACCEPTED);
        let is_noted = accepted.is_some_and(|it| it.reason == CHILD_UNCHANGED);
        let has_new_generation = generation != self.record.generation;
        // A child from before this label existed is taken to have the present metadata.
        let metadata_hash = child.metadata.label(METADATA_LABEL);
        let has_new_metadata = metadata_hash.is_some_and(|it| it != self.record.metadata_hash);

        // Without an edit, a difference comes from nodes or settings.
        let is_edited = has_new_metadata || has_new_generation && !is_noted;
        if is_edited && hash != self.record.hash {
            self.need = change();
            return;
        }
        self.is_unchanged_by_edit = has_new_generation;
        if has_new_metadata || metadata_hash.is_none() {
            let label = json!({METADATA_LABEL: self.record.metadata_hash});
            self.need = Need::Record(json!({"metadata": {"labels": label}}));
        }
    }

    pub(super) fn change(&self) -> Option<&Mutation> {
        match &self.need {
            Need::Change(mutation) => Some(mutation),
            _ => None,
        }
    }

    pub(super) fn spec_accepted(&self) -> Condition {
        let (reason, message) = if self.is_unchanged_by_edit {
            (
                CHILD_UNCHANGED,
                "The last edit changed nothing in the child",
            )
        } else {
            ("Valid", "The spec is valid")
        };
        Condition::new(SPEC_ACCEPTED, true, reason, message)
    }

    pub(super) fn work(&self, subject: &Subject) -> Plan {
        let recorded = |object: &Value| {
            let mut object = object.clone();
            json_patch::merge(&mut object, &self.record.patch(subject));
            object
        };
        // In the foreground, so that its quota is free before its successor asks for it.
        let remove = |child: &Arc<Observed<Child>>| {
            writes::announced(subject, Write::delete_in_foreground(child.pinned()))
        };
        if !self.predecessors.is_empty() {
            let remaining = self.predecessors.iter().filter(|old| !old.is_deleting());
            return remaining.map(remove).fold(Plan::new(), Plan::and);
        }
        match (&self.need, subject.child()) {
            (Need::Creation, _) => writes::create(subject, recorded(&self.desired)),
            (Need::Record(patch), Some(child)) => {
                Plan::new().then(Write::patch(child.pinned(), patch.clone()))
            }
            (Need::Change(Mutation::Replace), Some(child)) => remove(child),
            (Need::Change(Mutation::Patch(patch)), Some(child)) => {
                writes::announced(subject, Write::patch(child.pinned(), recorded(patch)))
            }
            _ => Plan::new(),
        }
    }
}

impl Record {
    fn of(subject: &Subject, handler: &dyn WorkloadHandler, desired: &Value) -> Self {
        let hash = |value: &Value| hex::encode(Sha256::digest(value.to_string()));
        let workload = handler.workload().object_meta();
        let metadata = json!([
            labels::inherited_labels(workload),
            labels::inherited_annotations(workload)
        ]);
        Self {
            generation: subject.generation.unwrap_or_default().to_string(),
            hash: hash(desired),
            metadata_hash: format!("{:.16}", hash(&metadata)),
        }
    }

    fn patch(&self, subject: &Subject) -> Value {
        json!({"metadata": {
            "labels": {labels::RUN_ID: subject.pinned.uid, METADATA_LABEL: self.metadata_hash},
            "annotations": {GENERATION_ANNOTATION: self.generation, HASH_ANNOTATION: self.hash},
        }})
    }
}
