//! The object and its spec. Fields that a newer API has and these types lack are kept as they are.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::ser::SerializeStruct;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use workload_core::admission::FieldError;
#[cfg(feature = "schema")]
use workload_core::crd::Crd;
use workload_core::object::null_as_default;

use super::{AppWrapperStatus, Component};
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
