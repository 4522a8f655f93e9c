//! What the lifecycle reconciler reports.

use std::fmt;

use serde::{Deserialize, Serialize};
use workload_core::object::{Condition, Conditions, null_as_default};

use super::PodSet;
use crate::api::{Unknown, is_default};

/// How far an [`AppWrapper`](super::AppWrapper) has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AppWrapperStatus {
    /// The stage of its life.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "String"))]
    pub phase: Phase,
    /// How many times it has been retried.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[doc(alias = "Retries")]
    pub resetting_count: i32,
    /// Its conditions.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    /// One entry for each component, in the same order.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub component_status: Vec<ComponentStatus>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

/// How far one [`Component`](super::Component) has got.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[doc(alias = "AppWrapperComponentStatus")]
pub struct ComponentStatus {
    /// The object's name; empty until its creation starts.
    pub name: String,
    /// The object's kind; empty until its creation starts.
    pub kind: String,
    /// The object's API version; empty until its creation starts.
    pub api_version: String,
    /// The declared pod sets, or else the inferred ones.
    #[serde(deserialize_with = "null_as_default")]
    pub pod_sets: Vec<PodSet>,
    /// Whether the object exists, as the condition `ResourcesDeployed`.
    #[serde(default, skip_serializing_if = "Conditions::is_empty")]
    pub conditions: Conditions,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

/// The stages of an [`AppWrapper`](super::AppWrapper)'s life.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[doc(alias = "AppWrapperPhase")]
#[non_exhaustive]
pub enum Phase {
    /// No controller has seen it yet.
    #[default]
    #[serde(rename = "")]
    Empty,
    /// It has no objects and no quota.
    Suspended,
    /// Its objects are being created.
    Resuming,
    /// Its objects exist.
    Running,
    /// Its objects are being removed after a failure, to be created again. It keeps its quota.
    Resetting,
    /// Its objects are being removed, so that it can give up its quota.
    Suspending,
    /// Its pods have succeeded. This is final.
    Succeeded,
    /// It has failed and is not retried. This is final.
    Failed,
    /// It has been deleted, and its objects are being removed.
    Terminating,
    /// A phase that some other controller wrote.
    #[serde(untagged)]
    Other(String),
}

/// The conditions of an [`AppWrapper`](super::AppWrapper).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[doc(alias = "AppWrapperCondition")]
#[non_exhaustive]
pub enum ConditionType {
    /// It is using its quota.
    QuotaReserved,
    /// Some of its objects may exist.
    ResourcesDeployed,
    /// All the expected pods are running or have succeeded.
    PodsReady,
    /// Something has gone wrong, which the reason and message describe.
    Unhealthy,
    /// Its objects are being removed.
    DeletingResources,
}

impl AppWrapperStatus {
    /// The condition of this type.
    pub fn condition(&self, type_: ConditionType) -> Option<&Condition> {
        self.conditions.get(type_.as_str())
    }

    /// Whether the condition of this type is True.
    pub fn is(&self, type_: ConditionType) -> bool {
        self.conditions.is_true(type_.as_str())
    }
}

impl Phase {
    /// The phase as the API spells it.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Empty => "",
            Self::Suspended => "Suspended",
            Self::Resuming => "Resuming",
            Self::Running => "Running",
            Self::Resetting => "Resetting",
            Self::Suspending => "Suspending",
            Self::Succeeded => "Succeeded",
            Self::Failed => "Failed",
            Self::Terminating => "Terminating",
            Self::Other(phase) => phase,
        }
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}

impl ConditionType {
    /// The type as the API spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::QuotaReserved => "QuotaReserved",
            Self::ResourcesDeployed => "ResourcesDeployed",
            Self::PodsReady => "PodsReady",
            Self::Unhealthy => "Unhealthy",
            Self::DeletingResources => "DeletingResources",
        }
    }
}
