//! Where a component's pod templates are, and how many pods each makes.

use std::borrow::Cow;

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kinds::{KnownKind, LayoutError, LocatedTemplate};
use workload_core::object::Gvk;
use workload_core::path::{FieldPath, PathError, Step};

use super::{AppWrapper, Component, PodSet, keys, pod_template};

/// The known kinds that Kueue's own AppWrapper integration infers. With any more, it and we would
/// disagree about one wrapper's pod sets.
const INFERRED: [&str; 8] = [
    "Pod",
    "Deployment",
    "StatefulSet",
    "Job",
    "JobSet",
    "PyTorchJob",
    "RayCluster",
    "RayJob",
];

impl AppWrapper {
    /// The pod sets of each component: those in the status once it has them, otherwise the declared
    /// ones, otherwise the inferred ones.
    ///
    /// # Errors
    ///
    /// As [`Component::infer_pod_sets`].
    #[doc(alias = "EnsureComponentStatusInitialized")]
    pub fn component_pod_sets(&self) -> Result<Vec<Cow<'_, [PodSet]>>, FieldError> {
        let (components, recorded) = (&self.spec.components, &self.status.component_status);
        if recorded.len() == components.len() {
            return Ok(recorded.iter().map(|c| Cow::from(&c.pod_sets)).collect());
        }
        let pod_sets = components.iter().enumerate().map(|(position, component)| {
            if component.pod_sets.is_empty() {
                let inferred = component.infer_pod_sets();
                inferred.map(Cow::from).map_err(within(position))
            } else {
                Ok(Cow::from(&component.pod_sets))
            }
        });
        pod_sets.collect()
    }

    /// The number of pods over all pod sets.
    ///
    /// # Errors
    ///
    /// If a count is negative or the sum overflows, and as [`Component::infer_pod_sets`].
    #[doc(alias = "ExpectedPodCount")]
    pub fn expected_pods(&self) -> Result<i32, FieldError> {
        let mut total = 0_i32;
        for (position, pod_sets) in self.component_pod_sets()?.iter().enumerate() {
            for (index, pod_set) in pod_sets.iter().enumerate() {
                let count = checked_count(pod_set, index).map_err(within(position))?;
                total = total.checked_add(count).ok_or_else(|| {
                    let field = component_field(position, "podSets");
                    FieldError::invalid(field, "brings the total to more than 2147483647 pods")
                })?;
            }
        }
        Ok(total)
    }
}

impl Component {
    /// The pod sets of a Pod, Deployment, StatefulSet, Job, JobSet, PyTorchJob, RayCluster or RayJob.
    /// Other kinds have none, and must declare theirs.
    ///
    /// # Errors
    ///
    /// If a pod template is missing or malformed, or a count is negative, fractional or too large.
    #[doc(alias = "InferPodSets")]
    pub fn infer_pod_sets(&self) -> Result<Vec<PodSet>, FieldError> {
        let pod_set = |located: LocatedTemplate| {
            let path = spell(&located.path);
            pod_template::check(
                located
                    .path
                    .get(&self.template)
                    .map_err(|e| path_error(&e))?,
                &path,
            )?;
            let indexing = located.indexing;
            let hints = [
                (keys::POD_INDEX_LABEL, indexing.pod_index_label),
                (keys::SUB_GROUP_INDEX_LABEL, indexing.sub_group_index_label),
                (
                    keys::SUB_GROUP_COUNT,
                    indexing.sub_group_count.map(|n| n.to_string()),
                ),
            ];
            let hints = hints
                .into_iter()
                .filter_map(|(key, hint)| Some((key.to_owned(), hint?)));
            Ok(PodSet {
                annotations: hints.collect(),
                ..PodSet::new(path, located.replicas)
            })
        };
        self.locate_known()?.into_iter().map(pod_set).collect()
    }

    pub(super) fn locate_known(&self) -> Result<Vec<LocatedTemplate>, FieldError> {
        let gvk = Gvk::of_json(&self.template).filter(is_inferred);
        let layouts = gvk
            .as_ref()
            .and_then(KnownKind::find)
            .map(KnownKind::layouts);
        let mut found = Vec::new();
        for layout in layouts.unwrap_or_default() {
            // These pod sets are named by position, so a group needs no name of its own.
            let mut layout = layout.clone();
            layout.name_from = None;
            found.extend(layout.locate(&self.template).map_err(layout_error)?);
        }
        Ok(found)
    }

    /// Where the template of the pod set at `index` is in the wrapped object, and that template.
    pub(crate) fn resolve(
        &self,
        pod_set: &PodSet,
        index: usize,
    ) -> Result<(FieldPath, &Value), FieldError> {
        let field = format!("podSets[{index}].path");
        if pod_set.path.is_empty() {
            return Err(FieldError::required(
                field,
                "write it like template.spec.template",
            ));
        }
        let invalid = |problem| {
            FieldError::invalid(
                &field,
                format!("{:?} is no pod template: {problem}", pod_set.path),
            )
        };
        let (path, template) = follow(&pod_set.path, &self.template).map_err(invalid)?;
        pod_template::check(template, &pod_set.path)
            .map_err(|error| invalid(format!("{}: {}", error.field, error.message)))?;
        Ok((path, template))
    }
}

/// Whether the pod sets of this kind are inferred.
pub(crate) fn is_inferred(gvk: &Gvk) -> bool {
    INFERRED.contains(&gvk.kind()) && KnownKind::find(gvk).is_some()
}

/// A path within a wrapped object, as a pod set spells it.
pub(crate) fn spell(path: &FieldPath) -> String {
    let dot = if path.is_root() { "" } else { "." };
    format!("template{dot}{path}")
}

/// The name of a field of one component.
pub(super) fn component_field(position: usize, field: &str) -> String {
    format!("spec.components[{position}].{field}")
}

/// Places an error about a component in its wrapper.
pub(super) fn within(position: usize) -> impl Fn(FieldError) -> FieldError {
    move |mut error| {
        error.field = component_field(position, &error.field);
        error
    }
}

pub(super) fn checked_count(pod_set: &PodSet, index: usize) -> Result<i32, FieldError> {
    match pod_set.count() {
        count @ ..0 => Err(FieldError::invalid(
            format!("podSets[{index}].replicas"),
            format!("is {count}, but a count cannot be negative"),
        )),
        count => Ok(count),
    }
}

/// Stricter than [`FieldPath`], as Kueue is: no wildcards, and no key of digits into a list. Kueue
/// charges nothing for a pod set whose path it cannot follow.
fn follow<'a>(text: &str, object: &'a Value) -> Result<(FieldPath, &'a Value), String> {
    let whole = text.parse::<FieldPath>().map_err(|e| e.to_string())?;
    let path: FieldPath = match whole.steps() {
        _ if whole.wildcards().next().is_some() => return Err("it has a wildcard".to_owned()),
        [Step::Key(root), steps @ ..] if root == "template" => steps.iter().cloned().collect(),
        _ => return Err("a path starts with the word template".to_owned()),
    };
    let found = path.get(object).map_err(|error| error.to_string())?;
    path.steps().iter().try_fold(object, |value, step| {
        let child = match step {
            Step::Key(key) => value.get(key),
            Step::Index(index) => value.get(index),
            _ => None,
        };
        child.ok_or("an item of a list is written [n]")
    })?;
    Ok((path, found))
}

pub(super) fn path_error(error: &PathError) -> FieldError {
    match error {
        PathError::Missing { path } => FieldError::invalid(spell(path), "is missing"),
        PathError::WrongType { path, expected } => {
            FieldError::invalid(spell(path), format!("must be {expected}"))
        }
        other => FieldError::invalid("template", other),
    }
}

fn layout_error(error: LayoutError) -> FieldError {
    match error {
        LayoutError::Path(error) => path_error(&error),
        LayoutError::BadCount { ref path, .. }
        | LayoutError::TooManyPods { template: ref path } => {
            FieldError::invalid(spell(path), &error)
        }
        other => FieldError::invalid("template", other),
    }
}
