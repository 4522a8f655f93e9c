//! What is added to a pod template as its object is created.

use serde_json::Value;
use workload_core::kueue::{self, JobError};
use workload_core::path::PathError;
use workload_core::resources::{PodRequests, RequestsError};

use crate::v1beta2::{Config, PodSetInfo, keys, pod_template};

const KUEUE_PREFIX: &str = "kueue.x-k8s.io/";

#[derive(Debug, thiserror::Error)]
pub(super) enum PlacementError {
    #[error(transparent)]
    Admission(#[from] JobError),
    #[error(transparent)]
    Requests(#[from] RequestsError),
    #[error(transparent)]
    Affinity(#[from] PathError),
}

/// Adds what admission assigned, the wrapper's label and the operator's rules.
pub(super) fn place(
    template: &mut Value,
    info: PodSetInfo,
    wrapper: &str,
    config: &Config,
) -> Result<(), PlacementError> {
    *template = pod_template::normalized(template);
    // A template that was copied from a job that has run describes that job's admission.
    for (pointer, assigned) in [
        ("/metadata/annotations", &info.annotations),
        ("/metadata/labels", &info.labels),
    ] {
        if let Some(Value::Object(own)) = template.pointer_mut(pointer) {
            own.retain(|key, _| !(key.starts_with(KUEUE_PREFIX) && assigned.contains_key(key)));
        }
    }

    let mut additions = kueue::PodSetInfo::default();
    additions.annotations = info.annotations;
    additions.labels = info.labels;
    additions
        .labels
        .insert(keys::OWNER_LABEL.to_owned(), wrapper.to_owned());
    additions.node_selector = info.node_selector;
    additions.tolerations = info.tolerations;
    additions.scheduling_gates = info.scheduling_gates;
    additions.merge_into(template)?;

    let Some(spec) = template.get_mut("spec") else {
        return Ok(());
    };
    let scheduled = spec
        .get("schedulerName")
        .and_then(Value::as_str)
        .is_some_and(|name| !name.is_empty());
    if let (false, Some(name), Some(fields)) =
        (scheduled, &config.scheduler_name, spec.as_object_mut())
    {
        fields.insert("schedulerName".to_owned(), name.as_str().into());
    }
    let PodRequests(requests) = PodRequests::from_spec(spec)?;
    for rule in &config.node_health {
        if requests.amount(&rule.resource).is_positive() {
            rule.steer(spec)?;
        }
    }
    Ok(())
}
