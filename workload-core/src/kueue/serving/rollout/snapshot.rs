//! Whether a rollout waits for quota that its own old pods hold, and which of them gives way.

use std::sync::Arc;

use k8s_openapi::jiff::{SignedDuration, Timestamp};

use super::views::{ClusterQueueView, DeploymentView, PodView, REVISION, Replica};
use crate::kueue::Workload;
use crate::kueue::keys::condition::QUOTA_RESERVED;
use crate::object::{MetaExt, MetadataOnly};
use crate::reconcile::{Event, Observed, Pinned, Plan, Write};

/// How long a new pod waits for quota to come free, and how often a stalled rollout is looked at.
const PATIENCE: SignedDuration = SignedDuration::from_secs(15);

/// What a [`RolloutReconciler`](super::RolloutReconciler) has observed about one Deployment.
#[derive(Debug)]
pub struct RolloutSnapshot {
    pub(super) pods: Vec<Arc<Observed<PodView>>>,
    /// Read only to confirm a stall.
    pub(super) evidence: Option<Evidence>,
}

/// The objects that bear on a [`Stall`].
#[derive(Debug)]
pub(super) struct Evidence {
    pub(super) deployment: Observed<DeploymentView>,
    pub(super) new_set: Observed<MetadataOnly>,
    pub(super) old_set: Observed<MetadataOnly>,
    pub(super) workload: Observed<Workload>,
    pub(super) queue: Observed<ClusterQueueView>,
}

/// A gated pod, and a running one of another ReplicaSet whose place it could take.
pub(super) struct Stall<'a> {
    pub(super) new: (&'a Pinned, &'a Replica),
    pub(super) old: (&'a Pinned, &'a Replica),
    gated: usize,
}

impl<'a> Stall<'a> {
    pub(super) fn among(pods: &'a [Arc<Observed<PodView>>]) -> Option<Self> {
        let replicas = pods
            .iter()
            .filter_map(|pod| Some((pod.pinned(), pod.0.as_deref()?)));
        let (gated, running): (Vec<_>, Vec<_>) = replicas.partition(|(_, it)| it.gated);
        let new = *gated.iter().min_by_key(|(_, it)| it.created_at)?;
        if running.iter().any(|(_, it)| it.is_deleting)
            || gated.iter().any(|(_, it)| it.owner != new.1.owner)
        {
            return None;
        }
        // The replacement of a pod that gave way is younger, so it never gives way to the same one.
        let gives_way = |(_, it): &(&Pinned, &Replica)| {
            it.owner != new.1.owner && it.role == new.1.role && it.created_at <= new.1.created_at
        };
        let old = running.into_iter().find(gives_way)?;
        Some(Self {
            new,
            old,
            gated: gated.len(),
        })
    }
}

impl Evidence {
    fn confirms(&self, stall: &Stall<'_>) -> bool {
        let deployment = &self.deployment;
        let is_own = |set: &Observed<MetadataOnly>| set.metadata.is_controlled_by(deployment.uid());
        let revision = deployment.metadata.annotation(REVISION);
        let lacks_quota = (self.workload.status.conditions.get(QUOTA_RESERVED)).is_some_and(|it| {
            !it.is_true()
                && it.message.contains("insufficient unused quota")
                && !it.message.contains("Pending the preemption")
        });
        deployment.can_spare_a_pod()
            && is_own(&self.new_set)
            && is_own(&self.old_set)
            && self.new_set.metadata.annotation(REVISION) == revision
            && lacks_quota
            // Otherwise another job might get the quota, and the service lose a pod for good.
            && self.queue.status.pending_workloads <= stall.gated
    }
}

impl RolloutSnapshot {
    pub(super) fn decide(&self, now: Timestamp) -> Plan {
        let Some(stall) = Stall::among(&self.pods) else {
            return Plan::new();
        };
        let after = |time: Timestamp| time.checked_add(PATIENCE).unwrap_or(Timestamp::MAX);
        let due = after(stall.new.1.created_at);
        if now < due {
            return Plan::new().waking_at(due);
        }
        let Some(evidence) = self.evidence.as_ref().filter(|it| it.confirms(&stall)) else {
            return Plan::new().waking_at(after(now)).confirming_live();
        };
        let (old, new) = (&stall.old.0.object.name, &stall.new.0.object.name);
        let message = format!("Deleted pod {old}, since the queue has no other room for {new}");
        let event = Event::normal(evidence.deployment.pinned(), "MadeRoomForRollout", message);
        Plan::new().then(Write::delete(stall.old.0)).then(event)
    }
}
