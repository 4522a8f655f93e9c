//! Whether a job still asks for what its Workload was made for.

use k8s_openapi::api::core::v1::{Affinity, Container, Toleration};
use serde::Deserialize;
use serde_json::{Value, json};

use super::info::same_toleration;
use super::template::{CONTAINER_LISTS, items};
use super::{PodSet, PodSetInfo, is_set};
use crate::kueue::{JobError, Workload, keys};
use crate::resources::Quantity;

/// Whether `job`'s pod sets are those of `workload`. `granted` is what its admission adds, if it has
/// one and that could be worked out.
pub(in crate::kueue) fn matches(
    job: &[PodSet],
    suspended: bool,
    workload: &Workload,
    granted: Option<&[PodSetInfo]>,
) -> bool {
    let stored = &workload.spec.pod_sets;
    let pairs = || job.iter().zip(stored);
    if job.len() != stored.len()
        || !pairs().all(|(ours, theirs)| {
            ours.min_count == theirs.min_count
                && same_containers(ours, theirs)
                && same_pod_resources(ours, theirs)
        })
    {
        return false;
    }
    // Admission checks may add tolerations to a running job at any time.
    let tolerates = |ours: &PodSet, theirs: &PodSet, added: Option<&PodSetInfo>| {
        workload.is_admitted()
            || matches!((tolerations(ours, None), tolerations(theirs, added)), (Ok(a), Ok(b)) if same_tolerations(&a, &b))
    };
    let as_stored = || {
        pairs().all(|(ours, theirs)| ours.count == theirs.count && tolerates(ours, theirs, None))
    };
    let Some(admission) = workload
        .status
        .admission
        .as_ref()
        .filter(|_| workload.is_reserved())
    else {
        return as_stored();
    };

    let may_shrink = stored
        .iter()
        .any(|set| set.min_count.is_some_and(|least| least < set.count));
    let as_running = pairs().enumerate().all(|(index, (ours, theirs))| {
        let admitted = admission
            .pod_set_assignments
            .get(index)
            .and_then(|assignment| assignment.count);
        let count = admitted
            .filter(|_| may_shrink && theirs.min_count.is_some())
            .unwrap_or(theirs.count);
        let is_whole = ours.count == theirs.count
            && count
                >= theirs
                    .count
                    .saturating_sub(workload.status.reclaimed(&theirs.name));
        (ours.count == count || is_whole)
            && tolerates(ours, theirs, granted.and_then(|infos| infos.get(index)))
    });
    as_running || (suspended && as_stored())
}

/// Whether a job that is yet to start would go where `workload` says.
pub(in crate::kueue) fn same_placement(job: &[PodSet], workload: &Workload) -> bool {
    job.iter()
        .zip(&workload.spec.pod_sets)
        .all(|(ours, theirs)| {
            ours.is_started_for(&workload.metadata) || is_placed_alike(ours, theirs, workload)
        })
}

/// Compares what decides the flavor. While the Workload can be updated for free, that extends to all
/// that a stop restores from it, so that no edit is lost.
pub(in crate::kueue) fn is_placed_alike(
    ours: &PodSet,
    theirs: &PodSet,
    workload: &Workload,
) -> bool {
    let placement = |set: &PodSet| {
        let mut info = PodSetInfo::read(&set.template).ok()?;
        let spec = &set.template["spec"];
        let mut rest =
            json!({"affinity": Option::<Affinity>::deserialize(&spec["affinity"]).ok()?});
        if workload.is_reserved() {
            info = PodSetInfo {
                node_selector: info.node_selector,
                ..PodSetInfo::default()
            };
        } else {
            rest["priorityClassName"] = spec["priorityClassName"].clone();
        }
        info.tolerations.clear();
        for map in [&mut info.labels, &mut info.annotations] {
            map.retain(|key, _| !keys::OF_ADMISSION.contains(&key.as_str()));
        }
        drop_empty(&mut rest);
        Some((info, rest))
    };
    placement(ours) == placement(theirs)
}

/// What a pod is charged for besides its containers.
fn same_pod_resources(a: &PodSet, b: &PodSet) -> bool {
    let [a, b] = [a, b].map(|set| {
        let spec = &set.template["spec"];
        let mut charged = json!({
            "resources": spec["resources"],
            "runtimeClassName": spec["runtimeClassName"],
            "resourceClaims": spec["resourceClaims"],
        });
        resources_by_value(&mut charged);
        drop_empty(&mut charged);
        charged
    });
    a == b
}

fn tolerations(set: &PodSet, added: Option<&PodSetInfo>) -> Result<Vec<Toleration>, JobError> {
    let mut info = PodSetInfo::read(&set.template)?;
    info.add_tolerations(added.map_or(&[], |added| &added.tolerations));
    Ok(info.tolerations)
}

fn same_tolerations(a: &[Toleration], b: &[Toleration]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| same_toleration(a, b))
}

pub(super) fn same_containers(a: &PodSet, b: &PodSet) -> bool {
    CONTAINER_LISTS.iter().all(|list| {
        let [a, b] = [a, b].map(|set| {
            let containers = set
                .template
                .get("spec")
                .and_then(|spec| spec.get(list)?.as_array());
            containers.map_or(&[][..], Vec::as_slice)
        });
        a.len() == b.len()
            && a.iter()
                .zip(b)
                .all(|(a, b)| a == b || comparable(a) == comparable(b))
    })
}

/// A container without what the Workload CRD would prune or default, and with quantities by value.
fn comparable(container: &Value) -> Value {
    let known_fields = Container::deserialize(container)
        .ok()
        .and_then(|typed| serde_json::to_value(typed).ok());
    let mut container = known_fields.unwrap_or_else(|| container.clone());
    for port in items(&mut container, "ports").filter_map(Value::as_object_mut) {
        port.retain(|key, value| key != "protocol" || value != "TCP");
    }
    resources_by_value(&mut container);
    for divisor in items(&mut container, "env")
        .filter_map(|entry| entry.pointer_mut("/valueFrom/resourceFieldRef/divisor"))
    {
        by_value(divisor);
    }
    drop_empty(&mut container);
    container
}

fn resources_by_value(holder: &mut Value) {
    for pointer in ["/resources/requests", "/resources/limits"] {
        holder
            .pointer_mut(pointer)
            .and_then(Value::as_object_mut)
            .into_iter()
            .flat_map(|list| list.values_mut())
            .for_each(by_value);
    }
}

fn by_value(amount: &mut Value) {
    if let Ok(quantity) = Quantity::deserialize(&*amount) {
        *amount = (quantity != Quantity::ZERO)
            .then(|| quantity.to_decimal().to_string())
            .into();
    }
}

/// Go leaves zero values out when it writes a Workload, and adds empty structs.
fn drop_empty(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_empty),
        Value::Object(fields) => fields.retain(|_, field| {
            drop_empty(field);
            is_set(field)
        }),
        _ => {}
    }
}
