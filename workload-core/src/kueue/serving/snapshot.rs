//! What has been observed of one StatefulSet, and the decision that follows from it.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use super::views::{Member, OWNER_GVK, PodView, QueuedSet, SetView};
use crate::kinds::PodIndexing;
use crate::kueue::composable::JobContext;
use crate::kueue::composable::catalog::Catalog;
use crate::kueue::composable::writes::{self, Requeue};
use crate::kueue::keys::{self, condition};
use crate::kueue::metadata::queue_name;
use crate::kueue::pod::keys as pod_keys;
use crate::kueue::podset::validation::check_pod_sets;
use crate::kueue::{JobError, Options, PodSet, Workload, WorkloadName, WorkloadSpec};
use crate::object::MetaExt;
use crate::reconcile::{Effect, Event, Observed, Pinned, Plan, ReconcileError, Write};

pub(super) const POD_INDEX: &str = "apps.kubernetes.io/pod-index";
const COMPOSE_FAILED: &str = "ErrWorkloadCompose";
const WRITES_IN_FLIGHT: usize = 8;

/// What a [`StatefulSetReconciler`](super::StatefulSetReconciler) has observed about one StatefulSet.
#[derive(Debug)]
pub struct StatefulSetSnapshot {
    pub(super) set: Option<Arc<Observed<SetView>>>,
    /// These and the Workloads include those of earlier sets with its name.
    pub(super) pods: Vec<Arc<Observed<PodView>>>,
    pub(super) workloads: Vec<Observed<Workload>>,
    pub(super) catalog: Catalog,
}

pub(super) fn name_of_workload(set: &Pinned) -> String {
    WorkloadName::new(&set.object.gvk, &set.object.name, &set.uid).to_string()
}

impl StatefulSetSnapshot {
    pub(super) fn decide(&self, options: &Options, now: Timestamp) -> Result<Plan, ReconcileError> {
        let unused = (self.workloads.iter()).filter(|it| self.group(it).next().is_none());
        let released: Plan = unused.filter_map(|it| release(it, now)).collect();
        if !released.is_empty() {
            return Ok(released.confirming_live());
        }
        let present = self.set.as_ref().filter(|set| !set.is_deleting());
        let Some((owner, set)) = present.and_then(|set| Some((set.pinned(), set.0.as_deref()?)))
        else {
            return Ok(Plan::new());
        };
        let name = name_of_workload(owner);
        match self.workloads.iter().find(|it| it.name() == name) {
            Some(workload) if workload.is_deleting() => Ok(Plan::new()),
            Some(workload) => self.follow(owner, set, workload, now),
            None if set.replicas == 0 => Ok(Plan::new()),
            None => self.create(owner, set, options, now),
        }
    }

    fn members(&self) -> impl Iterator<Item = (&Observed<PodView>, &Member)> {
        (self.pods.iter()).filter_map(|pod| Some((&**pod, pod.0.as_deref()?)))
    }

    fn group(&self, workload: &Observed<Workload>) -> impl Iterator<Item = &Member> {
        let members = self.members().map(|(_, member)| member);
        members.filter(|member| member.group.as_deref() == Some(workload.name()))
    }

    fn create(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        options: &Options,
        now: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        let (catalog, name) = (&self.catalog, name_of_workload(owner));
        let context = JobContext {
            options,
            catalog,
            now,
        };
        let mut workload =
            context.controlled_workload(owner, &set.metadata, vec![pod_set(owner, set)?]);
        // A controller would keep the pods from adopting it.
        workload.metadata.owner_references = Some(vec![owner.owner_reference()]);
        let annotations = [
            (pod_keys::IS_GROUP_WORKLOAD, pod_keys::TRUE),
            (keys::JOB_OWNER_GVK, OWNER_GVK),
            (keys::JOB_OWNER_NAME, &owner.object.name),
        ];
        let annotations = annotations.map(|(key, value)| (key.to_owned(), value.to_owned()));
        (workload.metadata.annotations.get_or_insert_default()).extend(annotations);
        let class = set.metadata.label(keys::PRIORITY_CLASS).unwrap_or_default();
        (catalog.prioritize(&mut workload, class, None)).map_err(|missing| {
            ReconcileError::transient(missing).reported_on(owner, COMPOSE_FAILED)
        })?;

        Ok(Plan::new()
            .then(Write::create(json!(workload)))
            .then(Event::normal(
                owner,
                "CreatedWorkload",
                format!("Created Workload {name}"),
            )))
    }

    fn follow(
        &self,
        owner: &Pinned,
        set: &QueuedSet,
        workload: &Observed<Workload>,
        now: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        let count = workload
            .spec
            .pod_sets
            .first()
            .map_or(0, |stored| stored.count);
        if set.replicas == 0 || is_outdated(workload, &pod_set(owner, set)?) {
            let running = self.group(workload).filter(|member| !member.gated);
            let ends = running.map(|member| member.terminating_until.unwrap_or(Timestamp::MAX));
            match ends.max().filter(|end| now < *end) {
                None => {
                    let event = Event::normal(
                        owner,
                        "DeletedWorkload",
                        format!("Deleted Workload {}", workload.name()),
                    );
                    return Ok(Plan::new()
                        .then(Write::delete(workload.pinned()))
                        .then(event)
                        .confirming_live());
                }
                Some(end) if end < Timestamp::MAX => return Ok(Plan::new().waking_at(end)),
                Some(_) => {}
            }
        }
        if set.replicas == 0 || workload.is_finished() {
            return Ok(Plan::new());
        }
        let queue = queue_name(&set.metadata);
        let moved = (!workload.is_reserved()).then(|| WorkloadSpec {
            queue_name: queue.to_owned(),
            ..workload.spec.clone()
        });
        let mut plan: Plan = writes::resubmit(workload, moved.as_ref(), &set.metadata)
            .into_iter()
            .collect();
        plan.extend(Effect::parallel(
            WRITES_IN_FLIGHT,
            self.marks(owner, set, workload.name(), count),
        ));
        if plan.is_empty() && count != set.replicas {
            // The scale subresource passes no webhook of the StatefulSet's.
            let problem = format!(
                "its Workload is for {count} pods, not {}; scale it to 0 first, and wait until its pods are gone",
                set.replicas
            );
            return Err(ReconcileError::permanent(problem).reported_on(owner, "ReplicasChanged"));
        }
        Ok(plan)
    }

    /// The total is the Workload's, so that pods beyond it stay gated and do not end the group.
    fn marks(&self, owner: &Pinned, set: &QueuedSet, group: &str, total: i32) -> Vec<Write> {
        let (total, queue) = (total.to_string(), set.metadata.label(keys::QUEUE_NAME));
        let labels = json!({pod_keys::MANAGED: pod_keys::TRUE, keys::QUEUE_NAME: queue});
        let mut patch = json!({"metadata": {"labels": labels, "annotations": {
            pod_keys::GROUP_NAME: group,
            keys::PREBUILT_WORKLOAD: group,
            pod_keys::GROUP_TOTAL_COUNT: total,
            pod_keys::GROUP_FAST_ADMISSION: pod_keys::TRUE,
            pod_keys::GROUP_SERVING: pod_keys::TRUE,
            pod_keys::GROUP_POD_INDEX_LABEL: POD_INDEX,
            pod_keys::ROLE_HASH: keys::MAIN_POD_SET,
        }}});
        if let Some(class) = set.metadata.label(keys::PRIORITY_CLASS) {
            json_patch::merge(
                &mut patch,
                &json!({"metadata": {"labels": {keys::PRIORITY_CLASS: class}}}),
            );
        }
        let needs_marks = |(pod, member): &(&Observed<PodView>, &Member)| {
            let is_due = member.group.as_deref().is_none_or(|own| {
                own == group
                    && (member.total.as_ref() != Some(&total) || member.queue.as_deref() != queue)
            });
            is_due && member.gated && member.set_uid == owner.uid && !pod.is_deleting()
        };
        let unmarked = self.members().filter(needs_marks);
        // The scheduler's notes on a gated pod change nothing that this rests on.
        unmarked
            .map(|(pod, _)| Write::patch(&pod.pinned().any_version(), patch.clone()))
            .collect()
    }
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

fn pod_set(owner: &Pinned, set: &QueuedSet) -> Result<PodSet, ReconcileError> {
    let compose = || -> Result<PodSet, JobError> {
        let indexing = PodIndexing {
            pod_index_label: Some(POD_INDEX.to_owned()),
            ..PodIndexing::default()
        };
        let mut main =
            PodSet::new(keys::MAIN_POD_SET, set.replicas, &set.template)?.with_indexing(&indexing);
        // As Kueue's own, it keeps only the template's spec.
        main.template["metadata"] = json!({});
        check_pod_sets(std::slice::from_ref(&main))?;
        Ok(main)
    };
    compose().map_err(|error| ReconcileError::permanent(error).reported_on(owner, COMPOSE_FAILED))
}

/// Whether it is to be made anew once no pod runs on it. That must not undo a deactivation.
fn is_outdated(workload: &Workload, wanted: &PodSet) -> bool {
    let size = |set: &PodSet| (set.count, set.requests_per_pod().ok());
    let has_reason = |type_, reason| {
        workload
            .status
            .conditions
            .get(type_)
            .is_some_and(|it| it.reason == reason)
    };
    let differs = workload.spec.pod_sets.first().map(size) != Some(size(wanted));
    // Kueue's own integration puts it on hold where we delete it.
    workload.is_active()
        && (differs
            || has_reason(condition::QUOTA_RESERVED, "OnHold")
            || has_reason(condition::FINISHED, "OutOfSync"))
}
