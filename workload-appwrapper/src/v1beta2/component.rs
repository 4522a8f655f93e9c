//! One wrapped object and its pod sets, as the API has them.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use serde::{Deserialize, Serialize};
use serde_json::Value;
#[cfg(feature = "schema")]
use workload_core::crd::AnyObject;
use workload_core::object::null_as_default;

use crate::api::Unknown;

/// One wrapped object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[doc(alias = "AppWrapperComponent")]
pub struct Component {
    /// The object, of any kind.
    #[cfg_attr(feature = "schema", schemars(with = "AnyObject", extend("x-kubernetes-embedded-resource" = true)))]
    pub template: Value,
    /// The pods that it makes. With none declared, they are inferred where the kind is known.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[doc(alias = "DeclaredPodSets")]
    pub pod_sets: Vec<PodSet>,
    /// What admission assigned to each pod set.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub pod_set_infos: Vec<PodSetInfo>,
    /// Notes that nothing acts on.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

/// Pods of one [`Component`] that are made from one template.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[doc(alias = "AppWrapperPodSet")]
pub struct PodSet {
    /// Where the pod template is: `template`, for the wrapped object, then steps `.key` and `[n]`.
    pub path: String,
    /// The number of pods; 1 if absent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replicas: Option<i32>,
    /// Hints for topology-aware scheduling.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub annotations: BTreeMap<String, String>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

/// What is added to the template of a [`PodSet`] when its object is created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
#[doc(alias = "AppWrapperPodSetInfo")]
pub struct PodSetInfo {
    /// Annotations for the pods.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub annotations: BTreeMap<String, String>,
    /// Labels for the pods.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub labels: BTreeMap<String, String>,
    /// Labels that their nodes must have.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub node_selector: BTreeMap<String, String>,
    /// Taints that they tolerate.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "Vec<AnyObject>"))]
    pub tolerations: Vec<Toleration>,
    /// Gates that hold back their scheduling.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "Vec::is_empty"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "Vec<AnyObject>"))]
    pub scheduling_gates: Vec<PodSchedulingGate>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

impl Component {
    /// A component with no declared pod sets.
    pub fn new(template: Value) -> Self {
        Self {
            template,
            ..Self::default()
        }
    }
}

impl PodSet {
    /// `replicas` pods made from the template at `path`, such as `template.spec.template`.
    pub fn new(path: impl Into<String>, replicas: i32) -> Self {
        Self {
            path: path.into(),
            replicas: Some(replicas),
            ..Self::default()
        }
    }

    /// The number of pods.
    #[doc(alias = "Replicas")]
    pub fn count(&self) -> i32 {
        self.replicas.unwrap_or(1)
    }
}
