//! A workload that has outlived its `duration` yields to one that waits for the same GPUs.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde::Deserialize;
use workload_core::duration;
use workload_core::object::{ApiResource, Condition, ObjectRef};
use workload_core::reconcile::{Index, Reader, Watch};

use super::observe::Halt;
use super::report::{ADMITTED, PREEMPTABLE, Subject, TERMINATED_EARLY, after};
use super::watches::ANY;
use crate::api::{CommonSpec, CommonStatus, KaiwoConfigSpec, KaiwoService, WorkloadStatus};
use crate::error::{InvalidSpec, ensure};
use crate::handler::Observation;

const KAIWO_JOBS: ApiResource =
    ApiResource::from_static("kaiwo.silogen.ai/v1alpha1", "KaiwoJob", "kaiwojobs");

pub(super) const WAITING: Index<Waiter> = Index::new("kaiwo/waiting", |waiter| {
    Vec::from_iter(waiter.is_waiting().then(|| ANY.to_owned()))
});

/// The kinds whose workloads may wait for the GPUs of one of `own`, whoever serves them.
pub(super) fn watches(own: &ApiResource) -> Vec<Watch<Waiter>> {
    let kinds = BTreeSet::from([own.clone(), ApiResource::of::<KaiwoService>(), KAIWO_JOBS]);
    let watches = kinds.into_iter().map(|kind| Watch::new(kind).optional());
    watches.collect()
}

/// Any Kaiwo workload. Nothing is kept of one that does not wait for GPUs.
#[derive(PartialEq, Deserialize)]
#[serde(from = "AnyWorkload")]
pub(super) struct Waiter(Option<Box<(CommonSpec, Timestamp)>>);

#[derive(Default, Deserialize)]
#[serde(default)]
struct AnyWorkload {
    metadata: Created,
    spec: CommonSpec,
    status: CommonStatus,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Created {
    creation_timestamp: Option<Time>,
}

impl From<AnyWorkload> for Waiter {
    fn from(workload: AnyWorkload) -> Self {
        let AnyWorkload {
            metadata,
            spec,
            status,
        } = workload;
        let waits = status.status == WorkloadStatus::Pending && spec.wants_gpus();
        let since = status.conditions.get(ADMITTED).and_then(Condition::since);
        let since = since.or(metadata.creation_timestamp.map(|time| time.0));
        Self(since.filter(|_| waits).map(|since| Box::new((spec, since))))
    }
}

impl Waiter {
    pub(super) fn is_waiting(&self) -> bool {
        self.0.is_some()
    }
}

/// How long a workload may run undisturbed, and who is next in line.
pub(super) struct Lease {
    duration: SignedDuration,
    /// When the longest wait in its queue becomes long enough, and whose that is.
    demand: Option<(Timestamp, ObjectRef)>,
}

impl Lease {
    pub(super) fn observe(
        subject: &Subject,
        spec: &CommonSpec,
        config: &KaiwoConfigSpec,
        cluster: &Reader<'_>,
    ) -> Result<Option<Self>, Halt> {
        let Some(duration) = &spec.duration else {
            return Ok(None);
        };
        let duration = span(duration, "spec.duration")?;
        let field = KaiwoConfigSpec::field("scheduling.pendingThresholdForPreemption");
        let threshold = span(&config.scheduling.pending_threshold_for_preemption, &field)?;
        // Times are stored without their fraction, so a wait may look a second longer than it is.
        let threshold = threshold.saturating_add(SignedDuration::from_secs(1));

        let (queue, vendor) = (spec.queue(config), spec.vendor());
        let mut waiters = Vec::new();
        for watch in watches(&subject.resource) {
            waiters.extend(cluster.lookup(&watch, &WAITING, "", ANY)?);
        }
        let rivals = waiters.iter().filter_map(|waiter| {
            let (wanted, since) = waiter.0.as_deref()?;
            let is_other = waiter.uid() != subject.pinned.uid && !waiter.is_deleting();
            let competes = is_other && wanted.queue(config) == queue && wanted.vendor() == vendor;
            competes.then(|| (after(*since, threshold), &waiter.pinned().object))
        });
        let demand = rivals.min().map(|(due, rival)| (due, rival.clone()));
        Ok(Some(Self { duration, demand }))
    }

    /// Amends the verdict on a running workload, and returns when it may next change by itself.
    pub(super) fn apply(
        &self,
        verdict: &mut Observation,
        start: Timestamp,
        now: Timestamp,
    ) -> Option<Timestamp> {
        let expiry = after(start, self.duration);
        if now < expiry {
            let message = format!("It runs undisturbed until {expiry}");
            verdict.conditions.push(Condition::new(
                PREEMPTABLE,
                false,
                "DurationNotExceeded",
                message,
            ));
            return Some(expiry);
        }
        let message =
            "Its duration has passed, so it yields to a workload that waits for GPUs in its queue";
        verdict.conditions.push(Condition::new(
            PREEMPTABLE,
            true,
            "DurationExceeded",
            message,
        ));
        let (due, rival) = self.demand.as_ref()?;
        if now < *due {
            return Some(*due);
        }
        verdict.status = WorkloadStatus::Terminating;
        verdict.message = format!("Its duration has passed, and {rival} waits for GPUs");
        let reason = "DurationExceededWithActiveGpuDemand";
        verdict.conditions.push(Condition::new(
            TERMINATED_EARLY,
            false,
            reason,
            &verdict.message,
        ));
        None
    }
}

fn span(text: &str, field: &str) -> Result<SignedDuration, InvalidSpec> {
    let span = duration::parse(text).map_err(|error| InvalidSpec::new(field, error))?;
    ensure(
        !span.is_negative(),
        field,
        format_args!("{text} is negative"),
    )?;
    Ok(span)
}
