//! The review that stops a user from creating through a wrapper what they could not create directly.

use std::collections::BTreeSet;

use workload_core::admission::{FieldError, Request};
use workload_core::object::{ApiResource, Gvk};
use workload_core::reconcile::{AccessQuery, Permission, ReadError, Reader, Scope, Verb};

use crate::kinds::cluster_scoped;

const REVIEWS: ApiResource = ApiResource::from_static(
    "authorization.k8s.io/v1",
    "SubjectAccessReview",
    "subjectaccessreviews",
);

/// The permission that [`review`] needs.
pub(crate) fn permission() -> Permission {
    Permission::new(&REVIEWS, [Verb::Create])
}

/// Asks whether the requester may create each of `kinds`, given with their fields, in the request's
/// namespace. Each is asked about, and reported, once.
///
/// It takes no templates, so that the trees of many waiting requests do not add up.
pub(crate) async fn review(
    request: &Request,
    kinds: Vec<(String, Gvk)>,
    cluster: &Reader<'_>,
) -> Vec<FieldError> {
    let mut asked = BTreeSet::new();
    let mut errors = Vec::new();
    for (field, gvk) in kinds {
        if !asked.insert(gvk.clone()) {
            continue;
        }
        match objection(request, gvk, cluster).await {
            Ok(None) => {}
            Ok(Some(objection)) => errors.push(FieldError::forbidden(field, objection)),
            Err(error) => errors.push(FieldError::internal(
                field,
                format!("cannot check the permission to create it: {error}"),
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

#[cfg(test)]
mod tests {
    use std::sync::Mutex;

    use k8s_openapi::jiff::Timestamp;
    use serde_json::json;
    use serde_json::value::RawValue;
    use workload_core::admission::FieldErrorKind;
    use workload_core::object::ObjectRef;
    use workload_core::reconcile::driver::{Cluster, Driver};
    use workload_core::reconcile::{
        ApiError, ApiErrorKind, Event, Selector, ServedKind, Write, async_trait,
    };

    use super::*;

    /// Serves no kind, and notes each review before it fails.
    #[derive(Default)]
    struct Failing(Mutex<Vec<AccessQuery>>);

    #[async_trait]
    impl Cluster for Failing {
        fn now(&self) -> Timestamp {
            Timestamp::UNIX_EPOCH
        }
        async fn get(&self, _: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
            unreachable!()
        }
        async fn list(
            &self,
            _: &Gvk,
            _: &str,
            _: &Selector,
        ) -> Result<Vec<Box<RawValue>>, ApiError> {
            unreachable!()
        }
        async fn discover(&self, _: &Gvk) -> Result<ServedKind, ApiError> {
            Err(ApiError::new(ApiErrorKind::KindNotServed, "no such kind"))
        }
        async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError> {
            self.0.lock().unwrap().push(query.clone());
            Err(ApiError::new(ApiErrorKind::Unavailable, "timeout"))
        }
        async fn write(&self, _: &Write) -> Result<String, ApiError> {
            unreachable!()
        }
        fn record(&self, _: &str, _: Event) {}
    }

    #[tokio::test]
    async fn an_unserved_kind_is_reviewed_once_under_any_plural_and_no_answer_is_a_refusal() {
        let widget = Gvk::new("example.com/v1", "Widget");
        let mut request = Request::create(&json!({"metadata": {"namespace": "team"}}));
        request.user_info.groups = Some(vec!["trainees".to_owned()]);
        let (driver, cluster) = (Driver::new(), Failing::default());
        let kinds = vec![
            ("first".to_owned(), widget.clone()),
            ("second".to_owned(), widget.clone()),
        ];

        let errors = review(&request, kinds, &driver.reader(&cluster)).await;
        let found: Vec<_> = errors
            .iter()
            .map(|error| (error.field.as_str(), error.kind))
            .collect();
        assert_eq!(found, [("first", FieldErrorKind::Internal)]);
        let any_plural = ApiResource::new(widget, "*");
        let expected = AccessQuery::new(request.user_info, Verb::Create, any_plural, "team");
        assert_eq!(*cluster.0.lock().unwrap(), [expected]);
    }
}
