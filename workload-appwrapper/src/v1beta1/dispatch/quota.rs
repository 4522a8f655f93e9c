//! The room that quotas leave in each namespace.

use std::collections::HashMap;
use std::sync::Arc;

use k8s_openapi::api::core::v1::ResourceQuota;
use serde::Deserialize;
use workload_core::object::{ApiResource, null_as_default};
use workload_core::reconcile::{Observed, Watch};
use workload_core::resources::{Quantity, ResourceList};

use super::shortage::Shortage;
use crate::v1beta1::demand::{Amounts, Demand, deduct};
use crate::v1beta1::pods::Pod;
use crate::v1beta1::scope::Scopes;

pub(super) fn watch() -> Watch<Quota> {
    Watch::new(ApiResource::of::<ResourceQuota>())
}

#[derive(Debug, Deserialize)]
pub(super) struct Quota {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Scopes,
    #[serde(default, deserialize_with = "null_as_default")]
    status: Usage,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Usage {
    hard: ResourceList,
    used: ResourceList,
}

/// What is left under one quota. A resource that it does not name has no bound.
struct Room<'a> {
    scopes: &'a Scopes,
    left: Amounts,
}

impl<'a> Room<'a> {
    fn under(quota: &'a Quota) -> Self {
        let mut unused = quota.status.hard.clone();
        deduct(&mut unused, &quota.status.used);
        let mut left = Amounts::default();
        for (key, unused) in unused {
            let (bounds, resource) = match key.strip_prefix("limits.") {
                Some(resource) => (&mut left.limits, resource),
                None => (
                    &mut left.requests,
                    key.strip_prefix("requests.").unwrap_or(&key),
                ),
            };
            let least = bounds.entry(resource.to_owned()).or_insert(unused);
            *least = unused.min(*least);
        }
        Self {
            scopes: &quota.spec,
            left,
        }
    }
}

/// The room under each quota, by namespace.
pub(super) struct Rooms<'a>(HashMap<&'a str, Vec<Room<'a>>>);

impl<'a> Rooms<'a> {
    pub(super) fn new(quotas: &'a [Arc<Observed<Quota>>]) -> Self {
        let mut rooms: HashMap<_, Vec<_>> = HashMap::new();
        for quota in quotas {
            rooms
                .entry(quota.namespace())
                .or_default()
                .push(Room::under(quota));
        }
        Self(rooms)
    }

    /// Takes what a wrapper declares beyond its `pods`, which the quotas have already counted.
    pub(super) fn reserve(
        &mut self,
        namespace: &str,
        declared: &Demand,
        pods: &[Arc<Observed<Pod>>],
    ) {
        for room in self.0.get_mut(namespace).into_iter().flatten() {
            let mut to_come = declared.within(room.scopes);
            for pod in pods {
                if let Some(member) = &pod.member
                    && room.scopes.cover(member.class.as_slice())
                {
                    deduct(&mut to_come.requests, pod.requests.each());
                    deduct(&mut to_come.limits, member.limits.each());
                }
            }
            let at_least_zero = |amount: Quantity| amount.max(Quantity::ZERO);
            deduct(
                &mut room.left.requests,
                &to_come.requests.map(at_least_zero),
            );
            deduct(&mut room.left.limits, &to_come.limits.map(at_least_zero));
        }
    }

    /// The quota keys under which `demand` does not fit.
    pub(super) fn shortage(&self, namespace: &str, demand: &Demand) -> Shortage {
        let mut shortage = Shortage::default();
        for room in self.0.get(namespace).into_iter().flatten() {
            let asked = demand.within(room.scopes);
            for (prefix, asked, left) in [
                ("requests", &asked.requests, &room.left.requests),
                ("limits", &asked.limits, &room.left.limits),
            ] {
                for resource in asked.exceeding(left).filter(|it| left.contains_key(*it)) {
                    let key = format!("{prefix}.{resource}");
                    shortage.add(key, asked.amount(resource), left.amount(resource));
                }
            }
        }
        shortage
    }
}
