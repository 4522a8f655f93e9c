//! The reconciler that every integration shares.

pub(super) mod catalog;
pub(super) mod context;
mod lifecycle;
mod matching;
pub(super) mod scope;
pub(super) mod writes;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;

use self::catalog::{Catalog, CatalogWatches};
use self::context::JobContext;
pub(super) use self::matching::check_pod_sets;
use self::scope::{Ancestor, AncestryError, Scope};
use super::composable::{ComposableJob, Integration, Loaded, SeenWorkload, Workloads};
use super::{JobError, Options, keys};
use crate::object::MetaExt;
use crate::reconcile::{
    Declaration, Key, Permission, Pinned, Plan, ReadError, Reader, ReconcileError, Reconciler,
    Verb, Write,
};

/// Keeps each job of one kind in step with its Workload.
///
/// | When | It |
/// |---|---|
/// | a job names a queue | creates its Workload, and suspends it if it runs |
/// | the Workload is admitted | starts the job on the flavors that it was given |
/// | the Workload is evicted | stops and restores the job, and once no pod runs, releases the quota |
/// | the job is edited | updates a waiting Workload, or stops the job and replaces an admitted one |
/// | the job finishes | finishes the Workload, which frees the quota |
/// | a queued job owns the job | makes no Workload, and suspends it while its owner is not admitted |
#[derive(Debug)]
pub struct JobReconciler<I> {
    integration: I,
    scope: Scope,
    workloads: Workloads,
    catalog: CatalogWatches,
}

/// What a [`JobReconciler`] has observed about one job.
#[derive(Debug)]
pub struct JobSnapshot<J>(Situation<J>);

#[derive(Debug)]
enum Situation<J> {
    Unmanaged,
    Malformed {
        object: Pinned,
        error: JobError,
    },
    Gone {
        job: Option<J>,
        workloads: Vec<SeenWorkload>,
    },
    Absorbed(Vec<SeenWorkload>),
    BadAncestry {
        object: Pinned,
        error: AncestryError,
    },
    Child {
        job: J,
        ancestor_admitted: bool,
    },
    TopLevel {
        job: J,
        workloads: Vec<SeenWorkload>,
        catalog: Catalog,
    },
}

impl<I: Integration> JobReconciler<I> {
    /// A reconciler for a [`JobKind`](super::JobKind), or any other integration.
    #[doc(alias = "NewGenericReconcilerFactory")]
    pub fn new(integration: I, options: Options) -> Self {
        let (workloads, catalog) = (
            Workloads::new(options.version),
            CatalogWatches::new(options.version),
        );
        Self {
            scope: Scope::new(options, integration.resource()),
            integration,
            workloads,
            catalog,
        }
    }

    async fn situate(
        &self,
        job: I::Job,
        mut workloads: Vec<SeenWorkload>,
        cluster: &Reader<'_>,
    ) -> Result<Situation<I::Job>, ReadError> {
        let namespace = &job.pinned().object.namespace;
        if !self.scope.manages_namespace(namespace, cluster).await? {
            return Ok(Situation::Unmanaged);
        }
        if !job.is_top_level() {
            match self
                .scope
                .queued_ancestor(job.metadata(), namespace, cluster)
                .await?
            {
                Err(error) => {
                    return Ok(Situation::BadAncestry {
                        object: job.pinned().clone(),
                        error,
                    });
                }
                Ok(Some(ancestor)) => {
                    return Ok(Situation::Child {
                        ancestor_admitted: self.is_admitted(&ancestor, cluster)?,
                        job,
                    });
                }
                Ok(None) => {}
            }
        }
        if !self.scope.wants_queueing(job.metadata()) {
            return Ok(Situation::Unmanaged);
        }
        if let Some(name) = job.metadata().label(keys::PREBUILT_WORKLOAD) {
            workloads = cluster
                .get(self.workloads.watch(), namespace, name)?
                .into_iter()
                .collect();
        }
        Ok(Situation::TopLevel {
            job,
            workloads,
            catalog: self.catalog.read(cluster)?,
        })
    }

    /// Whether the newest unfinished Workload of `ancestor` is admitted.
    fn is_admitted(
        &self,
        Ancestor(ancestor): &Ancestor,
        cluster: &Reader<'_>,
    ) -> Result<bool, ReadError> {
        let object = &ancestor.object;
        let workloads =
            self.workloads
                .controlled_by(cluster, &object.gvk, &object.namespace, &object.name)?;
        let open = workloads.iter().filter(|workload| {
            workload.metadata.is_controlled_by(&ancestor.uid) && !workload.is_finished()
        });
        Ok(open
            .max_by_key(|workload| &workload.metadata.creation_timestamp)
            .is_some_and(|workload| workload.is_admitted()))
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
        let declaration = self
            .catalog
            .declare(self.scope.declare(self.workloads.declare(declaration)));
        self.integration.declare(declaration, &self.workloads)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        Ok(JobSnapshot(
            match self.integration.load(key, cluster, &self.workloads)? {
                Loaded::Ignored => Situation::Unmanaged,
                Loaded::Malformed { object, error } => Situation::Malformed {
                    object,
                    error: *error,
                },
                Loaded::Gone { job, workloads } => Situation::Gone { job, workloads },
                Loaded::Absorbed { workloads } => Situation::Absorbed(workloads),
                Loaded::Present { job, workloads } => self.situate(job, workloads, cluster).await?,
            },
        ))
    }

    fn decide(
        &self,
        JobSnapshot(seen): &Self::Snapshot,
        now: Timestamp,
    ) -> Result<Plan, ReconcileError> {
        match seen {
            Situation::Malformed { object, error } => Err(refusal(object, error.clone())),
            Situation::Gone { job, workloads } => {
                let released: Plan = workloads
                    .iter()
                    .filter_map(|workload| writes::remove_finalizer(workload))
                    .collect();
                let Some(job) = job else { return Ok(released) };
                Ok(released.and(
                    job.finalize()
                        .map_err(|error| refusal(job.pinned(), error))?,
                ))
            }
            Situation::Absorbed(workloads) => Ok(workloads
                .iter()
                .flat_map(|workload| {
                    let delete =
                        (!workload.is_deleting()).then(|| Write::delete(workload.pinned()));
                    writes::remove_finalizer(workload).into_iter().chain(delete)
                })
                .collect()),
            Situation::BadAncestry {
                object,
                error: error @ AncestryError::TooDeep,
            } => {
                Err(ReconcileError::permanent(error.clone())
                    .reported_on(object, "JobNestingTooDeep"))
            }
            Situation::BadAncestry { error, .. } => Err(ReconcileError::transient(error.clone())),
            Situation::Child {
                job,
                ancestor_admitted: false,
            } if !job.is_suspended() && job.finished().is_none() => job
                .suspend_as_child()
                .map_err(|error| refusal(job.pinned(), error)),
            Situation::Unmanaged | Situation::Child { .. } => Ok(Plan::new()),
            Situation::TopLevel {
                job,
                workloads,
                catalog,
            } => matching::decide(
                job.clone(),
                workloads,
                &JobContext {
                    options: &self.scope.options,
                    catalog,
                    now,
                },
            ),
        }
    }
}

/// A fault in the job itself, which its user has to cure.
fn refusal(job: &Pinned, error: JobError) -> ReconcileError {
    ReconcileError::permanent(error).reported_on(job, "ErrWorkloadCompose")
}
