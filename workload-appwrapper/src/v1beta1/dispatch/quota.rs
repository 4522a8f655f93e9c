//! The room that quotas leave in each namespace.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ResourceQuota;
use serde::Deserialize;
use workload_core::object::{ApiResource, null_as_default};
use workload_core::reconcile::{Observed, Watch};
use workload_core::resources::{Quantity, ResourceList};

use crate::v1beta1::demand::{Demand, deduct};
use crate::v1beta1::pods::{Pod, has_both_labels};

pub(super) fn watch() -> Watch<Quota> {
    Watch::new(ApiResource::of::<ResourceQuota>())
}

#[derive(Debug, Deserialize)]
pub(super) struct Quota {
    #[serde(default, deserialize_with = "null_as_default")]
    status: Usage,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Usage {
    hard: ResourceList,
    used: ResourceList,
}

/// By namespace, the least room under any quota. A resource that no quota names has no bound.
pub(super) struct Rooms<'a>(HashMap<&'a str, Demand>);

impl<'a> Rooms<'a> {
    pub(super) fn new(quotas: &'a [Arc<Observed<Quota>>]) -> Self {
        let mut rooms: HashMap<_, Demand> = HashMap::new();
        for quota in quotas {
            let room = rooms.entry(quota.namespace()).or_default();
            let mut left = quota.status.hard.clone();
            deduct(&mut left, &quota.status.used);
            for (key, left) in left {
                let (bounds, resource) = match key.strip_prefix("limits.") {
                    Some(resource) => (&mut room.limits, resource),
                    None => (
                        &mut room.requests,
                        key.strip_prefix("requests.").unwrap_or(&key),
                    ),
                };
                let least = bounds.entry(resource.to_owned()).or_insert(left);
                *least = left.min(*least);
            }
        }
        Self(rooms)
    }

    /// Takes what a wrapper declares beyond its `pods`, which the quota has already counted.
    pub(super) fn reserve(
        &mut self,
        namespace: &str,
        declared: &Demand,
        pods: &[Arc<Observed<Pod>>],
    ) {
        let Some(room) = self.0.get_mut(namespace) else {
            return;
        };
        let mut to_come = declared.clone();
        for pod in pods.iter().filter(|pod| has_both_labels(pod)) {
            deduct(&mut to_come.requests, &pod.requests);
            if let Some(member) = &pod.member {
                deduct(&mut to_come.limits, &member.limits);
            }
        }
        let at_least_zero = |amount: Quantity| amount.max(Quantity::ZERO);
        deduct(&mut room.requests, &to_come.requests.map(at_least_zero));
        deduct(&mut room.limits, &to_come.limits.map(at_least_zero));
    }

    /// The quota keys under which `demand` does not fit.
    pub(super) fn short_of(&self, namespace: &str, demand: &Demand) -> Vec<String> {
        let Some(room) = self.0.get(namespace) else {
            return Vec::new();
        };
        let sides = [
            ("requests", &demand.requests, &room.requests),
            ("limits", &demand.limits, &room.limits),
        ];
        let mut short = Vec::new();
        for (prefix, asked, room) in sides {
            let bounded = asked
                .exceeding(room)
                .filter(|resource| room.contains_key(*resource));
            short.extend(bounded.map(|resource| format!("{prefix}.{resource}")));
        }
        short
    }
}
