//! Removing a wrapper's objects, and recording how far that has got.

use workload_core::object::Condition;
use workload_core::reconcile::{Plan, Write};

use super::progress::Progress;
use super::snapshot::DELETED;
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
        let had_begun = self.status.is(DeletingResources);
        self.set(DeletingResources, true, "DeletionInitiated", "");
        let patience = self.settings.tolerance.forceful_deletion_grace_period;
        let teardown = Teardown::new(seen.wrapper.uid(), &seen.components, &seen.labelled_pods());
        if let Some(deletions) =
            teardown.step(self.since(DeletingResources), Some(patience), self.now)
        {
            self.then(deletions);
            return false;
        }

        // Once a wrapper that has succeeded is gone, the garbage collector takes what was overlooked.
        if !(had_begun && seen.wrapper.is_deleting() && !self.status.is(QuotaReserved)) {
            self.confirm_live();
        }
        // Not earlier: an object that is marked so is never looked for again.
        for status in &mut self.status.component_status {
            if let Some(condition) = status.conditions.get(ResourcesDeployed.as_str()) {
                // Why a creation failed is still worth reading.
                let message = condition.message.clone();
                let gone = Condition::new(ResourcesDeployed.as_str(), false, DELETED, message);
                status.conditions.retain(|it| it.type_ == gone.type_);
                status.conditions.set(gone, self.now);
            }
        }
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
