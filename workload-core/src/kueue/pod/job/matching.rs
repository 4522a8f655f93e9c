//! Matching a group with the Workload that has its name.

use k8s_openapi::api::core::v1::Pod;

use super::PodJob;
use super::members::as_count;
use super::places::Places;
use super::roster::{self, Roster, by_role};
use super::writer;
use crate::kueue::composable::{Matching, SeenWorkload};
use crate::kueue::keys::RESOURCE_IN_USE;
use crate::kueue::metadata::max_execution_time;
use crate::kueue::pod::keys;
use crate::kueue::pod::view::SeenPod;
use crate::kueue::podset::equivalence;
use crate::kueue::{JobError, PodSet, Workload};
use crate::object::{Gvk, MetaExt};

/// Whether a group made or adopted this Workload, which may since have lost all of its owners.
pub(in crate::kueue::pod) fn has_members(workload: &Workload) -> bool {
    let (metadata, conditions) = (&workload.metadata, &workload.status.conditions);
    let was_made = metadata.annotation(keys::IS_GROUP_WORKLOAD) == Some(keys::TRUE)
        && metadata.has_finalizer(RESOURCE_IN_USE)
        && metadata.owners().is_empty();
    metadata.controller().is_none()
        && (was_made
            || (metadata.owners().iter()).any(|owner| Gvk::of::<Pod>().is_kind_of(owner))
            || conditions.is_true(keys::WAITING_FOR_REPLACEMENT_PODS))
}

impl PodJob {
    /// Whether a prebuilt Workload has the group's roles, in order, with room for their members.
    pub(super) fn fits(&self, workload: &Workload) -> bool {
        let mut sets = workload.spec.pod_sets.iter();
        let roles = by_role(self.members.iter().filter(|pod| pod.counted));
        roles.into_iter().all(|(role, pods)| {
            let needed = if self.is_fast() {
                self.total().ok()
            } else {
                Some(pods.len())
            };
            let set = sets.find(|set| set.name == role);
            set.zip(needed).is_some_and(|(set, needed)| {
                as_count(needed) <= set.count || workload.is_finished()
            })
        })
    }

    pub(super) fn match_group(&mut self, workload: &SeenWorkload) -> Matching {
        if workload.metadata.annotation(keys::IS_GROUP_WORKLOAD) != Some(keys::TRUE) {
            self.is_name_taken = true;
            return Matching::default();
        }
        let roster = Roster::new(&self.members, workload);
        let newcomers = roster::not_owning(workload, &roster.kept);
        let is_closed = workload.is_finished() || workload.is_deleting();
        // A closed Workload that none of these pods owns is left over from a group with this name.
        let is_surplus = (roster.kept.is_empty() && !self.members.is_empty())
            || (is_closed && newcomers.len() == roster.kept.len())
            || workload.spec.maximum_execution_time_seconds != max_execution_time(&self.metadata)
            || (!is_closed && !workload.is_reserved() && self.has_outgrown(workload, &roster));
        if is_surplus {
            return Matching {
                surplus: vec![workload.clone()],
                ..Matching::default()
            };
        }
        let owners = writer::add_owners(workload, if is_closed { &[] } else { &newcomers });
        let upkeep = owners
            .and(self.writer.remove_excess(&roster.excess))
            .and(self.writer.release(&roster.replaced));
        let left_out = roster.unmatched.first().filter(|_| !is_closed).map(|pod| {
            let problem = format!(
                "Workload {:?} has no free place for role {:?} that is charged what this pod requests, so it stays gated",
                workload.name(),
                pod.role()
            );
            (pod.pinned().clone(), JobError::Invalid(problem))
        });
        // With fast admission the other members may come only once the first one runs.
        self.lacks_members = if self.is_fast() {
            roster.has_empty_pod_set
        } else {
            roster.has_vacancies
        };
        self.members = roster.kept.into();
        self.unmatched = roster.unmatched;
        let running = roster.excess.into_iter().filter(|pod| !pod.is_suspended());
        self.terminating.extend(running);
        Matching {
            matched: Some(workload.clone()),
            upkeep,
            left_out,
            ..Matching::default()
        }
    }

    /// Whether the group is complete, but not in the sizes or with the placement that its waiting
    /// Workload asks for.
    fn has_outgrown(&self, workload: &Workload, roster: &Roster) -> bool {
        let runnable = self
            .members
            .iter()
            .filter(|pod| pod.counted && !pod.is_deleting());
        if !self.is_fast() {
            if self.total() != Ok(runnable.count()) {
                return false;
            }
            if roster.has_vacancies && !roster.unmatched.is_empty() {
                return true;
            }
        }
        let places = Places::of(workload);
        workload.spec.pod_sets.iter().any(|set: &PodSet| {
            let waits_here =
                |pod: &&SeenPod| pod.gated && pod.counted && places.find(pod) == Some(&set.name);
            let is_alike = |pod: &SeenPod| {
                let own = pod.pod_set(&set.name, set.count);
                own.is_ok_and(|own| equivalence::is_placed_alike(&own, set, workload))
            };
            let mut waiting = roster.kept.iter().filter(waits_here).peekable();
            waiting.peek().is_some() && !waiting.any(is_alike)
        })
    }
}
