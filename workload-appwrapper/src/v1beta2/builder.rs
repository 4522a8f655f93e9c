//! Wrapping objects.

use serde::Serialize;
use workload_core::admission::FieldError;
use workload_core::kueue::keys::QUEUE_NAME;

use super::pod_sets::component_field;
use super::{AppWrapper, Component, InvalidAppWrapper, PodSet};

/// Builds an [`AppWrapper`] that passes [validation](AppWrapper::validate).
#[derive(Clone, Debug)]
#[must_use]
pub struct Builder {
    wrapper: AppWrapper,
    errors: Vec<FieldError>,
}

impl AppWrapper {
    /// Starts a wrapper with this name.
    pub fn builder(name: impl Into<String>) -> Builder {
        let mut wrapper = Self::default();
        wrapper.metadata.name = Some(name.into());
        Builder {
            wrapper,
            errors: Vec::new(),
        }
    }
}

impl Builder {
    /// Sets the namespace, which the wrapped objects share.
    pub fn namespace(mut self, namespace: impl Into<String>) -> Self {
        self.wrapper.metadata.namespace = Some(namespace.into());
        self
    }

    /// Submits the wrapper to a LocalQueue, suspended until Kueue admits it.
    pub fn queue(mut self, queue: impl Into<String>) -> Self {
        self.wrapper.spec.suspend = true;
        self.label(QUEUE_NAME, queue)
    }

    /// Sets a label of the wrapper.
    pub fn label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let labels = self.wrapper.metadata.labels.get_or_insert_default();
        labels.insert(key.into(), value.into());
        self
    }

    /// Sets an annotation of the wrapper, such as one of [`keys`](super::keys).
    pub fn annotation(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        let annotations = self.wrapper.metadata.annotations.get_or_insert_default();
        annotations.insert(key.into(), value.into());
        self
    }

    /// Wraps an object that makes no pods, or whose [pod sets are inferred](Component::infer_pod_sets).
    pub fn component(self, object: &impl Serialize) -> Self {
        self.component_with_pod_sets(object, [])
    }

    /// Wraps an object and declares the pods that it makes.
    pub fn component_with_pod_sets(
        mut self,
        object: &impl Serialize,
        pod_sets: impl IntoIterator<Item = PodSet>,
    ) -> Self {
        let components = &mut self.wrapper.spec.components;
        let template = serde_json::to_value(object).unwrap_or_else(|error| {
            let field = component_field(components.len(), "template");
            self.errors.push(FieldError::invalid(field, error));
            serde_json::Value::Null
        });
        components.push(Component {
            pod_sets: pod_sets.into_iter().collect(),
            ..Component::new(template)
        });
        self
    }

    /// The wrapper.
    ///
    /// # Errors
    ///
    /// If an object did not serialize, and as [`AppWrapper::validate`].
    pub fn build(self) -> Result<AppWrapper, InvalidAppWrapper> {
        InvalidAppWrapper::check(&self.wrapper, self.errors)?;
        self.wrapper.validate()?;
        Ok(self.wrapper)
    }
}
