//! Admitting the Workloads that an old Kueue makes for wrapped jobs.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::kueue::keys::condition::{
    ADMITTED, EVICTED, PODS_READY, QUOTA_RESERVED, REQUEUED,
};
use workload_core::kueue::{Admission, KueueVersion, PodSetAssignment, Workload, WorkloadName};
use workload_core::object::{Condition, Gvk, MetaExt};
use workload_core::reconcile::{
    Declaration, Index, Key, Observed, Ownership, Permission, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Watch, Write, async_trait,
};

use super::lifecycle::CachedWrapper;
use super::{AppWrapper, ConditionType, Phase, keys};

/// The field manager of admissions, and the conditions that it owns and so has to repeat.
const MANAGER: &str = "kueue-admission";
const MANAGED: [&str; 6] = [
    QUOTA_RESERVED,
    ADMITTED,
    EVICTED,
    REQUEUED,
    PODS_READY,
    "Preempted",
];

const WORKLOADS_BY_STEM: Index<Workload> = Index::new("name-stem", |workload| {
    vec![stem(workload.name()).to_owned()]
});
const WRAPPERS_BY_STEM: Index<CachedWrapper> = Index::new("child-name-stem", |wrapper| {
    let name = |(gvk, name)| stem(&WorkloadName::without_uid(&gvk, name).to_string()).to_owned();
    waiting_children(wrapper).map(name).collect()
});

/// Admits the Workloads of a running wrapper's own objects, whose quota the wrapper holds already.
///
/// Kueue v0.6 gave a wrapped job a Workload of its own and kept it suspended. Later versions leave
/// such a job alone once they know the AppWrapper kind, so this is needed only where they do not.
/// Run it together with [`Config::label_children`](super::Config::label_children).
#[derive(Debug)]
pub struct ChildWorkloadReconciler {
    wrappers: Watch<CachedWrapper>,
    workloads: Watch<Workload>,
}

/// The Workloads of one wrapper's objects.
#[derive(Debug)]
pub struct Snapshot(Vec<Arc<Observed<Workload>>>);

impl ChildWorkloadReconciler {
    /// A reconciler of the Workloads of this version of Kueue's API.
    pub fn new(version: KueueVersion) -> Self {
        Self {
            wrappers: Watch::new(AppWrapper::RESOURCE),
            workloads: Watch::new(version.resource::<Workload>()),
        }
    }
}

impl Default for ChildWorkloadReconciler {
    fn default() -> Self {
        Self::new(KueueVersion::default())
    }
}

#[async_trait]
impl Reconciler for ChildWorkloadReconciler {
    type Snapshot = Snapshot;

    fn declare(&self) -> Declaration {
        let wrappers = self.wrappers.clone();
        Declaration::new("appwrapper-children")
            .watch(&self.wrappers, |wrapper| vec![wrapper.key()])
            .index(&self.wrappers, &WRAPPERS_BY_STEM)
            .index(&self.workloads, &WORKLOADS_BY_STEM)
            .watch_changes(&self.workloads, move |change, cache| {
                let parents = change.new.and_then(|workload| {
                    let stem = stem(workload.name());
                    cache
                        .lookup(&wrappers, &WRAPPERS_BY_STEM, workload.namespace(), stem)
                        .ok()
                });
                parents
                    .iter()
                    .flatten()
                    .map(|wrapper| wrapper.key())
                    .collect()
            })
            .permit(Permission::status(self.workloads.resource()))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Snapshot, ReadError> {
        let mut found = Vec::new();
        let wrapper = cluster.get(&self.wrappers, key.namespace(), key.name())?;
        for (gvk, name) in wrapper.iter().flat_map(|wrapper| waiting_children(wrapper)) {
            let old_name = WorkloadName::without_uid(&gvk, name).to_string();
            let similar = cluster.lookup(
                &self.workloads,
                &WORKLOADS_BY_STEM,
                key.namespace(),
                stem(&old_name),
            )?;
            found.extend(
                similar
                    .into_iter()
                    .filter(|workload| match workload.metadata.owners() {
                        [] => workload.name() == old_name,
                        owners => owners.iter().any(|owner| {
                            let new_name = WorkloadName::new(&gvk, name, &owner.uid).to_string();
                            gvk.is_kind_of(owner)
                                && owner.name == name
                                && [old_name.as_str(), &new_name].contains(&workload.name())
                        }),
                    }),
            );
        }
        Ok(Snapshot(found))
    }

    fn decide(&self, seen: &Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(seen
            .0
            .iter()
            .filter_map(|workload| admit(workload, now))
            .collect())
    }
}

/// The kinds and names of the objects that make pods, while the wrapper is waiting for those.
fn waiting_children(wrapper: &Observed<CachedWrapper>) -> impl Iterator<Item = (Gvk, &str)> {
    let status = &wrapper.status;
    let waiting = status.phase == Phase::Running
        && wrapper.is_ours()
        && !wrapper.is_deleting()
        && !status.is(ConditionType::PodsReady)
        && !status.is(ConditionType::Unhealthy);
    let children = status.component_status.iter();
    children
        .filter(move |child| waiting && !child.pod_sets.is_empty())
        .map(|child| {
            (
                Gvk::new(&child.api_version, &child.kind),
                child.name.as_str(),
            )
        })
}

/// A Workload's name without the hash, which differs between versions of Kueue.
fn stem(name: &str) -> &str {
    name.rsplit_once('-').map_or(name, |(stem, _)| stem)
}

fn admit(workload: &Observed<Workload>, now: Timestamp) -> Option<Write> {
    let queued_elsewhere = workload.status.admission.as_ref();
    let queued_elsewhere =
        queued_elsewhere.is_some_and(|a| a.cluster_queue != keys::ADMITTED_QUEUE);
    let over = workload.is_finished() || workload.is_deleting() || !workload.is_active();
    if workload.is_admitted() || queued_elsewhere || over {
        return None;
    }

    let mut status = workload.status.clone();
    // The Workload's own pod sets, however many the component has: Kueue allows no other number.
    let assignments = workload.spec.pod_sets.iter().map(|pod_set| {
        let mut assignment = PodSetAssignment::default();
        assignment.name.clone_from(&pod_set.name);
        assignment
    });
    status.admission.get_or_insert_with(|| {
        let mut admission = Admission::default();
        keys::ADMITTED_QUEUE.clone_into(&mut admission.cluster_queue);
        admission.pod_set_assignments = assignments.collect();
        admission
    });
    let mut set = |type_, holds: bool, reason, message| {
        let condition = Condition::new(type_, holds, reason, message);
        status
            .conditions
            .set(condition.observing(workload.metadata.generation), now);
    };
    set(
        QUOTA_RESERVED,
        true,
        QUOTA_RESERVED,
        "The AppWrapper holds the quota",
    );
    if workload.status.conditions.is_true(EVICTED) {
        set(
            EVICTED,
            false,
            QUOTA_RESERVED,
            "The AppWrapper holds the quota",
        );
    }
    if workload
        .status
        .admission_checks
        .iter()
        .all(|check| check.state == "Ready")
    {
        set(ADMITTED, true, ADMITTED, "The AppWrapper is admitted");
    }
    if status == workload.status {
        return None;
    }
    status
        .conditions
        .retain(|condition| MANAGED.contains(&condition.type_.as_str()));
    status.reclaimable_pods.clear();
    Some(Write::apply_status(
        workload.pinned(),
        MANAGER,
        Ownership::Force,
        json!(status),
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::{Edit, at, observed, stored};

    #[test]
    fn only_a_workload_that_nobody_else_has_dealt_with_is_admitted() {
        let new = || {
            stored("kueue.x-k8s.io/v1beta2", "Workload", "job-a-12345")
                .with("spec.podSets", json!([]))
        };
        let elsewhere = json!({"clusterQueue": "other", "podSetAssignments": []});
        let unchecked = json!([{"name": "budget", "state": "Pending"}]);
        for (workload, expected) in [
            (new(), "QuotaReserved Admitted"),
            (
                new().holding(PODS_READY),
                "PodsReady QuotaReserved Admitted",
            ),
            (
                new().with("status.admissionChecks", unchecked),
                "QuotaReserved",
            ),
            (new().with("status.admission", elsewhere), ""),
            (new().with("spec.active", false), ""),
            (new().holding("Finished"), ""),
            (new().deleted(), ""),
        ] {
            let seen = Snapshot(vec![observed(&workload)]);
            let plan = ChildWorkloadReconciler::default()
                .decide(&seen, at(0))
                .unwrap();
            let body = plan.writes().next().map(Write::body).unwrap_or_default();
            let conditions = body["status"]["conditions"]
                .as_array()
                .into_iter()
                .flatten();
            let types: Vec<_> = conditions.filter_map(|it| it["type"].as_str()).collect();
            assert_eq!(types.join(" "), expected, "{workload}");
        }
    }
}
