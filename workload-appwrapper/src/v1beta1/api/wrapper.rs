use k8s_openapi::api::core::v1::ServiceSpec;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use workload_core::admission::FieldError;
#[cfg(feature = "schema")]
use workload_core::crd::{AnyObject, Crd};
use workload_core::object::null_as_default;
use workload_core::resources::{Quantity, ResourceList};

use super::version::ApiVersion;
use super::{AppWrapperStatus, SchedulingSpec};
use crate::api::{Unknown, decode, is_default, resource};

/// Objects that MCAD queues, creates and deletes as one unit.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AppWrapper {
    #[serde(rename = "apiVersion", default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    api_version: ApiVersion,
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    kind: Kind,
    /// The standard metadata.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub metadata: ObjectMeta,
    /// What to run, and how.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default, with = "Option<AppWrapperSpec>"))]
    pub spec: AppWrapperSpec,
    /// How far it has come.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub status: AppWrapperStatus,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Kind {
    #[default]
    AppWrapper,
}

resource!(AppWrapper, "v1beta1", "appwrappers");

/// A list of [`AppWrapper`]s.
pub type AppWrapperList = k8s_openapi::List<AppWrapper>;

impl AppWrapper {
    /// A wrapper of `items`, with everything else at its default.
    pub fn new(name: impl Into<String>, items: impl IntoIterator<Item = GenericItem>) -> Self {
        let mut wrapper = Self::default();
        wrapper.metadata.name = Some(name.into());
        wrapper.spec.resources.generic_items.extend(items);
        wrapper
    }

    /// Decodes a manifest, as serde does but with an error that names the field.
    ///
    /// # Errors
    ///
    /// If it is of another kind or version, or a field has the wrong type or is out of range.
    pub fn from_json(manifest: &Value) -> Result<Self, FieldError> {
        decode(manifest, "")
    }

    /// The CustomResourceDefinition. It has the same name as v1beta2's, so a cluster holds only one.
    #[cfg(feature = "schema")]
    pub fn crd() -> Crd {
        Crd::new::<Self>(Self::RESOURCE, workload_core::reconcile::Scope::Namespaced)
            .column("Status", "string", ".status.state")
            .column("Restarts", "integer", ".status.restarts")
            .column("Age", "date", ".metadata.creationTimestamp")
    }
}

/// What an [`AppWrapper`] runs, and how.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AppWrapperSpec {
    /// Wrappers of higher priority are dispatched first, and ignore what lower ones have reserved.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub priority: i32,
    /// The wrapped objects.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    pub resources: AppWrapperResources,
    /// When the wrapper counts as healthy, and what happens when it does not.
    #[serde(
        rename = "schedulingSpec",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub scheduling: SchedulingSpec,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_PrioritySlope")]
    #[serde(
        rename = "priorityslope",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub priority_slope: Quantity,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_Service")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub service: AppWrapperService,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_Selector")]
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<AnyObject>"))]
    pub selector: Option<LabelSelector>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

/// A Service that is stored, but never created.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct AppWrapperService {
    /// The Service's spec.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    #[cfg_attr(feature = "schema", schemars(with = "AnyObject"))]
    pub spec: ServiceSpec,
}

/// The wrapped objects.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
// Older manifests have an `Items` key here, which kubectl would otherwise refuse.
#[cfg_attr(feature = "schema", schemars(extend("x-kubernetes-preserve-unknown-fields" = true)))]
#[non_exhaustive]
pub struct AppWrapperResources {
    /// The objects, in the order of their creation.
    #[serde(
        rename = "GenericItems",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub generic_items: Vec<GenericItem>,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

/// One wrapped object.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct GenericItem {
    /// The object, of any kind. It needs a name.
    #[serde(
        rename = "generictemplate",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    #[cfg_attr(feature = "schema", schemars(with = "AnyObject", extend("x-kubernetes-embedded-resource" = true)))]
    pub generic_template: Value,
    /// What its pods need. Dispatch goes by this alone, and never looks into the template.
    #[serde(
        rename = "custompodresources",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub custom_pod_resources: Vec<CustomPodResource>,
    /// Keywords separated by commas. The object is complete when the type of one of its true
    /// conditions contains one of them, in any case.
    #[serde(
        rename = "completionstatus",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub completion_status: String,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_Replicas")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub replicas: i32,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_MinAvailable")]
    #[serde(rename = "minavailable", skip_serializing_if = "Option::is_none")]
    pub min_available: Option<i32>,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_Allocated")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub allocated: i32,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_Priority")]
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub priority: i32,
    /// Stored, but without effect.
    #[doc(alias = "NotImplemented_PrioritySlope")]
    #[serde(
        rename = "priorityslope",
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub priority_slope: Quantity,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}

impl GenericItem {
    /// An item that creates `template` and declares no needs.
    pub fn new(template: Value) -> Self {
        Self {
            generic_template: template,
            ..Self::default()
        }
    }

    /// Also declares `replicas` pods that each need `requests`.
    #[must_use]
    pub fn requesting(mut self, replicas: i32, requests: ResourceList) -> Self {
        self.custom_pod_resources.push(CustomPodResource {
            replicas,
            requests,
            ..CustomPodResource::default()
        });
        self
    }
}

/// What a number of like pods need.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct CustomPodResource {
    /// The number of pods.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    pub replicas: i32,
    /// The requests of each.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default))]
    pub requests: ResourceList,
    /// The limits of each, which count against quota only.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub limits: ResourceList,
    #[serde(flatten)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub(crate) unknown: Unknown,
}
