//! What has been observed of one group, and the decision that follows from it.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::group::{Group, POD_INDEX, WORKLOAD_INDEX};
use super::pod_sets::{self, LEADER, WORKER};
use super::views::{Member, PodView, QueuedSet, SetView};
use crate::kueue::composable::JobContext;
use crate::kueue::composable::catalog::Catalog;
use crate::kueue::composable::writes::{self, Requeue};
use crate::kueue::keys::{self, condition};
use crate::kueue::metadata::queue_name;
use crate::kueue::pod::keys as pod_keys;
use crate::kueue::{Options, PodSet, PriorityClassRef, Workload, WorkloadSpec};
use crate::object::MetaExt;
use crate::reconcile::{Effect, Event, Observed, Pinned, Plan, ReconcileError, Write};

const COMPOSE_FAILED: &str = "ErrWorkloadCompose";
const WRITES_IN_FLIGHT: usize = 8;

/// What a [`ServingGroupReconciler`](super::ServingGroupReconciler) has observed about one group.
#[derive(Debug)]
pub struct ServingGroupSnapshot {
    pub(super) group: Group,
    pub(super) set: Option<Arc<Observed<SetView>>>,
    /// These and the Workloads include those of earlier sets with its name.
    pub(super) pods: Vec<Arc<Observed<PodView>>>,
    pub(super) workloads: Vec<Observed<Workload>>,
    pub(super) catalog: Catalog,
}

impl ServingGroupSnapshot {
    pub(super) fn decide(&self, options: &Options, now: Timestamp) -> Result<Plan, ReconcileError> {
        let unused = (self.workloads.iter()).filter(|it| self.marked_for(it).next().is_none());
        let released: Plan = unused.filter_map(|it| release(it, now)).collect();
        if !released.is_empty() {
            return Ok(released.confirming_live());
        }
        let present = self.set.as_ref().filter(|set| !set.is_deleting());
        let Some((owner, set)) = present.and_then(|set| Some((set.pinned(), set.0.as_deref()?)))
        else {
            return Ok(Plan::new());
        };
        let name = self.group.workload_name(owner);
        // However many replicas are asked for, only those that have a leader cost anything.
        let is_due = set.spec.replicas() > 0 && (self.group.index.is_none() || self.has_leader());
        match self.workloads.iter().find(|it| it.name() == name) {
            Some(workload) if !workload.is_deleting() => self.follow(owner, set, workload, now),
            None if is_due => self.create(owner, set, options, now),
            _ => Ok(Plan::new()),
        }
    }

    fn members(&self) -> impl Iterator<Item = (&Observed<PodView>, &Member)> {
        (self.pods.iter()).filter_map(|pod| Some((&**pod, pod.0.as_deref()?)))
    }

    fn marked_for(&self, workload: &Observed<Workload>) -> impl Iterator<Item = &Member> {
        let members = self.members().map(|(_, member)| member);
        members.filter(|member| member.workload.as_deref() == Some(workload.name()))
    }

    fn has_leader(&self) -> bool {
        (self.members()).any(|(pod, member)| member.is_leader && !pod.is_deleting())
    }

    /// A rollout's surge makes replicas beyond those of the spec.
    fn is_wanted(&self, set: &QueuedSet) -> bool {
        match self.group.index {
            Some(index) => index < set.spec.replicas() || self.has_leader(),
            None => set.spec.replicas() > 0,
        }
    }

    fn pod_sets(&self, owner: &Pinned, set: &QueuedSet) -> Result<Vec<PodSet>, ReconcileError> {
        pod_sets::of_group(self.group.kind(), &set.spec)
            .map_err(|error| ReconcileError::permanent(error).reported_on(owner, COMPOSE_FAILED))
    }

    fn prioritize(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        workload: &mut Workload,
    ) -> Result<(), ReconcileError> {
        (self.catalog.prioritize(workload, priority_class(set), None)).map_err(|missing| {
            ReconcileError::transient(missing).reported_on(owner, COMPOSE_FAILED)
        })
    }

    fn create(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        options: &Options,
        now: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        let (catalog, name) = (&self.catalog, self.group.workload_name(owner));
        let context = JobContext {
            options,
            catalog,
            now,
        };
        let mut workload =
            context.controlled_workload(owner, &set.metadata, self.pod_sets(owner, set)?);
        workload.metadata.name = Some(name.clone());
        // A controller would keep the pods from adopting it.
        workload.metadata.owner_references = Some(vec![owner.owner_reference()]);
        let annotations = [
            (pod_keys::IS_GROUP_WORKLOAD, pod_keys::TRUE.to_owned()),
            (
                keys::JOB_OWNER_GVK,
                self.group.kind().owner_gvk().to_owned(),
            ),
            (keys::JOB_OWNER_NAME, owner.object.name.clone()),
        ];
        let index = (self.group.index).map(|index| (WORKLOAD_INDEX, index.to_string()));
        let annotations = annotations.into_iter().chain(index);
        (workload.metadata.annotations.get_or_insert_default())
            .extend(annotations.map(|(key, value)| (key.to_owned(), value)));
        self.prioritize(owner, set, &mut workload)?;

        let event = Event::normal(owner, "CreatedWorkload", format!("Created Workload {name}"));
        Ok(Plan::new().then(Write::create(json!(workload))).then(event))
    }

    fn follow(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        workload: &Observed<Workload>,
        now: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        let is_wanted = self.is_wanted(set);
        if (!is_wanted || is_outdated(workload, &self.pod_sets(owner, set)?))
            && let Some(plan) = self.retire(owner, workload, now)
        {
            return Ok(plan);
        }
        if !is_wanted || workload.is_finished() {
            return Ok(Plan::new());
        }
        let spec = self.spec_while_waiting(owner, set, workload)?;
        let mut plan = Plan::from_iter(writes::resubmit(workload, spec.as_ref(), &set.metadata));
        let marks = self.marks(owner, set, workload);
        plan.extend(Effect::parallel(WRITES_IN_FLIGHT, marks));
        let (count, size) = (total_count(workload), set.spec.group_size());
        if plan.is_empty() && count != i64::from(size) {
            // The scale subresource passes no webhook of the set's.
            let problem = format!(
                "its Workload is for {count} pods, not {size}; scale it to 0 first, and wait until its pods are gone"
            );
            return Err(ReconcileError::permanent(problem).reported_on(owner, "ReplicasChanged"));
        }
        Ok(plan)
    }

    /// Deletes a Workload once its pods have ended. `None` while one runs that is not deleted.
    fn retire(
        &self,
        owner: &Pinned,
        workload: &Observed<Workload>,
        now: Timestamp,
    ) -> Option<Plan> {
        let running = self.marked_for(workload).filter(|member| !member.gated);
        let ends = running.map(|member| member.terminating_until.unwrap_or(Timestamp::MAX));
        if let Some(end) = ends.max().filter(|end| now < *end) {
            return (end < Timestamp::MAX).then(|| Plan::new().waking_at(end));
        }
        let message = format!("Deleted Workload {}", workload.name());
        let deletion = Plan::new().then(Write::delete(workload.pinned()));
        let event = Event::normal(owner, "DeletedWorkload", message);
        Some(deletion.then(event).confirming_live())
    }

    /// The spec with the set's queue and priority, which are fixed while it has quota.
    fn spec_while_waiting(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        workload: &Workload,
    ) -> Result<Option<WorkloadSpec>, ReconcileError> {
        if workload.is_reserved() {
            return Ok(None);
        }
        let mut updated = workload.clone();
        queue_name(&set.metadata).clone_into(&mut updated.spec.queue_name);
        let class = match workload.priority_class() {
            Some(PriorityClassRef::Workload(name)) => name,
            _ => String::new(),
        };
        if class != priority_class(set) {
            self.prioritize(owner, set, &mut updated)?;
        }
        Ok(Some(updated.spec))
    }

    /// The total is the Workload's, so that pods beyond it stay gated and do not end the group.
    fn marks(&self, owner: &Pinned, set: &QueuedSet, workload: &Observed<Workload>) -> Vec<Write> {
        let (total, queue) = (
            total_count(workload).to_string(),
            set.metadata.label(keys::QUEUE_NAME),
        );
        let needs_marks = |(pod, member): &(&Observed<PodView>, &Member)| {
            let is_due = member.workload.as_deref().is_none_or(|own| {
                own == workload.name()
                    && (member.total.as_ref() != Some(&total) || member.queue.as_deref() != queue)
            });
            // A LeaderWorkerSet's pods have StatefulSets as their controllers.
            let is_own =
                self.group.index.is_some() || member.controller_uid.as_ref() == Some(&owner.uid);
            is_due && is_own && member.gated && !pod.is_deleting()
        };
        let unmarked = self.members().filter(needs_marks);
        // The scheduler's notes on a gated pod change nothing that this rests on.
        unmarked
            .map(|(pod, member)| {
                Write::patch(&pod.pinned().any_version(), marks_of(member, set, workload))
            })
            .collect()
    }
}

fn priority_class(set: &QueuedSet) -> &str {
    set.metadata.label(keys::PRIORITY_CLASS).unwrap_or_default()
}

fn total_count(workload: &Workload) -> i64 {
    let sets = workload.spec.pod_sets.iter();
    sets.map(|set| i64::from(set.count)).sum()
}

fn marks_of(member: &Member, set: &QueuedSet, workload: &Observed<Workload>) -> Value {
    let role = match (workload.spec.pod_sets.len(), member.is_leader) {
        (1, _) => keys::MAIN_POD_SET,
        (_, true) => LEADER,
        (_, false) => WORKER,
    };
    let labels = json!({pod_keys::MANAGED: pod_keys::TRUE, keys::QUEUE_NAME: set.metadata.label(keys::QUEUE_NAME)});
    let mut marks = json!({"labels": labels, "annotations": {
        pod_keys::GROUP_NAME: workload.name(),
        keys::PREBUILT_WORKLOAD: workload.name(),
        pod_keys::GROUP_TOTAL_COUNT: total_count(workload).to_string(),
        pod_keys::GROUP_SERVING: pod_keys::TRUE,
        pod_keys::ROLE_HASH: role,
    }});
    if let Some(class) = set.metadata.label(keys::PRIORITY_CLASS) {
        json_patch::merge(
            &mut marks,
            &json!({"labels": {keys::PRIORITY_CLASS: class}}),
        );
    }
    if member.group.index.is_none() {
        let one_by_one = json!({"annotations": {
            pod_keys::GROUP_FAST_ADMISSION: pod_keys::TRUE,
            pod_keys::GROUP_POD_INDEX_LABEL: POD_INDEX,
        }});
        json_patch::merge(&mut marks, &one_by_one);
    }
    json!({"metadata": marks})
}

/// What a Workload without pods is owed. The pod integration finds it only through its pods.
fn release(workload: &Observed<Workload>, now: Timestamp) -> Option<Write> {
    if workload.is_deleting() {
        return writes::remove_finalizer(workload);
    }
    let eviction = workload.eviction().filter(|_| workload.holds_quota())?;
    Some(writes::release_quota(
        workload,
        eviction,
        Requeue::ByReason,
        now,
    ))
}

/// Whether it is to be made anew once no pod runs on it. That must not undo a deactivation.
fn is_outdated(workload: &Workload, wanted: &[PodSet]) -> bool {
    let size = |set: &PodSet| (set.count, set.requests_per_pod().ok());
    let has_reason = |type_, reason| {
        workload
            .status
            .conditions
            .get(type_)
            .is_some_and(|it| it.reason == reason)
    };
    let differs = !(workload.spec.pod_sets.iter().map(size)).eq(wanted.iter().map(size));
    // Kueue's own integration puts it on hold where we delete it.
    workload.is_active()
        && (differs
            || has_reason(condition::QUOTA_RESERVED, "OnHold")
            || has_reason(condition::FINISHED, "OutOfSync"))
}
