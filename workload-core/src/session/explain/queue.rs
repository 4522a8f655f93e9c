//! Why a Workload is not admitted.

use serde_json::Value;

use super::explanation::{Eviction, Explanation};
use super::facts::{Deduced, Facts, condition, message, owner};
use super::lookup::{Lookup, Target};
use super::quota::{Shortage, shortage};
use super::reason::Reason;
use super::workloads::WORKLOADS;
use crate::kinds::Outcome;
use crate::kueue::Workload;
use crate::kueue::keys::{self, condition as types};
use crate::names::NameRule;
use crate::object::{ApiResource, Gvk, MetaExt, ObjectRef};
use crate::session::prepare::{items, text};

/// `None` if it is not Kueue that the job waits for.
pub(super) fn explain(facts: &Facts, workload: &Workload) -> Deduced<Option<Explanation>> {
    let Some(reason) = reason(facts, workload)? else {
        return Ok(None);
    };
    let mut explanation = Explanation::from(reason);
    if !matches!(
        explanation.reason,
        Reason::Ended(_) | Reason::Deactivated { .. }
    ) {
        explanation.eviction = Eviction::of(workload);
    }
    if let Some(eviction) = explanation
        .eviction
        .as_mut()
        .filter(|it| it.is_preemption())
    {
        eviction.by = preemptor(facts, namespace(workload), &eviction.message)?;
    }
    if matches!(
        explanation.reason,
        Reason::OverQuota { .. } | Reason::Queued { .. }
    ) && !workload.is_reserved()
    {
        explanation.place = place(facts, workload)?;
    }
    Ok(Some(explanation))
}

fn namespace(workload: &Workload) -> &str {
    workload.metadata.namespace.as_deref().unwrap_or_default()
}

fn reason(facts: &Facts, workload: &Workload) -> Deduced<Option<Reason>> {
    let (status, conditions) = (&workload.status, &workload.status.conditions);
    let other = |field| status.other.get(field).unwrap_or(&Value::Null);
    let lacking = |type_| conditions.get(type_).filter(|found| !found.is_true());
    let backoff = lacking(types::REQUEUED)
        .and_then(|_| other("requeueState")["requeueAt"].as_str()?.parse().ok());
    Ok(Some(
        if let Some(end) = conditions.holding(types::FINISHED) {
            // A Workload that has been replaced says nothing of the job.
            if ["OutOfSync", "WorkloadSliceReplaced"].contains(&end.reason.as_str()) {
                return Ok(None);
            }
            Reason::Ended(Outcome {
                succeeded: end.reason == "Succeeded",
                reason: end.reason.clone(),
                message: end.message.clone(),
            })
        } else if !workload.is_active() {
            let cause = workload
                .eviction()
                .filter(|it| it.reason.starts_with("Deactivated"));
            let message = cause.map(|it| it.message.clone()).unwrap_or_default();
            Reason::Deactivated { message }
        } else if workload.is_reserved() && workload.eviction().is_some() {
            Reason::Stopping
        } else if workload.is_admitted() {
            let cluster = other("clusterName").as_str().map(str::to_owned);
            return Ok(cluster.map(|cluster| Reason::Dispatched { cluster }));
        } else if workload.is_reserved() {
            match status
                .admission_checks
                .iter()
                .find(|check| check.state != "Ready")
            {
                Some(check) => Reason::HeldByCheck {
                    check: check.name.clone(),
                    message: check.message.clone(),
                },
                None => queued(
                    workload,
                    "it has quota, and has yet to be placed".to_owned(),
                ),
            }
        } else if let Some(short) = conditions.holding(types::WAITING_FOR_REPLACEMENT_PODS) {
            let message = short.message.clone();
            Reason::IncompleteGroup { message }
        } else if let Some(until) = backoff {
            Reason::BackingOff { until }
        } else {
            let said = lacking(types::QUOTA_RESERVED);
            let (why, message) = said.map_or(("", ""), |it| (&it.reason, &it.message));
            unreserved(facts, workload, why, message)?
        },
    ))
}

/// `why` and `said` are the reason and the message of `QuotaReserved=False`, if that is there.
fn unreserved(facts: &Facts, workload: &Workload, why: &str, said: &str) -> Deduced<Reason> {
    let gates = workload.metadata.annotation(keys::ADMISSION_GATED_BY);
    if let Some(gates) = gates.filter(|gates| !gates.is_empty()) {
        let gates = gates.to_owned();
        return Ok(Reason::Gated { gates });
    }
    let (queue, message) = (workload.spec.queue_name.clone(), said.to_owned());
    let shortage = match why {
        "WaitingForQuota" | "WaitingForPreemptedWorkloads" => Some(Shortage::ForNow),
        "ExceedsMaxQuota" | "NoMatchingFlavor" => Some(Shortage::ForEver),
        _ => shortage(said),
    };
    Ok(match shortage {
        Some(Shortage::ForNow) => Reason::OverQuota { queue, message },
        Some(Shortage::ForEver) => Reason::NeverFits { queue, message },
        None => match fault_of_queue(facts, workload, said)? {
            Some(fault) => fault,
            None if said.is_empty() => untried(facts, workload)?,
            None => queued(workload, message),
        },
    })
}

fn queued(workload: &Workload, message: String) -> Reason {
    let queue = workload.spec.queue_name.clone();
    Reason::Queued { queue, message }
}

/// The queue's own state is read first, since Kueue does not rewrite every Workload when it changes.
fn fault_of_queue(facts: &Facts, workload: &Workload, said: &str) -> Deduced<Option<Reason>> {
    let queue = workload.spec.queue_name.clone();
    if !NameRule::DnsSubdomain.accepts(&queue) {
        return Ok(Some(Reason::NoSuchQueue { queue }));
    }
    let named = Target::Name(queue.clone());
    let message =
        match facts.of_kueue(("LocalQueue", "localqueues"), namespace(workload), &named)? {
            Some([]) => return Ok(Some(Reason::NoSuchQueue { queue })),
            Some([local, ..]) => match condition(local, "Active", "False") {
                Some(inactive) => cause_above(facts, local)?.unwrap_or_else(|| message(inactive)),
                None => return Ok(None),
            },
            None if said == format!("LocalQueue {queue} doesn't exist") => {
                return Ok(Some(Reason::NoSuchQueue { queue }));
            }
            None if said.ends_with(" is inactive") || said.ends_with(" doesn't exist") => {
                said.to_owned()
            }
            None => return Ok(None),
        };
    Ok(Some(Reason::InactiveQueue { queue, message }))
}

/// Why the ClusterQueue of an inactive LocalQueue admits nothing, which only it says.
fn cause_above(facts: &Facts, local: &Value) -> Deduced<Option<String>> {
    let name = text(local, "/spec/clusterQueue");
    if name.is_empty() {
        return Ok(None);
    }
    let found = facts.of_kueue(
        ("ClusterQueue", "clusterqueues"),
        "",
        &Target::Name(name.into()),
    )?;
    Ok(found.and_then(|found| match found.first() {
        None => Some(format!("its ClusterQueue {name:?} does not exist")),
        Some(it) => condition(it, "Active", "False").map(message),
    }))
}

/// Kueue sets a Workload aside, without a word, once an identical one has not fitted.
fn untried(facts: &Facts, workload: &Workload) -> Deduced<Reason> {
    let shape = |sets: &Value| -> Vec<[Value; 2]> {
        let shape = |set: &Value| [set["count"].clone(), set["template"]["spec"].clone()];
        items(sets).iter().map(shape).collect()
    };
    let own = shape(&serde_json::json!(workload.spec.pod_sets));
    let all = facts.of_kueue(
        WORKLOADS,
        namespace(workload),
        &Target::Labels(String::new()),
    )?;
    let told = |other: &Value| {
        let said = message(condition(other, types::QUOTA_RESERVED, "False")?);
        let is_alike = other["spec"]["queueName"] == *workload.spec.queue_name
            && condition(other, types::FINISHED, "True").is_none()
            && shape(&other["spec"]["podSets"]) == own;
        let name = text(other, "/metadata/name");
        let message = format!("the identical Workload {name} was told: {said}");
        Some((shortage(&said).filter(|_| is_alike)?, message))
    };
    let queue = workload.spec.queue_name.clone();
    Ok(match all.unwrap_or_default().iter().find_map(told) {
        Some((Shortage::ForNow, message)) => Reason::OverQuota { queue, message },
        Some((Shortage::ForEver, message)) => Reason::NeverFits { queue, message },
        None => queued(workload, "Kueue has not tried it yet".to_owned()),
    })
}

/// Kueue names the preemptor only by UIDs: `(UID: …, JobUID: …)`.
fn preemptor(facts: &Facts, own: &str, message: &str) -> Deduced<Option<ObjectRef>> {
    let uid = |after| message.split_once(after)?.1.split([',', ')']).next();
    // A pod group's Workload has no job.
    let job = uid("JobUID: ").filter(|job| NameRule::LabelValue.accepts(job) && *job != "UNKNOWN");
    let selector = job.map_or(String::new(), |job| format!("{}={job}", keys::JOB_UID));
    for namespace in [own, ""] {
        let found = facts.of_kueue(WORKLOADS, namespace, &Target::Labels(selector.clone()))?;
        let is_it = |it: &&Value| job.is_some() || it["metadata"]["uid"].as_str() == uid("(UID: ");
        if let Some(found) = found.unwrap_or_default().iter().find(is_it) {
            let [namespace, name] =
                ["/metadata/namespace", "/metadata/name"].map(|it| text(found, it));
            let itself = || ObjectRef::namespaced(Gvk::of::<Workload>(), namespace, name);
            return Ok(Some(job.and_then(|_| owner(found)).unwrap_or_else(itself)));
        }
    }
    Ok(None)
}

fn place(facts: &Facts, workload: &Workload) -> Deduced<Option<u64>> {
    let version = format!("visibility.{}", workload.api_version.api_version());
    let resource = ApiResource::new(Gvk::new(version, "PendingWorkloadsSummary"), "localqueues");
    let target = Target::PendingWorkloads(workload.spec.queue_name.clone());
    let pending = facts.read(Lookup::new(&resource, namespace(workload), target))?;
    let is_own =
        |item: &&Value| item["metadata"]["name"].as_str() == workload.metadata.name.as_deref();
    let own = pending.unwrap_or_default().iter().find(is_own);
    Ok(own.and_then(|item| item["positionInClusterQueue"].as_u64()?.checked_add(1)))
}
