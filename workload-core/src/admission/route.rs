use super::Operation;
use crate::object::ApiResource;

/// Where a webhook is served, and which requests the API server sends there.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Route {
    /// Whether it may change objects.
    pub phase: Phase,
    /// The path of its URL. By default it is the one that controller-runtime would choose, such as
    /// `/mutate-batch-v1-job`.
    pub path: String,
    /// The resource.
    pub resource: ApiResource,
    /// The operations.
    pub operations: Vec<Operation>,
    /// See [`only_if`](Self::only_if).
    pub condition: Option<String>,
}

/// The two rounds of admission.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// The first, which may change the object.
    Mutating,
    /// The second, which only judges it.
    Validating,
}

impl Route {
    /// The route of a webhook that may change objects.
    pub fn mutating(resource: ApiResource, operations: impl Into<Vec<Operation>>) -> Self {
        Self::new(Phase::Mutating, "mutate", resource, operations.into())
    }

    /// The route of a webhook that judges objects.
    pub fn validating(resource: ApiResource, operations: impl Into<Vec<Operation>>) -> Self {
        Self::new(Phase::Validating, "validate", resource, operations.into())
    }

    /// Excludes the requests for which this CEL expression is false. Kubernetes before
    /// 1.28 sends them all the same, so they must be ones that the webhook would allow as they are.
    #[must_use]
    #[doc(alias = "matchConditions")]
    pub fn only_if(self, expression: impl Into<String>) -> Self {
        Self {
            condition: Some(expression.into()),
            ..self
        }
    }

    fn new(phase: Phase, verb: &str, resource: ApiResource, operations: Vec<Operation>) -> Self {
        let gvk = resource.gvk();
        let path = format!(
            "/{verb}-{}-{}-{}",
            gvk.group().replace('.', "-"),
            gvk.version(),
            gvk.kind().to_lowercase()
        );
        Self {
            phase,
            path,
            resource,
            operations,
            condition: None,
        }
    }
}
