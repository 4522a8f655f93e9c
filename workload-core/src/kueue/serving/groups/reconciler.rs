//! What is watched and read for a group.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;

use super::group::{GROUP_INDEX, Group, POD_INDEX, SET_NAME};
use super::snapshot::ServingGroupSnapshot;
use super::views::{PodView, SetView, WorkloadView};
use crate::kueue::composable::catalog::CatalogWatches;
use crate::kueue::serving::kind::ServingKind;
use crate::kueue::{Options, Workload};
use crate::object::{ApiResource, ObjectRef};
use crate::reconcile::{
    Declaration, Event, FailedWrite, Index, Key, Observed, Permission, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Selector, Verb, Watch, async_trait,
};

/// A StatefulSet labels its pods with an index from this minor version of Kubernetes.
const OLDEST_KUBERNETES: u32 = 28;
const BURST: Duration = Duration::from_millis(100);
const PODS: ApiResource = ApiResource::of::<Pod>();

const PODS_BY_GROUP: Index<PodView> = Index::new("group", |pod| {
    pod.0.iter().map(|it| it.group.name()).collect()
});
const PODS_BY_SET: Index<PodView> = Index::new("set", |pod| {
    pod.0.iter().map(|it| it.group.set.clone()).collect()
});
const WORKLOADS_BY_GROUP: Index<WorkloadView> = Index::new("group", |workload| {
    workload.0.iter().map(|it| it.name()).collect()
});
const WORKLOADS_BY_SET: Index<WorkloadView> = Index::new("set", |workload| {
    workload.0.iter().map(|it| it.set.clone()).collect()
});

/// Gives each group of pods that [`ServingWebhook`](crate::kueue::serving::ServingWebhook) has marked
/// its Workload, and ties the pods to that. The pod integration starts and stops them.
///
/// Its options should be those of the pod integration.
#[derive(Debug)]
pub struct ServingGroupReconciler {
    kind: ServingKind,
    options: Options,
    sets: Watch<SetView>,
    pods: Watch<PodView>,
    workloads: Watch<WorkloadView>,
    catalog: CatalogWatches,
}

impl ServingGroupReconciler {
    /// Makes one group of each StatefulSet.
    pub fn stateful_sets(options: Options) -> Self {
        Self::new(ServingKind::StatefulSet, POD_INDEX, options)
    }

    /// Makes a group of each replica of a LeaderWorkerSet. Until that CRD is installed, it waits.
    pub fn leader_worker_sets(options: Options) -> Self {
        Self::new(ServingKind::LeaderWorkerSet, SET_NAME, options)
    }

    fn new(kind: ServingKind, pod_label: &str, options: Options) -> Self {
        let pods = Watch::new(PODS).selecting(Selector::all().exists(pod_label));
        Self {
            kind,
            sets: Watch::new(kind.resource()).coalescing(BURST),
            pods: pods.coalescing(BURST),
            workloads: Watch::new(options.version.resource::<Workload>()).coalescing(BURST),
            catalog: CatalogWatches::new(options.version),
            options,
        }
    }

    /// A change of a set concerns each of its groups.
    fn watch_sets(&self, declaration: Declaration) -> Declaration {
        if self.kind == ServingKind::StatefulSet {
            let key = |set: &Observed<SetView>| set.0.iter().map(|_| set.key()).collect();
            return declaration.watch(&self.sets, key);
        }
        let (kind, pods, workloads) = (self.kind, self.pods.clone(), self.workloads.clone());
        declaration
            .awaiting([kind.resource()])
            .index(&self.pods, &PODS_BY_SET)
            .index(&self.workloads, &WORKLOADS_BY_SET)
            .watch_changes(&self.sets, move |change, cache| {
                let is_same = |(old, new): (&Observed<SetView>, &Observed<SetView>)| {
                    old.uid() == new.uid() && old.0 == new.0
                };
                // Its status changes with every replica.
                let changed = !change.old.zip(change.new).is_some_and(is_same);
                let Some(set) = change.both().find(|set| changed && set.0.is_some()) else {
                    return Vec::new();
                };
                let (namespace, name) = (set.namespace(), set.name());
                let pods = cache.lookup(&pods, &PODS_BY_SET, namespace, name);
                let workloads = cache.lookup(&workloads, &WORKLOADS_BY_SET, namespace, name);
                let of_pods = pods.iter().flatten().filter_map(|pod| pod_key(kind, pod));
                let of_workloads = workloads
                    .iter()
                    .flatten()
                    .filter_map(|it| workload_key(kind, it));
                let keys: BTreeSet<_> = of_pods.chain(of_workloads).collect();
                keys.into_iter().collect()
            })
    }
}

fn key_of(kind: ServingKind, namespace: &str, group: &Group) -> Option<Key> {
    (group.kind() == kind).then(|| Key::new(namespace, group.name()))
}

fn pod_key(kind: ServingKind, pod: &Observed<PodView>) -> Option<Key> {
    key_of(kind, pod.namespace(), &pod.0.as_ref()?.group)
}

fn workload_key(kind: ServingKind, workload: &Observed<WorkloadView>) -> Option<Key> {
    key_of(kind, workload.namespace(), workload.0.as_ref()?)
}

/// Selects the pods of a group, and perhaps others.
fn selector_of(group: &Group) -> Selector {
    match group.index {
        Some(index) => Selector::all()
            .equals(SET_NAME, &group.set)
            .equals(GROUP_INDEX, index.to_string()),
        None => Selector::all().exists(POD_INDEX),
    }
}

#[async_trait]
impl Reconciler for ServingGroupReconciler {
    type Snapshot = ServingGroupSnapshot;

    fn declare(&self) -> Declaration {
        let (kind, verbs) = (
            self.kind,
            [Verb::Get, Verb::Create, Verb::Patch, Verb::Delete],
        );
        let name = format!("kueue-{}", kind.resource().gvk().kind().to_lowercase());
        self.watch_sets(self.catalog.declare(Declaration::new(name)))
            .require_kubernetes(OLDEST_KUBERNETES)
            .watch_changes(&self.pods, move |change, _| {
                match (change.old, change.new) {
                    // What kubelets write changes nothing that is cached.
                    (Some(old), Some(new)) if old.uid() == new.uid() && old.0 == new.0 => {
                        Vec::new()
                    }
                    _ => change.both().filter_map(|pod| pod_key(kind, pod)).collect(),
                }
            })
            .watch(&self.workloads, move |it| {
                Vec::from_iter(workload_key(kind, it))
            })
            .index(&self.pods, &PODS_BY_GROUP)
            .index(&self.workloads, &WORKLOADS_BY_GROUP)
            .permit(Permission::new(self.workloads.resource(), verbs))
            .permit(Permission::status(self.workloads.resource()))
            .permit(Permission::new(self.sets.resource(), [Verb::Get]))
            .permit(Permission::new(&PODS, [Verb::Patch]))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let (namespace, group) = (key.namespace(), Group::of_key(key));
        let address = |resource: &ApiResource, name: &str| {
            ObjectRef::namespaced(resource.gvk().clone(), namespace, name)
        };
        let (set, pods) = if cluster.is_confirming() {
            let selector = selector_of(&group);
            let pods = cluster
                .list_live::<PodView>(PODS.gvk(), namespace, &selector)
                .await?;
            let is_member =
                |pod: &Observed<PodView>| pod.0.as_ref().is_some_and(|it| it.group == group);
            let set = cluster
                .get_live(&address(self.sets.resource(), &group.set))
                .await?;
            (
                set.map(Arc::new),
                pods.into_iter().filter(is_member).map(Arc::new).collect(),
            )
        } else {
            let pods = cluster.lookup(&self.pods, &PODS_BY_GROUP, namespace, key.name())?;
            (cluster.get(&self.sets, namespace, &group.set)?, pods)
        };
        let set = set.filter(|set: &Arc<Observed<SetView>>| set.0.is_some());

        // Read live, so that no second cache holds whole Workloads.
        let cached = cluster.lookup(&self.workloads, &WORKLOADS_BY_GROUP, namespace, key.name())?;
        let mut names: BTreeSet<_> = cached.iter().map(|it| it.name().to_owned()).collect();
        names.extend(set.as_ref().map(|set| group.workload_name(set.pinned())));
        let mut workloads = Vec::new();
        for name in names {
            workloads.extend(
                cluster
                    .get_live(&address(self.workloads.resource(), &name))
                    .await?,
            );
        }
        Ok(ServingGroupSnapshot {
            group,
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
