//! Removing a wrapper's objects and pods: first gracefully, then by force, and only its own.

use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Effect, Pinned, Plan, Write};

use crate::cluster::after;
use crate::lineage::{self, Origin, Wrapped};

/// How often to look again, for kinds that are not watched.
const POLL: Duration = Duration::from_secs(5);
/// The least time that the garbage collector gets to reach the pods of a deleted object.
const COLLECTION: Duration = Duration::from_secs(30);
const PARALLEL_DELETES: usize = 16;

/// What is left of one wrapper.
///
/// It waits for every pod that may have come from the wrapper's objects, and forces only those that
/// the wrapper or one of its objects owns, or that the garbage collector is already deleting.
#[derive(Debug)]
pub(crate) struct Teardown<'a> {
    components: Vec<Remnant<'a>>,
    own_pods: Vec<Remnant<'a>>,
    /// Whether there are pods that the garbage collector has yet to reach.
    has_uncollected_pods: bool,
}

#[derive(Debug)]
struct Remnant<'a> {
    pinned: &'a Pinned,
    metadata: &'a ObjectMeta,
}

impl<'a> Teardown<'a> {
    /// The teardown of the wrapper with this UID. `pods` are those that have its label.
    pub(crate) fn new(
        wrapper_uid: &str,
        objects: &'a [Wrapped],
        pods: impl IntoIterator<Item = (&'a Pinned, &'a ObjectMeta)>,
    ) -> Self {
        let owned = objects.iter().filter_map(|object| object.presence.owned());
        let components = owned.map(|object| Remnant {
            pinned: object.pinned(),
            metadata: &object.metadata,
        });
        let mut teardown = Self {
            components: components.collect(),
            own_pods: Vec::new(),
            has_uncollected_pods: false,
        };

        let pods: Vec<_> = pods
            .into_iter()
            .map(|(pinned, metadata)| (Remnant { pinned, metadata }, Origin::of(metadata)))
            .collect();
        let origins: Vec<_> = pods
            .iter()
            .map(|(pod, origin)| (pod.pinned.uid.as_str(), origin))
            .collect();
        let makers = lineage::trace(objects, &origins);
        for ((pod, origin), maker) in pods.into_iter().zip(makers) {
            let is_traced = maker.is_some() && origin.has_owner();
            let mut owners = teardown.components.iter().map(|it| it.pinned.uid.as_str());
            if origin.is_owned_by(wrapper_uid)
                || owners.any(|uid| origin.is_owned_by(uid))
                || (is_traced && pod.metadata.deletion_timestamp.is_some())
            {
                teardown.own_pods.push(pod);
            } else {
                teardown.has_uncollected_pods |= is_traced;
            }
        }
        teardown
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
        let own_pods = &self.own_pods;
        let pods_left = !own_pods.is_empty() || (!collected && self.has_uncollected_pods);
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
            let pods = own_pods.iter().filter_map(Remnant::force);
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
}

impl Remnant<'_> {
    /// Only the version that was seen: a later one may have been orphaned.
    fn delete(&self) -> Option<Write> {
        let begun = self.metadata.deletion_timestamp.is_some();
        (!begun).then(|| Write::delete(self.pinned))
    }

    /// Nothing, once only a finalizer holds the object: those are not ours to remove.
    fn force(&self) -> Option<Write> {
        let done = self.metadata.deletion_timestamp.is_some()
            && self.metadata.deletion_grace_period_seconds.unwrap_or(0) == 0;
        (!done).then(|| Write::delete_at_once(&self.pinned.any_version()))
    }
}

/// Whether a wrapper with these finalizers was deleted with orphaning, and the garbage collector has
/// yet to take its objects from it. They are then not to be deleted.
pub(crate) fn is_orphaning(finalizers: &[String]) -> bool {
    finalizers.iter().any(|finalizer| finalizer == "orphan")
}
