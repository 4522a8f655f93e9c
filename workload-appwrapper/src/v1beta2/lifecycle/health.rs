//! Judging a running wrapper by its objects and pods.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::{Gvk, MetaExt};
use workload_core::reconcile::Observed;

use super::Unconfirmed;
use super::progress::{Progress, Retry};
use super::views::Pod;
use crate::cluster::{PodPhase, after};
use crate::v1beta2::ConditionType::{PodsReady, QuotaReserved, ResourcesDeployed, Unhealthy};
use crate::v1beta2::Phase;

const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
const PYTORCH_JOB: Gvk = Gvk::from_static("kubeflow.org/v1", "PyTorchJob");
/// How often objects of a kind that is not watched are looked at.
const POLL: Duration = Duration::from_mins(1);

/// The pods that still matter: a Job that is complete has no more to show, even if some failed.
#[derive(Default)]
struct Census<'a> {
    expected: i64,
    pending: i64,
    running: i64,
    succeeded: i64,
    failed: Vec<&'a Pod>,
    /// Whether a Job is incomplete, as between two waves of pods.
    job_unfinished: bool,
}

impl Census<'_> {
    fn has_succeeded(&self) -> bool {
        let active = self.pending + self.running > 0 || self.job_unfinished;
        !active && self.failed.is_empty() && self.succeeded >= self.expected
    }
}

impl<'a> Progress<'a> {
    pub(super) fn judge_health(&mut self) -> Result<(), Unconfirmed> {
        let census = self.census();
        if let Some((retry, reason, message)) = self.component_fault(&census) {
            self.fail(retry, reason, &message);
        } else if census.has_succeeded() {
            self.set(QuotaReserved, false, "Succeeded", "The pods have succeeded");
            self.set(
                ResourcesDeployed,
                true,
                "Succeeded",
                "The objects are kept for a while",
            );
            self.clear(Unhealthy, "Succeeded");
            self.status.phase = Phase::Succeeded;
        } else if let Some(first) = census.failed.first() {
            let message = format!(
                "Pod {} has failed",
                first.metadata.name.as_deref().unwrap_or_default()
            );
            self.set(Unhealthy, true, "FoundFailedPods", &message);
            if self.has_passed(
                self.settings.tolerance.failure_grace_period,
                self.since(Unhealthy),
            ) {
                self.fail(self.retry_after(&census), "FoundFailedPods", &message);
            }
        } else if let Some(node) = &self.seen.unhealthy_node {
            let message = format!("Node {node} is unhealthy, and its pods have to leave");
            self.fail(Retry::Free, "AutopilotNoExecute", &message);
        } else {
            self.clear(Unhealthy, "FoundNoFailedPods");
            self.judge_readiness(&census);
        }

        if self.status.phase != Phase::Running {
            return self.seen.confirmed();
        }
        let mut objects = self
            .seen
            .components
            .iter()
            .filter_map(|presence| presence.owned());
        if objects.any(|object| {
            !self
                .reconciler
                .components
                .covers(&object.pinned().object.gvk)
        }) {
            self.wake_at(after(self.now, POLL));
        }
        Ok(())
    }

    fn census(&self) -> Census<'a> {
        let seen = self.seen;
        let mut census = Census::default();
        let mut complete_jobs = Vec::new();
        for (status, presence) in self.status.component_status.iter().zip(&seen.components) {
            match presence
                .owned()
                .filter(|object| object.pinned().object.gvk == JOB)
            {
                Some(job) if job.true_conditions.iter().any(|type_| type_ == "Complete") => {
                    complete_jobs.push(job.uid());
                }
                job => {
                    census.job_unfinished |= job.is_some();
                    census.expected += status
                        .pod_sets
                        .iter()
                        .map(|set| i64::from(set.count()))
                        .sum::<i64>();
                }
            }
        }
        for pod in &seen.pods {
            match pod.status.phase {
                _ if complete_jobs
                    .iter()
                    .any(|job| pod.metadata.is_controlled_by(job)) => {}
                PodPhase::Pending => census.pending += 1,
                PodPhase::Running => census.running += i64::from(pod.is_running()),
                PodPhase::Succeeded => census.succeeded += 1,
                PodPhase::Failed => census.failed.push(pod),
                PodPhase::Unknown => {}
            }
        }
        census
    }

    fn component_fault(&self, census: &Census<'_>) -> Option<(Retry, &'static str, String)> {
        let mut components = self
            .status
            .component_status
            .iter()
            .zip(&self.seen.components);
        let missing = components
            .clone()
            .find(|(_, presence)| presence.owned().is_none_or(Observed::is_deleting));
        if let Some((status, _)) = missing {
            let message = format!("{} {} has been deleted", status.kind, status.name);
            return Some((Retry::Never, "MissingComponent", message));
        }
        let (status, _) = components.find(|(_, presence)| {
            presence.owned().is_some_and(|object| {
                [JOB, PYTORCH_JOB].contains(&object.pinned().object.gvk)
                    && object.true_conditions.iter().any(|type_| type_ == "Failed")
            })
        })?;
        let message = format!("{} {} has failed", status.kind, status.name);
        Some((self.retry_after(census), "FailedComponent", message))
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
            return self.set(PodsReady, true, "SufficientPodsReady", "");
        }
        self.clear(PodsReady, "InsufficientPodsReady");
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
