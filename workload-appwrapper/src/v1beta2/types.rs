//! The object and its spec. Fields that a newer API has and these types lack are kept as they are.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::{PodSchedulingGate, Toleration};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use workload_core::admission::FieldError;
#[cfg(feature = "schema")]
use workload_core::crd::{AnyObject, Crd};
use workload_core::object::null_as_default;

use super::AppWrapperStatus;
use crate::api::{Unknown, decode, is_default, resource};

/// A bundle of objects that is admitted, created, retried and removed as one.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct AppWrapper {
    /// The standard metadata.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub metadata: ObjectMeta,
    /// What is wrapped.
    pub spec: AppWrapperSpec,
    /// How far it has got.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub status: AppWrapperStatus,
}

/// What an [`AppWrapper`] holds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "camelCase")]
pub struct AppWrapperSpec {
    /// The objects, in the order that they are created.
    #[serde(deserialize_with = "null_as_default")]
    pub components: Vec<Component>,
    /// Whether the objects are to be absent. Kueue sets and clears it.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub suspend: bool,
    /// The controller that runs the wrapper, if not the lifecycle reconciler.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub managed_by: Option<String>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(super) unknown: Unknown,
}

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

resource!(AppWrapper, "v1beta2", "appwrappers");

impl AppWrapper {
    /// Decodes a manifest, as serde does but with an error that names the field.
    ///
    /// # Errors
    ///
    /// If a field is missing, has the wrong type or is out of range.
    pub fn from_json(manifest: &Value) -> Result<Self, FieldError> {
        decode(manifest, "")
    }

    /// The CustomResourceDefinition. Needs the `schema` feature.
    #[cfg(feature = "schema")]
    pub fn crd() -> Crd {
        let condition = |type_| format!(".status.conditions[?(@.type==\"{type_}\")].status");
        Crd::new::<Self>(Self::RESOURCE, workload_core::reconcile::Scope::Namespaced)
            .short_name("aw")
            .column("Status", "string", ".status.phase")
            .column("Quota Reserved", "string", &condition("QuotaReserved"))
            .column(
                "Resources Deployed",
                "string",
                &condition("ResourcesDeployed"),
            )
            .column("Unhealthy", "string", &condition("Unhealthy"))
            .column("Age", "date", ".metadata.creationTimestamp")
    }

    pub(super) fn name(&self) -> &str {
        self.metadata.name.as_deref().unwrap_or_default()
    }

    pub(super) fn namespace(&self) -> &str {
        self.metadata.namespace.as_deref().unwrap_or_default()
    }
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

impl Serialize for AppWrapper {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let has_status = !is_default(&self.status);
        let mut object = serializer.serialize_struct("AppWrapper", 4 + usize::from(has_status))?;
        object.serialize_field("apiVersion", Self::GVK.api_version())?;
        object.serialize_field("kind", Self::GVK.kind())?;
        object.serialize_field("metadata", &self.metadata)?;
        object.serialize_field("spec", &self.spec)?;
        if has_status {
            object.serialize_field("status", &self.status)?;
        }
        object.end()
    }
}
