use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{KueueVersion, WorkloadStatus};
use crate::kueue::PodSet;
use crate::kueue::keys::{self, condition};
use crate::object::{Condition, MetaExt, lean_metadata, null_as_default};

/// What Kueue queues: the pods that one job needs. Fields unknown to this type are kept, except
/// for `metadata.managedFields`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "camelCase")]
#[non_exhaustive]
pub struct Workload {
    /// The version that it is written in.
    #[serde(default)]
    pub api_version: KueueVersion,
    /// Its metadata.
    #[serde(default, deserialize_with = "lean_metadata")]
    pub metadata: ObjectMeta,
    /// What it asks for.
    #[serde(default)]
    pub spec: WorkloadSpec,
    /// What it has been given.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "WorkloadStatus::is_empty"
    )]
    pub status: WorkloadStatus,
}

kueue_resource!(Workload, "workloads", NamespaceResourceScope);

/// What a [`Workload`] asks for.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkloadSpec {
    /// From 1 to 18 sets of identical pods.
    pub pod_sets: Vec<PodSet>,
    /// The LocalQueue.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub queue_name: String,
    /// The value of its priority class.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub priority: Option<i32>,
    /// Whether it may be admitted; true if absent.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub active: Option<bool>,
    /// How long it may run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub maximum_execution_time_seconds: Option<i32>,
    /// All other fields, among them the priority class, which each version spells differently.
    #[serde(flatten)]
    pub other: Map<String, Value>,
}

/// The class that a [`Workload`]'s priority comes from.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PriorityClassRef {
    /// A WorkloadPriorityClass.
    Workload(String),
    /// The PriorityClass of its pods.
    Pod(String),
}

const WORKLOAD_SOURCE: &str = "kueue.x-k8s.io/workloadpriorityclass";

impl Workload {
    /// Whether quota is held for it.
    pub fn is_reserved(&self) -> bool {
        self.status.conditions.is_true(condition::QUOTA_RESERVED)
    }

    /// Whether its job may run.
    pub fn is_admitted(&self) -> bool {
        self.status.conditions.is_true(condition::ADMITTED)
    }

    /// Whether its job is done.
    pub fn is_finished(&self) -> bool {
        self.status.conditions.is_true(condition::FINISHED)
    }

    /// Whether it has not been deactivated.
    pub fn is_active(&self) -> bool {
        self.spec.active != Some(false)
    }

    /// The `Evicted` condition, if that holds.
    pub fn eviction(&self) -> Option<&Condition> {
        self.status.conditions.holding(condition::EVICTED)
    }

    /// The cluster that MultiKueue has admitted it in. An eviction clears that.
    pub(in crate::kueue) fn worker_cluster(&self) -> Option<&str> {
        let name = self.status.other.get("clusterName")?.as_str();
        name.filter(|name| !name.is_empty())
    }

    /// Whether a MultiKueue manager has put it here. Its spec and its life are then the manager's.
    pub(in crate::kueue) fn is_copy(&self) -> bool {
        self.metadata.label(keys::MULTIKUEUE_ORIGIN).is_some()
    }

    /// A finished Workload keeps its `QuotaReserved` condition, but is charged nothing.
    pub(in crate::kueue) fn holds_quota(&self) -> bool {
        self.is_reserved() && !self.is_finished()
    }

    /// Whether it had a job, and has been cut loose from it.
    pub(in crate::kueue) fn is_orphan(&self) -> bool {
        self.metadata.owners().is_empty() && self.metadata.label(keys::JOB_UID).is_some()
    }

    /// The condition that says that pods are missing, and why.
    pub(in crate::kueue) fn waiting_for_replacements(&self) -> Condition {
        let (reason, message) = self.eviction().map_or(
            ("PodsFailed", "Some pods need to be replaced"),
            |eviction| (&eviction.reason, &eviction.message),
        );
        Condition::new(
            condition::WAITING_FOR_REPLACEMENT_PODS,
            true,
            reason,
            message,
        )
    }

    /// Its priority class, in either version.
    pub fn priority_class(&self) -> Option<PriorityClassRef> {
        let field = |key| self.spec.other.get(key);
        let (name, is_workload_class) = match field("priorityClassRef") {
            Some(class) => (
                class.get("name"),
                class
                    .get("kind")
                    .is_some_and(|kind| kind == "WorkloadPriorityClass"),
            ),
            None => (
                field("priorityClassName"),
                field("priorityClassSource").is_some_and(|source| source == WORKLOAD_SOURCE),
            ),
        };
        let name = name?.as_str().filter(|name| !name.is_empty())?.to_owned();
        Some(if is_workload_class {
            PriorityClassRef::Workload(name)
        } else {
            PriorityClassRef::Pod(name)
        })
    }

    /// Sets its priority, and the class as its own version spells that.
    #[doc(hidden)]
    pub fn set_priority(&mut self, class: Option<PriorityClassRef>, value: i32) {
        self.spec.priority = Some(value);
        let fields = &mut self.spec.other;
        fields.retain(|key, _| {
            ![
                "priorityClassRef",
                "priorityClassName",
                "priorityClassSource",
            ]
            .contains(&key.as_str())
        });
        let (name, group, kind, source) = match class {
            None => return,
            Some(PriorityClassRef::Workload(name)) => (
                name,
                "kueue.x-k8s.io",
                "WorkloadPriorityClass",
                WORKLOAD_SOURCE,
            ),
            Some(PriorityClassRef::Pod(name)) => (
                name,
                "scheduling.k8s.io",
                "PriorityClass",
                "scheduling.k8s.io/priorityclass",
            ),
        };
        match self.api_version {
            KueueVersion::V1Beta1 => {
                fields.extend([
                    ("priorityClassName".into(), name.into()),
                    ("priorityClassSource".into(), source.into()),
                ]);
            }
            KueueVersion::V1Beta2 => {
                fields.insert(
                    "priorityClassRef".into(),
                    json!({"group": group, "kind": kind, "name": name}),
                );
            }
        }
    }
}
