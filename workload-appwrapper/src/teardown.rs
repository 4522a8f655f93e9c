//! Removing a wrapper's objects and pods: first gracefully, then by force, and only its own.

use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Effect, Pinned, Plan, Write};

use crate::cluster::{Deletion, after};
use crate::components::Presence;
use crate::lineage::{self, LabelledPod, Wrapped};

/// How often to look again, for kinds that are not watched.
const POLL: Duration = Duration::from_secs(5);
/// The least time that the garbage collector gets to reach the pods of a deleted object.
const COLLECTION: Duration = Duration::from_secs(30);
const PARALLEL_DELETES: usize = 16;

/// What is left of one wrapper.
///
/// It waits for every pod that may have come from the wrapper's objects, and forces only those that
/// the wrapper or one of its objects owns, or that the garbage collector is already deleting.
///
/// It works from caches, which may lack an object. So its caller confirms the end with live reads.
#[derive(Debug)]
pub(crate) struct Teardown<'a> {
    components: Vec<Remnant<'a>>,
    own_pods: Vec<Remnant<'a>>,
    /// Whether there are pods that the garbage collector has yet to reach.
    has_uncollected_pods: bool,
    /// Whether one of the pods is taken for the wrapper's because its maker seems to be gone.
    rests_on_absence: bool,
}

#[derive(Debug)]
struct Remnant<'a> {
    pinned: &'a Pinned,
    deletion: Deletion,
}

impl<'a> Teardown<'a> {
    /// The teardown of the wrapper with this UID.
    pub(crate) fn new(wrapper_uid: &str, objects: &'a [Wrapped], pods: &[LabelledPod<'a>]) -> Self {
        let owned = objects.iter().filter_map(|object| object.presence.owned());
        let components = owned.map(|object| Remnant {
            pinned: object.pinned(),
            deletion: Deletion::of(&object.metadata),
        });
        let mut teardown = Self {
            components: components.collect(),
            own_pods: Vec::new(),
            has_uncollected_pods: false,
            rests_on_absence: false,
        };

        for (pod, maker) in pods.iter().zip(lineage::trace(objects, pods)) {
            let LabelledPod {
                pinned,
                origin,
                deletion,
                ..
            } = *pod;
            let maker = maker
                .filter(|_| origin.has_owner())
                .and_then(|it| objects.get(it));
            teardown.rests_on_absence |=
                maker.is_some_and(|it| matches!(it.presence, Presence::Absent));
            let mut owners = teardown.components.iter().map(|it| it.pinned.uid.as_str());
            if origin.is_owned_by(wrapper_uid)
                || owners.any(|uid| origin.is_owned_by(uid))
                || (maker.is_some() && deletion != Deletion::NotBegun)
            {
                teardown.own_pods.push(Remnant { pinned, deletion });
            } else {
                teardown.has_uncollected_pods |= maker.is_some();
            }
        }
        teardown
    }

    /// Whether nothing is left, which only a live list of the pods can confirm.
    pub(crate) fn is_over(&self) -> bool {
        self.components.is_empty() && self.own_pods.is_empty() && !self.has_uncollected_pods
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
        let is_overdue = after(since, COLLECTION) <= now;
        let collected = forced && is_overdue;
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
        let mut plan: Plan = Effect::parallel(PARALLEL_DELETES, writes)
            .into_iter()
            .collect();
        // Their maker may be there after all: without its label, or as someone else's.
        let is_stalled = is_overdue && self.has_uncollected_pods;
        plan.confirm_live = self.rests_on_absence && (is_stalled || (forced && !plan.is_empty()));
        let next = force_at
            .filter(|time| now < *time)
            .unwrap_or(Timestamp::MAX);
        let pause = if is_stalled && self.components.is_empty() {
            COLLECTION
        } else {
            POLL
        };
        Some(plan.waking_at(next.min(after(now, pause))))
    }
}

impl Remnant<'_> {
    /// Only the version that was seen: a later one may have been orphaned.
    fn delete(&self) -> Option<Write> {
        (self.deletion == Deletion::NotBegun).then(|| Write::delete(self.pinned))
    }

    /// Nothing, once only a finalizer holds the object: those are not ours to remove.
    fn force(&self) -> Option<Write> {
        (self.deletion != Deletion::Forced)
            .then(|| Write::delete_at_once(&self.pinned.any_version()))
    }
}

/// Whether a wrapper with these finalizers was deleted with orphaning, and the garbage collector has
/// yet to take its objects from it. They are then not to be deleted.
pub(crate) fn is_orphaning(finalizers: &[String]) -> bool {
    finalizers.iter().any(|finalizer| finalizer == "orphan")
}
