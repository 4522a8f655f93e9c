//! The custom resource.

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use workload_core::crd::AnyObject;
use workload_core::object::ApiResource;

pub(crate) const RENDERS: ApiResource =
    ApiResource::from_static("example.com/v1", "Render", "renders");
pub(crate) const CONTROLLER: &str = "example.com/render";

/// Some workers that each run once.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct Render {
    pub(crate) spec: Spec,
    #[serde(default)]
    pub(crate) status: Status,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    /// Holds the workers back. Create a Render with it set, and Kueue's admission clears it.
    #[serde(default)]
    pub(crate) suspend: bool,
    /// The number of pods.
    #[schemars(range(min = 1, max = 1000))]
    pub(crate) workers: i32,
    /// What each of them runs.
    #[schemars(with = "AnyObject")]
    pub(crate) template: PodTemplateSpec,
    /// The controller that runs it, if not `example.com/render`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) managed_by: Option<String>,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub(crate) struct Status {
    /// Workers that have not ended, or are about to be created.
    pub(crate) active: i32,
    /// Workers that run.
    pub(crate) running: i32,
    /// Workers that ended well.
    pub(crate) succeeded: i32,
    /// Workers that ended badly.
    pub(crate) failed: i32,
}
