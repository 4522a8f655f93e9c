//! Which object and which Workloads make up the job behind a key.

use async_trait::async_trait;
use serde_json::Value;
use serde_json::value::RawValue;

use super::cached::CachedJob;
use super::single::SingleJob;
use super::{GenericJob, JobKind};
use crate::kueue::composable::{
    CachedWorkload, ComposableJob, Integration, Loaded, SeenWorkload, Workloads,
};
use crate::kueue::elastic::{rules, watch};
use crate::kueue::{JobError, Options, keys};
use crate::object::{
    ApiResource, MetaExt, MetadataOnly, ObjectRef, lean_metadata, with_write_times_only,
};
use crate::reconcile::{
    Cache, Change, Declaration, Index, Key, Observed, Permission, ReadError, Reader, Verb, Watch,
};

const BY_PARENT: Index<CachedJob> = Index::new("controller-uid", |job| {
    Vec::from_iter(job.parent().map(|owner| owner.uid.clone()))
});
const BY_PREBUILT: Index<CachedJob> = Index::new("prebuilt-workload", |job| {
    Vec::from_iter(job.prebuilt.as_deref().map(str::to_owned))
});

impl<J: GenericJob> JobKind<J> {
    /// The jobs, of which only those are cached whole that are queued or are to be finalized.
    fn caching_own(&self, options: &Options) -> Watch<CachedJob> {
        let (kind, options) = (self.clone(), options.clone());
        self.jobs.clone().keeping(move |job, json| {
            if job.names_queue || job.is_deleting || options.manage_jobs_without_queue_name {
                job.json = Some(with_write_times_only(json)?);
            } else if let Some(owner) = &job.controller
                && (options.known_owners()).any(|known| known.gvk().is_kind_of(owner))
            {
                // One that does not decode is none of our business, since it names no queue.
                let object = serde_json::from_str(json).map_err(JobError::other);
                let decoded = object.and_then(|object| kind.decode(&object));
                job.runs_as_child |= decoded.is_ok_and(|job| {
                    !job.skip()
                        && !job.is_top_level()
                        && (!job.is_suspended() || job.is_stopping())
                        && job.finished().is_none()
                });
            }
            Ok(())
        })
    }

    fn loaded<T>(
        &self,
        object: &Observed<T>,
        json: &str,
        workloads: Vec<SeenWorkload>,
    ) -> Result<Loaded<SingleJob<J>>, ReadError> {
        let stored = object.decoded_as(|| {
            let json: Value = serde_json::from_str(json)?;
            Ok((lean_metadata(&json["metadata"])?, json))
        });
        let job = stored.map_err(JobError::other).and_then(|stored| {
            let (job, is_remote) = (self.decode(&stored.1)?, self.is_remote(&stored.1));
            Ok(SingleJob::new(stored, job, is_remote))
        });
        // The metadata can be read even if the rest is nested too deeply.
        let names_queue = || {
            let head = object.decoded_as(|| serde_json::from_str::<MetadataOnly>(json));
            head.map(|head| head.metadata.label(keys::QUEUE_NAME).is_some())
        };
        Ok(match job {
            job if object.is_deleting() => Loaded::Gone {
                job: job.ok().filter(|job| !job.is_skipped()),
                workloads,
            },
            Ok(job) if job.is_skipped() => Loaded::Ignored,
            Ok(job) => Loaded::Present { job, workloads },
            Err(_) if !names_queue()? => Loaded::Ignored,
            Err(error) => Loaded::Malformed {
                object: object.pinned().clone(),
                error: Box::new(error),
            },
        })
    }
}

/// The events of a job that is not ours cost no pass, except that its owners are looked at once
/// whenever it starts to run.
fn keys_of_job(change: &Change<'_, CachedJob>, cache: &Cache, workloads: &Workloads) -> Vec<Key> {
    let [old, new] = [change.old, change.new].map(|job| Some((job?.uid(), job?.parent()?)));
    let concerns_us = |job: &&Observed<CachedJob>| {
        job.json.is_some()
            || (new.is_some() && new != old)
            || workloads.exist_for(cache, &job.key()) != Ok(false)
    };
    Vec::from_iter(change.both().find(concerns_us).map(Observed::key))
}

fn keys_of_workload(
    workload: &Observed<CachedWorkload>,
    cache: &Cache,
    jobs: &Watch<CachedJob>,
) -> impl Iterator<Item = Key> + use<> {
    let filed = |index, value| {
        let found = cache.lookup(jobs, index, workload.namespace(), value);
        found.unwrap_or_default()
    };
    // The owner's children are suspended when it loses its admission.
    let children = workload.controller_uid().map(|uid| filed(&BY_PARENT, uid));
    (filed(&BY_PREBUILT, workload.name()).into_iter())
        .chain(children.into_iter().flatten())
        .map(|job| job.key())
}

#[async_trait]
impl<J: GenericJob> Integration for JobKind<J> {
    type Job = SingleJob<J>;

    fn resource(&self) -> &ApiResource {
        self.jobs.resource()
    }

    fn can_be_dispatched(&self) -> bool {
        self.controller_name().is_some()
    }

    fn declare(
        &self,
        declaration: Declaration,
        workloads: &Workloads,
        options: &Options,
    ) -> Declaration {
        let (jobs, for_jobs, for_workloads) =
            (self.jobs.clone(), workloads.clone(), workloads.clone());
        let for_namespaces = workloads.clone();
        let declaration = if options.elastic_jobs && self.may_scale {
            watch::declare(declaration, workloads)
        } else {
            declaration
        };
        let declaration = declaration
            .awaiting(self.is_declared.then(|| self.resource().clone()))
            .expect_fields(self.resource(), self.expected_fields.clone())
            .watch_changes(&self.caching_own(options), move |change, cache| {
                keys_of_job(&change, cache, &for_jobs)
            })
            .index(&self.jobs, &BY_PARENT)
            .index(&self.jobs, &BY_PREBUILT)
            .watch_namespace_deletion(workloads.watch(), move |workload| {
                Vec::from_iter(for_namespaces.job_of(workload))
            })
            .watch_changes(workloads.watch(), move |change, cache| {
                let keys = |workload| {
                    keys_of_workload(workload, cache, &jobs).chain(for_workloads.job_of(workload))
                };
                change.both().flat_map(keys).collect()
            })
            .permit(Permission::new(self.resource(), [Verb::Get, Verb::Patch]))
            .permit(Permission::finalizers(self.resource()));
        if self.writes_status {
            declaration.permit(Permission::status(self.resource()))
        } else {
            declaration
        }
    }

    fn load(
        &self,
        key: &Key,
        cache: &Cache,
        workloads: &Workloads,
    ) -> Result<Loaded<SingleJob<J>>, ReadError> {
        let workloads = workloads.of_job(cache, key)?;
        let Some(job) = cache.get(&self.jobs, key.namespace(), key.name())? else {
            return Ok(Loaded::Gone {
                job: None,
                workloads,
            });
        };
        // They still outlast the job's pods, which Kubernetes deletes first.
        let is_held =
            |workload: &SeenWorkload| workload.metadata.has_finalizer(keys::RESOURCE_IN_USE);
        if cache.is_namespace_deleting(key.namespace())? && workloads.iter().any(is_held) {
            return Ok(Loaded::Doomed { workloads });
        }
        Ok(match (&job.json, job.parent().cloned()) {
            (Some(json), _) => self.loaded(&job, json, workloads)?,
            _ if !workloads.is_empty() => Loaded::Dequeued,
            (None, Some(controller)) => Loaded::Child { controller },
            (None, None) => Loaded::Ignored,
        })
    }

    async fn load_whole(
        &self,
        key: &Key,
        cluster: &Reader<'_>,
        workloads: &Workloads,
    ) -> Result<Loaded<SingleJob<J>>, ReadError> {
        let gvk = self.resource().gvk().clone();
        let address = ObjectRef::namespaced(gvk, key.namespace(), key.name());
        let job = cluster.get_live::<Box<RawValue>>(&address).await?;
        let workloads = workloads.of_job(cluster, key)?;
        match job {
            Some(job) => self.loaded(&job, job.get(), workloads),
            None => Ok(Loaded::Gone {
                job: None,
                workloads,
            }),
        }
    }

    async fn count_pods(
        &self,
        job: &mut SingleJob<J>,
        own: &mut Vec<SeenWorkload>,
        cluster: &Reader<'_>,
        workloads: &Workloads,
        options: &Options,
    ) -> Result<(), ReadError> {
        if rules::applies(job, own, options) {
            let census = watch::observe(job.pinned(), job.scaling(), own, workloads, cluster);
            job.census = Some(census.await?);
        }
        Ok(())
    }
}
