//! Which pods and Workloads make up the job behind a key.

use std::time::Duration;

use k8s_openapi::api::core::v1::Pod;
use serde::Deserialize;

use super::job::{PodJob, Writer, has_members};
use super::keys;
use super::text::Samples;
use super::view::{ManagedPod, SeenPod};
use crate::kueue::composable::{
    CachedWorkload, Integration, Loaded, Named, SeenWorkload, Workloads,
};
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::{JobError, Options};
use crate::object::ApiResource;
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
/// The same for a pod that has lost its label.
const UNLABELLED: &str = "unlabelled";

const BY_PREBUILT: Index<ManagedPod> = Index::new("prebuilt-workload", |pod| {
    let name = pod.prebuilt.as_deref().filter(|_| pod.group().is_none());
    name.map(str::to_owned).into_iter().collect()
});

/// All that is cached of a pod that names a queue and is not labelled as managed.
#[derive(Debug, Deserialize)]
struct Unlabelled {
    metadata: Finalizers,
}

#[derive(Debug, Deserialize)]
struct Finalizers {
    finalizers: Option<Vec<String>>,
}

impl Unlabelled {
    fn was_managed(&self) -> bool {
        self.metadata
            .finalizers
            .iter()
            .flatten()
            .any(|name| name == keys::MANAGED)
    }
}

/// Plain pods and pod groups, for a [`JobReconciler`](crate::kueue::JobReconciler).
///
/// It watches only pods that have the [`MANAGED`](keys::MANAGED) label or name a queue, and needs
/// Kubernetes 1.27.
#[derive(Clone, Debug)]
#[must_use]
#[doc(
    alias = "NewReconciler",
    alias = "CanSupportIntegration",
    alias = "SetupIndexes"
)]
pub struct PodIntegration {
    pods: Watch<ManagedPod>,
    unlabelled: Watch<Unlabelled>,
    writer: Writer,
}

impl Default for PodIntegration {
    fn default() -> Self {
        Self {
            pods: Watch::new(ApiResource::of::<Pod>())
                .selecting(Selector::all().equals(keys::MANAGED, keys::TRUE))
                .coalescing(BURST),
            unlabelled: Watch::new(ApiResource::of::<Pod>()).selecting(
                Selector::all()
                    .exists(QUEUE_NAME)
                    .not_equals(keys::MANAGED, keys::TRUE),
            ),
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
        let mut workloads = workloads.of_job(cache, key)?;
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
        let job = PodJob::new(pod.clone(), vec![pod.clone()], self.writer);
        Ok(loaded(job, pod.pinned(), pod.is_deleting(), workloads))
    }

    fn load_group(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<PodJob>, ReadError> {
        let members = cache.lookup(&self.pods, &Self::BY_GROUP, key.namespace(), key.name())?;
        let (named, is_name_taken) = match workloads.named(cache, key.namespace(), key.name())? {
            Named::Whole(workload) => (Some(workload), false),
            Named::Foreign => (None, true),
            Named::Nothing => (None, false),
        };
        let own = named.clone().filter(|workload| has_members(workload));
        // Neither a failed member nor a newcomer with other labels may speak for a running group.
        let seniority = |pod: &&SeenPod| (!pod.counted, pod.gated, pod.created_at);
        let first = members.iter().min_by_key(seniority);
        // A namespace's other objects are deleted only once its pods are gone.
        let is_doomed = cache.is_namespace_deleting(key.namespace())?;
        let open = own
            .clone()
            .filter(|workload| !workload.is_deleting() && !workload.is_finished() && !is_doomed);
        let Some(first) = first.cloned() else {
            return Ok(match open {
                Some(workload) => Loaded::Vacant { workload },
                None => Loaded::Gone {
                    job: None,
                    workloads: own.into_iter().collect(),
                },
            });
        };
        let is_over = open.is_none() && members.iter().all(|pod| pod.is_deleting());
        let workloads = if is_over { own } else { named };
        let job = PodJob::new(first.clone(), members, self.writer).map(|mut job| {
            job.is_name_taken = is_name_taken;
            job
        });
        Ok(loaded(
            job,
            first.pinned(),
            is_over,
            workloads.into_iter().collect(),
        ))
    }

    fn load_unlabelled(&self, key: &Key, cache: &Cache) -> Result<Loaded<PodJob>, ReadError> {
        let pod = cache.get(&self.unlabelled, key.namespace(), key.name())?;
        Ok(pod
            .filter(|pod| pod.was_managed())
            .map_or(Loaded::Ignored, |pod| Loaded::Unlabelled {
                object: pod.pinned().clone(),
                key: keys::MANAGED,
                value: keys::TRUE,
            }))
    }

    fn keys_of_workload(&self, workload: &Observed<CachedWorkload>, cache: &Cache) -> Vec<Key> {
        let filed = |index| {
            let found = cache.lookup(&self.pods, index, workload.namespace(), workload.name());
            found.unwrap_or_default()
        };
        // Pods may be waiting for it to be built, or to give up their group's name.
        let mut keys: Vec<_> = filed(&BY_PREBUILT).iter().map(|pod| pod.key()).collect();
        if workload.controller_uid().is_none() || !filed(&Self::BY_GROUP).is_empty() {
            keys.push(workload.key().tagged(GROUP));
        }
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

fn key_of_pod(pod: &Observed<ManagedPod>) -> Key {
    match pod.group() {
        Some(group) => Key::new(pod.namespace(), group).tagged(GROUP),
        None => pod.key(),
    }
}

fn keys_of_pod(change: &Change<'_, ManagedPod>) -> Vec<Key> {
    // Most of what schedulers and kubelets write changes nothing that is cached.
    if let (Some(old), Some(new)) = (change.old, change.new)
        && (old.uid(), old.is_deleting(), &**old) == (new.uid(), new.is_deleting(), &**new)
    {
        return Vec::new();
    }
    change.both().map(key_of_pod).collect()
}

impl Integration for PodIntegration {
    type Job = PodJob;

    fn resource(&self) -> &ApiResource {
        self.pods.resource()
    }

    fn declare(&self, declaration: Declaration, workloads: &Workloads, _: &Options) -> Declaration {
        let for_workloads = self.clone();
        let (samples, own) = (Samples::default(), workloads.clone());
        let sharing = self.pods.clone().keeping(move |pod, _| {
            pod.share(&samples);
            Ok(())
        });
        declaration
            .require_kubernetes(OLDEST_KUBERNETES)
            .index(&self.pods, &Self::BY_GROUP)
            .index(&self.pods, &BY_PREBUILT)
            .watch_changes(&sharing, |change, _| keys_of_pod(&change))
            .watch(&self.unlabelled, |pod| {
                let key = pod.was_managed().then(|| pod.key().tagged(UNLABELLED));
                key.into_iter().collect()
            })
            .watch_namespace_deletion(&self.pods, |pod| vec![key_of_pod(pod)])
            .watch_namespace_deletion(workloads.watch(), |workload| {
                let is_of_group = workload.controller_uid().is_none();
                Vec::from_iter(is_of_group.then(|| workload.key().tagged(GROUP)))
            })
            .watch_changes(workloads.watch(), move |change, cache| {
                let keys = |workload| {
                    let waiting = for_workloads.keys_of_workload(workload, cache);
                    waiting.into_iter().chain(own.job_of(workload))
                };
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
        match key.tag() {
            GROUP => self.load_group(key, cache, workloads),
            UNLABELLED => self.load_unlabelled(key, cache),
            _ => self.load_single(key, cache, workloads),
        }
    }
}
