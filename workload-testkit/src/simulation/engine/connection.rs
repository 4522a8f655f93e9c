//! The API server as reconcilers and webhooks reach it: with rights to check, and with faults.

use std::future::{pending, poll_fn};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use async_trait::async_trait;
use k8s_openapi::api::authorization::v1::SubjectAccessReview;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{
    AccessQuery, ApiError, ApiErrorKind, Declaration, Event, Permission, Selector, ServedKind,
    Verb, Write, driver,
};

use super::{Shared, World};
use crate::simulation::server::Server;
use crate::simulation::setup::Rules;
use crate::simulation::{Cause, Fault, Object};

/// A reconciler or webhook, with the rights that it declared.
pub(super) struct Identity {
    pub(super) name: Arc<str>,
    permissions: Vec<Permission>,
}

impl Identity {
    pub(super) fn of(declaration: &Declaration) -> Self {
        Self {
            name: declaration.name().into(),
            permissions: declaration.permissions(),
        }
    }

    fn check(&self, verb: Verb, gvk: &Gvk, subresource: Option<&str>) -> Result<(), Cause> {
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
pub(super) struct Reads<'a> {
    pub(super) server: &'a Server,
    pub(super) rules: &'a Rules,
    pub(super) identity: &'a Identity,
    /// The first read that the identity had no right to.
    pub(super) undeclared: OnceLock<Cause>,
}

impl Reads<'_> {
    fn permit(&self, verb: Verb, gvk: &Gvk) -> Result<(), ApiError> {
        self.identity.check(verb, gvk, None).map_err(|cause| {
            let cause = self.undeclared.get_or_init(|| cause);
            ApiError::new(ApiErrorKind::Forbidden, cause.to_string())
        })
    }

    fn one(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        self.permit(Verb::Get, &object.gvk)?;
        raw(self.server.require(object)?)
    }

    fn many(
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

    fn review(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        self.permit(Verb::Create, &Gvk::of::<SubjectAccessReview>())?;
        let authorizer = self.rules.authorizer.as_ref();
        Ok(authorizer.is_none_or(|allows| allows(query)))
    }
}

fn raw(object: &Object) -> Result<Box<RawValue>, ApiError> {
    RawValue::from_string(object.text().to_owned()).map_err(|error| unavailable(&error.to_string()))
}

fn unavailable(why: &str) -> ApiError {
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

/// One pass's way to the cluster.
pub(super) struct Connection {
    pub(super) world: Shared,
    pub(super) identity: Arc<Identity>,
}

impl Connection {
    /// Lets others move before the request arrives and before its answer is used, and never
    /// returns to a process that has crashed.
    async fn request<T>(
        &self,
        handle: impl FnOnce(&mut World) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        self.pause().await;
        let answer = {
            let mut world = self.world.lock();
            if world.dice.strikes(Fault::Outage) {
                Err(unavailable("the request did not reach the server"))
            } else {
                handle(&mut world)
            }
        };
        self.pause().await;
        answer
    }

    async fn pause(&self) {
        let mut paused = false;
        poll_fn(|context| {
            if std::mem::replace(&mut paused, true) {
                return Poll::Ready(());
            }
            context.waker().wake_by_ref();
            Poll::Pending
        })
        .await;
        if self.world.lock().crashed {
            pending::<()>().await;
        }
    }

    async fn read<T>(
        &self,
        read: impl FnOnce(&Reads<'_>) -> Result<T, ApiError>,
    ) -> Result<T, ApiError> {
        self.request(|World { cluster, .. }| {
            let reads = Reads {
                server: &cluster.server,
                rules: &cluster.rules,
                identity: &self.identity,
                undeclared: OnceLock::new(),
            };
            let answer = read(&reads);
            if let Some(cause) = reads.undeclared.into_inner() {
                cluster.violate(cause);
            }
            answer
        })
        .await
    }

    fn perform(&self, world: &mut World, write: &Write) -> Result<String, ApiError> {
        let World { cluster, dice, .. } = world;
        let (name, object, verb) = (&self.identity.name, write.object(), write.verb());
        if let Err(cause) = self.identity.check(verb, &object.gvk, write.subresource()) {
            let error = ApiError::new(ApiErrorKind::Forbidden, cause.to_string());
            cluster.violate(cause);
            return Err(error);
        }
        let mut refusals = cluster.rules.refusals.iter();
        if let Some(error) = refusals.find_map(|refusal| refusal(cluster, write)) {
            return Err(error);
        }
        if write.target().is_some() && dice.strikes(Fault::Conflict) {
            cluster.server.touch(&"somebody".into(), &object);
        }
        cluster.author = name.clone();
        let stored = cluster.write(write)?;
        if world.settled && !cluster.rules.heartbeats.contains(&object.gvk) {
            let request = format!("{name} sent {} {object} {}", verb.as_str(), write.body());
            cluster.violate(Cause::SettledWrite(request));
        }
        world.crashed |= dice.strikes(Fault::Crash);
        if dice.strikes(Fault::LostReply) {
            return Err(unavailable("the answer was lost"));
        }
        Ok(stored.text().to_owned())
    }
}

#[async_trait]
impl driver::Cluster for Connection {
    fn now(&self) -> Timestamp {
        self.world.lock().cluster.now()
    }

    async fn get(&self, object: &ObjectRef) -> Result<Box<RawValue>, ApiError> {
        self.read(|reads| reads.one(object)).await
    }

    async fn list(
        &self,
        gvk: &Gvk,
        namespace: &str,
        selector: &Selector,
    ) -> Result<Vec<Box<RawValue>>, ApiError> {
        self.read(|reads| reads.many(gvk, namespace, selector))
            .await
    }

    async fn discover(&self, gvk: &Gvk) -> Result<ServedKind, ApiError> {
        self.read(|reads| reads.server.discovery.find(gvk)).await
    }

    async fn is_allowed(&self, query: &AccessQuery) -> Result<bool, ApiError> {
        self.read(|reads| reads.review(query)).await
    }

    async fn write(&self, write: &Write) -> Result<String, ApiError> {
        self.request(|world| self.perform(world, write)).await
    }

    fn record(&self, _: &str, event: Event) {
        self.world.lock().cluster.events.push(event);
    }
}
