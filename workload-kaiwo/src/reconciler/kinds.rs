//! The kinds that the reconciler reads, creates and deletes.

use std::collections::BTreeSet;

use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{ConfigMap, PersistentVolumeClaim};
use workload_appwrapper::v1beta2::AppWrapper;
use workload_core::object::ApiResource;

use crate::handler::ray::RAY_SERVICE;

pub(super) const CLAIMS: ApiResource = ApiResource::of::<PersistentVolumeClaim>();
pub(super) const CONFIG_MAPS: ApiResource = ApiResource::of::<ConfigMap>();
pub(super) const DEPLOYMENTS: ApiResource = ApiResource::of::<Deployment>();
pub(super) const JOBS: ApiResource = ApiResource::of::<Job>();
pub(super) const CLUSTER_QUEUES: ApiResource =
    ApiResource::from_static("kueue.x-k8s.io/v1beta2", "ClusterQueue", "clusterqueues");
pub(super) const KAIWO_JOBS: ApiResource =
    ApiResource::from_static("kaiwo.silogen.ai/v1alpha1", "KaiwoJob", "kaiwojobs");
const RAY_JOBS: ApiResource = ApiResource::from_static("ray.io/v1", "RayJob", "rayjobs");

/// The kinds that workloads control.
#[derive(Debug)]
pub(super) struct OwnedKinds {
    pub(super) children: BTreeSet<ApiResource>,
    pub(super) claims_end_on_termination: bool,
}

impl Default for OwnedKinds {
    fn default() -> Self {
        Self {
            children: [DEPLOYMENTS, AppWrapper::RESOURCE, JOBS].into(),
            claims_end_on_termination: false,
        }
    }
}

impl OwnedKinds {
    pub(super) fn deleted_on_termination(&self) -> BTreeSet<ApiResource> {
        let mut kinds = self.children.clone();
        kinds.extend([RAY_SERVICE, RAY_JOBS]);
        kinds.extend(self.claims_end_on_termination.then_some(CLAIMS));
        kinds
    }
}
