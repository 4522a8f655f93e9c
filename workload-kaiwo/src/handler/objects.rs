//! The objects that handlers start from.

use serde_json::{Value, json};
use workload_core::object::ApiResource;

use crate::api::KaiwoWorkload;
use crate::error::{InvalidSpec, without_nulls};

/// An object of this kind with the workload's name and namespace.
pub(super) fn bare(resource: &ApiResource, workload: &dyn KaiwoWorkload) -> Value {
    let owner = workload.object_meta();
    without_nulls(&json!({
        "apiVersion": resource.gvk().api_version(),
        "kind": resource.gvk().kind(),
        "metadata": {"name": owner.name, "namespace": owner.namespace},
    }))
}

/// The `spec` of an object that is embedded at `field`.
pub(super) fn embedded_spec(object: &Value, field: &str) -> Result<Value, InvalidSpec> {
    let spec = object.get("spec").filter(|spec| spec.is_object());
    spec.cloned().ok_or_else(|| {
        let problem = format_args!("give a spec, or remove {field} to get the default one");
        InvalidSpec::new(format_args!("{field}.spec"), problem)
    })
}
