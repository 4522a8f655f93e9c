//! What is done in each phase, and which phase comes next.

use workload_core::kueue::keys::QUEUE_NAME;
use workload_core::object::MetaExt;
use workload_core::reconcile::Plan;

use super::progress::{Progress, Retry};
use crate::cluster::set_finalizers;
use crate::teardown::is_orphaning;
use crate::v1beta2::ConditionType::{
    DeletingResources, PodsReady, QuotaReserved, ResourcesDeployed, Unhealthy,
};
use crate::v1beta2::validation::refusals;
use crate::v1beta2::{Phase, keys};

const DELETION_PAUSED: &str = "DeletionPaused";

impl Progress<'_> {
    /// The plan for this wrapper, which changes its phase at most once.
    pub(super) fn advance(mut self) -> Plan {
        let wrapper = &self.seen.wrapper;
        match wrapper.status.phase {
            _ if wrapper.is_deleting() => self.terminating(),
            _ if self.seen.is_doomed && wrapper.metadata.has_finalizer(keys::FINALIZER) => {
                self.set_finalizers(&self.other_finalizers());
            }
            Phase::Suspended if self.seen.is_doomed => {}
            Phase::Resuming | Phase::Running | Phase::Resetting if wrapper.spec.suspend => {
                let message = format!("Suspended while {}", wrapper.status.phase);
                self.announce(Phase::Suspending.as_str(), message);
                self.status.phase = Phase::Suspending;
            }
            Phase::Empty => self.arrived(),
            Phase::Suspended => self.suspended(),
            Phase::Resuming => self.create_components(),
            Phase::Running => self.judge_health(),
            Phase::Suspending => self.suspending(),
            Phase::Resetting => self.resetting(),
            Phase::Failed => self.failed(),
            Phase::Succeeded => self.succeeded(),
            Phase::Terminating | Phase::Other(_) => {}
        }
        self.finish()
    }

    fn arrived(&mut self) {
        for warning in self.seen.wrapper.warnings(&self.config.tolerance) {
            self.warn("Misconfigured", &warning);
        }
        let wrapper = &self.seen.wrapper;
        // There may be no webhook.
        let refusal = wrapper
            .metadata
            .label(QUEUE_NAME)
            .and(refusals(wrapper).into_iter().next());
        if let Some(refusal) = refusal {
            self.fail(Retry::Never, "CreateFailed", &refusal.to_string());
        } else if self.record_pod_sets() {
            self.status.phase = Phase::Suspended;
        }
    }

    fn suspended(&mut self) {
        let metadata = &self.seen.wrapper.metadata;
        if self.seen.wrapper.spec.suspend || !self.has_pod_sets() {
            // Another controller may have counted them otherwise. Nothing runs on that count now.
            self.record_pod_sets();
            return;
        }
        if !metadata.has_finalizer(keys::FINALIZER) {
            self.set_finalizers(&[metadata.finalizers(), &[keys::FINALIZER.to_owned()]].concat());
        }
        self.set(
            QuotaReserved,
            true,
            "Resuming",
            "The AppWrapper is not suspended",
        );
        self.begin_attempt();
    }

    /// Clearing `Unhealthy` gives the next failure a time, and so a pause, of its own.
    fn begin_attempt(&mut self) {
        self.set(ResourcesDeployed, true, "Resuming", "");
        self.set(PodsReady, false, "Resuming", "");
        self.set(Unhealthy, false, "Resuming", "");
        self.status.phase = Phase::Resuming;
    }

    fn suspending(&mut self) {
        if self.remove_components("Suspended") {
            self.set(QuotaReserved, false, "Suspended", "");
            self.clear(PodsReady, "Suspended");
            self.clear(Unhealthy, "Suspended");
            self.status.phase = Phase::Suspended;
        }
    }

    fn resetting(&mut self) {
        self.clear(PodsReady, "Resetting");
        // The end of the removal is stored first, so that the next attempt's clock starts anew.
        if self.status.is(ResourcesDeployed) {
            self.remove_components("Resetting");
        } else if self.has_passed(
            self.settings.tolerance.retry_pause_period,
            self.since(Unhealthy),
        ) {
            self.begin_attempt();
        }
    }

    fn failed(&mut self) {
        let hold = self.settings.tolerance.deletion_on_failure_grace_period;
        let untouched = self.status.is(ResourcesDeployed) && !self.status.is(DeletingResources);
        if untouched && !hold.is_zero() && !self.seen.wrapper.spec.suspend {
            // One that an earlier reset left False would lend the pause its time.
            self.status.conditions.retain(|condition| {
                condition.type_ != DeletingResources.as_str() || condition.reason == DELETION_PAUSED
            });
            self.set(
                DeletingResources,
                false,
                DELETION_PAUSED,
                "The objects are kept for debugging",
            );
            if !self.has_passed(hold, self.since(DeletingResources)) {
                return;
            }
        }
        if self.remove_components("Failed") {
            self.clear(PodsReady, "Failed");
            self.set(QuotaReserved, false, "Failed", "");
        }
    }

    fn succeeded(&mut self) {
        let ttl = self.settings.tolerance.success_ttl;
        if !self.status.is(ResourcesDeployed) {
            return;
        }
        if self.has_passed(ttl, self.since(QuotaReserved)) {
            self.remove_components("Succeeded");
        } else {
            self.remove_expired_components();
        }
    }

    fn terminating(&mut self) {
        let metadata = &self.seen.wrapper.metadata;
        if !metadata.has_finalizer(keys::FINALIZER) || is_orphaning(metadata.finalizers()) {
            return;
        }
        if self.status.is(ResourcesDeployed) {
            self.status.phase = Phase::Terminating;
        }
        if self.remove_components("Terminating") {
            self.clear(QuotaReserved, "Terminating");
            let finalizers = self.other_finalizers();
            if finalizers.is_empty() {
                // The wrapper goes with its last finalizer, and its status with it.
                self.status.clone_from(&self.seen.wrapper.status);
            }
            self.set_finalizers(&finalizers);
        }
    }

    fn other_finalizers(&self) -> Vec<String> {
        let all = self.seen.wrapper.metadata.finalizers().iter();
        all.filter(|name| *name != keys::FINALIZER)
            .cloned()
            .collect()
    }

    fn set_finalizers(&mut self, finalizers: &[String]) {
        self.then(Plan::new().then(set_finalizers(self.seen.wrapper.pinned(), finalizers)));
    }
}
