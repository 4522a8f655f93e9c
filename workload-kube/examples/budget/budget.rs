//! The check, and the custom resource that holds its limits and its count.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use workload_core::kueue::checks::{AdmissionCheck, Answer, Reservation, Reservations};
use workload_core::object::ApiResource;
use workload_core::reconcile::{Observed, Ownership, Permission, Plan, Write};
use workload_core::resources::Quantity;

pub(crate) const BUDGETS: ApiResource =
    ApiResource::from_static("example.com/v1", "Budget", "budgets");
const NAME: &str = "example.com/budget";
const GPU: &str = "nvidia.com/gpu";

/// The GPU-hours that ClusterQueues may spend.
#[derive(Deserialize, JsonSchema)]
pub(crate) struct Budget {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spec {
    /// By ClusterQueue. One that is not listed has none.
    gpu_hours: BTreeMap<String, f64>,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    /// The Unix time up to which everything is counted.
    counted_at: i64,
    /// What each ClusterQueue has spent.
    gpu_seconds: BTreeMap<String, i64>,
    /// The Workloads that hold GPUs, by UID.
    holders: BTreeMap<String, Holder>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
struct Holder {
    queue: String,
    gpus: i64,
}

impl Holder {
    fn of(workload: &Reservation) -> Option<Self> {
        let gpus = workload.usage(GPU).and_then(Quantity::to_units);
        let (queue, gpus) = (workload.cluster_queue.clone(), gpus.unwrap_or(i64::MAX));
        (gpus > 0).then_some(Self { queue, gpus })
    }
}

impl Budget {
    /// The GPU-seconds that a queue had left at the last count.
    #[expect(clippy::cast_possible_truncation, reason = "the cast saturates")]
    fn left(&self, queue: &str) -> i64 {
        let limit = self.spec.gpu_hours.get(queue).unwrap_or(&0.0) * 3600.0;
        (limit as i64).saturating_sub(*self.status.gpu_seconds.get(queue).unwrap_or(&0))
    }

    /// A minute after the last count, or when a queue runs out; `None` while no GPU is held.
    fn next_count(&self) -> Option<Timestamp> {
        let mut held = BTreeMap::new();
        for Holder { queue, gpus } in self.status.holders.values() {
            let sum = held.entry(queue).or_insert(0);
            *sum = gpus.saturating_add(*sum);
        }
        let waits = held
            .into_iter()
            .map(|(queue, gpus)| match self.left(queue) {
                ..=0 => 60,
                left => (left / gpus.max(1)).clamp(1, 60),
            });
        Timestamp::from_second(self.status.counted_at.saturating_add(waits.min()?)).ok()
    }
}

pub(crate) struct BudgetCheck;

impl AdmissionCheck for BudgetCheck {
    type Parameters = Budget;

    fn controller_name(&self) -> &str {
        NAME
    }

    fn parameters_kind(&self) -> Option<ApiResource> {
        Some(BUDGETS)
    }

    fn permissions(&self) -> Vec<Permission> {
        vec![Permission::status(&BUDGETS)]
    }

    fn answer(&self, workload: &Reservation, budget: &Budget, _now: Timestamp) -> Answer {
        match Holder::of(workload) {
            Some(Holder { queue, .. }) if budget.left(&queue) <= 0 => {
                Answer::reject(format!("The ClusterQueue {queue} has no GPU-hours left"))
            }
            // A job starts only once it is on the books, so no crash lets it run for free.
            Some(_) if !budget.status.holders.contains_key(workload.uid()) => {
                Answer::pending("Entering it in the budget")
            }
            _ => Answer::ready(),
        }
    }

    fn account(&self, workloads: &Reservations, budget: &Observed<Budget>, now: Timestamp) -> Plan {
        let holder = |it: &Reservation| Some((it.uid().to_owned(), Holder::of(it)?));
        let holders: BTreeMap<_, _> = workloads.iter().filter_map(holder).collect();
        let due = budget.next_count();
        if holders == budget.status.holders && due.is_none_or(|due| now < due) {
            return due.into_iter().fold(Plan::new(), Plan::waking_at);
        }
        let mut status = budget.status.clone();
        for (uid, Holder { queue, gpus }) in std::mem::replace(&mut status.holders, holders) {
            let end = workloads.released_at(&uid).unwrap_or(now).as_second();
            let seconds = end.saturating_sub(status.counted_at).max(0);
            let spent = status.gpu_seconds.entry(queue).or_default();
            *spent = spent.saturating_add(gpus.saturating_mul(seconds));
        }
        status.counted_at = now.as_second();
        // The write names the Budget's version, so no second is counted twice.
        Plan::new().then(Write::apply_status(
            budget.pinned(),
            NAME,
            Ownership::Force,
            json!(status),
        ))
    }
}
