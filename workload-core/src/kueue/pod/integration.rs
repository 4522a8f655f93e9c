//! Which pods and Workloads make up the job behind a key.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;

use super::job::Writer;
use super::view::SeenPod;
use super::{ManagedPod, PodJob, keys};
use crate::kueue::composable::{Integration, Loaded, SeenWorkload, Workloads};
use crate::kueue::{JobError, Workload};
use crate::object::{ApiResource, Gvk, MetaExt};
use crate::reconcile::{
    Cache, Change, Declaration, Index, Key, Observed, Permission, Pinned, ReadError, Selector,
    Verb, Watch,
};

/// Scheduling gates are on by default from this minor version of Kubernetes.
const OLDEST_KUBERNETES: u32 = 27;
/// The members of a group change together, and one pass deals with all of them.
const BURST: Duration = Duration::from_millis(100);
/// Sets a group's key apart from that of a pod with the same name.
const GROUP: &str = "group";

const BY_PREBUILT: Index<ManagedPod> = Index::new("prebuilt-workload", |pod| {
    let name = pod.prebuilt.as_deref().filter(|_| pod.group().is_none());
    name.map(str::to_owned).into_iter().collect()
});

/// Plain pods and pod groups, for a [`JobReconciler`](crate::kueue::JobReconciler).
///
/// It watches only pods with the [`MANAGED`](keys::MANAGED) label, and needs Kubernetes 1.27.
#[derive(Clone, Debug)]
#[must_use]
#[doc(
    alias = "NewReconciler",
    alias = "CanSupportIntegration",
    alias = "SetupIndexes"
)]
pub struct PodIntegration {
    pods: Watch<ManagedPod>,
    writer: Writer,
}

impl Default for PodIntegration {
    fn default() -> Self {
        Self {
            pods: Watch::new(ApiResource::of::<Pod>())
                .selecting(Selector::all().equals(keys::MANAGED, keys::TRUE))
                .coalescing(BURST),
            writer: Writer {
                in_flight: 8,
                event_per_pod: false,
            },
        }
    }
}

impl PodIntegration {
    /// Files the pods of [`watch`](Self::watch) under the name of their group.
    #[doc(alias = "IndexPodGroupName", alias = "PodGroupNameCacheKey")]
    pub const BY_GROUP: Index<ManagedPod> = Index::new("PodGroupNameCacheKey", |pod| {
        pod.group().map(str::to_owned).into_iter().collect()
    });

    /// The integration with its defaults.
    pub fn new() -> Self {
        Self::default()
    }

    /// Writes to this many members of a group at a time, instead of 8.
    pub fn writes_in_flight(mut self, limit: usize) -> Self {
        self.writer.in_flight = limit;
        self
    }

    /// Records `Started` on each member of a group, as Kueue does, instead of once on its Workload.
    /// That doubles the writes.
    pub fn event_per_pod(mut self) -> Self {
        self.writer.event_per_pod = true;
        self
    }

    /// The managed pods. Another reconciler that declares this watch shares its cache.
    pub fn watch(&self) -> &Watch<ManagedPod> {
        &self.pods
    }

    fn load_single(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<PodJob>, ReadError> {
        let mut workloads =
            workloads.controlled_by(cache, self.resource().gvk(), key.namespace(), key.name())?;
        let Some(pod) = cache.get(&self.pods, key.namespace(), key.name())? else {
            return Ok(Loaded::Gone {
                job: None,
                workloads,
            });
        };
        if pod.group().is_some() {
            workloads.retain(|workload| pod.prebuilt.as_deref() != Some(workload.name()));
            return Ok(Loaded::Absorbed { workloads });
        }
        let job = PodJob::single(pod.clone(), self.writer);
        Ok(loaded(job, pod.pinned(), pod.is_deleting(), workloads))
    }

    fn load_group(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<PodJob>, ReadError> {
        let members = cache.lookup(&self.pods, &Self::BY_GROUP, key.namespace(), key.name())?;
        let named = cache.get(workloads.watch(), key.namespace(), key.name())?;
        let own = named.clone().filter(|workload| has_members(workload));
        // Neither a failed member nor a newcomer with other labels may speak for a running group.
        let seniority = |pod: &&SeenPod| (!pod.counted, pod.gated, pod.created_at);
        let first = members.iter().min_by_key(seniority);
        let Some(first) = first.cloned() else {
            return Ok(Loaded::Gone {
                job: None,
                workloads: own.into_iter().collect(),
            });
        };
        // While its Workload lasts, a group whose members are all deleted waits for replacements.
        let is_over = own.as_ref().is_none_or(|workload| workload.is_deleting())
            && members.iter().all(|pod| pod.is_deleting());
        let workloads = if is_over { own } else { named };
        let job = PodJob::group(first.clone(), members, self.writer);
        Ok(loaded(
            job,
            first.pinned(),
            is_over,
            workloads.into_iter().collect(),
        ))
    }

    fn keys_of_workload(&self, workload: &Observed<Workload>, cache: &Cache) -> Vec<Key> {
        let group = workload.key().tagged(GROUP);
        if has_members(workload) {
            return vec![group];
        }
        let (namespace, name) = (workload.namespace(), workload.name());
        let filed = |index| {
            cache
                .lookup(&self.pods, index, namespace, name)
                .unwrap_or_default()
        };
        let controller = workload.metadata.controller();
        let controller = controller.filter(|owner| Gvk::of::<Pod>().is_kind_of(owner));
        // Pods may be waiting for it to be built, or to give up their group's name.
        let mut keys: Vec<_> = filed(&BY_PREBUILT).iter().map(|pod| pod.key()).collect();
        keys.extend((!filed(&Self::BY_GROUP).is_empty()).then_some(group));
        keys.extend(controller.map(|pod| Key::new(namespace, &pod.name)));
        keys
    }
}

fn loaded(
    job: Result<PodJob, JobError>,
    object: &Pinned,
    is_over: bool,
    workloads: Vec<SeenWorkload>,
) -> Loaded<PodJob> {
    match job {
        Ok(job) if is_over => Loaded::Gone {
            job: Some(job),
            workloads,
        },
        Ok(job) => Loaded::Present { job, workloads },
        Err(error) => Loaded::Malformed {
            object: object.clone(),
            error: Box::new(error),
        },
    }
}

/// Whether a group made or adopted this Workload: pods own it, and nothing controls it.
fn has_members(workload: &Workload) -> bool {
    let mut owners = workload.metadata.owners().iter();
    owners.any(|owner| Gvk::of::<Pod>().is_kind_of(owner))
        && workload.metadata.controller().is_none()
}

fn keys_of_pod(change: &Change<'_, ManagedPod>) -> Vec<Key> {
    // Most of what schedulers and kubelets write changes nothing that is cached.
    if let (Some(old), Some(new)) = (change.old, change.new)
        && (old.uid(), &**old) == (new.uid(), &**new)
    {
        return Vec::new();
    }
    let key = |pod: &Observed<ManagedPod>| match pod.group() {
        Some(group) => Key::new(pod.namespace(), group).tagged(GROUP),
        None => pod.key(),
    };
    change.both().map(key).collect()
}

impl Integration for PodIntegration {
    type Job = PodJob;

    fn resource(&self) -> &ApiResource {
        self.pods.resource()
    }

    fn declare(&self, declaration: Declaration, workloads: &Workloads) -> Declaration {
        let this = self.clone();
        declaration
            .require_kubernetes(OLDEST_KUBERNETES)
            .index(&self.pods, &Self::BY_GROUP)
            .index(&self.pods, &BY_PREBUILT)
            .watch_changes(&self.pods, |change, _| keys_of_pod(&change))
            .watch_changes(workloads.watch(), move |change, cache| {
                let keys = |workload| this.keys_of_workload(workload, cache);
                change.both().flat_map(keys).collect()
            })
            .permit(Permission::new(
                self.resource(),
                [Verb::Patch, Verb::Delete],
            ))
            .permit(Permission::status(self.resource()))
            .permit(Permission::finalizers(self.resource()))
    }

    fn load(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<PodJob>, ReadError> {
        if key.tag() == GROUP {
            self.load_group(key, cache, workloads)
        } else {
            self.load_single(key, cache, workloads)
        }
    }
}
