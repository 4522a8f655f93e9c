//! What is watched and read for a StatefulSet.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;

use super::kind::ServingKind;
use super::snapshot::{POD_INDEX, StatefulSetSnapshot, name_of_workload};
use super::views::{PodView, SetView, WorkloadOwner};
use crate::kueue::composable::catalog::CatalogWatches;
use crate::kueue::{Options, Workload};
use crate::object::{ApiResource, ObjectRef};
use crate::reconcile::{
    Declaration, Event, FailedWrite, Index, Key, Observed, Permission, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Selector, Verb, Watch, async_trait,
};

/// A StatefulSet labels its pods with an index from this minor version of Kubernetes.
const OLDEST_KUBERNETES: u32 = 28;
const BURST: Duration = Duration::from_millis(100);
const PODS: ApiResource = ApiResource::from_static("v1", "Pod", "pods");

const PODS_BY_SET: Index<PodView> = Index::new("set", |pod| {
    Vec::from_iter(pod.0.as_ref().map(|member| member.set_name.clone()))
});
const WORKLOADS_BY_SET: Index<WorkloadOwner> =
    Index::new("set", |workload| Vec::from_iter(workload.0.clone()));

/// Gives each StatefulSet that [`ServingWebhook`](super::ServingWebhook) has marked its Workload,
/// and makes its pods a group on that. The pod integration starts and stops them.
#[derive(Debug)]
pub struct StatefulSetReconciler {
    options: Options,
    sets: Watch<SetView>,
    pods: Watch<PodView>,
    workloads: Watch<WorkloadOwner>,
    catalog: CatalogWatches,
}

fn indexed() -> Selector {
    Selector::all().exists(POD_INDEX)
}

impl StatefulSetReconciler {
    /// A reconciler with these options, which should be those of the pod integration.
    pub fn new(options: Options) -> Self {
        Self {
            sets: Watch::new(ServingKind::StatefulSet.resource()).coalescing(BURST),
            pods: Watch::new(PODS).selecting(indexed()).coalescing(BURST),
            workloads: Watch::new(options.version.resource::<Workload>()).coalescing(BURST),
            catalog: CatalogWatches::new(options.version),
            options,
        }
    }
}

#[async_trait]
impl Reconciler for StatefulSetReconciler {
    type Snapshot = StatefulSetSnapshot;

    fn declare(&self) -> Declaration {
        fn keys<T>(object: &Observed<T>, index: &Index<T>) -> Vec<Key> {
            let names = index.values(object).into_iter();
            names
                .map(|name| Key::new(object.namespace(), name))
                .collect()
        }
        let verbs = [Verb::Get, Verb::Create, Verb::Patch, Verb::Delete];
        (self.catalog.declare(Declaration::new("kueue-statefulset")))
            .require_kubernetes(OLDEST_KUBERNETES)
            .watch(&self.sets, |set| {
                Vec::from_iter(set.0.as_ref().map(|_| set.key()))
            })
            .watch_changes(&self.pods, |change, _| match (change.old, change.new) {
                // What kubelets write changes nothing that is cached.
                (Some(old), Some(new)) if old.uid() == new.uid() && old.0 == new.0 => Vec::new(),
                _ => change
                    .both()
                    .flat_map(|pod| keys(pod, &PODS_BY_SET))
                    .collect(),
            })
            .watch(&self.workloads, |workload| {
                keys(workload, &WORKLOADS_BY_SET)
            })
            .index(&self.pods, &PODS_BY_SET)
            .index(&self.workloads, &WORKLOADS_BY_SET)
            .permit(Permission::new(self.workloads.resource(), verbs))
            .permit(Permission::status(self.workloads.resource()))
            .permit(Permission::new(self.sets.resource(), [Verb::Get]))
            .permit(Permission::new(&PODS, [Verb::Patch]))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let (namespace, name) = (key.namespace(), key.name());
        let (set, pods) = if cluster.is_confirming() {
            let address =
                ObjectRef::namespaced(self.sets.resource().gvk().clone(), namespace, name);
            let pods = cluster
                .list_live::<PodView>(PODS.gvk(), namespace, &indexed())
                .await?;
            let own = pods
                .into_iter()
                .filter(|pod| PODS_BY_SET.values(pod) == [name]);
            (
                cluster.get_live(&address).await?.map(Arc::new),
                own.map(Arc::new).collect(),
            )
        } else {
            let pods = cluster.lookup(&self.pods, &PODS_BY_SET, namespace, name)?;
            (cluster.get(&self.sets, namespace, name)?, pods)
        };
        let set = set.filter(|set: &Arc<Observed<SetView>>| set.0.is_some());

        // Read live, so that no second cache holds whole Workloads.
        let cached = cluster.lookup(&self.workloads, &WORKLOADS_BY_SET, namespace, name)?;
        let mut names: BTreeSet<_> = cached.iter().map(|it| it.name().to_owned()).collect();
        names.extend(set.as_ref().map(|set| name_of_workload(set.pinned())));
        let mut workloads = Vec::new();
        for name in names {
            let address =
                ObjectRef::namespaced(self.workloads.resource().gvk().clone(), namespace, name);
            workloads.extend(cluster.get_live(&address).await?);
        }
        Ok(StatefulSetSnapshot {
            set,
            pods,
            workloads,
            catalog: self.catalog.read(cluster)?,
        })
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        seen.decide(&self.options, now)
    }

    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        Some(failed.warning_on(seen.set.as_ref()?.pinned()))
    }
}
