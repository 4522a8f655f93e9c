//! Gating and validation of pods.

mod concern;
mod gating;
mod rules;

use async_trait::async_trait;
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;

use self::gating::Gating;
use self::rules::Reviewed;
use super::keys;
use crate::admission::{FieldError, Operation, Phase, Request, Response, Route, Webhook};
use crate::kueue::Options;
use crate::kueue::metadata::queue_name;
use crate::kueue::scope::Scope;
use crate::kueue::webhook::labels::DefaultQueues;
use crate::object::{ApiResource, MetaExt, lean_metadata};
use crate::reconcile::{Declaration, ReadError, Reader};

/// One of the two admission webhooks for pods. Without the defaulting one, no pod is queued.
#[derive(Debug)]
#[doc(alias = "SetupWebhook")]
pub struct PodWebhook {
    phase: Phase,
    scope: Scope,
    default_queues: DefaultQueues,
}

#[derive(Deserialize)]
struct NewPod {
    #[serde(default, deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    spec: Box<RawValue>,
}

/// Whether the controller of a pod is of a kind that is queued itself, so that the pod should not be.
#[doc(alias = "IsPodOwnerManagedByKueue")]
pub fn has_queued_owner(pod: &ObjectMeta, options: &Options) -> bool {
    pod.controller().is_some_and(|owner| {
        let is_old_ray = owner.kind == "RayCluster" && owner.api_version == "ray.io/v1alpha1";
        is_old_ray || options.is_queued(owner)
    })
}

impl PodWebhook {
    /// Gives a new pod that is to be queued its gates, label, finalizer and role. If it names no
    /// queue and its namespace has a LocalQueue called `default`, it is put in that one.
    #[doc(alias = "Default")]
    pub fn defaulting(options: Options) -> Self {
        Self::new(Phase::Mutating, options)
    }

    /// Refuses malformed Kueue labels and annotations, and changes to them that a pod cannot take.
    #[doc(
        alias = "ValidateCreate",
        alias = "ValidateUpdate",
        alias = "ValidateDelete"
    )]
    pub fn validating(options: Options) -> Self {
        Self::new(Phase::Validating, options)
    }

    fn new(phase: Phase, options: Options) -> Self {
        Self {
            phase,
            default_queues: DefaultQueues::new(options.version),
            scope: Scope::new(options, &ApiResource::of::<Pod>()),
        }
    }

    async fn gate(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        let (NewPod { metadata, spec }, namespace) = (request.object()?, &request.namespace);
        let mut gating = Gating::new(&metadata);
        if metadata.annotation(keys::SUSPENDING_PARENT).is_none() {
            let defaulted = queue_name(&metadata).is_empty()
                && self.default_queues.exists_in(namespace, cluster)?;
            // Owners are read live, so they come last: most pods of a cluster never get that far.
            if !(defaulted || self.scope.options.wants_queueing(&metadata))
                || !self.scope.manages_namespace(namespace, cluster).await?
            {
                return Ok(Response::allowed());
            }
            match self.scope.ancestry(&metadata, namespace, cluster).await? {
                Ok(found) if found.queued.is_some() => return Ok(Response::allowed()),
                Ok(_) => {}
                Err(error) => return Ok(denied("metadata.ownerReferences", error)),
            }
            if defaulted {
                gating.use_default_queue();
            }
            gating.manage();
        }
        Ok(gating
            .gate(spec.get())
            .unwrap_or_else(|error| denied("spec", error)))
    }

    fn validate(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        let (new, old) = (
            request.object::<Reviewed>()?,
            request.old_object::<Reviewed>()?,
        );
        let errors = match &old {
            Some(old) => {
                let has_default_queue =
                    self.default_queues.exists_in(&request.namespace, cluster)?;
                rules::on_update(old, &new, has_default_queue)
            }
            None => rules::on_create(&new.metadata),
        };
        let pod = &new.metadata;
        let is_queued_twice = pod.label(keys::MANAGED) == Some(keys::TRUE)
            && has_queued_owner(pod, &self.scope.options)
            && (old.is_none() || pod.annotation(keys::SUSPENDING_PARENT).is_none());
        let warning = is_queued_twice.then(|| {
            format!(
                "the pod's owner is of a kind that Kueue queues; with the label {}=true the pod may be counted twice",
                keys::MANAGED
            )
        });
        Ok(Response::validated(errors).with_warnings(warning))
    }
}

fn denied(field: &str, error: impl std::fmt::Display) -> Response {
    Response::validated([FieldError::invalid(field, error)])
}

#[async_trait]
impl Webhook for PodWebhook {
    fn route(&self) -> Route {
        let pods = ApiResource::of::<Pod>();
        match self.phase {
            Phase::Mutating => Route::mutating(pods, [Operation::Create]),
            Phase::Validating => Route::validating(pods, [Operation::Create, Operation::Update])
                .only_if(concern::expression(&self.scope.options)),
        }
    }

    fn declare(&self) -> Declaration {
        let declaration = self
            .default_queues
            .declare(Declaration::new(self.route().path));
        match self.phase {
            Phase::Mutating => self.scope.declare(declaration),
            Phase::Validating => self.scope.declare_namespaces(declaration),
        }
    }

    async fn review(&self, request: &Request, cluster: &Reader<'_>) -> Result<Response, ReadError> {
        match (self.phase, request.operation) {
            (Phase::Mutating, Operation::Create) => self.gate(request, cluster).await,
            (Phase::Validating, Operation::Create | Operation::Update) => {
                let verdict = self.validate(request, cluster)?;
                self.scope.if_managed(verdict, request, cluster).await
            }
            _ => Ok(Response::allowed()),
        }
    }
}
