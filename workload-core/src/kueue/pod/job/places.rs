//! Which pod set of a Workload a member of a group belongs to.
//!
//! As a rule that is the one named after its role. But a role may be a name of the user's own, which
//! says nothing of size, and no pod may start on a pod set that is charged less than it requests.

use std::cell::OnceCell;

use sha2::{Digest, Sha256};

use crate::kueue::pod::view::SeenPod;
use crate::kueue::{PodSet, PodSetAssignment, Workload};
use crate::resources::ResourceList;

/// The pod set for the members of `role` that request other amounts than its first one does.
pub(super) fn sized_name(role: &str, requests: &ResourceList) -> String {
    let mut digest = Sha256::new();
    for (resource, amount) in requests {
        digest.update(format!("{resource}={}\n", amount.to_decimal().canonical()));
    }
    format!("{role:.54}-{:.8}", hex::encode(digest.finalize()))
}

pub(super) struct Places<'a>(Vec<Place<'a>>);

struct Place<'a> {
    set: &'a PodSet,
    assignment: Option<&'a PodSetAssignment>,
    /// Worked out only if a gated pod asks.
    requests: OnceCell<Option<ResourceList>>,
}

impl<'a> Places<'a> {
    pub(super) fn of(workload: &'a Workload) -> Self {
        let sets = workload.spec.pod_sets.iter().enumerate();
        let place = |(index, set)| Place {
            set,
            assignment: workload.status.assignment(index),
            requests: OnceCell::new(),
        };
        Self(sets.map(place).collect())
    }

    /// The name of the pod set that `pod` has started on, or may start on.
    pub(super) fn find(&self, pod: &SeenPod) -> Option<&'a str> {
        let named = |name: &str| self.0.iter().find(|place| place.set.name == name);
        let role = pod.role();
        // Starting a pod gives it the name of its pod set as its role.
        let Some(requests) = pod.requests_if_gated() else {
            return named(role).map(|place| place.set.name.as_str());
        };
        let covering = |name: &str| named(name).filter(|place| place.covers(requests));
        let stem = role.get(..54).unwrap_or(role);
        let is_split =
            |place: &Place<'_>| place.set.name != role && place.set.name.starts_with(stem);
        let sized = self
            .0
            .iter()
            .any(is_split)
            .then(|| sized_name(role, requests));
        (sized.and_then(|name| covering(&name)))
            .or_else(|| covering(role))
            .or_else(|| covering(&pod.role_without_pod_resources()?))
            .map(|place| place.set.name.as_str())
    }
}

impl Place<'_> {
    /// A prebuilt template may leave requests to a LimitRange. Only the admission shows those.
    fn covers(&self, requests: &ResourceList) -> bool {
        let Some(charged) = self
            .requests
            .get_or_init(|| self.set.requests_per_pod().ok())
        else {
            return false;
        };
        requests.exceeding(charged).all(|resource| {
            let admitted = || {
                let assignment = self.assignment?;
                let usage = assignment.resource_usage()?;
                let count = assignment.count.unwrap_or(self.set.count);
                Some(requests.amount(resource).checked_mul(count.into())? <= usage.amount(resource))
            };
            admitted() == Some(true)
        })
    }
}
