//! What Kueue refuses in the pod sets of a Workload.

use std::collections::HashSet;

use serde_json::Value;

use super::template::CONTAINER_LISTS;
use super::{PodSet, PodSetInfo};
use crate::kueue::JobError;
use crate::names::NameRule;

/// The most pod sets that a Workload holds. Kueue v0.17 takes only 8, and refuses the Workload itself.
#[doc(hidden)]
pub const MOST_POD_SETS: usize = 18;

/// Says in terms of the job what the Workload CRD or its webhook would refuse.
pub(in crate::kueue) fn check_pod_sets(sets: &[PodSet]) -> Result<(), JobError> {
    let invalid = |message| Err(JobError::Invalid(message));
    if !(1..=MOST_POD_SETS).contains(&sets.len()) {
        return invalid(format!(
            "the job has {} pod sets, but Kueue takes from 1 to {MOST_POD_SETS}",
            sets.len()
        ));
    }
    if sets.iter().filter(|set| set.min_count.is_some()).count() > 1 {
        return invalid("only one pod set may have a minimum count".to_owned());
    }
    let mut names = HashSet::new();
    for PodSet {
        name,
        count,
        min_count,
        ..
    } in sets
    {
        NameRule::DnsLabel
            .check(name)
            .or_else(|error| invalid(format!("the name of a pod set: {error}")))?;
        if !names.insert(name) {
            return invalid(format!("two pod sets are named {name:?}"));
        }
        if *count < 0 || min_count.is_some_and(|least| !(1..=*count).contains(&least)) {
            return invalid(format!(
                "pod set {name:?} needs a count from 0, and any minimum from 1 to that count"
            ));
        }
    }
    sets.iter().try_for_each(check_template)
}

fn check_template(set: &PodSet) -> Result<(), JobError> {
    let invalid = |problem: String| JobError::Invalid(format!("pod set {:?}: {problem}", set.name));
    let PodSetInfo {
        labels,
        annotations,
        ..
    } = PodSetInfo::of(set)?;
    for (key, value) in &labels {
        let checked = NameRule::LabelKey
            .check(key)
            .and(NameRule::LabelValue.check(value));
        checked.map_err(|error| invalid(format!("label {key}: {error}")))?;
    }
    for key in annotations.keys() {
        let checked = NameRule::LabelKey.check(&key.to_lowercase());
        checked.map_err(|error| invalid(format!("an annotation: {error}")))?;
    }

    let spec = &set.template["spec"];
    let containers = CONTAINER_LISTS
        .iter()
        .filter_map(|list| spec[list].as_array())
        .flatten();
    let amounts = (containers.chain([spec]))
        .flat_map(|holder| ["requests", "limits"].map(|side| &holder["resources"][side]))
        .filter_map(Value::as_object)
        .flatten();
    for (resource, amount) in amounts {
        if resource == "pods" {
            return Err(invalid(
                "Kueue keeps the resource `pods` for itself".to_owned(),
            ));
        }
        if amount
            .as_str()
            .is_some_and(|canonical| canonical.starts_with('-'))
        {
            return Err(invalid(format!(
                "{resource} is {amount}; it must not be negative"
            )));
        }
    }
    Ok(())
}
