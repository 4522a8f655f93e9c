//! Writes to a workload's objects, each with the event that tells of it.

use serde_json::{Value, json};
use workload_core::reconcile::{Event, Plan, Write};

use crate::reconciler::subject::Subject;

/// Creates `object` under the workload's control.
pub(super) fn create(subject: &Subject, mut object: Value) -> Plan {
    let owners = json!({"metadata": {"ownerReferences": [subject.pinned.controller_reference()]}});
    json_patch::merge(&mut object, &owners);
    announced(subject, Write::create(object))
}

pub(super) fn announced(subject: &Subject, write: Write) -> Plan {
    let (reason, done) = match write {
        Write::Create { .. } => ("ResourceCreated", "Created"),
        Write::Delete { .. } => ("ResourceUpdated", "Replacing"),
        _ => ("ResourceUpdated", "Updated"),
    };
    let event = Event::normal(
        &subject.pinned,
        reason,
        format!("{done} {}", write.object()),
    );
    Plan::new().then(write).then(event)
}
