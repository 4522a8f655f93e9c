use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;

use super::snapshot::{JobSnapshot, Parent, Standing};
use crate::kueue::Options;
use crate::kueue::composable::catalog::{Catalog, CatalogWatches};
use crate::kueue::composable::{
    ComposableJob, Integration, Loaded, Named, SeenWorkload, State, Workloads,
};
use crate::kueue::metadata::prebuilt_workload;
use crate::kueue::scope::Scope;
use crate::object::{MetaExt, MetadataOnly};
use crate::reconcile::{
    Cache, Declaration, Event, FailedWrite, Key, Permission, Pinned, Plan, ReadError, Reader,
    ReconcileError, Reconciler, Verb,
};

/// Keeps each job of one kind in step with its Workload.
///
/// | When | It |
/// |---|---|
/// | a job names a queue | creates its Workload, and suspends it if it runs |
/// | the Workload is admitted | starts the job on the flavors that it was given |
/// | the Workload is evicted | stops and restores the job, and once no pod runs, releases the quota |
/// | the job is edited | updates a waiting Workload, or stops the job and replaces an admitted one |
/// | an [elastic](Options::elastic_jobs) job is scaled | resizes or replaces its Workload, and ungates the pods that are admitted |
/// | the job finishes or is deleted | finishes the Workload, which frees the quota |
/// | a queued job owns the job | makes no Workload, and suspends it while its owner is not admitted |
#[derive(Debug)]
pub struct JobReconciler<I> {
    integration: I,
    scope: Scope,
    workloads: Workloads,
    catalog: CatalogWatches,
}

impl<I: Integration> JobReconciler<I> {
    /// A reconciler for a [`JobKind`](crate::kueue::JobKind) or a [`PodIntegration`](crate::kueue::pod::PodIntegration).
    #[doc(alias = "NewGenericReconcilerFactory")]
    pub fn new(integration: I, options: Options) -> Self {
        let (workloads, catalog) = (
            Workloads::new(options.version, integration.resource().gvk()),
            CatalogWatches::new(options.version),
        );
        Self {
            scope: Scope::new(options, integration.resource()),
            integration,
            workloads,
            catalog,
        }
    }

    /// Whose quota a job with this metadata runs on, if its owners are of concern or not.
    async fn standing(
        &self,
        namespace: &str,
        metadata: &ObjectMeta,
        is_top_level: bool,
        cluster: &Reader<'_>,
    ) -> Result<Standing, ReadError> {
        if !self.scope.manages_namespace(namespace, cluster).await? {
            return Ok(Standing::Unmanaged);
        }
        if !is_top_level {
            let ancestry = match self.scope.ancestry(metadata, namespace, cluster).await? {
                Ok(ancestry) => ancestry,
                Err(error) => return Ok(Standing::Unknown(error)),
            };
            match &ancestry.queued {
                Some(_) if ancestry.is_deleting => return Ok(Standing::Child(Parent::Ending)),
                Some(ancestor) => return Ok(Standing::Child(self.parent(ancestor, cluster)?)),
                None => {}
            }
        }
        Ok(if self.scope.options.wants_queueing(metadata) {
            Standing::Queued
        } else {
            Standing::Unqueued
        })
    }

    fn parent(&self, ancestor: &Pinned, cache: &Cache) -> Result<Parent, ReadError> {
        Ok(match self.workloads.state_of(cache, ancestor)? {
            Some(State::Admitted) => Parent::Admitted,
            Some(State::Completed) => Parent::Ending,
            Some(State::Waiting | State::Abandoned) | None => Parent::Waiting,
        })
    }

    /// Reads a job from the API server if the cache has only a stub, and that does not suffice.
    async fn load(&self, key: &Key, cluster: &Reader<'_>) -> Result<Loaded<I::Job>, ReadError> {
        let namespace = key.namespace();
        match self.integration.load(key, cluster, &self.workloads)? {
            Loaded::Dequeued => {}
            Loaded::Child { controller } => {
                if self.parent(&Pinned::of_owner(&controller, namespace), cluster)?
                    != Parent::Waiting
                {
                    return Ok(Loaded::Ignored);
                }
                let metadata = ObjectMeta {
                    owner_references: Some(vec![controller]),
                    ..ObjectMeta::default()
                };
                let standing = self.standing(namespace, &metadata, false, cluster).await?;
                if !matches!(
                    standing,
                    Standing::Child(Parent::Waiting) | Standing::Unknown(_)
                ) {
                    return Ok(Loaded::Ignored);
                }
            }
            loaded => return Ok(loaded),
        }
        (self.integration.load_whole(key, cluster, &self.workloads)).await
    }

    /// Leaves out the Workloads whose job exists after all, and has yet to reach the cache.
    async fn without_live_owner(
        workloads: &mut Vec<SeenWorkload>,
        cluster: &Reader<'_>,
    ) -> Result<(), ReadError> {
        for workload in std::mem::take(workloads) {
            if let Some(owner) = workload.metadata.controller() {
                let address = Pinned::of_owner(owner, workload.namespace()).object;
                let live = cluster.get_live::<MetadataOnly>(&address).await?;
                if live.is_some_and(|job| job.uid() == owner.uid && !job.is_deleting()) {
                    continue;
                }
            }
            workloads.push(workload);
        }
        Ok(())
    }
}

#[async_trait]
impl<I: Integration> Reconciler for JobReconciler<I> {
    type Snapshot = JobSnapshot<I::Job>;

    fn declare(&self) -> Declaration {
        let (jobs, workloads) = (
            self.integration.resource(),
            self.workloads.watch().resource(),
        );
        let mut declaration =
            Declaration::new(format!("kueue-{}", jobs.gvk().kind().to_lowercase()))
                .permit(Permission::new(
                    workloads,
                    [Verb::Create, Verb::Patch, Verb::Delete],
                ))
                .permit(Permission::status(workloads));
        if self.scope.options.delete_deactivated_after.is_some() {
            declaration = declaration.permit(Permission::new(jobs, [Verb::Delete]));
        }
        let (mut kind, own) = (self.scope.options.queued_kind(jobs), self.workloads.clone());
        kind.can_be_dispatched = self.integration.can_be_dispatched();
        let declaration = declaration.queueing(kind, move |cache| own.count_waiting(cache));
        let declaration = self
            .catalog
            .declare(self.scope.declare(self.workloads.declare(declaration)));
        (self.integration).declare(declaration, &self.workloads, &self.scope.options)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let mut loaded = self.load(key, cluster).await?;
        let (mut standing, mut catalog) = (Standing::Unmanaged, Catalog::default());
        match &mut loaded {
            Loaded::Present { job, workloads } => {
                standing = self
                    .standing(key.namespace(), job.metadata(), job.is_top_level(), cluster)
                    .await?;
                catalog = self.catalog.read(cluster)?;
                let (all, options) = (&self.workloads, &self.scope.options);
                (self
                    .integration
                    .count_pods(job, workloads, cluster, all, options))
                .await?;
                if let Some(name) = prebuilt_workload(job.metadata()) {
                    workloads.retain(|workload| workload.name() != name);
                    if let Named::Whole(prebuilt) =
                        self.workloads.named(cluster, key.namespace(), name)?
                    {
                        workloads.push(prebuilt);
                    }
                }
            }
            Loaded::Gone {
                job: None,
                workloads,
            } if cluster.is_confirming() => {
                Self::without_live_owner(workloads, cluster).await?;
            }
            _ => {}
        }
        Ok(JobSnapshot {
            loaded,
            standing,
            catalog,
        })
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        seen.decide(&self.scope.options, now)
    }

    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        seen.warning(failed)
    }
}
