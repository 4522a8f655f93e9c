//! What the reconciler watches, which workloads an event concerns, and the rights it needs.

use std::sync::Arc;

use k8s_openapi::Resource;
use k8s_openapi::api::core::v1::{ConfigMap, Node, PersistentVolumeClaim};
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use workload_core::kueue::{LocalQueue, Workload};
use workload_core::object::{ApiResource, Gvk, MetaExt};
use workload_core::reconcile::{
    Cache, Change, Declaration, Index, Key, Observed, Permission, Verb, View, Watch,
};

use super::report::{PREEMPTABLE, SCHEDULABLE};
use super::{Owned, preemption, termination};
use crate::api::{CommonStatus, KaiwoConfig, decode_workload};
use crate::error::{InvalidSpec, decode};
use crate::handler::ray::RAY_SERVICE;
use crate::handler::{Child, admission};
use crate::{GpuNode, QueueConfig, labels};

pub(super) const CLAIMS: ApiResource = ApiResource::of::<PersistentVolumeClaim>();
pub(super) const CLUSTER_QUEUES: ApiResource =
    ApiResource::from_static("kueue.x-k8s.io/v1beta2", "ClusterQueue", "clusterqueues");

/// The value under which an index files all that it holds.
pub(super) const ANY: &str = "any";
pub(super) const WITH_GPUS: Index<GpuNode> = Index::new("kaiwo/gpus", |node| {
    Vec::from_iter(node.may_have_gpus().then(|| ANY.to_owned()))
});

/// A workload as it is cached. One whose spec does not decode can still be told so in its status.
pub(super) struct Stored<W> {
    pub(super) generation: Option<i64>,
    pub(super) status: CommonStatus,
    pub(super) workload: Result<Arc<W>, InvalidSpec>,
}

impl<'de, W: DeserializeOwned> Deserialize<'de> for Stored<W> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        if let Some(managers) = object.pointer_mut("/metadata/managedFields") {
            managers.take();
        }
        let status = object.get("status").unwrap_or(&Value::Null);
        let status: Option<_> = decode(status, "status").map_err(de::Error::custom)?;
        Ok(Self {
            generation: object
                .pointer("/metadata/generation")
                .and_then(Value::as_i64),
            status: status.unwrap_or_default(),
            workload: decode_workload(&object).map(Arc::new),
        })
    }
}

pub(super) fn own<W: Resource + View>() -> Watch<Stored<W>> {
    Watch::new(ApiResource::of::<W>())
}

pub(super) fn configs() -> Watch<KaiwoConfig> {
    Watch::of().optional()
}

pub(super) fn queue_configs() -> Watch<QueueConfig> {
    Watch::new(QueueConfig::RESOURCE).optional()
}

pub(super) fn nodes() -> Watch<GpuNode> {
    Watch::new(ApiResource::of::<Node>())
}

pub(super) fn cluster_queues() -> Watch<IgnoredAny> {
    Watch::new(CLUSTER_QUEUES).optional()
}

pub(super) fn local_queues() -> Watch<IgnoredAny> {
    Watch::new(ApiResource::of::<LocalQueue>()).optional()
}

pub(super) fn declare<W: Resource + View>(owned: &Owned) -> Declaration {
    let resource = ApiResource::of::<W>();
    let mut declaration = Declaration::new("kaiwo")
        .watch(&own::<W>(), |workload| vec![workload.key()])
        .index(&own::<W>(), &by_interest())
        // Its owner is the AppWrapper, so its label has to lead to the service.
        .watch(&Child::watch(&RAY_SERVICE), |ray| {
            let name = ray.metadata.label(labels::NAME);
            Vec::from_iter(name.map(|name| Key::new(ray.namespace(), name)))
        })
        .permit(Permission::status(&resource))
        .permit(Permission::finalizers(&resource));
    for child in owned.children.iter().chain([&CLAIMS]) {
        declaration = declaration.watch(&Child::watch(child), |child| {
            let controller = child.metadata.controller();
            let workload = controller.filter(|it| Gvk::of::<W>().is_kind_of(it));
            Vec::from_iter(workload.map(|it| Key::new(child.namespace(), &it.name)))
        });
    }
    for waiters in preemption::watches(&resource) {
        declaration = declaration
            .index(&waiters, &preemption::WAITING)
            .watch_changes(&waiters, |change, cache| {
                let waits = change.new.is_some_and(|waiter| waiter.is_waiting());
                interested::<W>(
                    cache,
                    "",
                    (waits && differs(&change)).then_some(PREEMPTABLE),
                )
            });
    }
    let declaration = watch_admission::<W>(watch_cluster::<W>(declaration));
    permissions(owned).fold(declaration, Declaration::permit)
}

fn watch_cluster<W: Resource + View>(declaration: Declaration) -> Declaration {
    declaration
        .watch_changes(&configs(), |change, cache| {
            interested::<W>(cache, "", differs(&change).then_some(ANY))
        })
        .watch_changes(&queue_configs(), |change, cache| {
            interested::<W>(cache, "", differs(&change).then_some(ANY))
        })
        .index(&nodes(), &WITH_GPUS)
        .watch_changes(&nodes(), |change, cache| {
            let matters = differs(&change) && change.both().any(|node| node.may_have_gpus());
            interested::<W>(cache, "", matters.then_some(affected_by(&change)))
        })
        .watch_changes(&cluster_queues(), |change, cache| {
            let comes_or_goes = change.both().count() == 1;
            interested::<W>(cache, "", comes_or_goes.then_some(affected_by(&change)))
        })
        .watch_changes(&local_queues(), |change, cache| {
            match (change.old, change.new) {
                (Some(gone), None) => interested::<W>(cache, gone.namespace(), Some(ANY)),
                _ => Vec::new(),
            }
        })
}

fn watch_admission<W: Resource + View>(declaration: Declaration) -> Declaration {
    declaration
        .index(&admission::pods(), &admission::BY_RUN)
        .watch_changes(&admission::pods(), |change, _| {
            let pods = change.both().filter(|_| differs(&change));
            pods.map(|pod| Key::new(pod.namespace(), &pod.workload))
                .collect()
        })
        .index(&admission::workloads(), &admission::BY_JOB)
        .watch_changes(&admission::workloads(), |change, cache| {
            let owners = change
                .both()
                .flat_map(|workload| owners_of(workload, cache));
            let find = |key: &Key| cache.get(&own::<W>(), key.namespace(), key.name());
            owners
                .filter(|key| matches!(find(key), Ok(Some(_))))
                .collect()
        })
}

/// A Kueue Workload is owned by a pod, or by a child, which has its workload's name.
fn owners_of(workload: &Observed<Workload>, cache: &Cache) -> Vec<Key> {
    let namespace = workload.namespace();
    let keys = workload.metadata.owners().iter().filter_map(|owner| {
        if owner.kind != "Pod" {
            return Some(Key::new(namespace, &owner.name));
        }
        let pod = cache
            .get(&admission::pods(), namespace, &owner.name)
            .ok()??;
        Some(Key::new(namespace, &pod.workload))
    });
    keys.collect()
}

fn permissions(owned: &Owned) -> impl Iterator<Item = Permission> {
    use Verb::{Create, Delete, Get, List, Patch};
    let made = owned
        .children
        .iter()
        .map(|child| Permission::new(child, [Get, Create, Patch]));
    let removed = termination::kinds(owned)
        .into_iter()
        .map(|kind| Permission::new(&kind, [List, Delete]));
    made.chain(removed).chain([
        Permission::new(&CLAIMS, [Get, Create]),
        Permission::new(&ApiResource::of::<ConfigMap>(), [Get, Create]),
        Permission::new(&ApiResource::of::<LocalQueue>(), [Create]),
        // AppWrapper's webhook lets nobody wrap what they could not create themselves.
        Permission::new(&RAY_SERVICE, [Create]),
    ])
}

/// Files unfinished workloads under the conditions that a change elsewhere could resolve.
fn by_interest<W>() -> Index<Stored<W>> {
    Index::new("kaiwo/interest", |workload| {
        let CommonStatus {
            status, conditions, ..
        } = &workload.status;
        let interests = [
            (ANY, true),
            (SCHEDULABLE, !conditions.is_true(SCHEDULABLE)),
            (PREEMPTABLE, conditions.is_true(PREEMPTABLE)),
        ];
        let held = interests
            .into_iter()
            .filter(|(_, holds)| *holds && !status.is_terminal());
        held.map(|(interest, _)| interest.to_owned()).collect()
    })
}

fn interested<W: Resource + View>(
    cache: &Cache,
    namespace: &str,
    interest: Option<&str>,
) -> Vec<Key> {
    let found = interest.and_then(|it| {
        cache
            .lookup(&own::<W>(), &by_interest(), namespace, it)
            .ok()
    });
    found
        .iter()
        .flatten()
        .map(|workload| workload.key())
        .collect()
}

/// A new node or queue only concerns the workloads that lack one.
fn affected_by<T>(change: &Change<'_, T>) -> &'static str {
    change.old.map_or(SCHEDULABLE, |_| ANY)
}

/// Whether more changed than the object's version.
fn differs<T: PartialEq>(change: &Change<'_, T>) -> bool {
    change.old.zip(change.new).is_none_or(|(old, new)| {
        **old != **new || old.uid() != new.uid() || old.is_deleting() != new.is_deleting()
    })
}
