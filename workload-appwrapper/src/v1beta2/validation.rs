//! The checks that need no cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::names::NameRule;
use workload_core::object::{Gvk, MetaExt};

use super::pod_sets::{checked_count, component_field, spell, within};
use super::settings::Settings;
use super::{AppWrapper, Component, FaultTolerance, PodSet, keys};
use crate::api::joined;
use crate::template::{Template, check_wrapper_name, name_or_prefix};

/// The most that a Kueue Workload holds.
const MAX_POD_SETS: usize = 8;

/// Everything that is wrong with an [`AppWrapper`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("AppWrapper {name:?} is invalid: {}", joined(errors))]
#[non_exhaustive]
pub struct InvalidAppWrapper {
    /// The wrapper's name.
    pub name: String,
    /// The faults; at least one.
    pub errors: Vec<FieldError>,
}

impl InvalidAppWrapper {
    pub(super) fn check(wrapper: &AppWrapper, errors: Vec<FieldError>) -> Result<(), Self> {
        if errors.is_empty() {
            return Ok(());
        }
        Err(Self {
            name: wrapper.name().to_owned(),
            errors,
        })
    }
}

impl AppWrapper {
    /// Makes the checks of the validating webhook that need no cluster.
    ///
    /// # Errors
    ///
    /// If a template is malformed, is an AppWrapper, names another namespace or repeats a name; a
    /// pod set's path or count is wrong; there are not 1 to 8 pod sets; or the wrapper's name is
    /// missing or cannot be used in a label or, if it has a queue, in the name of a pod set.
    pub fn validate(&self) -> Result<(), InvalidAppWrapper> {
        let name = if let Err(missing) = name_or_prefix(&self.metadata, "metadata.name") {
            Some(missing)
        } else if self.metadata.label(QUEUE_NAME).is_some() {
            unqueueable(self.name())
        } else {
            check_wrapper_name(self.name()).err()
        };
        InvalidAppWrapper::check(self, name.into_iter().chain(spec_errors(self)).collect())
    }

    /// What is allowed but probably not meant, for an operator with these `defaults`: misspelt or
    /// malformed annotations, and pods that no quota is reserved for.
    pub fn warnings(&self, defaults: &FaultTolerance) -> Vec<String> {
        let mut warnings = Settings::new(defaults, &self.metadata).warnings;
        if self.metadata.label(QUEUE_NAME).is_none() {
            warnings
                .extend(unqueueable(self.name()).map(|e| format!("{}: {}", e.field, e.message)));
            if self.metadata.annotation(QUEUE_NAME).is_some() {
                warnings.push(format!(
                    "metadata.annotations[{QUEUE_NAME}]: Kueue reads only the label"
                ));
            }
        }
        for (position, component) in self.spec.components.iter().enumerate() {
            let uncounted = uncounted_pods(component).into_iter();
            warnings.extend(uncounted.map(|warning| component_field(position, &warning)));
        }
        warnings
    }
}

/// Why Kueue can never queue a wrapper with this name, if it cannot. No name is one to be generated.
pub(crate) fn unqueueable(name: &str) -> Option<FieldError> {
    let usable = name.is_empty() || NameRule::DnsLabel.accepts(&format!("{name}-0"));
    let cure = "Kueue names pod sets after it, so use at most 61 of a-z, 0-9 and '-'";
    (!usable).then(|| {
        FieldError::invalid(
            "metadata.name",
            format!("{name:?} cannot be queued: {cure}"),
        )
    })
}

/// The faults of a wrapper's spec.
pub(crate) fn spec_errors(wrapper: &AppWrapper) -> Vec<FieldError> {
    let (mut errors, pod_sets) = component_errors(wrapper);
    if pod_sets > MAX_POD_SETS {
        let problem = format!("have {pod_sets} pod sets, but at most {MAX_POD_SETS} can be queued");
        errors.push(FieldError::invalid("spec.components", problem));
    } else if pod_sets == 0 {
        let problem = "have no pod set; wrap an object that makes pods, or declare its podSets";
        errors.push(FieldError::invalid("spec.components", problem));
    } else if errors.is_empty() {
        errors.extend(wrapper.expected_pods().err());
    }
    errors
}

/// The faults of single components, and the number of pod sets.
pub(super) fn component_errors(wrapper: &AppWrapper) -> (Vec<FieldError>, usize) {
    let mut errors = Vec::new();
    let mut names = BTreeMap::new();
    let mut pod_sets = 0;
    for (position, component) in wrapper.spec.components.iter().enumerate() {
        let mut own = Vec::new();
        match Template::parse(&component.template, "template", wrapper.namespace()) {
            Ok(template) => own.extend(template.name().and_then(|name| {
                let (group, kind) = (template.gvk().group(), template.gvk().kind());
                let earlier = names.insert([group, kind, name].map(str::to_owned), position)?;
                let problem = format!("component {earlier} is also the {kind} {name:?}");
                Some(FieldError::invalid("template.metadata.name", problem))
            })),
            Err(error) => own.push(error),
        }
        pod_sets += check_pod_sets(component, &mut own);
        errors.extend(own.into_iter().map(within(position)));
    }
    (errors, pod_sets)
}

/// Adds the faults of a component's pod sets to `errors`, and returns how many sets it has.
fn check_pod_sets(component: &Component, errors: &mut Vec<FieldError>) -> usize {
    let declared = &component.pod_sets;
    // Each costs a look at a whole template, and so many are refused anyway.
    if declared.len() > MAX_POD_SETS {
        return declared.len();
    }
    let mut paths = BTreeSet::new();
    for (index, pod_set) in declared.iter().enumerate() {
        errors.extend(checked_count(pod_set, index).err());
        match component
            .resolve(pod_set, index)
            .map(|(path, _)| paths.insert(path))
        {
            Ok(true) => {}
            Ok(false) => errors.push(FieldError::invalid(
                "podSets",
                format!("the path {:?} is declared twice", pod_set.path),
            )),
            Err(error) => errors.push(error),
        }
    }
    match component.infer_pod_sets() {
        Ok(inferred) => {
            let (stated, found) = (counts(declared), counts(&inferred));
            if !stated.is_empty() && !found.is_empty() && stated != found {
                let problem =
                    format!("declare {stated:?}, but the template has {found:?}; remove them");
                errors.push(FieldError::invalid("podSets", problem));
            }
            declared.len().max(inferred.len())
        }
        Err(error) => {
            errors.push(error);
            declared.len().max(1)
        }
    }
}

fn counts(pod_sets: &[PodSet]) -> BTreeMap<&str, i32> {
    pod_sets
        .iter()
        .map(|set| (set.path.as_str(), set.count()))
        .collect()
}

/// Pods that Kueue's Ray integrations count and its AppWrapper integration does not.
fn uncounted_pods(component: &Component) -> Vec<String> {
    let located = component.locate_known().unwrap_or_default();
    let multi_host = located.iter().filter(|group| group.count != group.replicas);
    let mut warnings: Vec<_> = multi_host
        .map(|group| {
            let (path, pods, counted) = (spell(&group.path), group.count, group.replicas);
            format!("{path}: numOfHosts makes {pods} pods, but quota is reserved for {counted}")
        })
        .collect();
    let mode = component
        .template
        .pointer("/spec/submissionMode")
        .and_then(Value::as_str);
    if Gvk::of_json(&component.template) == Some(Gvk::from_static("ray.io/v1", "RayJob"))
        && mode.is_none_or(|mode| mode == "K8sJobMode")
    {
        warnings.push("template: no quota is reserved for the RayJob's submitter pod".to_owned());
    }
    warnings
}

/// The changes from `old` to `new` that are not allowed.
pub(super) fn update_errors(old: &AppWrapper, new: &AppWrapper) -> Vec<FieldError> {
    let mut changed = Vec::new();
    let (before, after) = (&old.spec.components, &new.spec.components);
    if before.len() == after.len() {
        for (position, (before, after)) in before.iter().zip(after).enumerate() {
            if before.template != after.template {
                changed.push(component_field(position, "template"));
            }
            let shape = |set: &PodSet| (set.path.clone(), set.count());
            if !before
                .pod_sets
                .iter()
                .map(shape)
                .eq(after.pod_sets.iter().map(shape))
            {
                changed.push(component_field(position, "podSets"));
            }
        }
    } else {
        changed.push("spec.components".to_owned());
    }
    for label in [keys::USER_LABEL, keys::USER_ID_LABEL] {
        let [before, after] = [old, new].map(|w| w.metadata.label(label).unwrap_or_default());
        if before != after {
            changed.push(format!("metadata.labels[{label}]"));
        }
    }
    if old.spec.managed_by != new.spec.managed_by {
        changed.push("spec.managedBy".to_owned());
    }
    let cure = "cannot be changed; delete the AppWrapper and create it again";
    changed
        .into_iter()
        .map(|field| FieldError::forbidden(field, cure))
        .collect()
}
