use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Map, Value, json};
use workload_core::kueue::keys::MULTIKUEUE_ORIGIN;
use workload_core::object::Gvk;
use workload_core::reconcile::{ApiError, Ownership, Write};
use workload_core::resources::{PodRequests, Quantity, ResourceList};

use super::{Actor, ActorError, check_states, set_condition};
use crate::json::{condition, items, predecessor, time_of};
use crate::simulation::kinds::WORKLOAD;
use crate::simulation::{Change, Cluster, Object};

const MANAGER: &str = "kueue-admission";
const FINALIZER: &str = "kueue.x-k8s.io/resource-in-use";
const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
const GATED: &str = "AdmissionGated";
const FLAVOR: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "ResourceFlavor");

/// The conditions that [`MANAGER`] owns, and so has to repeat in every write.
const OWN_CONDITIONS: [&str; 6] = [
    "QuotaReserved",
    "Admitted",
    "Evicted",
    "Preempted",
    "Requeued",
    "Finished",
];

/// The other fields of a status that it repeats.
const OWN_FIELDS: [&str; 4] = [
    "admission",
    "clusterName",
    "admissionChecks",
    "accumulatedPastExecutionTimeSeconds",
];

/// Kueue's manager, with one ClusterQueue behind every LocalQueue, and one ResourceFlavor.
///
/// It admits `v1beta2` Workloads by priority and then age, partially if they allow it, and evicts
/// those that are deactivated or in the way of a higher priority. Like Kueue, it writes as
/// `kueue-admission` and leaves it to the job's reconciler to give an evicted Workload's quota back.
///
/// It follows v0.19: it finishes a Workload that has lost its owner, and does not queue one that has
/// an admission gate or waits for replacement pods. It charges the slice of an elastic job for what
/// that adds, and finishes the slice that it replaces.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Kueue {
    quota: ResourceList,
    node_labels: BTreeMap<String, String>,
    check_time: Duration,
    checks: Vec<String>,
    is_v0_17: bool,
    started: bool,
}

impl Kueue {
    /// The kind of the Workloads that it admits.
    pub const WORKLOAD: Gvk = WORKLOAD;
    /// The kind that [`admission_check`](Self::admission_check) names.
    pub const ADMISSION_CHECK: Gvk = Gvk::from_static("kueue.x-k8s.io/v1beta2", "AdmissionCheck");
    /// The name of the ClusterQueue, and of the ResourceFlavor that it creates.
    pub const NAME: &str = "default";

    /// A Kueue that admits everything at once.
    pub fn new() -> Self {
        Self::default()
    }

    /// Limits a resource. Those without a quota are unlimited.
    pub fn quota(mut self, resource: impl Into<String>, amount: Quantity) -> Self {
        self.quota.insert(resource.into(), amount);
        self
    }

    /// Gives the flavor a node label, which admitted pods get as a node selector.
    pub fn node_label(mut self, key: impl Into<String>, value: impl Into<String>) -> Self {
        self.node_labels.insert(key.into(), value.into());
        self
    }

    /// Admits only this many whole seconds after reserving quota, as with an admission check.
    pub fn admitting_after(self, check_time: Duration) -> Self {
        Self { check_time, ..self }
    }

    /// Lists the `AdmissionCheck` object of this name in the ClusterQueue. Nothing gets quota until
    /// that is active, and each Workload is then admitted, evicted or deactivated as the check says.
    pub fn admission_check(mut self, name: impl Into<String>) -> Self {
        self.checks.push(name.into());
        self
    }

    /// Behaves as v0.17 does, which leaves an orphaned Workload its quota, and knows nothing of
    /// admission gates, replacement pods and slices.
    pub fn v0_17(mut self) -> Self {
        self.is_v0_17 = true;
        self
    }

    /// Evicts a Workload, with a reason such as `Preempted` or `PodsReadyTimeout`. Once its quota
    /// has been given back, it is queued again.
    ///
    /// # Errors
    ///
    /// If the Workload has changed since it was read.
    pub fn evict(
        cluster: &mut Cluster,
        workload: &Object,
        reason: &str,
    ) -> Result<Object, ApiError> {
        let preempted = (reason == "Preempted").then_some(("Preempted", true, "InClusterQueue"));
        let conditions = [("Evicted", true, reason)].into_iter().chain(preempted);
        let checks = check_states::reset(cluster, workload);
        let reset = json!({"admissionChecks": checks, "clusterName": null});
        apply(cluster, workload, Some(&reset), conditions)
    }

    fn is_gated(&self, workload: &Object) -> bool {
        let gates =
            workload["metadata"]["annotations"]["kueue.x-k8s.io/admission-gated-by"].as_str();
        !self.is_v0_17 && gates.is_some_and(|gates| !gates.is_empty())
    }

    fn replaces(&self, slice: &Object, earlier: &Object) -> bool {
        !self.is_v0_17 && replaces(slice, earlier)
    }

    /// Looks after a Workload that needs no new quota, and says whether that took a write.
    fn tend(&self, cluster: &mut Cluster, workload: &Object) -> Result<bool, ApiError> {
        let running = holds_quota(workload) && !workload.is_true("Evicted");
        let is_unowned = workload.owner_uids().is_empty();
        let is_orphan = is_unowned && !self.is_v0_17 && workload.label(JOB_UID).is_some();
        let is_open = !workload.is_deleting() && !workload.is_true("Finished");
        let is_waiting = is_open && !workload.is_true("QuotaReserved");
        let shows_gate = condition(workload, "QuotaReserved")["reason"] == GATED;
        if is_orphan && is_open {
            apply(
                cluster,
                workload,
                None,
                [("Finished", true, "OwnerNotFound")],
            )?;
        } else if is_waiting && self.is_gated(workload) != shows_gate {
            let reason = if shows_gate { "Pending" } else { GATED };
            apply(cluster, workload, None, [("QuotaReserved", false, reason)])?;
        } else if (is_orphan || (is_unowned && workload.is_deleting()))
            && workload.finalizers().any(|name| name == FINALIZER)
        {
            let others: Vec<&str> = workload
                .finalizers()
                .filter(|name| *name != FINALIZER)
                .collect();
            cluster.patch(workload, json!({"metadata": {"finalizers": others}}))?;
        } else if running && workload["spec"]["active"] == false {
            let reason = if check_states::has(workload, "Rejected") {
                "DeactivatedDueToAdmissionCheck"
            } else {
                "Deactivated"
            };
            Self::evict(cluster, workload, reason)?;
        } else if running && check_states::has(workload, "Rejected") {
            cluster.patch(workload, json!({"spec": {"active": false}}))?;
        } else if running && check_states::has(workload, "Retry") {
            if !check_states::is_retry_due(cluster, workload) {
                return Ok(false);
            }
            Self::evict(cluster, workload, "AdmissionCheck")?;
        } else if running && !workload.is_true("Admitted") && check_states::are_ready(workload) {
            let reserved = workload.condition("QuotaReserved");
            let since = reserved.and_then(|condition| time_of(&condition["lastTransitionTime"]));
            if !cluster.has_passed(self.check_time, since.unwrap_or_default()) {
                return Ok(false);
            }
            apply(cluster, workload, None, [("Admitted", true, "Admitted")])?;
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Reserves quota for `workload`, or evicts for it. Says whether those behind it have to wait.
    fn schedule(
        &self,
        cluster: &mut Cluster,
        workload: &Object,
        holders: &[&Object],
    ) -> Result<bool, ActorError> {
        let (mut free, mut holders) = (self.quota.clone(), holders.to_vec());
        holders.retain(|holder| !self.replaces(workload, holder));
        for holder in &holders {
            free = free.checked_sub(&total(&demand(holder, None)?)?)?;
        }
        let fits = |needed: &ResourceList, free: &ResourceList| {
            (needed.exceeding(free)).all(|resource| !self.quota.contains_key(resource))
        };
        let sets = items(&workload["spec"]["podSets"]).iter();
        let spare = sets.filter_map(|set| {
            set["count"]
                .as_i64()?
                .checked_sub(set["minCount"].as_i64()?)
        });
        for fewer in 0..=spare.max().unwrap_or(0) {
            let demand = demand(workload, Some(fewer))?;
            let needed = total(&demand)?;
            if fits(&needed, &free) {
                self.reserve(cluster, workload, &demand)?;
                return Ok(true);
            }
            let mut victims = holders.clone();
            victims.retain(|holder| priority(holder) < priority(workload));
            victims.sort_by_key(|holder| (!holder.is_true("Evicted"), priority(holder)));
            let mut freed = free.clone();
            for victim in &victims {
                freed = freed.checked_add(&total(&self::demand(victim, None)?)?)?;
                if fits(&needed, &freed) {
                    if !victim.is_true("Evicted") {
                        Self::evict(cluster, victim, "Preempted")?;
                    }
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn reserve(
        &self,
        cluster: &mut Cluster,
        workload: &Object,
        demand: &[Demand<'_>],
    ) -> Result<Object, ApiError> {
        let assignments = demand.iter().map(|Demand { name, count, usage }| {
            let flavors: BTreeMap<_, _> = usage.keys().map(|key| (key, Self::NAME)).collect();
            json!({"name": name, "count": count, "flavors": flavors, "resourceUsage": usage})
        });
        let assignments: Vec<Value> = assignments.collect();
        let admission = json!({"clusterQueue": Self::NAME, "podSetAssignments": assignments});
        // A MultiKueue worker has queues of its own.
        let is_copy = workload.label(MULTIKUEUE_ORIGIN).is_some();
        let listed = if is_copy { &[] } else { &self.checks[..] };
        let checks = check_states::completed(cluster, workload, listed);
        let fields = json!({"admission": admission, "admissionChecks": checks});
        let is_admitted = self.check_time.is_zero() && listed.is_empty();
        let cleared = ["Evicted", "Preempted"].into_iter();
        let cleared = cleared.filter(|type_| workload.is_true(type_));
        let conditions = [("QuotaReserved", true, "QuotaReserved")]
            .into_iter()
            .chain(is_admitted.then_some(("Admitted", true, "Admitted")))
            .chain(cleared.map(|type_| (type_, false, "QuotaReserved")));
        apply(cluster, workload, Some(&fields), conditions)
    }
}

impl Actor for Kueue {
    fn name(&self) -> &'static str {
        "kueue"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        if !std::mem::replace(&mut self.started, true)
            && cluster.get(&FLAVOR, "", Self::NAME).is_none()
        {
            cluster.create(json!({
                "apiVersion": FLAVOR.api_version(),
                "kind": FLAVOR.kind(),
                "metadata": {"name": Self::NAME},
                "spec": {"nodeLabels": self.node_labels},
            }))?;
        }
        let workloads = cluster.list(&WORKLOAD);
        for slice in workloads.iter().filter(|slice| holds_quota(slice)) {
            let is_replaced = |old: &&Object| self.replaces(slice, old) && holds_quota(old);
            if let Some(old) = workloads.iter().find(is_replaced) {
                apply(
                    cluster,
                    old,
                    None,
                    [("Finished", true, "WorkloadSliceReplaced")],
                )?;
                return Ok(());
            }
        }
        for workload in &workloads {
            if self.tend(cluster, workload)? {
                return Ok(());
            }
        }
        let is_active = |name: &String| {
            let check = cluster.get(&Self::ADMISSION_CHECK, "", name);
            check.is_some_and(|check| check.is_true("Active"))
        };
        if !self.checks.iter().all(is_active) {
            return Ok(());
        }
        let (holders, mut pending): (Vec<_>, Vec<_>) =
            workloads.iter().partition(|w| holds_quota(w));
        pending.retain(|workload| {
            let spec = &workload["spec"];
            let queued = spec["queueName"]
                .as_str()
                .is_some_and(|name| !name.is_empty());
            queued
                && spec["active"] != false
                && !workload.is_deleting()
                && !workload.is_true("Finished")
                && !self.is_gated(workload)
                && (self.is_v0_17 || !workload.is_true("WaitingForReplacementPods"))
        });
        pending.sort_by_key(|workload| {
            let created = workload["metadata"]["creationTimestamp"].as_str();
            (Reverse(priority(workload)), created)
        });
        for workload in pending {
            if self.schedule(cluster, workload, &holders)? {
                break;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        [WORKLOAD, Self::ADMISSION_CHECK].contains(change.object.gvk())
    }
}

pub(in crate::simulation) fn holds_quota(workload: &Object) -> bool {
    workload.is_true("QuotaReserved") && !workload.is_true("Finished")
}

pub(in crate::simulation) fn replaces(slice: &Object, earlier: &Object) -> bool {
    predecessor(slice) == Some(earlier.name()) && slice.namespace() == earlier.namespace()
}

fn priority(workload: &Object) -> i64 {
    workload["spec"]["priority"].as_i64().unwrap_or(0)
}

/// What one pod set is charged.
struct Demand<'a> {
    name: &'a Value,
    count: i64,
    usage: ResourceList,
}

/// The demand of a Workload as admitted, or with `fewer` pods in the set that has a minimum.
fn demand(workload: &Object, fewer: Option<i64>) -> Result<Vec<Demand<'_>>, ActorError> {
    let status = &workload["status"];
    let sets = items(&workload["spec"]["podSets"]).iter();
    sets.map(|set| {
        let name = &set["name"];
        let count_in = |list| {
            let entry = items(list).iter().find(|entry| entry["name"] == *name);
            entry.and_then(|entry| entry["count"].as_i64())
        };
        let full = set["count"].as_i64().unwrap_or(1);
        let count = match fewer {
            Some(fewer) if !set["minCount"].is_null() => full.saturating_sub(fewer),
            Some(_) => full,
            None => count_in(&status["admission"]["podSetAssignments"]).unwrap_or(full),
        };
        let reclaimed = count_in(&status["reclaimablePods"]).unwrap_or(0);
        let count = count.min(full.saturating_sub(reclaimed));
        let PodRequests(requests) = PodRequests::from_spec(&set["template"]["spec"])?;
        let usage = requests.round_up().checked_mul(count)?;
        Ok(Demand { name, count, usage })
    })
    .collect()
}

fn total(demand: &[Demand<'_>]) -> Result<ResourceList, ActorError> {
    let mut sets = demand.iter();
    Ok(sets.try_fold(ResourceList::new(), |sum, set| sum.checked_add(&set.usage))?)
}

/// Applies all that the manager owns, with new `fields` or conditions.
pub(super) fn apply<'a>(
    cluster: &mut Cluster,
    workload: &Object,
    fields: Option<&Value>,
    changed: impl IntoIterator<Item = (&'a str, bool, &'a str)>,
) -> Result<Object, ApiError> {
    let old = &workload["status"];
    let own = |condition: &&Value| OWN_CONDITIONS.iter().any(|own| condition["type"] == *own);
    let mut conditions: Vec<Value> = items(&old["conditions"])
        .iter()
        .filter(own)
        .cloned()
        .collect();
    for condition in changed {
        set_condition(&mut conditions, condition, cluster);
    }
    let mut status = Map::from_iter([("conditions".to_owned(), conditions.into())]);
    for name in OWN_FIELDS {
        let new = fields.and_then(|fields| fields.get(name));
        let value = new.unwrap_or(&old[name]);
        if value.as_array().is_none_or(|list| !list.is_empty()) {
            status.insert(name.to_owned(), value.clone());
        }
    }
    let write = Write::apply_status(workload.pinned(), MANAGER, Ownership::Force, status.into());
    cluster.write(&write)
}
