//! Whether a running wrapper has succeeded, or has too few pods.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Observed, Plan, ReadError, Reader, Selector};

use super::objects::Objects;
use super::{NAME, Severity, fail, startup_deadline};
use crate::cluster::{PODS, PodPhase, after};
use crate::v1beta1::keys::NAME_LABEL;
use crate::v1beta1::pods::{self, Pod};
use crate::v1beta1::wrapper::{Move, Wrapper};
use crate::v1beta1::{State, Step};

/// How often to look for the completion of an object whose kind is not watched.
const POLL: Duration = Duration::from_secs(5);

#[derive(Debug)]
pub(super) struct Health {
    counts: Counts,
    /// Whether the counts come from the API server. No verdict is given on a cache's word: it may
    /// lack a pod, or still hold those of the last attempt.
    confirmed: bool,
    completion: Completion,
}

#[derive(Clone, Copy, Debug, Default)]
struct Counts {
    running: usize,
    succeeded: usize,
    other: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Completion {
    Reached,
    Awaited,
    /// Awaited of an object whose changes trigger no pass.
    Polled,
}

impl Health {
    pub(super) async fn observe(
        wrapper: &Observed<Wrapper>,
        objects: &Objects,
        cluster: &Reader<'_>,
    ) -> Result<Self, ReadError> {
        let counts = Counts::of(
            pods::of_wrapper(cluster, wrapper)?
                .iter()
                .map(AsRef::as_ref),
        );
        let completion = completion(wrapper, counts, objects, cluster).await?;
        if completion != Completion::Reached && counts.shortfall(wrapper, cluster.now()).is_none() {
            return Ok(Self {
                counts,
                confirmed: false,
                completion,
            });
        }
        let labelled = Selector::all().equals(NAME_LABEL, wrapper.name());
        let counts = Counts::of(
            cluster
                .list_live(PODS.gvk(), wrapper.namespace(), &labelled)
                .await?
                .iter(),
        );
        let completion = self::completion(wrapper, counts, objects, cluster).await?;
        Ok(Self {
            counts,
            confirmed: true,
            completion,
        })
    }

    pub(super) fn decide(&self, wrapper: &Observed<Wrapper>, now: Timestamp) -> Plan {
        if self.completion == Completion::Reached {
            return Plan::new().then(Move::by(NAME, wrapper, now).to(State::Succeeded, Step::Idle));
        }
        let mut plan = match self.counts.shortfall(wrapper, now) {
            Some(reason) if self.confirmed => {
                return fail(wrapper, Severity::Passing, &reason, now);
            }
            Some(_) => Plan::new().waking_at(now),
            None => Plan::new(),
        };
        let deadline = startup_deadline(wrapper);
        if now < deadline && wrapper.scheduling.needed_pods().is_some() {
            plan = plan.waking_at(deadline);
        }
        if self.completion == Completion::Polled {
            plan = plan.waking_at(after(now, POLL));
        }
        plan
    }
}

impl Counts {
    fn of<'a>(pods: impl Iterator<Item = &'a Observed<Pod>>) -> Self {
        let mut counts = Self::default();
        for pod in pods {
            let is_labelled = pods::has_both_labels(pod);
            // Older versions of MCAD set only the name label.
            let may_be_ours = is_labelled || pods::namespace_label(pod).is_none();
            match pod.phase {
                PodPhase::Succeeded => counts.succeeded += usize::from(may_be_ours),
                PodPhase::Running if !pod.is_deleting() => {
                    counts.running += usize::from(may_be_ours);
                }
                _ => counts.other += usize::from(is_labelled),
            }
        }
        counts
    }

    fn shortfall(self, wrapper: &Wrapper, now: Timestamp) -> Option<String> {
        let (needed, found) = (
            wrapper.scheduling.needed_pods()?,
            self.running + self.succeeded,
        );
        (found < needed && startup_deadline(wrapper) <= now)
            .then(|| format!("expected pods {needed} but found pods {found}"))
    }
}

async fn completion(
    wrapper: &Observed<Wrapper>,
    counts: Counts,
    objects: &Objects,
    cluster: &Reader<'_>,
) -> Result<Completion, ReadError> {
    if counts.succeeded == 0 || counts.running + counts.other > 0 {
        return Ok(Completion::Awaited);
    }
    let mut by_condition = false;
    for (position, item) in wrapper.items.iter().enumerate() {
        let keywords = item.completion_status.to_lowercase();
        let keywords: Vec<_> = keywords
            .split(',')
            .filter(|keyword| !keyword.is_empty())
            .collect();
        if keywords.is_empty() {
            continue;
        }
        by_condition = true;
        let presence = objects.presence(wrapper, position, item, cluster).await?;
        let Some(object) = presence.owned() else {
            return Ok(Completion::Awaited);
        };
        let mut types = object
            .true_conditions
            .iter()
            .map(|type_| type_.to_lowercase());
        if !types.any(|type_| keywords.iter().any(|keyword| type_.contains(keyword))) {
            let is_watched = objects.components.covers(&object.pinned().object.gvk);
            return Ok(if is_watched {
                Completion::Awaited
            } else {
                Completion::Polled
            });
        }
    }
    let by_count = wrapper
        .scheduling
        .needed_pods()
        .is_some_and(|needed| counts.succeeded >= needed);
    Ok(if by_condition || by_count {
        Completion::Reached
    } else {
        Completion::Awaited
    })
}
