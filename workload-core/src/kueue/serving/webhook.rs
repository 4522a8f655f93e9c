//! Marking a template's pods, and guarding what their quota rests on.

use async_trait::async_trait;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};

use super::kind::ServingKind;
use crate::admission::Keep::{self, All, Only};
use crate::admission::{FieldError, Operation, Phase, Request, Response, Route, Webhook};
use crate::kueue::Options;
use crate::kueue::keys::{PRIORITY_CLASS, QUEUE_NAME};
use crate::kueue::metadata::queue_name;
use crate::kueue::pod::hash_of_text;
use crate::kueue::pod::keys::{MANAGED, SUSPENDING_PARENT, TRUE};
use crate::kueue::scope::Scope;
use crate::kueue::webhook::labels::{self, DefaultQueues, Side, label_path};
use crate::object::{MetaExt, MetadataOnly};
use crate::reconcile::{Declaration, ReadError, Reader};
use crate::resources::PodRequests;

const MARKS: Keep = Only(&[("annotations", All), ("labels", All)]);
/// All that is decoded into a tree. A pod spec can be large enough to exhaust the memory that way.
const OUTLINE: Keep = Only(&[
    (
        "metadata",
        Only(&[("deletionTimestamp", All), ("labels", All)]),
    ),
    (
        "spec",
        Only(&[
            ("replicas", All),
            ("template", Only(&[("metadata", MARKS)])),
        ]),
    ),
    ("status", Only(&[("readyReplicas", All), ("replicas", All)])),
]);

/// One of the two admission webhooks for a [`ServingKind`]. Without the defaulting one, nothing is queued.
#[derive(Debug)]
pub struct ServingWebhook {
    phase: Phase,
    kind: ServingKind,
    scope: Scope,
    default_queues: DefaultQueues,
}

impl ServingWebhook {
    /// Marks the pod template of an object that is to be queued. A new one that names no queue is put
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
        let after = self.marked(&before, &metadata, queue);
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

    fn marked(&self, object: &Value, metadata: &ObjectMeta, queue: &str) -> Value {
        let mut template = json!({"annotations": {SUSPENDING_PARENT: self.kind.framework()}});
        if self.kind == ServingKind::Deployment {
            let class = metadata.label(PRIORITY_CLASS).unwrap_or_default();
            for (key, value) in [
                (MANAGED, TRUE),
                (QUEUE_NAME, queue),
                (PRIORITY_CLASS, class),
            ] {
                if !value.is_empty() {
                    json_patch::merge(&mut template, &json!({"labels": {key: value}}));
                }
            }
        }
        let mut marked = object.clone();
        json_patch::merge(
            &mut marked,
            &json!({"spec": {"template": {"metadata": template}}}),
        );
        if !queue.is_empty() {
            json_patch::merge(
                &mut marked,
                &json!({"metadata": {"labels": {QUEUE_NAME: queue}}}),
            );
        }
        marked
    }

    fn validate(
        &self,
        request: &Request,
        new: &Value,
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
        let suspended = number(&old["status"]["readyReplicas"], 0) == 0;
        let [was, is] = [&before, &metadata].map(|metadata| Side {
            metadata,
            suspended,
        });
        errors.extend(labels::validate_update(&was, &is, false));
        if !queue_name(&before).is_empty() && queue_name(&metadata).is_empty() {
            let message = "it cannot be removed, since the pod template stays marked";
            errors.push(FieldError::invalid(label_path(QUEUE_NAME), message));
        }
        if self.kind == ServingKind::StatefulSet && parent(&old).is_some() {
            let old_size = request.old_object()?.map(|set| size_of_pods(&set));
            let is_resized = old_size != Some(size_of_pods(&request.object()?));
            errors.extend(resizing_faults(&old, new, is_resized));
        }
        Ok(errors)
    }
}

fn parent(object: &Value) -> Option<&str> {
    object["spec"]["template"]["metadata"]["annotations"][SUSPENDING_PARENT].as_str()
}

fn number(field: &Value, default: i64) -> i64 {
    field.as_i64().unwrap_or(default)
}

#[derive(Deserialize)]
struct Spec<T> {
    spec: T,
}

#[derive(Deserialize)]
struct Templated {
    template: Spec<Box<RawValue>>,
}

/// The role and the requests of a StatefulSet's pods.
fn size_of_pods(set: &Spec<Templated>) -> (Option<String>, Option<PodRequests>) {
    let spec = set.spec.template.spec.get();
    (hash_of_text(spec).ok(), serde_json::from_str(spec).ok())
}

/// A StatefulSet has one Workload, whose pod set cannot change.
fn resizing_faults(old: &Value, new: &Value, has_other_pods: bool) -> Vec<FieldError> {
    let [before, after] = [old, new].map(|set| number(&set["spec"]["replicas"], 1));
    if before == 0 && number(&old["status"]["replicas"], 0) == 0 {
        return Vec::new();
    }
    let changes = [
        ("spec.replicas", before != after && after != 0),
        ("spec.template.spec", has_other_pods),
    ];
    let message = "this changes the quota that it needs; scale it to 0 first, and wait until its pods are gone";
    let refused = changes.into_iter().filter(|(_, changes)| *changes);
    refused
        .map(|(field, _)| FieldError::forbidden(field, message))
        .collect()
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
        if parent(&object).is_some_and(|parent| parent != self.kind.framework())
            || !object["metadata"]["deletionTimestamp"].is_null()
        {
            return Ok(Response::allowed());
        }
        match self.phase {
            Phase::Mutating => self.mark(request, object, cluster).await,
            Phase::Validating => {
                let verdict =
                    Response::validated(self.validate(request, &object, outline.old_object()?)?);
                self.scope.if_managed(verdict, request, cluster).await
            }
        }
    }
}
