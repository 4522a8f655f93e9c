//! Taking a workload from `TERMINATING` to `TERMINATED`, whoever started that.

use std::collections::BTreeSet;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::{ApiResource, Condition, MetadataOnly};
use workload_core::reconcile::{Event, Pinned, Plan, ReadError, Reader, Selector, Write};

use super::Owned;
use super::report::{Subject, TERMINATED_EARLY};
use super::watches::CLAIMS;
use crate::api::WorkloadStatus;
use crate::handler::ray::RAY_SERVICE;

const RAY_JOBS: ApiResource = ApiResource::from_static("ray.io/v1", "RayJob", "rayjobs");

/// The kinds that termination deletes.
pub(super) fn kinds(owned: &Owned) -> BTreeSet<ApiResource> {
    let mut kinds = owned.children.clone();
    kinds.extend([RAY_SERVICE, RAY_JOBS]);
    kinds.extend(owned.claims_end_on_termination.then_some(CLAIMS));
    kinds
}

/// What a terminating workload still controls.
pub(super) struct Remains(Vec<Pinned>);

impl Remains {
    /// Asks the API server: nothing looks at a terminated workload again, so a child that a cache
    /// had missed would run for ever.
    pub(super) async fn find(
        subject: &Subject,
        cluster: &Reader<'_>,
        owned: &Owned,
    ) -> Result<Self, ReadError> {
        let (all, mut remains) = (Selector::all(), Vec::new());
        for kind in kinds(owned) {
            let mut found = cluster
                .list_live::<MetadataOnly>(kind.gvk(), subject.namespace(), &all)
                .await?;
            found.retain(|object| subject.controls(&object.metadata) && !object.is_deleting());
            remains.extend(found.iter().map(|object| object.pinned().any_version()));
        }
        Ok(Self(remains))
    }

    /// The status is written last, so that a deletion that fails is tried again.
    pub(super) fn decide(&self, subject: &Subject, now: Timestamp) -> Plan {
        let given = subject.stored.conditions.get(TERMINATED_EARLY);
        let (reason, message) = match given.filter(|condition| !condition.reason.is_empty()) {
            Some(condition) => (condition.reason.as_str(), condition.message.as_str()),
            None => ("EarlyTermination", "It was told to terminate"),
        };
        let mut next = subject.stored.clone();
        next.status = WorkloadStatus::Terminated;
        next.observed_generation = subject.generation;
        let terminated = Condition::new(TERMINATED_EARLY, true, reason, message);
        next.conditions
            .set(terminated.observing(subject.generation), now);

        let deletions: Plan = self.0.iter().map(Write::delete_in_foreground).collect();
        deletions.and(subject.store(&next, "")).then(Event::warning(
            &subject.pinned,
            reason,
            message,
        ))
    }
}
