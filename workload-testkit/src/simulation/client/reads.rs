//! Reads, with the permissions that they need.

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{
    AccessQuery, ApiError, ApiErrorKind, Declaration, Event, Permission, Selector, ServedKind,
    Verb, Write, driver,
};

use crate::simulation::server::Server;
use crate::simulation::{Cause, Object};

pub(in crate::simulation) type Authorizer = dyn Fn(&AccessQuery) -> bool + Send + Sync;

/// A reconciler or webhook, with the permissions that it declared.
pub(in crate::simulation) struct Identity {
    pub(in crate::simulation) name: Arc<str>,
    permissions: Vec<Permission>,
}

impl Identity {
    pub(in crate::simulation) fn of(declaration: &Declaration) -> Self {
        Self {
            name: declaration.name().into(),
            permissions: declaration.permissions(),
        }
    }

    pub(in crate::simulation) fn check(
        &self,
        verb: Verb,
        gvk: &Gvk,
        subresource: Option<&str>,
    ) -> Result<(), Cause> {
        let allows = |permission: &Permission| {
            let permitted = permission.resource.gvk();
            (permitted.kind() == gvk.kind() || permission.resource.plural() == "*")
                && (permitted.group() == gvk.group() || permitted.group() == "*")
                && permission.subresource == subresource
                && permission.verbs.contains(&verb)
        };
        if self.permissions.iter().any(allows) {
            return Ok(());
        }
        let part = subresource.map_or_else(String::new, |part| format!("the {part} of "));
        Err(Cause::Undeclared(format!(
            "{} may not {} {part}{gvk}; add a Permission to its Declaration",
            self.name,
            verb.as_str()
        )))
    }
}

/// Answers reads at once. Webhooks use it directly.
pub(in crate::simulation) struct Reads<'a> {
    pub(in crate::simulation) server: &'a Server,
    pub(in crate::simulation) authorizer: Option<&'a Authorizer>,
    pub(in crate::simulation) identity: &'a Identity,
    /// The first read that the identity had no permission for.
    pub(in crate::simulation) undeclared: OnceLock<Cause>,
}

impl Reads<'_> {
    fn permit(&self, verb: Verb, gvk: &Gvk) -> Result<(), ApiError> {
        self.identity.check(verb, gvk, None).map_err(|cause| {
            let cause = self.undeclared.get_or_init(|| cause);
            ApiError::new(ApiErrorKind::Forbidden, cause.to_string())
        })
    }

    pub(in crate::simulation) fn one(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        self.permit(Verb::Get, &object.gvk)?;
        raw(self.server.require(object)?)
    }

    pub(in crate::simulation) fn many(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Box<RawValue>>, ApiError> {
        self.permit(Verb::List, gvk)?;
        self.server.discovery.check(gvk)?;
        (self.server.list(gvk).iter())
            .filter(|object| namespace.is_empty() || object.namespace() == namespace)
            .filter(|object| object.is_selected_by(selector))
            .map(raw)
            .collect()
    }

    pub(in crate::simulation) fn review(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        self.permit(Verb::Create, &Gvk::of::<SubjectAccessReview>())?;
        Ok(self.authorizer.is_none_or(|allows| allows(query)))
    }
}

fn raw(object: &Object) -> Result<Box<RawValue>, ApiError> {
    RawValue::from_string(object.text().to_owned()).map_err(|error| unavailable(&error.to_string()))
}

pub(in crate::simulation) fn unavailable(why: &str) -> ApiError {
    ApiError::new(ApiErrorKind::Unavailable, why)
}

#[async_trait]
impl driver::Cluster for Reads<'_> {
    fn now(&self) -> Timestamp {
        self.server.now
    }

    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        self.one(object)
    }

    async fn list(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Box<RawValue>>, ApiError> {
        self.many(gvk, namespace, selector)
    }

    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        self.server.discovery.find(gvk)
    }

    async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        self.review(query)
    }

    async fn write(&self, _: &Write) -> Result<String, ApiError> {
        Err(ApiError::new(ApiErrorKind::Forbidden, "webhooks only read"))
    }

    fn record(&self, _: &str, _: Event) {}
}
