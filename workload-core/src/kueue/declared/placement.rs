//! Putting an admission's labels, selectors and tolerations into an object, and taking them out.

use serde_json::Value;

use crate::kinds::{Assembly, ExpectedPods};
use crate::kueue::{JobError, PodSetInfo};

/// Gives `pods` the entries of `wanted`. Their own template gets only those that the controller does
/// not take from other fields, so that a later edit of such a field still counts.
pub(super) fn place(
    assembly: &Assembly,
    object: &mut Value,
    pods: &ExpectedPods,
    wanted: &PodSetInfo,
) -> Result<(), JobError> {
    let located = &pods.located;
    let write = |object: &mut Value, info: &PodSetInfo| -> Result<PodSetInfo, JobError> {
        let mut template = (assembly.read)(object, located);
        if info.restore(&mut template)? {
            (assembly.write)(object, located, template)?;
        }
        let mut all = (assembly.pods)(object)?.into_iter();
        let assembled = all.find(|found| found.located.name == located.name);
        PodSetInfo::read(&assembled.map(|pods| pods.template).unwrap_or_default())
    };
    let elsewhere = write(&mut object.clone(), &PodSetInfo::default())?;
    let mut own = wanted.clone();
    for (entries, given) in [
        (&mut own.labels, &elsewhere.labels),
        (&mut own.annotations, &elsewhere.annotations),
        (&mut own.node_selector, &elsewhere.node_selector),
    ] {
        entries.retain(|key, value| given.get(key) != Some(value));
    }
    own.tolerations
        .retain(|it| !elsewhere.tolerations.contains(it));
    own.scheduling_gates
        .retain(|it| !elsewhere.scheduling_gates.contains(it));
    let result = write(object, &own)?;

    // A controller that pairs the items of two lists by position has lost some, and needs them all.
    if !wanted
        .tolerations
        .iter()
        .all(|it| result.tolerations.contains(it))
    {
        own.tolerations.clone_from(&wanted.tolerations);
    }
    if !wanted
        .scheduling_gates
        .iter()
        .all(|it| result.scheduling_gates.contains(it))
    {
        own.scheduling_gates.clone_from(&wanted.scheduling_gates);
    }
    write(object, &own).map(drop)
}
