//! Making the Workload of a group.

use std::collections::BTreeMap;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::PodJob;
use super::members::{as_count, total_count};
use super::places::sized_name;
use super::roster::{by_role, split_off_excess};
use crate::kueue::composable::JobContext;
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::metadata::queue_name;
use crate::kueue::pod::keys;
use crate::kueue::pod::view::SeenPod;
use crate::kueue::{JobError, PodSet, Workload};
use crate::object::MetaExt;
use crate::reconcile::Plan;

/// A group that gained a member this recently is still being created, which is no fault to report.
const ASSEMBLY_PAUSE: SignedDuration = SignedDuration::from_secs(5);

impl PodJob {
    /// One pod set for each role, and one more for each other size that members of a role have.
    pub(super) fn group_pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let mut counted = self.members.iter().filter(|pod| pod.counted);
        if self.is_fast() {
            let total = as_count(self.total()?);
            let first = counted
                .clone()
                .find(|pod| pod.gated)
                .or_else(|| counted.next());
            return first
                .map(|pod| pod.pod_set(pod.role(), total))
                .into_iter()
                .collect();
        }
        let mut sets = BTreeMap::<String, Vec<&SeenPod>>::new();
        for (role, pods) in by_role(counted) {
            let usual = pods.iter().find_map(|pod| pod.requests_if_gated());
            for pod in pods {
                let other_size = pod.requests_if_gated().filter(|own| Some(*own) != usual);
                let name = other_size.map_or_else(|| role.to_owned(), |own| sized_name(role, own));
                sets.entry(name).or_default().push(pod);
            }
        }
        let pod_set = |(name, pods): (&String, &Vec<&SeenPod>)| {
            let template = pods.iter().find(|pod| pod.gated).or(pods.first())?;
            Some(template.pod_set(name, as_count(pods.len())))
        };
        sets.iter().filter_map(pod_set).collect()
    }

    /// Narrows the group down to the members that a new Workload is for, and lets the others go.
    pub(super) fn assemble(&mut self, now: Timestamp) -> Plan {
        let members = self.members.iter().cloned();
        let (mut members, lost): (Vec<_>, Vec<_>) =
            members.partition(|pod| pod.counted && !pod.is_deleting());
        let mut plan = self.writer.release(&lost);
        // Pods that disagree about the size of their group are no ground for deleting any.
        if let Ok(total) = self.total()
            && members.len() > total
            && self.check_agreement(&members).is_ok()
        {
            let excess = split_off_excess(&mut members, total);
            plan = plan.and(self.writer.remove_excess(&excess.unwanted));
        }
        self.members = members.into();
        let pause = self.assembling_until().filter(|end| now < *end);
        pause.into_iter().fold(plan, Plan::waking_at)
    }

    /// Until when missing members are waited for in silence; `None` if none is missing.
    pub(super) fn assembling_until(&self) -> Option<Timestamp> {
        let is_short = !self.is_fast() && self.members.len() < self.total().ok()?;
        let members = self.members.iter().filter(|_| is_short);
        let newest = members.filter_map(|pod| pod.created_at).max()?;
        newest.checked_add(ASSEMBLY_PAUSE).ok()
    }

    pub(super) fn group_workload(
        &self,
        name: &str,
        context: &JobContext<'_>,
    ) -> Result<Workload, JobError> {
        if self.is_name_taken {
            return Err(JobError::WorkloadNameConflict {
                name: name.to_owned(),
            });
        }
        let total = self.total()?;
        if let Some(rank) = self.metadata.label(keys::GROUP_POD_INDEX)
            && !rank.parse::<usize>().is_ok_and(|rank| rank < total)
        {
            return Err(JobError::Invalid(format!(
                "label {} is {rank:?}; it must be a whole number below {total}",
                keys::GROUP_POD_INDEX
            )));
        }
        if self.members.len() < total && !self.is_fast() {
            return Err(JobError::Invalid(format!(
                "pod group {name:?} has fewer runnable pods than its total count of {total}"
            )));
        }
        self.check_agreement(&self.members)?;

        let mut workload = context.new_workload(
            self.first.namespace(),
            name.to_owned(),
            &self.metadata,
            self.group_pod_sets()?,
        );
        let metadata = &mut workload.metadata;
        metadata.labels = Some(self.united_labels(context.label_keys_to_copy())?)
            .filter(|labels| !labels.is_empty());
        let annotations = metadata.annotations.get_or_insert_default();
        annotations.insert(keys::IS_GROUP_WORKLOAD.to_owned(), keys::TRUE.to_owned());
        let owners = self
            .members
            .iter()
            .map(|pod| pod.pinned().owner_reference());
        metadata.owner_references = Some(owners.collect());
        Ok(workload)
    }

    fn check_agreement(&self, members: &[SeenPod]) -> Result<(), JobError> {
        let (queue, total) = (queue_name(&self.metadata), self.total()?);
        for pod in members {
            let theirs = pod.metadata()?;
            let disputed = if queue_name(&theirs) != queue {
                QUEUE_NAME
            } else if total_count(&theirs) != Ok(total) {
                keys::GROUP_TOTAL_COUNT
            } else {
                continue;
            };
            return Err(JobError::Invalid(format!(
                "pods {} and {} differ in {disputed}; all members of a group must agree on it",
                self.first.name(),
                pod.name()
            )));
        }
        Ok(())
    }

    fn united_labels(&self, wanted: &[String]) -> Result<BTreeMap<String, String>, JobError> {
        let mut united = BTreeMap::new();
        for pod in self.members.iter().filter(|_| !wanted.is_empty()) {
            let labels = pod.metadata()?.labels.into_iter().flatten();
            for (key, value) in labels.filter(|(key, _)| wanted.contains(key)) {
                let agreed = united.entry(key.clone()).or_insert_with(|| value.clone());
                if *agreed != value {
                    return Err(JobError::Invalid(format!(
                        "pod {} has {key}={value}, but another member of its group has {key}={agreed}",
                        pod.name()
                    )));
                }
            }
        }
        Ok(united)
    }
}
