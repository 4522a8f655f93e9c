//! Removing a wrapper's objects, and recording how far that has got.

use workload_core::object::Condition;

use super::Unconfirmed;
use super::progress::Progress;
use crate::teardown::Teardown;
use crate::v1beta2::ConditionType::{DeletingResources, ResourcesDeployed};

/// The reason on a component that is gone. Other programs match this spelling.
pub(super) const DELETED: &str = "CompononetDeleted";

impl Progress<'_> {
    /// Takes the removal a step further, and returns whether nothing is left. `ResourcesDeployed` is
    /// then False, for `reason` if this call made it so.
    pub(super) fn remove_components(&mut self, reason: &str) -> Result<bool, Unconfirmed> {
        if !self.status.is(ResourcesDeployed) {
            return Ok(true);
        }
        let seen = self.seen;
        self.set(DeletingResources, true, "DeletionInitiated", "");
        let pods = seen.pods.iter().map(|pod| (pod.pinned(), &pod.metadata));
        let patience = self.settings.tolerance.forceful_deletion_grace_period;
        let remaining = Teardown::new(seen.wrapper.uid(), &seen.components)
            .with_pods(pods)
            .step(self.since(DeletingResources), Some(patience), self.now);

        for (status, presence) in self
            .status
            .component_status
            .iter_mut()
            .zip(&seen.components)
        {
            let condition = status.conditions.get(ResourcesDeployed.as_str());
            if presence.owned().is_none() && condition.is_some() {
                // Why a creation failed is still worth reading.
                let message = condition.map(|c| c.message.clone()).unwrap_or_default();
                let gone = Condition::new(ResourcesDeployed.as_str(), false, DELETED, message);
                status.conditions.set(gone, self.now);
            }
        }
        if let Some(deletions) = remaining {
            self.then(deletions);
            return Ok(false);
        }
        seen.confirmed()?;
        self.set(DeletingResources, false, "DeletionComplete", "");
        self.set(ResourcesDeployed, false, reason, "");
        Ok(true)
    }
}
