//! Removing a wrapper's objects, and recording how far that has got.

use workload_core::object::Condition;
use workload_core::reconcile::{Plan, Write};

use super::progress::Progress;
use super::snapshot::DELETED;
use crate::components::Presence;
use crate::expiry::time_to_live;
use crate::teardown::Teardown;
use crate::v1beta2::ConditionType::{DeletingResources, QuotaReserved, ResourcesDeployed};

impl Progress<'_> {
    /// Takes the removal a step further, and returns whether nothing is left. `ResourcesDeployed` is
    /// then False, for `reason` if this call made it so.
    pub(super) fn remove_components(&mut self, reason: &str) -> bool {
        if !self.status.is(ResourcesDeployed) {
            return true;
        }
        let seen = self.seen;
        self.set(DeletingResources, true, "DeletionInitiated", "");
        let pods = seen.pods.iter().map(|pod| (pod.pinned(), &pod.metadata));
        let patience = self.settings.tolerance.forceful_deletion_grace_period;
        let remaining = Teardown::new(seen.wrapper.uid(), &seen.components, pods).step(
            self.since(DeletingResources),
            Some(patience),
            self.now,
        );

        let statuses = self.status.component_status.iter_mut();
        for (status, object) in statuses.zip(&seen.components) {
            // Someone else's object is looked up to the end, to tell its pods from the wrapper's.
            let is_gone = remaining.is_none() || matches!(object.presence, Presence::Absent);
            let condition = status.conditions.get(ResourcesDeployed.as_str());
            if let Some(condition) = condition.filter(|_| is_gone) {
                // Why a creation failed is still worth reading.
                let message = condition.message.clone();
                let gone = Condition::new(ResourcesDeployed.as_str(), false, DELETED, message);
                status.conditions.retain(|it| it.type_ == gone.type_);
                status.conditions.set(gone, self.now);
            }
        }
        if let Some(deletions) = remaining {
            self.then(deletions);
            return false;
        }
        self.confirm_live();
        self.set(DeletingResources, false, "DeletionComplete", "");
        self.set(ResourcesDeployed, false, reason, "");
        true
    }

    /// Deletes the objects of a wrapper that has succeeded whose own time to live is over.
    pub(super) fn remove_expired_components(&mut self) {
        let seen = self.seen;
        for (component, object) in seen.wrapper.spec.components.iter().zip(&seen.components) {
            if let Some(object) = object.presence.owned().filter(|it| !it.is_deleting())
                && let Some(ttl) = time_to_live(&component.template)
                && self.has_passed(ttl, self.since(QuotaReserved))
            {
                self.then(Plan::new().then(Write::delete(object.pinned())));
            }
        }
    }
}
