//! Marking a template's pods, and guarding what their quota rests on.

mod marks;
mod resizing;

use async_trait::async_trait;
use serde_json::Value;

use self::marks::{OUTLINE, marked, parent};
use super::kind::ServingKind;
use crate::admission::{FieldError, Operation, Phase, Request, Response, Route, Webhook};
use crate::kueue::Options;
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::metadata::queue_name;
use crate::kueue::scope::Scope;
use crate::kueue::webhook::labels::{self, DefaultQueues, Side, label_path};
use crate::object::MetadataOnly;
use crate::reconcile::{Declaration, ReadError, Reader};

/// One of the two admission webhooks for a [`ServingKind`]. Without the defaulting one, nothing is queued.
#[derive(Debug)]
pub struct ServingWebhook {
    phase: Phase,
    kind: ServingKind,
    scope: Scope,
    default_queues: DefaultQueues,
}

impl ServingWebhook {
    /// Marks the pod templates of an object that is to be queued. A new one that names no queue is put
    /// in its namespace's LocalQueue `default`, if there is one.
    pub fn defaulting(kind: ServingKind, options: Options) -> Self {
        Self::new(Phase::Mutating, kind, options)
    }

    /// Refuses malformed Kueue labels, and changes that the pods' Workloads cannot follow.
    pub fn validating(kind: ServingKind, options: Options) -> Self {
        Self::new(Phase::Validating, kind, options)
    }

    fn new(phase: Phase, kind: ServingKind, options: Options) -> Self {
        Self {
            phase,
            kind,
            default_queues: DefaultQueues::new(options.version),
            scope: Scope::new(options, &kind.resource()),
        }
    }

    async fn mark(
        &self,
        request: &Request,
        before: Value,
        cluster: &Reader<'_>,
    ) -> Result<Response, ReadError> {
        let (metadata, namespace) = (
            request.object::<MetadataOnly>()?.metadata,
            &request.namespace,
        );
        let is_new = request.operation == Operation::Create;
        // On an update it would restart pods that have never been queued.
        let defaulted = is_new
            && queue_name(&metadata).is_empty()
            && self.default_queues.exists_in(namespace, cluster)?;
        if !(defaulted || self.scope.options.wants_queueing(&metadata))
            || !self.scope.manages_namespace(namespace, cluster).await?
        {
            return Ok(Response::allowed());
        }
        let queue = if defaulted {
            labels::DEFAULT_QUEUE
        } else {
            queue_name(&metadata)
        };
        let after = marked(self.kind, &before, &metadata, queue);
        if after == before {
            return Ok(Response::allowed());
        }
        Ok(
            match self.scope.ancestry(&metadata, namespace, cluster).await? {
                Ok(found) if found.queued.is_none() => Response::mutated(&before, &after),
                Err(error) if is_new => {
                    Response::validated([FieldError::invalid("metadata.ownerReferences", error)])
                }
                // It runs on its owner's quota, or is on its way out with its owner.
                _ => Response::allowed(),
            },
        )
    }

    fn validate(
        &self,
        request: &Request,
        old: Option<Value>,
    ) -> Result<Vec<FieldError>, ReadError> {
        let metadata = request.object::<MetadataOnly>()?.metadata;
        let mut errors = labels::validate(&metadata);
        let (Some(old), Some(MetadataOnly { metadata: before })) = (old, request.old_object()?)
        else {
            return Ok(errors);
        };
        if ![&before, &metadata]
            .into_iter()
            .any(|it| self.scope.options.wants_queueing(it))
        {
            return Ok(errors);
        }
        let suspended = count(&old, "readyReplicas") == 0;
        let [was, is] = [&before, &metadata].map(|metadata| Side {
            metadata,
            suspended,
        });
        errors.extend(labels::validate_update(&was, &is, false));
        if !queue_name(&before).is_empty() && queue_name(&metadata).is_empty() {
            let message = "it cannot be removed, since the pod template stays marked";
            errors.push(FieldError::invalid(label_path(QUEUE_NAME), message));
        }
        if self.kind != ServingKind::Deployment
            && parent(self.kind, &old).is_some()
            && let Some(before) = request.old_object()?
        {
            let has_pods = count(&old, "replicas") > 0;
            errors.extend(resizing::faults(&before, &request.object()?, has_pods));
        }
        Ok(errors)
    }
}

fn count(object: &Value, in_status: &str) -> i64 {
    object["status"][in_status].as_i64().unwrap_or(0)
}

#[async_trait]
impl Webhook for ServingWebhook {
    fn route(&self) -> Route {
        let (resource, operations) = (self.kind.resource(), [Operation::Create, Operation::Update]);
        match self.phase {
            Phase::Mutating => Route::mutating(resource, operations),
            Phase::Validating => Route::validating(resource, operations),
        }
    }

    fn declare(&self) -> Declaration {
        let declaration = Declaration::new(self.route().path);
        match self.phase {
            Phase::Mutating => self.scope.declare(self.default_queues.declare(declaration)),
            Phase::Validating => self.scope.declare_namespaces(declaration),
        }
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        if !matches!(request.operation, Operation::Create | Operation::Update) {
            return Ok(Response::allowed());
        }
        let outline = request.narrowed(&OUTLINE)?;
        let object = outline.object::<Value>()?;
        // A LeaderWorkerSet's StatefulSets have its mark. One that is going must be able to lose its finalizers.
        if parent(self.kind, &object).is_some_and(|parent| parent != self.kind.framework())
            || !object["metadata"]["deletionTimestamp"].is_null()
        {
            return Ok(Response::allowed());
        }
        match self.phase {
            Phase::Mutating => self.mark(request, object, cluster).await,
            Phase::Validating => {
                let verdict = Response::validated(self.validate(request, outline.old_object()?)?);
                self.scope.if_managed(verdict, request, cluster).await
            }
        }
    }
}
