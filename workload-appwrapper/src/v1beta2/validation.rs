//! The checks that need no cluster.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use workload_core::admission::FieldError;
use workload_core::kueue::MOST_POD_SETS;
use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::names::NameRule;
use workload_core::object::MetaExt;

use super::inference::{Inferred, counts};
use super::pod_sets::{checked_count, component_field, within};
use super::pod_template::without_nulls;
use super::settings::Settings;
use super::{AppWrapper, Component, FaultTolerance, PodSet, keys};
use crate::api::joined;
use crate::template::{Template, check_wrapper_name, name_or_prefix};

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
    /// pod set's path or count is wrong; there are not 1 to 18 pod sets; or the wrapper's name is
    /// missing or cannot be used in a label. If it has a queue, also if the name cannot be used in
    /// that of a pod set, or an object has an autoscaler.
    pub fn validate(&self) -> Result<(), InvalidAppWrapper> {
        let name = if let Err(missing) = name_or_prefix(&self.metadata, "metadata.name") {
            Some(missing)
        } else if self.metadata.label(QUEUE_NAME).is_some() {
            unqueueable(self)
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
            warnings.extend(unqueueable(self).map(|e| format!("{}: {}", e.field, e.message)));
            warnings.extend(
                refusals(self)
                    .iter()
                    .map(|e| format!("{}: {}", e.field, e.message)),
            );
            if self.metadata.annotation(QUEUE_NAME).is_some() {
                warnings.push(format!(
                    "metadata.annotations[{QUEUE_NAME}]: Kueue reads only the label"
                ));
            }
        }
        for (position, component) in self.spec.components.iter().enumerate() {
            warnings.extend(miscount(component).map(|it| component_field(position, &it)));
        }
        warnings
    }
}

/// Why Kueue can never queue a wrapper because of its name, if it cannot. No name is one to be generated.
pub(crate) fn unqueueable(wrapper: &AppWrapper) -> Option<FieldError> {
    let name = wrapper.name();
    let last = component_errors(wrapper).1.saturating_sub(1);
    let usable = name.is_empty() || NameRule::DnsLabel.accepts(&format!("{name}-{last}"));
    let longest = 62 - last.to_string().len();
    let fix =
        format!("Kueue names pod sets after it, so use at most {longest} of a-z, 0-9 and '-'");
    (!usable)
        .then(|| FieldError::invalid("metadata.name", format!("{name:?} cannot be queued: {fix}")))
}

/// The faults of a wrapper's spec.
pub(crate) fn spec_errors(wrapper: &AppWrapper) -> Vec<FieldError> {
    let (mut errors, pod_sets) = component_errors(wrapper);
    if wrapper.metadata.label(QUEUE_NAME).is_some() {
        errors.extend(refusals(wrapper));
    }
    if pod_sets > MOST_POD_SETS {
        let problem =
            format!("have {pod_sets} pod sets, but at most {MOST_POD_SETS} can be queued");
        errors.push(FieldError::invalid("spec.components", problem));
    } else if pod_sets == 0 {
        let problem = "have no pod set; wrap an object that makes pods, or declare its podSets";
        errors.push(FieldError::invalid("spec.components", problem));
    } else if errors.is_empty() {
        errors.extend(wrapper.expected_pods().err());
    }
    errors
}

/// The settings with which a wrapper's objects would outgrow its quota.
pub(super) fn refusals(wrapper: &AppWrapper) -> Vec<FieldError> {
    let components = wrapper.spec.components.iter().enumerate();
    components
        .flat_map(|(position, it)| it.refusals().map(within(position)))
        .collect()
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
    if declared.len() > MOST_POD_SETS {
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
    if component.is_taken_as_declared() {
        return declared.len();
    }
    match component.infer() {
        Ok(inferred) => {
            if !declared.is_empty() && !inferred.is_empty() && !agree(declared, &inferred) {
                let (stated, found) = (
                    counts(declared),
                    counts(inferred.iter().map(|it| &it.pod_set)),
                );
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

/// Whether each pod set is declared as it is inferred, here or by Go's AppWrapper, and no other is.
fn agree(declared: &[PodSet], inferred: &[Inferred]) -> bool {
    let mut stated = counts(declared);
    let all_stated = inferred.iter().all(|it| {
        let count = stated.remove(it.pod_set.path.as_str());
        count == Some(it.pod_set.count()) || count == it.count_in_go()
    });
    all_stated && stated.is_empty()
}

/// How pod sets that are taken as declared differ from the pods that will be made, if that is known.
fn miscount(component: &Component) -> Option<String> {
    let inferred = component
        .is_taken_as_declared()
        .then(|| component.infer_pod_sets())?
        .ok()?;
    let (stated, found) = (counts(&component.pod_sets), counts(&inferred));
    (!found.is_empty() && stated != found).then(|| {
        format!(
            "podSets: quota is reserved for {stated:?}, but the template has {found:?}; remove them"
        )
    })
}

/// Whether `after` is the template of `before`, with or without those of its helper pods.
fn has_same_template(before: &Component, after: &Value) -> bool {
    let is_after = |template: &Value| without_nulls(template) == without_nulls(after);
    before.template == *after
        || is_after(&before.template)
        || before.completed_template().is_ok_and(|it| is_after(&it))
}

/// The changes from `old` to `new` that are not allowed.
pub(super) fn update_errors(old: &AppWrapper, new: &AppWrapper) -> Vec<FieldError> {
    let mut changed = Vec::new();
    let (before, after) = (&old.spec.components, &new.spec.components);
    if before.len() == after.len() {
        for (position, (before, after)) in before.iter().zip(after).enumerate() {
            if !has_same_template(before, &after.template) {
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
    let joins_queue =
        old.metadata.label(QUEUE_NAME).is_none() && new.metadata.label(QUEUE_NAME).is_some();
    let fix = "cannot be changed; delete the AppWrapper and create it again";
    changed
        .into_iter()
        .map(|field| FieldError::forbidden(field, fix))
        .chain(joins_queue.then(|| refusals(new)).into_iter().flatten())
        .collect()
}
