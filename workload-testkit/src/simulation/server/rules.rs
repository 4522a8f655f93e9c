//! The defaults and validation rules that reconcilers of workloads run into.

use std::fmt::Display;

use serde_json::{Value, json};
use workload_core::names::NameRule;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{ApiError, ApiErrorKind, Pinned};

use super::workloads;
use crate::json::items;
use crate::simulation::kinds::{JOB, NAMESPACE, POD, WORKLOAD};
use crate::simulation::object::{Object, slot};

const DEFAULT_GRACE_SECONDS: i64 = 30;

pub(super) fn invalid(object: &ObjectRef, problem: impl Display) -> ApiError {
    let message = format!("{object} is invalid: {problem}");
    ApiError::new(ApiErrorKind::Invalid, message)
}

pub(super) fn is_custom(gvk: &Gvk) -> bool {
    gvk.group().contains('.') && !gvk.group().ends_with(".k8s.io")
}

fn fill(json: &mut Value, path: &[&str], default: impl Into<Value>) {
    let field = slot(json, path);
    if field.is_null() {
        *field = default.into();
    }
}

/// The defaults that webhooks see.
pub(super) fn default(gvk: &Gvk, json: &mut Value) {
    if *gvk == JOB {
        if json["spec"]["parallelism"].is_null() {
            fill(json, &["spec", "completions"], 1);
        }
        fill(json, &["spec", "parallelism"], 1);
        fill(json, &["spec", "suspend"], false);
    } else if *gvk == WORKLOAD {
        fill(json, &["spec", "active"], true);
    }
}

/// What is added once the object has a name and a UID.
pub(super) fn complete(created: &Pinned, json: &mut Value) {
    let (ObjectRef { gvk, name, .. }, uid) = (&created.object, &created.uid);
    if *gvk == POD {
        fill(json, &["status", "phase"], "Pending");
    } else if *gvk == NAMESPACE {
        let label = ["metadata", "labels", "kubernetes.io/metadata.name"];
        fill(json, &label, name.as_str());
    } else if *gvk == JOB {
        let labels = json!({
            "job-name": name,
            "batch.kubernetes.io/job-name": name,
            "controller-uid": uid,
            "batch.kubernetes.io/controller-uid": uid,
        });
        let path = ["spec", "template", "metadata", "labels"];
        json_patch::merge(slot(json, &path), &labels);
    }
}

/// A pod that no kubelet is running goes at once.
pub(super) fn grace_period(pod: &Object, asked: Option<i64>) -> i64 {
    if pod["spec"]["nodeName"].is_null() || pod.has_ended() {
        return 0;
    }
    asked
        .or(pod["spec"]["terminationGracePeriodSeconds"].as_i64())
        .unwrap_or(DEFAULT_GRACE_SECONDS)
}

pub(super) fn check_metadata(
    address: &ObjectRef,
    old: Option<&Object>,
    json: &Value,
) -> Result<(), ApiError> {
    let metadata = &json["metadata"];
    let refuse = |field, problem: &dyn Display| {
        invalid(address, format_args!("metadata.{field}: {problem}"))
    };
    // RBAC objects may have any name that can be part of a URL.
    if old.is_none() && !address.gvk.group().starts_with("rbac.") {
        let checked = NameRule::DnsSubdomain.check(&address.name);
        checked.map_err(|error| refuse("name", &error))?;
    }
    if old.is_none_or(|old| old["metadata"]["labels"] != metadata["labels"]) {
        for (key, value) in metadata["labels"].as_object().into_iter().flatten() {
            let value = value
                .as_str()
                .ok_or_else(|| refuse("labels", &"a value is not a string"))?;
            let checked = NameRule::LabelKey.check(key);
            let checked = checked.and_then(|()| NameRule::LabelValue.check(value));
            checked.map_err(|error| refuse("labels", &error))?;
        }
    }
    let owners = items(&metadata["ownerReferences"]).iter();
    if owners.filter(|owner| owner["controller"] == true).count() > 1 {
        return Err(refuse("ownerReferences", &"only one may be the controller"));
    }
    let Some(old) = old else { return Ok(()) };
    if let Some(field) = ["name", "namespace"]
        .into_iter()
        .find(|field| old["metadata"][field] != metadata[field])
    {
        return Err(refuse(field, &"it is immutable"));
    }
    let held = items(&old["metadata"]["finalizers"]);
    if old.is_deleting() && !is_subset(items(&metadata["finalizers"]), held) {
        return Err(refuse("finalizers", &"none can be added during deletion"));
    }
    Ok(())
}

pub(super) fn check_kind(
    address: &ObjectRef,
    old: Option<&Object>,
    json: &Value,
) -> Result<(), ApiError> {
    let check = || workloads::problem(old.map(|old| &**old), json);
    let problem = (address.gvk == WORKLOAD).then(check).flatten();
    problem.map_or(Ok(()), |problem| Err(invalid(address, problem)))
}

pub(super) fn check_update(old: &Object, json: &Value) -> Result<(), ApiError> {
    let (before, after) = (&old["spec"], &json["spec"]);
    let changed = |field: &str| before[field] != after[field];
    let problem = if *old.gvk() == JOB {
        let never_started = before["suspend"] == true && old["status"]["startTime"].is_null();
        (!never_started && changed("template"))
            .then_some("spec.template changes only while the Job is suspended and has no startTime")
    } else if *old.gvk() == POD {
        let gates = items(&before["schedulingGates"]);
        if is_subset(items(&after["schedulingGates"]), gates) {
            (gates.is_empty() && (changed("nodeSelector") || changed("affinity")))
                .then_some("spec.nodeSelector and spec.affinity change only while the pod is gated")
        } else {
            Some("spec.schedulingGates can only be removed")
        }
    } else if *old.gvk() == WORKLOAD {
        let is_kept = !changed("queueName") && workloads::only_shrinks(before, after);
        (old.is_true("QuotaReserved") && !is_kept).then_some(
            "spec.podSets and spec.queueName cannot change while quota is reserved, but for a lower count",
        )
    } else {
        None
    };
    problem.map_or(Ok(()), |problem| {
        Err(invalid(&old.pinned().object, problem))
    })
}

fn is_subset(some: &[Value], all: &[Value]) -> bool {
    some.iter().all(|item| all.contains(item))
}
