//! The kinds that the simulation knows by name.

use k8s_openapi::api::apps::v1::StatefulSet;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::{Namespace, Pod};
use workload_core::object::Gvk;

pub(super) const STATEFUL_SET: Gvk = Gvk::of::<StatefulSet>();
pub(super) const POD: Gvk = Gvk::of::<Pod>();
pub(super) const JOB: Gvk = Gvk::of::<Job>();
pub(super) const NAMESPACE: Gvk = Gvk::of::<Namespace>();
pub(super) const WORKLOAD: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "Workload");
