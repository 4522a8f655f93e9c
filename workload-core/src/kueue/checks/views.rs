//! What is cached of Kueue's objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time};
use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use super::answer::{CheckState, PodSetUpdate};
use super::reservation::{Reservation, ReservedPodSet};
use crate::kueue::ReclaimablePods;
use crate::kueue::keys::condition::{ADMITTED, EVICTED, FINISHED, QUOTA_RESERVED};
use crate::object::{Condition, Conditions, lean_metadata, null_as_default};
use crate::reconcile::Observed;
use crate::resources::{Quantity, ResourceList};

/// Set between a rejection and the deactivation that follows.
const DEACTIVATION_TARGET: &str = "DeactivationTarget";

/// Kueue's `AdmissionCheck` object.
#[derive(Debug, Deserialize)]
pub(super) struct CheckObject {
    pub(super) metadata: Generation,
    pub(super) spec: CheckSpec,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) status: CheckStatus,
}

#[derive(Debug, Deserialize)]
pub(super) struct Generation {
    pub(super) generation: Option<i64>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct CheckSpec {
    pub(super) controller_name: String,
    pub(super) parameters: Option<ParametersRef>,
}

#[derive(Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct ParametersRef {
    pub(super) api_group: String,
    pub(super) kind: String,
    pub(super) name: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct CheckStatus {
    pub(super) conditions: Conditions,
}

/// An item of a Workload's `status.admissionChecks`.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Entry {
    pub(super) name: String,
    pub(super) state: CheckState,
    pub(super) last_transition_time: Time,
    #[serde(default)]
    pub(super) message: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub(super) pod_set_updates: Vec<PodSetUpdate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) requeue_after_seconds: Option<u32>,
    /// Kueue's to write.
    #[serde(default, skip_serializing)]
    pub(super) retry_count: u32,
}

/// A Workload. Unless it has checks and holds quota, this is their names and a time.
#[derive(Debug, Deserialize)]
#[serde(from = "Written")]
pub(super) struct CheckedWorkload {
    pub(super) checks: Box<[String]>,
    pub(super) held: Option<Box<Held>>,
    released_at: Option<Timestamp>,
}

#[derive(Debug)]
pub(super) struct Held {
    pub(super) reservation: Reservation,
    pub(super) entries: Vec<Entry>,
    /// False once it is on its way out. An answer would then outlive Kueue's reset of the entries.
    pub(super) takes_answers: bool,
}

/// The Workloads that are checked with one set of parameters.
#[derive(Debug)]
pub struct Reservations(pub(super) BTreeMap<String, Arc<Observed<CheckedWorkload>>>);

impl Reservations {
    /// Those that hold quota, whatever the check has answered. An evicted one holds it until its
    /// job has stopped.
    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        let held = self
            .0
            .values()
            .filter_map(|workload| workload.held.as_ref());
        held.map(|held| &held.reservation)
    }

    /// When the Workload with this UID finished or gave its quota back; `None` if it holds quota or
    /// is gone.
    pub fn released_at(&self, uid: &str) -> Option<Timestamp> {
        self.0.get(uid)?.released_at
    }
}

impl Reservation {
    /// Reads a Workload as the reconciler would, for a test of a check. `None` if it does not
    /// decode, or holds no quota.
    pub fn from_json(workload: &Value) -> Option<Self> {
        let written: Written = serde_json::from_str(&workload.to_string()).ok()?;
        written.holds_quota().then(|| written.held().reservation)
    }
}

#[derive(Deserialize)]
struct Written {
    #[serde(default, deserialize_with = "lean_metadata")]
    metadata: ObjectMeta,
    #[serde(default)]
    spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    pod_sets: Vec<PodSet>,
    queue_name: String,
    priority: i32,
    active: Option<bool>,
    maximum_execution_time_seconds: Option<i32>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct PodSet {
    name: String,
    count: i32,
    template: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    conditions: Conditions,
    #[serde(deserialize_with = "null_as_default")]
    admission: Admission,
    #[serde(deserialize_with = "null_as_default")]
    admission_checks: Vec<Entry>,
    #[serde(deserialize_with = "null_as_default")]
    reclaimable_pods: Vec<ReclaimablePods>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Admission {
    cluster_queue: String,
    pod_set_assignments: Vec<Assignment>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Assignment {
    name: String,
    count: Option<i32>,
    flavors: BTreeMap<String, String>,
    resource_usage: ResourceList,
}

impl From<Written> for CheckedWorkload {
    fn from(written: Written) -> Self {
        let Status {
            conditions,
            admission_checks,
            ..
        } = &written.status;
        let checks: Box<[_]> = (admission_checks.iter())
            .map(|entry| entry.name.clone())
            .collect();
        let holds_quota = written.holds_quota();
        let unreserved = conditions.get(QUOTA_RESERVED).filter(|it| !it.is_true());
        let ends = unreserved.into_iter().chain(conditions.holding(FINISHED));
        Self {
            released_at: ends.filter_map(Condition::since).min(),
            held: (holds_quota && !checks.is_empty()).then(|| Box::new(written.held())),
            checks,
        }
    }
}

impl Written {
    fn holds_quota(&self) -> bool {
        let conditions = &self.status.conditions;
        conditions.is_true(QUOTA_RESERVED) && !conditions.is_true(FINISHED)
    }

    fn held(self) -> Held {
        let Self {
            metadata,
            spec,
            status,
        } = self;
        let conditions = &status.conditions;
        let takes_answers = metadata.deletion_timestamp.is_none()
            && spec.active != Some(false)
            && !conditions.is_true(EVICTED)
            && !conditions.is_true(DEACTIVATION_TARGET);
        let retries = (status.admission_checks.iter()).map(|entry| entry.retry_count);
        let reserved_at = conditions.get(QUOTA_RESERVED).and_then(Condition::since);
        let reservation = Reservation {
            metadata,
            queue_name: spec.queue_name,
            priority: spec.priority,
            maximum_execution_time_seconds: spec.maximum_execution_time_seconds,
            reserved_at: reserved_at.unwrap_or_default(),
            admitted: conditions.is_true(ADMITTED),
            retries: retries.max().unwrap_or(0),
            pod_sets: (spec.pod_sets.into_iter())
                .map(|set| set.reserved(&status))
                .collect(),
            cluster_queue: status.admission.cluster_queue,
        };
        Held {
            reservation,
            entries: status.admission_checks,
            takes_answers,
        }
    }
}

impl PodSet {
    fn reserved(self, status: &Status) -> ReservedPodSet {
        let mut assignments = status.admission.pod_set_assignments.iter();
        let none = Assignment::default();
        let assignment = assignments.find(|it| it.name == self.name).unwrap_or(&none);
        let admitted = assignment.count.unwrap_or(self.count);
        let reclaimed = ReclaimablePods::count_in(&status.reclaimable_pods, &self.name);
        let count = admitted.min(self.count.saturating_sub(reclaimed)).max(0);
        // Kueue leaves `resourceUsage` as it was at the admission, and charges a share of it.
        let share = |total: Quantity| {
            let each = total.to_millis()?.checked_div(admitted.into())?;
            Quantity::from_millis(each).checked_mul(count.into())
        };
        let mut usage = assignment.resource_usage.clone();
        if count < admitted {
            usage = usage.map(|total| share(total).unwrap_or(total));
        }
        ReservedPodSet {
            name: self.name,
            count,
            flavors: assignment.flavors.clone(),
            usage,
            template: self.template.into(),
        }
    }
}
