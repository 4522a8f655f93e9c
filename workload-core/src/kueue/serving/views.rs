//! What is cached for a StatefulSet. Of objects that are not queued, that is next to nothing.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use serde_json::Value;

use super::kind::ServingKind;
use crate::kueue::keys::{JOB_OWNER_GVK, JOB_OWNER_NAME, QUEUE_NAME};
use crate::kueue::metadata::workload_name;
use crate::kueue::pod::keys::{ADMISSION_GATE, GROUP_NAME, GROUP_TOTAL_COUNT, SUSPENDING_PARENT};
use crate::object::{MetaExt, MetadataOnly, lean_metadata};

/// The kind as [`JOB_OWNER_GVK`] holds it.
pub(super) const OWNER_GVK: &str = "apps/v1, Kind=StatefulSet";

#[derive(Deserialize)]
struct Written<S> {
    #[serde(deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    spec: S,
}

/// A StatefulSet; `None` unless its template is marked.
#[derive(Debug, Deserialize)]
#[serde(from = "Written<SetSpec>")]
pub(super) struct SetView(pub(super) Option<Box<QueuedSet>>);

#[derive(Debug)]
pub(super) struct QueuedSet {
    pub(super) metadata: ObjectMeta,
    pub(super) replicas: i32,
    pub(super) template: Value,
}

#[derive(Deserialize)]
struct SetSpec {
    replicas: Option<i32>,
    template: Value,
}

impl From<Written<SetSpec>> for SetView {
    fn from(Written { metadata, spec }: Written<SetSpec>) -> Self {
        let parent = &spec.template["metadata"]["annotations"][SUSPENDING_PARENT];
        let is_queued = parent == ServingKind::StatefulSet.framework();
        Self(is_queued.then(|| {
            Box::new(QueuedSet {
                metadata,
                replicas: spec.replicas.unwrap_or(1),
                template: spec.template,
            })
        }))
    }
}

/// A pod; `None` unless it is a queued StatefulSet's.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "Written<PodSpec>")]
pub(super) struct PodView(pub(super) Option<Box<Member>>);

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Member {
    pub(super) set_name: String,
    pub(super) set_uid: String,
    pub(super) group: Option<String>,
    pub(super) total: Option<String>,
    pub(super) queue: Option<String>,
    pub(super) gated: bool,
    /// For a deleted pod, when it is taken to have ended even if its node never says so.
    pub(super) terminating_until: Option<Timestamp>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodSpec {
    scheduling_gates: Option<Vec<Gate>>,
}

#[derive(Deserialize)]
struct Gate {
    name: String,
}

impl From<Written<PodSpec>> for PodView {
    fn from(Written { metadata, spec }: Written<PodSpec>) -> Self {
        let kind = ServingKind::StatefulSet;
        let owner = metadata.controller().filter(|owner| {
            kind.resource().gvk().is_kind_of(owner)
                && metadata.annotation(SUSPENDING_PARENT) == Some(kind.framework())
        });
        let grace = SignedDuration::from_secs(metadata.deletion_grace_period_seconds.unwrap_or(0));
        Self(owner.map(|owner| {
            Box::new(Member {
                set_name: owner.name.clone(),
                set_uid: owner.uid.clone(),
                group: workload_name(&metadata, GROUP_NAME).map(str::to_owned),
                total: metadata.annotation(GROUP_TOTAL_COUNT).map(str::to_owned),
                queue: metadata.label(QUEUE_NAME).map(str::to_owned),
                gated: (spec.scheduling_gates.iter().flatten())
                    .any(|gate| gate.name == ADMISSION_GATE),
                terminating_until: (metadata.deletion_timestamp.as_ref())
                    .and_then(|time| time.0.checked_add(grace).ok()),
            })
        }))
    }
}

/// A Workload, as the name of the StatefulSet that it is for.
#[derive(Debug, Deserialize)]
#[serde(from = "MetadataOnly")]
pub(super) struct WorkloadOwner(pub(super) Option<String>);

impl From<MetadataOnly> for WorkloadOwner {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        let is_ours = metadata.annotation(JOB_OWNER_GVK) == Some(OWNER_GVK);
        Self(
            metadata
                .annotation(JOB_OWNER_NAME)
                .filter(|_| is_ours)
                .map(str::to_owned),
        )
    }
}
