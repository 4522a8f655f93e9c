//! Counting a running wrapper's pods.

use workload_core::kinds::PodPhase;
use workload_core::reconcile::Observed;

use super::snapshot::Snapshot;
use super::views::Pod;
use crate::components::Outcome;
use crate::v1beta2::ComponentStatus;

/// The pods of the components that have yet to succeed. One that has is judged by that alone, even
/// if some of its pods failed or are missing.
#[derive(Default)]
pub(super) struct Census<'a> {
    pub(super) expected: i64,
    pub(super) pending: i64,
    pub(super) running: i64,
    pub(super) succeeded: i64,
    pub(super) failed: Vec<&'a Observed<Pod>>,
    /// A node that one of them has to leave.
    pub(super) unhealthy_node: Option<&'a str>,
    /// The pods that have succeeded for the other components.
    succeeded_earlier: i64,
    /// Whether any pod still uses quota, or a component is between two waves of pods.
    is_active: bool,
}

impl<'a> Census<'a> {
    /// `outcomes` has one entry for each component.
    pub(super) fn of(seen: &'a Snapshot, outcomes: &[Outcome]) -> Self {
        let components = seen.wrapper.status.component_status.iter().zip(outcomes);
        let awaited = components.filter(|(_, outcome)| **outcome != Outcome::Succeeded);
        let mut census = Self {
            expected: awaited.map(|(status, _)| expected_pods(status)).sum(),
            is_active: outcomes.contains(&Outcome::Unfinished),
            ..Self::default()
        };
        for (position, pod) in seen.own_pods() {
            let phase = pod.status.phase;
            census.is_active |= !phase.has_ended();
            if outcomes.get(position) == Some(&Outcome::Succeeded) {
                census.succeeded_earlier += i64::from(phase == PodPhase::Succeeded);
                continue;
            }
            match phase {
                PodPhase::Unreported | PodPhase::Pending => census.pending += 1,
                PodPhase::Failed => census.failed.push(pod),
                // A pod that is told to stop may exit with 0.
                _ if pod.is_deleting() => {}
                PodPhase::Succeeded if pod.status.is_disrupted => census.failed.push(pod),
                PodPhase::Succeeded => census.succeeded += 1,
                PodPhase::Running => census.running += 1,
                PodPhase::Unknown => {}
            }
            if seen.evicted_pods.iter().any(|uid| uid == pod.uid()) {
                census.unhealthy_node = pod.node_name.as_deref();
            }
        }
        census
    }

    pub(super) fn has_succeeded(&self) -> bool {
        !self.is_active && self.failed.is_empty() && self.succeeded >= self.expected
    }

    /// The counts, in the form that Go's controller gives them.
    pub(super) fn summary(&self) -> String {
        let (running, succeeded) = (self.running, self.succeeded + self.succeeded_earlier);
        format!("{running} pods running; {succeeded} pods succeeded")
    }
}

/// A helper pod, such as a RayJob's submitter, comes only once the others are ready.
fn expected_pods(status: &ComponentStatus) -> i64 {
    let awaited = status.pod_sets.iter().filter(|set| !set.is_helper());
    awaited.map(|set| i64::from(set.count())).sum()
}
