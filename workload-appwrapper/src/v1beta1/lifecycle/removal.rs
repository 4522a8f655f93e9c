//! Deleting a wrapper's objects.

use k8s_openapi::jiff::Timestamp;
use workload_core::reconcile::{Observed, Plan, Write};

use super::objects::ItemObjects;
use crate::cluster::{after, set_finalizers};
use crate::expiry::time_to_live;
use crate::teardown::Teardown;
use crate::v1beta1::Step;
use crate::v1beta1::keys::{LEGACY_FINALIZER, RUNNER_FINALIZER};
use crate::v1beta1::pods::{self, Pods};
use crate::v1beta1::wrapper::{StatusChange, Wrapper};

/// Deletes all of them, and then hands the wrapper back to the dispatcher.
pub(super) fn remove(
    wrapper: &Observed<Wrapper>,
    items: &ItemObjects,
    pods: &Pods,
    now: Timestamp,
) -> Plan {
    let failed = wrapper.status.requeue_timestamp.as_ref().map(|time| time.0);
    let since = wrapper.deleted.or(failed).unwrap_or(now);
    let (objects, patience) = (items.wrapped(), wrapper.scheduling.force_deletion_time());
    let teardown = Teardown::new(wrapper.uid(), &objects, &pods::labelled(pods));
    if let Some(plan) = teardown.step(since, patience, now) {
        return plan;
    }
    Plan::new()
        .confirming_live()
        .then(if wrapper.is_deleting() {
            let others = wrapper.finalizers_without(&[RUNNER_FINALIZER, LEGACY_FINALIZER]);
            set_finalizers(wrapper.pinned(), &others)
        } else {
            StatusChange::by_runner(wrapper, now).to(wrapper.status.state.clone(), Step::Deleted)
        })
}

/// Deletes the objects of a completed wrapper whose own time to live is over.
pub(super) fn remove_expired(wrapper: &Wrapper, items: &ItemObjects, now: Timestamp) -> Plan {
    let last = wrapper.status.transitions.last();
    let completed = last
        .and_then(|it| it.time.as_ref())
        .map_or(Timestamp::MIN, |time| time.0);
    let mut plan = Plan::new();
    for item in &items.found {
        if let Some(object) = item.object.presence.owned().filter(|it| !it.is_deleting())
            && let Some(ttl) = time_to_live(&item.template)
        {
            plan = match after(completed, ttl) {
                expiry if now < expiry => plan.waking_at(expiry),
                _ => plan.then(Write::delete(object.pinned())),
            };
        }
    }
    plan
}
