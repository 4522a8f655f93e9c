//! Removing a wrapper's objects and pods: first gracefully, then by force, and only its own.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use workload_core::object::{Gvk, MetaExt};
use workload_core::reconcile::{Effect, Observed, Pinned, Plan, Write};

use crate::api::is_wrapper;
use crate::cluster::after;
use crate::components::{ComponentObject, Presence};

/// How often to look again, for kinds that are not watched.
const POLL: Duration = Duration::from_secs(5);
/// The least time that the garbage collector gets to reach the pods of a deleted object.
const COLLECTION: Duration = Duration::from_secs(30);
const PARALLEL_DELETES: usize = 16;

/// What is left of one wrapper.
///
/// A label does not make a pod the wrapper's, since anyone can copy it. Only a pod that the wrapper
/// or one of its objects controls, or that the garbage collector is already deleting, is forced.
#[derive(Debug)]
pub(crate) struct Teardown<'a> {
    owner_uid: &'a str,
    components: Vec<Remnant<'a>>,
    pods: Vec<Remnant<'a>>,
}

#[derive(Debug)]
struct Remnant<'a> {
    pinned: &'a Pinned,
    metadata: &'a ObjectMeta,
}

impl<'a> Teardown<'a> {
    /// The teardown of those `components` that the wrapper with this UID owns.
    pub(crate) fn new(
        owner_uid: &'a str,
        components: impl IntoIterator<Item = &'a Presence>,
    ) -> Self {
        let remnant = |object: &'a Observed<ComponentObject>| Remnant {
            pinned: object.pinned(),
            metadata: &object.metadata,
        };
        let owned = components.into_iter().filter_map(Presence::owned);
        Self {
            owner_uid,
            components: owned.map(remnant).collect(),
            pods: Vec::new(),
        }
    }

    /// Also waits for `pods`, which have the wrapper's label. Those that nothing owns, or another
    /// wrapper does, cannot have come from this one.
    pub(crate) fn with_pods(
        mut self,
        pods: impl IntoIterator<Item = (&'a Pinned, &'a ObjectMeta)>,
    ) -> Self {
        for (pinned, metadata) in pods {
            let owners = metadata.owners();
            let anothers = metadata.controller().is_some_and(|owner| {
                owner.uid != self.owner_uid && is_wrapper(&Gvk::of_owner(owner))
            });
            if !owners.is_empty() && !anothers {
                self.pods.push(Remnant { pinned, metadata });
            }
        }
        self
    }

    /// The next deletions and when to look again, or `None` once nothing is left. It began at
    /// `since`, and turns to force after `patience`, if there is one.
    pub(crate) fn step(
        &self,
        since: Timestamp,
        patience: Option<Duration>,
        now: Timestamp,
    ) -> Option<Plan> {
        let force_at = patience.map(|patience| after(since, patience));
        let forced = force_at.is_some_and(|time| time <= now);
        let collected = forced && after(since, COLLECTION) <= now;
        let own_pods: Vec<_> = self.pods.iter().filter(|pod| self.claims(pod)).collect();
        let pods_left = !own_pods.is_empty() || (!collected && !self.pods.is_empty());
        if self.components.is_empty() && !pods_left {
            return None;
        }

        let writes = if forced && !own_pods.is_empty() {
            let others = self.components.iter().filter(|component| {
                !own_pods
                    .iter()
                    .any(|pod| pod.pinned.uid == component.pinned.uid)
            });
            let graceful = others.filter_map(Remnant::delete);
            let pods = own_pods.iter().filter_map(|pod| pod.force());
            graceful.chain(pods).collect()
        } else {
            let delete = if forced {
                Remnant::force
            } else {
                Remnant::delete
            };
            self.components.iter().filter_map(delete).collect()
        };
        let plan: Plan = Effect::parallel(PARALLEL_DELETES, writes)
            .into_iter()
            .collect();
        let next = force_at
            .filter(|time| now < *time)
            .unwrap_or(Timestamp::MAX);
        Some(plan.waking_at(next.min(after(now, POLL))))
    }

    fn claims(&self, pod: &Remnant<'_>) -> bool {
        let controls = |uid: &str| pod.metadata.is_controlled_by(uid);
        pod.metadata.deletion_timestamp.is_some()
            || controls(self.owner_uid)
            || self.components.iter().any(|c| controls(&c.pinned.uid))
    }
}

impl Remnant<'_> {
    fn delete(&self) -> Option<Write> {
        let begun = self.metadata.deletion_timestamp.is_some();
        (!begun).then(|| Write::delete(&self.pinned.any_version()))
    }

    /// Nothing, once only a finalizer holds the object: those are not ours to remove.
    fn force(&self) -> Option<Write> {
        let done = self.metadata.deletion_timestamp.is_some()
            && self.metadata.deletion_grace_period_seconds.unwrap_or(0) == 0;
        (!done).then(|| Write::delete_at_once(&self.pinned.any_version()))
    }
}
