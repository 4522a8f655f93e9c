//! What the reconcilers of both generations read and write alike.

use std::time::Duration;

use k8s_openapi::api::core::v1::{Node, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::json;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Pinned, Write};

pub(crate) const PODS: ApiResource = ApiResource::of::<Pod>();
pub(crate) const NODES: ApiResource = ApiResource::of::<Node>();

/// How far the deletion of an object has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Deletion {
    NotBegun,
    Graceful,
    /// Only a finalizer holds it.
    Forced,
}

impl Deletion {
    pub(crate) fn of(metadata: &ObjectMeta) -> Self {
        match metadata.deletion_grace_period_seconds {
            _ if metadata.deletion_timestamp.is_none() => Self::NotBegun,
            None | Some(0) => Self::Forced,
            Some(_) => Self::Graceful,
        }
    }
}

/// Reads a pod's `status.conditions` as whether it was told to stop, say by its node's shutdown. It
/// may then exit with 0 without having done its work.
pub(crate) fn is_disrupted<'de, D: Deserializer<'de>>(conditions: D) -> Result<bool, D::Error> {
    #[derive(Deserialize)]
    struct Condition {
        #[serde(rename = "type")]
        type_: String,
        status: String,
    }
    let conditions = Option::<Vec<Condition>>::deserialize(conditions)?;
    let mut conditions = conditions.into_iter().flatten();
    Ok(conditions.any(|it| it.type_ == "DisruptionTarget" && it.status == "True"))
}

/// `period` after `start`, or the end of time.
pub(crate) fn after(start: Timestamp, period: Duration) -> Timestamp {
    start.checked_add(period).unwrap_or(Timestamp::MAX)
}

pub(crate) fn set_finalizers(wrapper: &Pinned, finalizers: &[impl Serialize]) -> Write {
    Write::patch(wrapper, json!({"metadata": {"finalizers": finalizers}}))
}
