//! The review that stops a user from creating through a wrapper what they could not create directly.

use std::collections::BTreeSet;

use serde_json::Value;
use workload_core::admission::{FieldError, Request};
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{AccessQuery, Permission, ReadError, Reader, Scope, Verb};

use crate::kinds::cluster_scoped;

const REVIEWS: ApiResource = ApiResource::from_static(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

/// The right that [`review`] needs.
pub(crate) fn permission() -> Permission {
    Permission::new(&REVIEWS, [Verb::Create])
}

/// Asks whether the requester may create each of `templates`, given with their fields, in the
/// request's namespace. Each kind is asked about, and reported, once. A template without a kind is
/// left to validation.
pub(crate) async fn review(
    request: &Request,
    templates: Vec<(String, &Value)>,
    cluster: &Reader<'_>,
) -> Vec<FieldError> {
    let mut asked = BTreeSet::new();
    let mut errors = Vec::new();
    for (field, template) in templates {
        let Some(gvk) = Gvk::of_json(template).filter(|gvk| asked.insert(gvk.clone())) else {
            continue;
        };
        match objection(request, gvk, cluster).await {
            Ok(None) => {}
            Ok(Some(objection)) => errors.push(FieldError::forbidden(field, objection)),
            Err(error) => errors.push(FieldError::internal(
                field,
                format!("cannot check the right to create it: {error}"),
            )),
        }
    }
    errors
}

async fn objection(
    request: &Request,
    gvk: Gvk,
    cluster: &Reader<'_>,
) -> Result<Option<String>, ReadError> {
    let resource = match cluster.discover(&gvk).await? {
        Some(served) if served.scope == Scope::Cluster => return Ok(Some(cluster_scoped(&gvk))),
        Some(served) => served.resource,
        // The kind may be installed later, under any plural.
        None => ApiResource::new(gvk, "*"),
    };
    let (user, namespace) = (&request.user_info, &request.namespace);
    let query = AccessQuery::new(user.clone(), Verb::Create, resource, namespace);
    Ok((!cluster.is_allowed(&query).await?).then(|| {
        format!(
            "user {:?} may not create {} in namespace {namespace:?}, so may not wrap a {}",
            user.username.as_deref().unwrap_or_default(),
            query.resource,
            query.resource.gvk().kind(),
        )
    }))
}
