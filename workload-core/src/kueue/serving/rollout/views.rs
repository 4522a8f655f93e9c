//! What is read of a Deployment, its pods and its ClusterQueue.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;

use crate::kueue::pod::keys::{ROLE_HASH, SUSPENDING_PARENT};
use crate::kueue::serving::kind::ServingKind;
use crate::kueue::serving::written::{PodGates, Written};
use crate::object::{MetaExt, lean_metadata};

/// Pod label: what the name of its ReplicaSet adds to that of its Deployment.
pub(super) const TEMPLATE_HASH: &str = "pod-template-hash";
/// Annotation of a Deployment, and of the ReplicaSet that has its template.
pub(super) const REVISION: &str = "deployment.kubernetes.io/revision";

/// A pod; `None` unless it is a queued Deployment's.
#[derive(Debug, Deserialize)]
#[serde(from = "Written<PodGates>")]
pub(super) struct PodView(pub(super) Option<Box<Replica>>);

#[derive(Debug, PartialEq)]
pub(super) struct Replica {
    pub(super) deployment: String,
    /// The name of its ReplicaSet.
    pub(super) owner: String,
    /// Pods of one role request the same, and may go to the same nodes.
    pub(super) role: String,
    pub(super) created_at: Timestamp,
    pub(super) gated: bool,
    pub(super) is_deleting: bool,
}

impl From<Written<PodGates>> for PodView {
    fn from(Written { metadata, spec }: Written<PodGates>) -> Self {
        let replica = || {
            let replica_set = &metadata.controller()?.name;
            let stem = replica_set.strip_suffix(metadata.label(TEMPLATE_HASH)?)?;
            Some(Box::new(Replica {
                deployment: stem.strip_suffix('-')?.to_owned(),
                owner: replica_set.clone(),
                role: metadata.annotation(ROLE_HASH)?.to_owned(),
                created_at: metadata.creation_timestamp.as_ref()?.0,
                gated: spec.waits_for_admission(),
                is_deleting: metadata.deletion_timestamp.is_some(),
            }))
        };
        let parent = metadata.annotation(SUSPENDING_PARENT);
        Self(replica().filter(|_| parent == Some(ServingKind::Deployment.framework())))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct DeploymentView {
    #[serde(deserialize_with = "lean_metadata")]
    pub(super) metadata: ObjectMeta,
    spec: DeploymentSpec,
    status: DeploymentStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct DeploymentSpec {
    replicas: Option<u32>,
    paused: bool,
    strategy: Strategy,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Strategy {
    rolling_update: RollingUpdate,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct RollingUpdate {
    max_unavailable: Option<IntOrString>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct DeploymentStatus {
    available_replicas: u32,
}

impl DeploymentView {
    /// Whether all of its replicas are available, and only rounding keeps its controller from
    /// stopping one. A `maxUnavailable` that is written as 0 is the user's word.
    pub(super) fn can_spare_a_pod(&self) -> bool {
        let replicas = self.spec.replicas.unwrap_or(1);
        let percent = match &self.spec.strategy.rolling_update.max_unavailable {
            Some(IntOrString::String(text)) => {
                text.strip_suffix('%').and_then(|it| it.parse().ok())
            }
            _ => None,
        };
        percent.is_some_and(|percent: u32| (1..100).contains(&percent.saturating_mul(replicas)))
            && self.status.available_replicas >= replicas
            && !self.spec.paused
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct ClusterQueueView {
    pub(super) status: ClusterQueueStatus,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct ClusterQueueStatus {
    pub(super) pending_workloads: usize,
}
