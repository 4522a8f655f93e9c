//! Making what Kueue charges for a RayService equal to the pods that KubeRay makes.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::PodSet;
use workload_core::kinds::KnownKind;
use workload_core::resources::{PodRequests, Quantity, RequestsError};

use super::spec::{FIELD, RAY_SERVICE};
use crate::error::InvalidSpec;

/// The pod sets of `ray_service` as a component of an AppWrapper.
pub(super) fn declare(ray_service: &mut Value) -> Result<Vec<PodSet>, InvalidSpec> {
    let kind = KnownKind::find(RAY_SERVICE.gvk());
    let kind = kind.ok_or_else(|| InvalidSpec::new(FIELD, "the kind RayService is not known"))?;
    let expected = kind.pods(ray_service);
    let mut pod_sets = Vec::new();
    for pods in expected.map_err(|error| InvalidSpec::caused_by(FIELD, error))? {
        let path = &pods.located.path;
        let template = path.entry(ray_service);
        let template = template.map_err(|error| InvalidSpec::caused_by(FIELD, error))?;
        cover_added_containers(template, &pods.template)
            .map_err(|error| InvalidSpec::caused_by(FIELD, error))?;
        pod_sets.push(PodSet::new(format!("template.{path}"), pods.located.count));
    }
    Ok(pod_sets)
}

/// Kueue charges the template, and KubeRay adds an init container to the pod. Where that container
/// requests more than all the others, the first container's request is raised to match.
fn cover_added_containers(template: &mut Value, pod: &Value) -> Result<(), RequestsError> {
    let PodRequests(charged) = PodRequests::from_spec(&template["spec"])?;
    let PodRequests(needed) = PodRequests::from_spec(&pod["spec"])?;
    let Some(resources) = template.pointer_mut("/spec/containers/0/resources") else {
        return Ok(());
    };
    for resource in needed.exceeding(&charged) {
        let amount = needed.amount(resource);
        let limit = Quantity::from_json(&resources["limits"][resource]).ok();
        let limit = limit.map(|limit| limit.max(amount));
        let raised = json!({"requests": {resource: amount}, "limits": {resource: limit}});
        json_patch::merge(resources, &raised);
    }
    Ok(())
}
