//! Admitting the Workloads that an old Kueue makes for wrapped jobs.

use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};
use workload_core::kueue::keys::condition::{
    ADMITTED, EVICTED, PODS_READY, QUOTA_RESERVED, REQUEUED,
};
use workload_core::kueue::{Admission, KueueVersion, PodSetAssignment, Workload, WorkloadName};
use workload_core::object::{Condition, Gvk, MetaExt, ObjectRef};
use workload_core::reconcile::{
    Declaration, Index, Key, Observed, Ownership, Permission, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Verb, Watch, Write, async_trait,
};

use super::lifecycle::CachedWrapper;
use super::{AppWrapper, ConditionType, Phase, keys};
use crate::ComponentKinds;
use crate::components::Presence;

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

const WORKLOADS_BY_STEM: Index<Unadmitted> = Index::new("name-stem", |workload| {
    Vec::from_iter((workload.0.is_some()).then(|| stem(workload.name()).to_owned()))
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
    workloads: Watch<Unadmitted>,
}

/// The Workloads of one wrapper's objects.
#[derive(Debug)]
pub struct Snapshot(Vec<Arc<Observed<Unadmitted>>>);

/// A Workload without its templates. Nothing is kept of one that is not ours to admit.
#[derive(Debug, Deserialize)]
#[serde(from = "Workload")]
struct Unadmitted(Option<Box<Workload>>);

impl From<Workload> for Unadmitted {
    fn from(mut workload: Workload) -> Self {
        let admission = workload.status.admission.as_ref();
        let is_elsewhere = admission.is_some_and(|it| it.cluster_queue != keys::ADMITTED_QUEUE);
        if workload.is_admitted() || is_elsewhere || workload.is_finished() || !workload.is_active()
        {
            return Self(None);
        }
        workload.metadata = ObjectMeta {
            generation: workload.metadata.generation,
            owner_references: workload.metadata.owner_references,
            ..ObjectMeta::default()
        };
        for pod_set in &mut workload.spec.pod_sets {
            pod_set.template = Value::Null;
        }
        Self(Some(Box::new(workload)))
    }
}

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
        // For any other kind, the lifecycle reconciler that creates it has the permission.
        let kinds = ComponentKinds::default();
        let permit =
            |declaration: Declaration, kind| declaration.permit(Permission::new(kind, [Verb::Get]));
        (kinds
            .listed()
            .fold(Declaration::new("appwrapper-children"), permit))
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
        let Some(wrapper) = cluster.get(&self.wrappers, key.namespace(), key.name())? else {
            return Ok(Snapshot(found));
        };
        for (gvk, name) in waiting_children(&wrapper) {
            let old_name = WorkloadName::without_uid(&gvk, name).to_string();
            let similar = cluster.lookup(
                &self.workloads,
                &WORKLOADS_BY_STEM,
                key.namespace(),
                stem(&old_name),
            )?;
            if similar.is_empty() {
                continue;
            }
            // Only this shows that the Workload is not that of a namesake, which has no quota.
            let child = ObjectRef::namespaced(gvk.clone(), key.namespace(), name);
            let child = Presence::read_live(&child, wrapper.uid(), cluster).await?;
            let Some(uid) = child.owned().map(Observed::uid) else {
                continue;
            };
            let new_name = WorkloadName::new(&gvk, name, uid).to_string();
            found.extend(similar.into_iter().filter(|workload| {
                match workload
                    .0
                    .as_ref()
                    .map_or(&[][..], |it| it.metadata.owners())
                {
                    [] => workload.name() == old_name,
                    owners => {
                        owners.iter().any(|owner| owner.uid == uid)
                            && [old_name.as_str(), &new_name].contains(&workload.name())
                    }
                }
            }));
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
    let waiting = wrapper.status().filter(|status| {
        status.phase == Phase::Running
            && !wrapper.is_deleting()
            && !status.is(ConditionType::PodsReady)
            && !status.is(ConditionType::Unhealthy)
    });
    let children = waiting
        .into_iter()
        .flat_map(|status| &status.component_status);
    children
        .filter(|child| !child.pod_sets.is_empty())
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

fn admit(observed: &Observed<Unadmitted>, now: Timestamp) -> Option<Write> {
    let workload = observed.0.as_deref().filter(|_| !observed.is_deleting())?;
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
        observed.pinned(),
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
