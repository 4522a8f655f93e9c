//! A Workload as a check sees it.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use crate::resources::{Quantity, ResourceList};

/// A Workload that holds quota.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reservation {
    /// The Workload's metadata. Its owner is the job.
    pub metadata: ObjectMeta,
    /// Its LocalQueue.
    pub queue_name: String,
    /// The ClusterQueue whose quota it holds.
    pub cluster_queue: String,
    /// The value of its priority class.
    pub priority: i32,
    /// How long it may run, if that is limited.
    pub maximum_execution_time_seconds: Option<i32>,
    /// When it got the quota.
    pub reserved_at: Timestamp,
    /// Whether it has passed all checks, so that its job may be running.
    pub admitted: bool,
    /// How often in a row one of its checks has answered [`retry`](super::Answer::retry).
    pub retries: u32,
    /// Its pods.
    pub pod_sets: Vec<ReservedPodSet>,
}

impl Reservation {
    /// The Workload's UID.
    pub fn uid(&self) -> &str {
        self.metadata.uid.as_deref().unwrap_or_default()
    }

    /// How much of a resource it holds, over all pod sets; `None` if the sum overflows.
    pub fn usage(&self, resource: &str) -> Option<Quantity> {
        let mut amounts = self.pod_sets.iter().map(|set| set.usage.amount(resource));
        amounts.try_fold(Quantity::ZERO, Quantity::checked_add)
    }
}

/// The quota that one pod set holds.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct ReservedPodSet {
    /// The pod set.
    pub name: String,
    /// The pods that hold quota: those that were admitted, less those that have been reclaimed.
    pub count: i32,
    /// By resource, the ResourceFlavor that provides it.
    pub flavors: BTreeMap<String, String>,
    /// What these pods are charged together.
    pub usage: ResourceList,
    /// JSON text, which takes a fraction of the memory of its tree.
    pub(super) template: Box<str>,
}

impl ReservedPodSet {
    /// The pod template. It is parsed on each call.
    pub fn template(&self) -> Value {
        serde_json::from_str(&self.template).unwrap_or_default()
    }
}
