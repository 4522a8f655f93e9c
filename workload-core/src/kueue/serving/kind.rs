use crate::object::ApiResource;

/// A kind whose pods are queued in its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ServingKind {
    /// Each pod gets a Workload of its own.
    Deployment,
    /// All pods share one Workload.
    StatefulSet,
    /// Each leader shares a Workload with its workers.
    LeaderWorkerSet,
}

impl ServingKind {
    /// Its name in Kueue's `integrations.frameworks`, and in the mark on its pods.
    pub(super) fn framework(self) -> &'static str {
        match self {
            Self::Deployment => "deployment",
            Self::StatefulSet => "statefulset",
            Self::LeaderWorkerSet => "leaderworkerset.x-k8s.io/leaderworkerset",
        }
    }

    pub(super) fn resource(self) -> ApiResource {
        match self {
            Self::Deployment => ApiResource::from_static("apps/v1", "Deployment", "deployments"),
            Self::StatefulSet => ApiResource::from_static("apps/v1", "StatefulSet", "statefulsets"),
            Self::LeaderWorkerSet => ApiResource::from_static(
                "leaderworkerset.x-k8s.io/v1",
                "LeaderWorkerSet",
                "leaderworkersets",
            ),
        }
    }

    /// As Go prints it, which is how a Workload names the kind of its owner.
    pub(super) fn owner_gvk(self) -> &'static str {
        match self {
            Self::Deployment => "apps/v1, Kind=Deployment",
            Self::StatefulSet => "apps/v1, Kind=StatefulSet",
            Self::LeaderWorkerSet => "leaderworkerset.x-k8s.io/v1, Kind=LeaderWorkerSet",
        }
    }
}
