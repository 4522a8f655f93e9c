use serde_json::{Value, json};

use crate::simulation::Cluster;
use crate::simulation::clock::stamp;

/// Adds or replaces a condition, given as its type, status and reason. Its time moves only with its status.
pub(super) fn set_condition(
    conditions: &mut Vec<Value>,
    (type_, holds, reason): (&str, bool, &str),
    cluster: &Cluster,
) {
    let status = if holds { "True" } else { "False" };
    let old = conditions.iter_mut().find(|old| old["type"] == type_);
    let time = match &old {
        Some(old) if old["status"] == status => old["lastTransitionTime"].clone(),
        _ => stamp(cluster.now()),
    };
    let condition = json!({
        "type": type_,
        "status": status,
        "reason": reason,
        "message": reason,
        "lastTransitionTime": time,
    });
    match old {
        Some(old) => *old = condition,
        None => conditions.push(condition),
    }
}
