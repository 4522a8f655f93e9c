//! The API server as reconcilers reach it: with permissions to check, and with faults.

use std::future::{pending, poll_fn};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;
use serde_json::value::RawValue;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{
    AccessQuery, ApiError, ApiErrorKind, Event, Selector, ServedKind, Verb, Write, driver,
};

use super::world::{Shared, World};
use crate::simulation::client::{Identity, Reads, unavailable};
use crate::simulation::{Cause, Fault};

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
                authorizer: cluster.rules.authorizer.as_deref(),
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
        let check = |verb| self.identity.check(verb, &object.gvk, write.subresource());
        let creating = write.target().is_none().then_some(Verb::Create);
        if let Err(cause) = [verb].into_iter().chain(creating).try_for_each(check) {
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
