use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use serde::{Deserialize, Serialize};
#[cfg(feature = "schema")]
use workload_core::crd::{Crd, DateTime};
use workload_core::object::null_as_default;
use workload_core::resources::ResourceList;

use super::version::ApiVersion;
use crate::api::{is_default, resource};

/// The capacity that MCAD may hand out. An administrator creates one; until then nothing is
/// dispatched.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ClusterInfo {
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
    /// Nothing.
    #[serde(default, deserialize_with = "null_as_default")]
    #[cfg_attr(feature = "schema", schemars(!default, with = "Option<ClusterInfoSpec>"))]
    pub spec: ClusterInfoSpec,
    /// The capacity.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub status: ClusterInfoStatus,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
enum Kind {
    #[default]
    ClusterInfo,
}

resource!(ClusterInfo, "v1beta1", "clusterinfo");

/// A list of [`ClusterInfo`]s.
pub type ClusterInfoList = k8s_openapi::List<ClusterInfo>;

impl ClusterInfo {
    /// A ClusterInfo whose capacity is yet to be worked out.
    pub fn new(name: impl Into<String>) -> Self {
        let mut info = Self::default();
        info.metadata.name = Some(name.into());
        info
    }

    /// The CustomResourceDefinition.
    #[cfg(feature = "schema")]
    pub fn crd() -> Crd {
        Crd::new::<Self>(Self::RESOURCE, workload_core::reconcile::Scope::Namespaced)
    }
}

/// The spec of a [`ClusterInfo`], which has no fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ClusterInfoSpec {}

/// The capacity of the cluster.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ClusterInfoStatus {
    /// What the usable nodes offer, less what pods outside any wrapper take. It can be negative.
    #[serde(
        default,
        deserialize_with = "null_as_default",
        skip_serializing_if = "is_default"
    )]
    pub capacity: ResourceList,
    /// When that was worked out.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[cfg_attr(feature = "schema", schemars(with = "Option<DateTime>"))]
    pub time: Option<Time>,
}
