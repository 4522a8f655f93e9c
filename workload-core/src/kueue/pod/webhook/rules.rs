//! What makes a pod, or a change to one, invalid. Each key read here is listed in `concern`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;

use super::concern::marks_differ;
use crate::admission::FieldError;
use crate::kinds::PodPhase;
use crate::kueue::keys::PREBUILT_WORKLOAD;
use crate::kueue::metadata::{prebuilt_workload, workload_name};
use crate::kueue::pod::job::total_count;
use crate::kueue::pod::keys::{self, GROUP_NAME, GROUP_TOTAL_COUNT, RETRIABLE_IN_GROUP};
use crate::kueue::pod::view::Scheduling;
use crate::kueue::podset::topology;
use crate::kueue::webhook::labels::{self, Side, annotation_path, label_path, name_path};
use crate::names::NameRule;
use crate::object::{MetaExt, lean_metadata, null_as_default};

const ANNOTATIONS: &str = "metadata.annotations";

#[derive(Default, Deserialize)]
#[serde(default)]
pub(super) struct Reviewed {
    #[serde(deserialize_with = "lean_metadata")]
    pub(super) metadata: ObjectMeta,
    #[serde(deserialize_with = "null_as_default")]
    spec: Scheduling,
    #[serde(deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
struct Status {
    phase: Option<PodPhase>,
}

impl Reviewed {
    fn has_ended(&self) -> bool {
        self.status.phase.is_some_and(PodPhase::has_ended)
    }

    fn side(&self) -> Side<'_> {
        Side {
            metadata: &self.metadata,
            suspended: self.spec.has_gate(keys::ADMISSION_GATE) || self.has_ended(),
        }
    }
}

fn group_of(pod: &ObjectMeta) -> Option<&str> {
    workload_name(pod, GROUP_NAME)
}

pub(super) fn on_create(pod: &ObjectMeta) -> Vec<FieldError> {
    let mut errors = labels::validate(pod);
    if pod
        .label(keys::MANAGED)
        .is_some_and(|value| value != keys::TRUE)
    {
        errors.push(FieldError::forbidden(
            label_path(keys::MANAGED),
            "it can only be \"true\"",
        ));
    }

    let count_path = || annotation_path(GROUP_TOTAL_COUNT);
    match (group_of(pod), pod.annotation(GROUP_TOTAL_COUNT)) {
        (None, None) => {}
        (None, Some(_)) => errors.push(FieldError::required(
            label_path(GROUP_NAME),
            format!("the annotation {GROUP_TOTAL_COUNT} needs it"),
        )),
        (Some(_), None) => errors.push(FieldError::required(
            count_path(),
            format!("{GROUP_NAME} needs it"),
        )),
        (Some(_), Some(_)) => {
            let fault = total_count(pod).err();
            errors.extend(fault.map(|fault| FieldError::invalid(count_path(), fault)));
        }
    }
    if let Some(group) = group_of(pod) {
        let fault = NameRule::DnsSubdomain.check(group).err();
        errors.extend(fault.map(|fault| FieldError::invalid(name_path(pod, GROUP_NAME), fault)));
        if prebuilt_workload(pod).is_some_and(|name| name != group) {
            errors.push(FieldError::invalid(
                name_path(pod, PREBUILT_WORKLOAD),
                format!("it must be the name of the pod's group, {group:?}"),
            ));
        }
    }
    if let Some(annotations) = &pod.annotations {
        errors.extend(topology::validate(annotations, ANNOTATIONS, None));
    }
    errors
}

pub(super) fn on_update(
    old: &Reviewed,
    new: &Reviewed,
    has_default_queue: bool,
) -> Vec<FieldError> {
    let (before, after) = (&old.metadata, &new.metadata);
    // A pod that got in with a fault must still be able to lose its finalizers.
    if !marks_differ(before, after) {
        return Vec::new();
    }
    let mut errors = on_create(after);
    errors.extend(labels::validate_update(
        &old.side(),
        &new.side(),
        has_default_queue,
    ));
    if group_of(before).is_some_and(|group| group_of(after) != Some(group)) {
        errors.push(FieldError::invalid(
            name_path(before, GROUP_NAME),
            "a pod cannot leave its group",
        ));
    }
    let is_done = new.has_ended() && !after.has_finalizer(keys::MANAGED);
    if before.label(keys::MANAGED) == Some(keys::TRUE)
        && after.label(keys::MANAGED).is_none()
        && !is_done
    {
        errors.push(FieldError::forbidden(
            label_path(keys::MANAGED),
            "it cannot be removed while the pod is queued or runs; delete the pod instead",
        ));
    }
    let role = before
        .annotation(keys::ROLE_HASH)
        .filter(|_| !old.spec.has_gate(keys::ADMISSION_GATE));
    if group_of(after).is_some()
        && role.is_some_and(|role| after.annotation(keys::ROLE_HASH) != Some(role))
    {
        errors.push(FieldError::forbidden(
            annotation_path(keys::ROLE_HASH),
            "a pod that has started cannot change its role",
        ));
    }
    let is_unretriable = |pod: &ObjectMeta| pod.annotation(RETRIABLE_IN_GROUP) == Some("false");
    if group_of(after).is_some() && is_unretriable(before) && !is_unretriable(after) {
        errors.push(FieldError::forbidden(
            annotation_path(RETRIABLE_IN_GROUP),
            "an unretriable group cannot become retriable",
        ));
    }
    errors
}
