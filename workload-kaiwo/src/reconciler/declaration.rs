//! Which workloads an event concerns, and the permissions that the reconciler needs.

use k8s_openapi::api::core::v1::Pod;
use kube_core::Resource;
use workload_core::kueue::LocalQueue;
use workload_core::kueue::composable::CachedWorkload;
use workload_core::object::{ApiResource, Gvk, MetaExt};
use workload_core::reconcile::{
    Cache, Change, Declaration, Index, Key, Observed, Permission, Verb, View,
};

use super::conditions::{PREEMPTABLE, SCHEDULABLE};
use super::kinds::{CLAIMS, CONFIG_MAPS, OwnedKinds};
use super::watches::{
    ANY, CONTENDING, Stored, WITH_GPUS, cluster_queues, configs, contenders, local_queues, nodes,
    own, queue_configs,
};
use crate::api::CommonStatus;
use crate::handler::ray::RAY_SERVICE;
use crate::handler::{Child, admission};
use crate::labels;

pub(super) fn declare<W: Resource<DynamicType = ()> + View>(owned: &OwnedKinds) -> Declaration {
    let resource = ApiResource::of_kube::<W>();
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
            let workload = controller.filter(|it| ApiResource::of_kube::<W>().gvk().is_kind_of(it));
            Vec::from_iter(workload.map(|it| Key::new(child.namespace(), &it.name)))
        });
    }
    for contenders in contenders(&resource) {
        declaration = declaration.index(&contenders, &CONTENDING).watch_changes(
            &contenders,
            |change, cache| {
                let matters = differs(&change) && change.both().any(|it| it.gpu_use().is_some());
                interested::<W>(cache, "", matters.then_some(PREEMPTABLE))
            },
        );
    }
    let declaration = watch_admission::<W>(watch_cluster::<W>(declaration), owned);
    permissions(owned).fold(declaration, Declaration::permit)
}

fn watch_cluster<W: Resource<DynamicType = ()> + View>(declaration: Declaration) -> Declaration {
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

fn watch_admission<W: Resource<DynamicType = ()> + View>(
    declaration: Declaration,
    owned: &OwnedKinds,
) -> Declaration {
    let children = owned.children.iter().map(|child| child.gvk().clone());
    let workloads = admission::workloads(children.chain([Gvk::of::<Pod>()]).collect());
    declaration
        .index(&admission::pods(), &admission::BY_RUN)
        .watch_changes(&admission::pods(), |change, _| {
            let pods = change.both().filter(|_| differs(&change));
            pods.map(|pod| Key::new(pod.namespace(), &pod.workload))
                .collect()
        })
        .index(&workloads, &admission::BY_JOB)
        .watch_changes(&workloads, |change, cache| {
            let owners = change
                .both()
                .filter_map(|workload| owner_of(workload, cache));
            let find = |key: &Key| cache.get(&own::<W>(), key.namespace(), key.name());
            owners
                .filter(|key| matches!(find(key), Ok(Some(_))))
                .collect()
        })
}

/// A Kueue Workload is controlled by a pod, or by a child, which has its workload's name.
fn owner_of(workload: &Observed<CachedWorkload>, cache: &Cache) -> Option<Key> {
    let (namespace, job) = (workload.namespace(), workload.job_name()?);
    if !workload.is_controlled_by_a(&Gvk::of::<Pod>()) {
        return Some(Key::new(namespace, job));
    }
    let pod = cache.get(&admission::pods(), namespace, job).ok()??;
    Some(Key::new(namespace, &pod.workload))
}

fn permissions(owned: &OwnedKinds) -> impl Iterator<Item = Permission> {
    use Verb::{Create, Delete, Get, List, Patch};
    let made = owned
        .children
        .iter()
        .map(|child| Permission::new(child, [Get, Create, Patch]));
    let removed = owned
        .deleted_on_termination()
        .into_iter()
        .map(|kind| Permission::new(&kind, [List, Delete]));
    made.chain(removed).chain([
        Permission::new(&CLAIMS, [Get, Create]),
        Permission::new(&CONFIG_MAPS, [Get, Create]),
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

fn interested<W: Resource<DynamicType = ()> + View>(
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
