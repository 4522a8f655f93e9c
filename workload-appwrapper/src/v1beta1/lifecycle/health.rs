//! Whether a running wrapper has succeeded, or has too few pods.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::kinds::PodPhase;
use workload_core::reconcile::{Observed, Plan};

use super::failure::{Severity, fail, startup_deadline};
use super::objects::{ItemObject, ItemObjects};
use crate::cluster::after;
use crate::components::Outcome;
use crate::lineage;
use crate::v1beta1::pods::{self, Pods};
use crate::v1beta1::wrapper::{StatusChange, Wrapper};
use crate::v1beta1::{State, Step};

/// How often to look for the completion of an object that is not watched.
const POLL: Duration = Duration::from_secs(5);

/// The wrapper's own pods.
#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    running: usize,
    succeeded: usize,
    /// Those that have been deleted and have yet to end.
    terminating: usize,
    /// Those that are pending, or whose node does not answer.
    waiting: usize,
    failed: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Completion {
    Reached,
    /// The work is done, but some pods have yet to end.
    Near,
    Awaited,
}

/// A verdict is confirmed live: a cache may lack a pod, or still hold those of the last attempt.
pub(super) fn judge(
    wrapper: &Observed<Wrapper>,
    items: &ItemObjects,
    pods: &Pods,
    now: Timestamp,
) -> Plan {
    let counts = Counts::of(items, pods);
    let completion = completion(wrapper, items, counts);
    if completion == Completion::Reached {
        let completed = StatusChange::by_runner(wrapper, now).to(State::Succeeded, Step::Idle);
        return Plan::new().then(completed).confirming_live();
    }
    let mut plan = Plan::new();
    if let Some(needed) = wrapper.scheduling.needed_pods() {
        let (deadline, found) = (startup_deadline(wrapper), counts.running + counts.succeeded);
        if now < deadline {
            plan = plan.waking_at(deadline);
        } else if found < needed && completion == Completion::Awaited {
            let reason = format!("expected pods {needed} but found pods {found}");
            return fail(wrapper, Severity::Transient, &reason, now).confirming_live();
        }
    }
    let is_polled = |item: &ItemObject| !item.is_watched && item.object.presence.owned().is_some();
    if counts.succeeded > 0 && counts.live() == 0 && items.found.iter().any(is_polled) {
        plan = plan.waking_at(after(now, POLL));
    }
    plan
}

impl Counts {
    fn of(items: &ItemObjects, pods: &Pods) -> Self {
        let members = pods
            .iter()
            .filter_map(|pod| Some((pod, pod.member.as_ref()?)));
        let makers = lineage::trace(&items.wrapped(), &pods::labelled(pods));
        let mut counts = Self::default();
        for ((pod, member), _) in members.zip(makers).filter(|(_, maker)| maker.is_some()) {
            match pod.phase {
                // A pod that is told to stop may exit with 0.
                PodPhase::Succeeded | PodPhase::Failed if pod.is_deleting() => {}
                _ if pod.is_deleting() => counts.terminating += 1,
                PodPhase::Succeeded if !member.is_disrupted => counts.succeeded += 1,
                PodPhase::Succeeded | PodPhase::Failed => counts.failed += 1,
                PodPhase::Running => counts.running += 1,
                PodPhase::Unreported | PodPhase::Pending | PodPhase::Unknown => counts.waiting += 1,
            }
        }
        counts
    }

    fn live(self) -> usize {
        self.running + self.terminating + self.waiting
    }
}

/// The user's keywords decide if there are any. Otherwise the objects' controllers do, where they
/// report an outcome, and else the number of pods that have succeeded.
fn completion(wrapper: &Wrapper, items: &ItemObjects, counts: Counts) -> Completion {
    let is_done = if let Some(is_matched) = match_keywords(wrapper, items) {
        is_matched && counts.succeeded > 0 && counts.running + counts.waiting + counts.failed == 0
    } else if let Some(needed) = wrapper.scheduling.needed_pods() {
        let makers = items.found.iter().filter(|item| item.object.makes_pods);
        let outcomes: Vec<_> = makers.map(outcome).collect();
        let all_in = |allowed: &[Outcome]| outcomes.iter().all(|it| allowed.contains(it));
        let by_count = counts.succeeded >= needed && counts.live() + counts.failed == 0;
        (!outcomes.is_empty() && all_in(&[Outcome::Succeeded]))
            || (by_count && all_in(&[Outcome::Succeeded, Outcome::Unreported]))
    } else {
        false
    };
    match (is_done, counts.live()) {
        (true, 0) => Completion::Reached,
        (true, _) => Completion::Near,
        (false, _) => Completion::Awaited,
    }
}

fn outcome(item: &ItemObject) -> Outcome {
    let object = item.object.presence.owned().filter(|it| !it.is_deleting());
    object.map_or(Outcome::Unreported, Outcome::of)
}

/// Whether each item with a `completionstatus` has such a condition; `None` if no item has one.
fn match_keywords(wrapper: &Wrapper, items: &ItemObjects) -> Option<bool> {
    let matches = wrapper
        .items
        .iter()
        .enumerate()
        .filter_map(|(position, item)| {
            let keywords = item.completion_status.to_lowercase();
            let keywords: Vec<_> = keywords.split(',').filter(|it| !it.is_empty()).collect();
            let found = items.found.iter().find(|item| item.position == position);
            let object = found.and_then(|item| item.object.presence.owned());
            let mut types = object
                .into_iter()
                .flat_map(|it| it.true_conditions())
                .map(|type_| type_.to_lowercase());
            (!keywords.is_empty())
                .then(|| types.any(|type_| keywords.iter().any(|it| type_.contains(it))))
        });
    matches.reduce(|all, one| all && one)
}
