//! Whether a child that Kaiwo's own operator made lacks an edit. That operator applies none.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::{Value, json};
use workload_appwrapper::v1beta2::AppWrapper;
use workload_core::kueue::keys;
use workload_core::object::MetaExt;
use workload_core::reconcile::Observed;
use workload_core::resources::Quantity;

use crate::api::EnvVar;
use crate::handler::Child;
use crate::handler::deployment::default_strategy;
use crate::pod::env;
use crate::reconciler::kinds::DEPLOYMENTS;

/// Fields that controllers change, or that nobody can.
const NOT_COMPARED: [&str; 4] = ["managedBy", "podSetInfos", "selector", "suspend"];

/// Fields that the API server fills in.
const DEFAULTED: [&str; 24] = [
    "apiVersion",
    "defaultMode",
    "divisor",
    "dnsPolicy",
    "expirationSeconds",
    "failureThreshold",
    "hostPort",
    "imagePullPolicy",
    "path",
    "periodSeconds",
    "progressDeadlineSeconds",
    "protocol",
    "pullPolicy",
    "revisionHistoryLimit",
    "rollingUpdate",
    "schedulerName",
    "scheme",
    "serviceAccount",
    "successThreshold",
    "terminationGracePeriodSeconds",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "timeoutSeconds",
    "volumeMode",
];

const KUEUE: &str = "kueue.x-k8s.io/";

/// A field, and the field that holds it.
#[derive(Clone, Copy)]
struct Field<'a> {
    parent: &'a str,
    name: &'a str,
}

/// Whether `child`, which has no record of what it was built from, differs from `desired` because
/// of an edit of `workload`.
pub(super) fn missed_an_edit(
    child: &Observed<Child>,
    desired: &Value,
    workload: &ObjectMeta,
) -> bool {
    // What others add to any other kind is not known.
    let kind = &child.pinned().object.gvk;
    if kind != DEPLOYMENTS.gvk() && *kind != AppWrapper::GVK {
        return false;
    }
    let wanted_labels = &desired["metadata"]["labels"];
    let mut labels = child.metadata.labels.clone().unwrap_or_default();
    labels.retain(|key, _| wanted_labels.get(key).is_some() || key == keys::PRIORITY_CLASS);

    // While the spec is as it was created, only the workload's own metadata can have been edited.
    let may_be_edited = |field: Field<'_>| match field.parent {
        _ if workload.generation > Some(1) => true,
        _ if field.name.starts_with(KUEUE) => false,
        "labels" => workload.label(field.name).is_some(),
        "annotations" => workload.annotation(field.name).is_some(),
        _ => false,
    };
    let top = |name| Field { parent: "", name };
    differs(top("labels"), wanted_labels, &json!(labels), &may_be_edited)
        || differs(top("spec"), &desired["spec"], &child.spec, &may_be_edited)
}

/// Whether the values of `field` differ in a part that `counts`.
fn differs(
    field: Field<'_>,
    wanted: &Value,
    found: &Value,
    counts: &dyn Fn(Field<'_>) -> bool,
) -> bool {
    if NOT_COMPARED.contains(&field.name)
        || is_empty(wanted) && (is_empty(found) || is_added_by_others(field, found))
        || field.name == "strategy" && wanted.as_object() == Some(&default_strategy())
    {
        return false;
    }
    if field.name == "env"
        && let (Some(wanted), Some(found)) = (unique(wanted), unique(found))
    {
        return lists_differ(field, &wanted, &found, counts);
    }
    match (wanted, found) {
        (Value::Array(wanted), Value::Array(found)) => lists_differ(field, wanted, found, counts),
        (Value::Object(_), _) | (_, Value::Object(_)) => {
            let objects = [wanted, found].into_iter().filter_map(Value::as_object);
            let names: BTreeSet<_> = objects.flat_map(|it| it.keys()).collect();
            names.into_iter().any(|name| {
                let inner = Field {
                    parent: field.name,
                    name,
                };
                differs(inner, &wanted[name], &found[name], counts)
            })
        }
        _ => wanted != found && !is_same_amount(field, wanted, found) && counts(field),
    }
}

fn lists_differ(
    field: Field<'_>,
    wanted: &[Value],
    found: &[Value],
    counts: &dyn Fn(Field<'_>) -> bool,
) -> bool {
    let item = Field {
        parent: field.name,
        name: "",
    };
    wanted.len() != found.len() && counts(field)
        || (wanted.iter().zip(found)).any(|(wanted, found)| differs(item, wanted, found, counts))
}

/// Go leaves out such a value in some places, and writes it in others.
fn is_empty(value: &Value) -> bool {
    match value {
        Value::Object(fields) => fields.values().all(is_empty),
        Value::Array(items) => items.is_empty(),
        _ => value.is_null() || value == "" || value == false || value == 0,
    }
}

fn is_added_by_others(field: Field<'_>, found: &Value) -> bool {
    match (field.parent, field.name) {
        // The original asks for this one unless the service names another.
        ("annotations", keys::PREFERRED_TOPOLOGY) => found == "kubernetes.io/hostname",
        ("annotations", keys::REQUIRED_TOPOLOGY) | ("labels", keys::PRIORITY_CLASS) => false,
        ("labels" | "annotations", key) => {
            key.starts_with(KUEUE) || key.starts_with("kubectl.kubernetes.io/")
        }
        (_, name) => DEFAULTED.contains(&name),
    }
}

/// The variables without the repeats that the original keeps.
fn unique(variables: &Value) -> Option<Vec<Value>> {
    let mut variables = Vec::<EnvVar>::deserialize(variables).ok()?;
    env::remove_repeats(&mut variables);
    Some(variables.iter().map(|variable| json!(variable)).collect())
}

fn is_same_amount(field: Field<'_>, wanted: &Value, found: &Value) -> bool {
    let is_quantity = ["requests", "limits"].contains(&field.parent) || field.name == "sizeLimit";
    let amount = |value| Quantity::from_json(value).ok();
    is_quantity && amount(wanted).is_some_and(|wanted| Some(wanted) == amount(found))
}
