//! Defaulting and validation of jobs.

pub(super) mod labels;
mod view;

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::{Value, json};

use self::labels::{DefaultQueues, Side};
use super::elastic::{marks, rules};
use super::job::gate;
use super::metadata::queue_name;
use super::multikueue::{Dispatching, managed_by};
use super::podset::topology;
use super::podset::validation::check_pod_sets;
use super::scope::Scope;
use super::{GenericJob, JobError, JobKind, Options, PodSetInfo, keys};
use crate::admission::{FieldError, Operation, Phase, Request, Response, Route, Webhook};
use crate::object::{MetaExt, MetadataOnly, carry_over};
use crate::reconcile::{Declaration, ReadError, Reader};

/// One of the two admission webhooks of a kind of job.
///
/// Without the defaulting one, a job that is not created suspended runs for a moment before the
/// reconciler stops it.
#[derive(Debug)]
pub struct JobWebhook<J> {
    phase: Phase,
    kind: JobKind<J>,
    scope: Scope,
    default_queues: DefaultQueues,
    /// Only on a MultiKueue manager, for a kind that can be dispatched.
    dispatching: Option<Dispatching>,
}

impl<J: GenericJob> JobWebhook<J> {
    /// Suspends a new job that is to be queued. If it names no queue and its namespace has a
    /// LocalQueue called `default`, it is put in that one. An elastic job's templates get their gate.
    /// On a [MultiKueue manager](Options::multikueue_manager) it also sets `spec.managedBy`.
    pub fn defaulting(kind: JobKind<J>, options: Options) -> Self {
        Self::new(Phase::Mutating, kind, options)
    }

    /// Refuses malformed Kueue labels and annotations, changes to them that a running job cannot
    /// take, and whatever [`GenericJob::validate`] finds.
    pub fn validating(kind: JobKind<J>, options: Options) -> Self {
        Self::new(Phase::Validating, kind, options)
    }

    fn new(phase: Phase, kind: JobKind<J>, options: Options) -> Self {
        let default_queues = DefaultQueues::new(options.version);
        let dispatches = options.is_on_manager && kind.controller_name().is_some();
        Self {
            phase,
            dispatching: dispatches.then(|| Dispatching::new(options.version)),
            scope: Scope::new(options, kind.resource()),
            kind,
            default_queues,
        }
    }

    async fn default(
        &self,
        request: &Request,
        cluster: &Reader<'_>,
    ) -> Result<Response, ReadError> {
        let metadata = request.object::<MetadataOnly>()?.metadata;
        let (namespace, options) = (&request.namespace, &self.scope.options);
        let may_default = queue_name(&metadata).is_empty()
            && self.default_queues.exists_in(namespace, cluster)?;
        // Nothing would ever start a job that was held back in a namespace that is not managed.
        if !(may_default || options.wants_queueing(&metadata))
            || !self.scope.manages_namespace(namespace, cluster).await?
        {
            return Ok(Response::allowed());
        }
        let view = view::for_job::<J>(request)?;
        if let Err(error) = view.check_size() {
            return Ok(Response::validated([error]));
        }
        // Nothing decoded is held while waiting, when the trees of many requests would add up.
        let is_top_level = match self.kind.decode(&view.object()?) {
            Ok(job) if job.skip() => return Ok(Response::allowed()),
            Ok(job) => job.is_top_level(),
            Err(error) => return Ok(denied(&error)),
        };
        let mut is_owned = metadata
            .controller()
            .is_some_and(|owner| options.is_queued(owner));
        if !is_top_level || (may_default && is_owned) {
            match self.scope.ancestry(&metadata, namespace, cluster).await? {
                Ok(found) if found.queued.is_some() && !is_top_level => {
                    return Ok(Response::allowed());
                }
                Ok(found) => is_owned &= found.has_known_controller,
                Err(error) => {
                    return Ok(Response::validated([FieldError::invalid(
                        "metadata.ownerReferences",
                        error,
                    )]));
                }
            }
        }
        let joins_default_queue = may_default && !is_owned;
        if !joins_default_queue && !options.wants_queueing(&metadata) {
            return Ok(Response::allowed());
        }
        let queue = if joins_default_queue {
            labels::DEFAULT_QUEUE
        } else {
            queue_name(&metadata)
        };
        let replaced = match &self.dispatching {
            Some(queues) if queues.includes(namespace, queue, cluster).await? => {
                self.kind.controller_name()
            }
            _ => None,
        };
        let before = view.object()?;
        Ok(
            match self.held_back(&before, &metadata, joins_default_queue) {
                Ok(mut after) => {
                    if let Some(controller) = replaced {
                        managed_by::hand_over(&mut after, controller);
                    }
                    Response::mutated(&before, &after)
                }
                Err(error) => Response::validated([FieldError::internal("", error)]),
            },
        )
    }

    /// The object with the changes that suspend it.
    fn held_back(
        &self,
        object: &Value,
        metadata: &ObjectMeta,
        joins_default_queue: bool,
    ) -> Result<Value, JobError> {
        let mut job = self.kind.decode(object)?;
        let running = serde_json::to_value(&job).map_err(JobError::other)?;
        job.suspend();
        // The validating webhook says what is wrong with a job that has no pod sets.
        if marks::is_elastic(metadata)
            && rules::obstacle(metadata, job.scaling(), &self.scope.options).is_none()
            && job.pod_sets().is_ok()
        {
            gate(&mut job)?;
        }
        let suspended = serde_json::to_value(job).map_err(JobError::other)?;
        let mut after = carry_over(object, &running, &suspended);
        if joins_default_queue {
            let labels = json!({keys::QUEUE_NAME: labels::DEFAULT_QUEUE});
            json_patch::merge(&mut after, &json!({"metadata": {"labels": labels}}));
        }
        Ok(after)
    }

    fn validate(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        let metadata = request.object::<MetadataOnly>()?.metadata;
        let old_metadata = request
            .old_object::<MetadataOnly>()?
            .map(|old| old.metadata);
        // A job that is going must be able to lose its finalizers, whatever else is wrong with it.
        if metadata.deletion_timestamp.is_some() {
            return Ok(Response::allowed());
        }
        let mut errors = labels::validate(&metadata);
        let is_queued = |metadata| self.scope.options.wants_queueing(metadata);
        let was_queued = old_metadata.as_ref().is_some_and(is_queued);
        if !is_queued(&metadata) && !was_queued {
            return Ok(Response::validated(errors));
        }
        let view = view::for_job::<J>(request)?;
        let fits = if was_queued {
            view.check_size()
        } else {
            view.check_both_sizes()
        };
        if let Err(error) = fits {
            return Ok(Response::validated([error]));
        }
        let decode = |job: Value| Ok((self.kind.decode(&job)?, self.kind.is_remote(&job)));
        let (job, is_remote) = match decode(view.object()?) {
            Ok(decoded) => decoded,
            Err(error) => return Ok(denied(&error)),
        };
        // One that did not decode before may be corrected in any way.
        let (old_job, was_remote) = view.old_object()?.and_then(|old| decode(old).ok()).unzip();
        let moved = old_job.as_ref().zip(was_remote);
        errors.extend(moved.and_then(|old| managed_by::validate_update(old, (&job, is_remote))));
        if let Some(old_metadata) = &old_metadata {
            let old = Side {
                metadata: old_metadata,
                suspended: old_job.as_ref().is_none_or(J::is_suspended),
            };
            let new = Side {
                metadata: &metadata,
                suspended: job.is_suspended(),
            };
            errors.extend(labels::validate_update(
                &old,
                &new,
                self.default_queues.exists_in(&request.namespace, cluster)?,
            ));
        }
        errors.extend(job.validate(old_job.as_ref()));
        let old = (old_metadata.as_ref().zip(old_job.as_ref())).filter(|_| was_queued);
        errors.extend(rules::validate((&metadata, &job), old, &self.scope.options));
        // An update is refused only for faults that it brings in; else the job could never be stopped.
        if old_job.is_none_or(|old| pod_set_faults(&old).is_empty()) {
            errors.extend(pod_set_faults(&job));
        }
        Ok(Response::validated(errors))
    }
}

fn denied(error: &JobError) -> Response {
    Response::validated([FieldError::invalid("", error)])
}

fn pod_set_faults(job: &impl GenericJob) -> Vec<FieldError> {
    let sets = match job
        .pod_sets()
        .and_then(|sets| check_pod_sets(&sets).map(|()| sets))
    {
        Ok(sets) => sets,
        Err(error) => return vec![FieldError::invalid("spec", error)],
    };
    let faults = sets.iter().flat_map(|set| {
        let path = format!("podSets[{}].template.metadata.annotations", set.name);
        match PodSetInfo::of(set) {
            Ok(info) => topology::validate(&info.annotations, &path, Some(set.count)),
            Err(error) => vec![FieldError::invalid(path, error)],
        }
    });
    faults.collect()
}

#[async_trait]
impl<J: GenericJob> Webhook for JobWebhook<J> {
    fn route(&self) -> Route {
        let resource = self.kind.resource().clone();
        match self.phase {
            Phase::Mutating => Route::mutating(resource, [Operation::Create]),
            Phase::Validating => {
                Route::validating(resource, [Operation::Create, Operation::Update])
            }
        }
    }

    fn declare(&self) -> Declaration {
        let declaration = self
            .default_queues
            .declare(Declaration::new(self.route().path));
        match (self.phase, &self.dispatching) {
            (Phase::Mutating, None) => self.scope.declare(declaration),
            (Phase::Mutating, Some(queues)) => (queues.declare(self.scope.declare(declaration)))
                .expect_fields(self.kind.resource(), vec![managed_by::expected()]),
            (Phase::Validating, _) => self.scope.declare_namespaces(declaration),
        }
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        match (self.phase, request.operation) {
            (Phase::Mutating, Operation::Create) => self.default(request, cluster).await,
            (Phase::Validating, Operation::Create | Operation::Update) => {
                let verdict = self.validate(request, cluster)?;
                self.scope.if_managed(verdict, request, cluster).await
            }
            _ => Ok(Response::allowed()),
        }
    }
}
