use serde_json::{Value, json};

use crate::simulation::Object;
use crate::simulation::object::slot;

/// A pod from the `spec.template` of `owner`, with `metadata` merged in.
pub(super) fn pod_of(owner: &Object, metadata: &Value) -> Value {
    let mut pod = owner["spec"]["template"].clone();
    *slot(&mut pod, &["apiVersion"]) = "v1".into();
    *slot(&mut pod, &["kind"]) = "Pod".into();
    let common = json!({
        "namespace": owner.namespace(),
        "ownerReferences": [owner.pinned().controller_reference()],
    });
    for patch in [&common, metadata] {
        json_patch::merge(slot(&mut pod, &["metadata"]), patch);
    }
    pod
}
