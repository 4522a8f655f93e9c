use crate::object::ApiResource;

/// A kind whose pods are queued in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ServingKind {
    /// Each pod gets a Workload of its own.
    Deployment,
    /// All pods share one Workload.
    StatefulSet,
}

impl ServingKind {
    /// Its name in Kueue's `integrations.frameworks`, and in the mark on its pods.
    pub(super) fn framework(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::StatefulSet => "statefulset",
        }
    }

    pub(super) fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::from_static("apps/v1", "Deployment", "deployments"),
            Self::StatefulSet => ApiResource::from_static("apps/v1", "StatefulSet", "statefulsets"),
        }
    }
}
