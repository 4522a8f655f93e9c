//! What the reconcilers of both generations read and write alike.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Pinned, Write};

pub(crate) const PODS: ApiResource = ApiResource::of::<Pod>();
pub(crate) const NODES: ApiResource = ApiResource::of::<Node>();

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub(crate) enum PodPhase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
    #[serde(other)]
    Unknown,
}

/// `period` after `start`, or the end of time.
pub(crate) fn after(start: Timestamp, period: Duration) -> Timestamp {
    start.checked_add(period).unwrap_or(Timestamp::MAX)
}

pub(crate) fn set_finalizers(wrapper: &Pinned, finalizers: &[impl Serialize]) -> Write {
    Write::patch(wrapper, json!({"metadata": {"finalizers": finalizers}}))
}
