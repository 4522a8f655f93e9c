//! The pod sets of a whole wrapper.

use std::borrow::Cow;

use workload_core::admission::FieldError;

use super::{AppWrapper, Component, PodSet};

impl AppWrapper {
    /// The pod sets of each component: those in the status once it has them, otherwise the declared
    /// or inferred ones.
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
        Ok(self.fresh_pod_sets()?.into_iter().map(Cow::from).collect())
    }

    /// The pod sets of each component, whatever the status says.
    pub(super) fn fresh_pod_sets(&self) -> Result<Vec<Vec<PodSet>>, FieldError> {
        self.of_each_component(Component::effective_pod_sets)
    }

    /// What `read` gives for each component, or the first error with its place in the wrapper.
    pub(super) fn of_each_component<'a, T>(
        &'a self,
        read: impl Fn(&'a Component) -> Result<T, FieldError>,
    ) -> Result<Vec<T>, FieldError> {
        let components = self.spec.components.iter().enumerate();
        components
            .map(|(position, it)| read(it).map_err(within(position)))
            .collect()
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
