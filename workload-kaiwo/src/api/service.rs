//! `KaiwoService`: a workload that serves until it is deleted or preempted.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::serde_support::{defaulted, is_default, kaiwo_resource};
use super::{CommonSpec, CommonStatus, KaiwoWorkload, decode_workload};
use crate::error::{InvalidSpec, decode};

/// A long-running workload that Kueue queues: a Deployment, or a RayService in an AppWrapper.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct KaiwoService {
    /// The metadata.
    #[serde(default)]
    #[cfg_attr(feature = "schema", schemars(skip))]
    pub metadata: ObjectMeta,
    /// What to run.
    #[serde(default, deserialize_with = "defaulted")]
    pub spec: KaiwoServiceSpec,
    /// How it is doing.
    #[serde(
        default,
        deserialize_with = "defaulted",
        skip_serializing_if = "is_default"
    )]
    pub status: CommonStatus,
}

/// What a [`KaiwoService`] runs.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(default, rename_all = "camelCase")]
#[non_exhaustive]
pub struct KaiwoServiceSpec {
    /// The fields that all Kaiwo workloads share. In JSON they stand beside the others.
    #[serde(flatten)]
    pub common: CommonSpec,
    /// The script that a Deployment's first container runs. It may start with `#!`.
    #[serde(skip_serializing_if = "is_default")]
    pub entrypoint: String,
    /// The Ray Serve configuration of a RayService, as YAML text.
    #[serde(skip_serializing_if = "is_default")]
    pub serve_config_v2: String,
    /// A Deployment whose `spec` replaces the default one.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<workload_core::crd::AnyObject>")
    )]
    pub deployment: Option<Value>,
    /// A RayService whose `spec` replaces the default one. It implies `ray`.
    #[serde(skip_serializing_if = "is_default")]
    #[cfg_attr(
        feature = "schema",
        schemars(with = "Option<workload_core::crd::AnyObject>")
    )]
    pub ray_service: Option<Value>,
}

kaiwo_resource!(
    KaiwoService,
    "kaiwo.silogen.ai",
    "kaiwoservices",
    NamespaceResourceScope,
    [metadata, spec, status]
);

impl KaiwoService {
    /// Decodes a manifest.
    ///
    /// # Errors
    ///
    /// If a field has the wrong type, or a quantity does not parse.
    pub fn from_json(object: &Value) -> Result<Self, InvalidSpec> {
        decode_workload(object).map_err(|error| {
            // Decoded alone, the spec can say which of its own fields is at fault.
            let spec = object.get("spec").filter(|_| error.field == "spec");
            let own = spec.and_then(|spec| decode::<KaiwoServiceSpec>(spec, "spec").err());
            own.unwrap_or(error)
        })
    }

    /// Whether it runs on Ray.
    pub fn is_ray(&self) -> bool {
        self.spec.common.ray || self.spec.ray_service.is_some()
    }

    /// The CustomResourceDefinition. Needs the `schema` feature.
    #[cfg(feature = "schema")]
    pub fn crd() -> workload_core::crd::Crd {
        use workload_core::{crd::Crd, object::ApiResource, reconcile::Scope};

        Crd::new::<Self>(ApiResource::of::<Self>(), Scope::Namespaced)
            .column("Status", "string", ".status.status")
            .column("StartTime", "string", ".status.startTime")
            .column("Duration(s)", "integer", ".status.duration")
    }
}

impl KaiwoWorkload for KaiwoService {
    fn type_label(&self) -> &'static str {
        "service"
    }

    fn object_meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn common_spec(&self) -> &CommonSpec {
        &self.spec.common
    }

    fn common_status(&self) -> &CommonStatus {
        &self.status
    }
}
