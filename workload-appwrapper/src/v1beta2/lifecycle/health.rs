//! Judging a running wrapper by its objects and pods.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::Condition;

use super::census::Census;
use super::progress::{Progress, Retry};
use crate::cluster::after;
use crate::components::Outcome;
use crate::expiry::time_to_live;
use crate::v1beta2::ConditionType::{PodsReady, QuotaReserved, ResourcesDeployed, Unhealthy};
use crate::v1beta2::{ComponentStatus, Phase};

/// How often objects of a kind that is not watched are looked at.
const POLL: Duration = Duration::from_mins(1);
/// The condition of a component whose work is done, and which may therefore be deleted.
const SUCCEEDED: &str = "Succeeded";

impl Progress<'_> {
    pub(super) fn judge_health(&mut self) {
        match self.record_outcomes() {
            Ok(outcomes) => self.judge_outcomes(&outcomes),
            Err(message) => self.fail(Retry::Never, "MissingComponent", &message),
        }
        if self.status.phase != Phase::Running {
            self.confirm_live();
        } else if self.seen.needs_polling {
            self.wake_at(after(self.now, POLL));
        }
    }

    /// How far each component has got, or which was deleted before it had succeeded.
    fn record_outcomes(&mut self) -> Result<Vec<Outcome>, String> {
        let seen = self.seen;
        let mut outcomes = Vec::new();
        let statuses = self.status.component_status.iter_mut();
        for (position, (status, object)) in statuses.zip(&seen.components).enumerate() {
            let component = seen.wrapper.spec.components.get(position);
            let may_expire = component.is_some_and(|it| time_to_live(&it.template).is_some());
            let outcome = match object.presence.owned() {
                Some(object) if !object.is_deleting() => Outcome::of(object),
                // Otherwise its pods may have exited with 0 because it was deleted.
                Some(object) if may_expire && Outcome::of(object) == Outcome::Succeeded => {
                    Outcome::Succeeded
                }
                _ if has_succeeded(status) => Outcome::Succeeded,
                _ => return Err(format!("{} {} has been deleted", status.kind, status.name)),
            };
            if outcome != Outcome::Succeeded || !has_succeeded(status) {
                status.conditions.retain(|it| it.type_ != SUCCEEDED);
            }
            if outcome == Outcome::Succeeded {
                let succeeded = Condition::new(SUCCEEDED, true, "ComponentSucceeded", "");
                status.conditions.set(succeeded, self.now);
            }
            outcomes.push(outcome);
        }
        Ok(outcomes)
    }

    fn judge_outcomes(&mut self, outcomes: &[Outcome]) {
        let census = Census::of(self.seen, outcomes);
        let mut components = self.status.component_status.iter().zip(outcomes);
        if let Some((status, _)) = components.find(|(_, outcome)| **outcome == Outcome::Failed) {
            let message = format!("{} {} has failed", status.kind, status.name);
            self.fail(self.retry_after(&census), "FailedComponent", &message);
        } else if census.has_succeeded() {
            self.set(QuotaReserved, false, "Succeeded", "The pods have succeeded");
            let message = "The objects are kept for a while";
            self.set(ResourcesDeployed, true, "Succeeded", message);
            self.clear(Unhealthy, "Succeeded");
            self.status.phase = Phase::Succeeded;
        } else if let Some(first) = census.failed.first() {
            let message = format!("Pod {} has failed", first.name());
            self.set(Unhealthy, true, "FoundFailedPods", &message);
            let grace_period = self.settings.tolerance.failure_grace_period;
            if self.has_passed(grace_period, self.since(Unhealthy)) {
                self.fail(self.retry_after(&census), "FoundFailedPods", &message);
            }
        } else if let Some(node) = census.unhealthy_node {
            let message = format!("Node {node} is unhealthy, and its pods have to leave");
            self.fail(Retry::Free, "AutopilotNoExecute", &message);
        } else {
            self.clear(Unhealthy, "FoundNoFailedPods");
            self.judge_readiness(&census);
        }
    }

    fn retry_after(&self, census: &Census<'_>) -> Retry {
        let mut codes = census.failed.iter().flat_map(|pod| pod.exit_codes());
        if codes.any(|code| self.settings.is_terminal(code)) {
            Retry::Never
        } else {
            Retry::Counted
        }
    }

    fn judge_readiness(&mut self, census: &Census<'_>) {
        let Census {
            expected,
            pending,
            running,
            succeeded,
            ..
        } = *census;
        if running + succeeded >= expected {
            return self.set(PodsReady, true, "SufficientPodsReady", &census.summary());
        }
        if self.status.is(PodsReady) {
            let message = format!("{pending} pods pending; {}", census.summary());
            self.set(PodsReady, false, "InsufficientPodsReady", &message);
        }
        let tolerance = &self.settings.tolerance;
        let allowance = if pending + running + succeeded >= expected {
            tolerance.warmup_grace_period
        } else {
            tolerance.admission_grace_period
        };
        if self.has_passed(allowance, self.waiting_since()) {
            let message = format!(
                "Of {expected} expected pods, {pending} are pending, {running} running and {succeeded} succeeded"
            );
            self.fail(Retry::Counted, "InsufficientPodsReady", &message);
        }
    }

    /// Since when pods have been awaited: the operator's own delay in creating the objects is not
    /// held against them, and the replacement of a pod lost late in a run gets as long as the first.
    fn waiting_since(&self) -> Timestamp {
        let components = self.status.component_status.iter();
        components
            .filter_map(|status| status.conditions.get(ResourcesDeployed.as_str())?.since())
            .fold(
                self.since(ResourcesDeployed).max(self.since(PodsReady)),
                Ord::max,
            )
    }
}

/// Whether the object of this attempt was seen to succeed. Go's controller would leave the condition
/// of an earlier attempt in place.
fn has_succeeded(status: &ComponentStatus) -> bool {
    let since = |type_| status.conditions.holding(type_).and_then(Condition::since);
    since(SUCCEEDED).is_some_and(|time| since(ResourcesDeployed.as_str()) <= Some(time))
}
