//! What the audit keeps of each object.

use std::fmt;

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::amounts::Amounts;
use crate::json::{condition, items, predecessor, time_of};

const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
const GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// An annotation of an elastic job's Workloads, and the gate of its pods.
const ELASTIC: &str = "kueue.x-k8s.io/elastic-job";
/// The annotation that an integration gives a job's templates, or a pod, when it starts them.
const STARTED_FOR: &str = "kueue.x-k8s.io/workload";
const FINALIZER_DOMAINS: [&str; 2] = ["kueue.x-k8s.io/", "workload.codeflare.dev/"];

fn text(field: &Value) -> Option<String> {
    let text = field.as_str().filter(|text| !text.is_empty());
    text.map(str::to_owned)
}

fn is_true(object: &Value, type_: &str) -> bool {
    condition(object, type_)["status"] == "True"
}

/// What a Workload is made for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JobId {
    /// A pod group, by name.
    Group(String),
    /// A job or a single pod, by UID.
    Object(String),
}

#[derive(Debug)]
pub(super) struct Metadata {
    pub(super) kind: String,
    pub(super) name: String,
    pub(super) uid: String,
    pub(super) controller: Option<String>,
    pub(super) has_owners: bool,
    pub(super) names_queue: bool,
    pub(super) deleted_at: Option<Timestamp>,
    /// The first of its finalizers that belongs to a queueing integration.
    pub(super) finalizer: Option<String>,
    generation: Option<i64>,
}

impl Metadata {
    pub(super) fn read(object: &Value) -> Self {
        let metadata = &object["metadata"];
        let owners = items(&metadata["ownerReferences"]);
        let controller = owners.iter().find(|owner| owner["controller"] == true);
        let mut finalizers = items(&metadata["finalizers"]).iter().filter_map(text);
        Self {
            kind: text(&object["kind"]).unwrap_or_default(),
            name: text(&metadata["name"]).unwrap_or_default(),
            uid: text(&metadata["uid"]).unwrap_or_default(),
            controller: controller.and_then(|owner| text(&owner["uid"])),
            has_owners: !owners.is_empty(),
            names_queue: text(&metadata["labels"][QUEUE_NAME]).is_some(),
            deleted_at: time_of(&metadata["deletionTimestamp"]),
            finalizer: finalizers
                .find(|name| FINALIZER_DOMAINS.iter().any(|ours| name.starts_with(ours))),
            generation: metadata["generation"].as_i64(),
        }
    }

    pub(super) fn is_deleting(&self) -> bool {
        self.deleted_at.is_some()
    }
}

impl fmt::Display for Metadata {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    Gated,
    Ungated,
    Succeeded,
    /// It has failed, or was deleted before it had a node.
    Lost,
}

/// How a pod came to be ungated.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Gating {
    /// It has never had Kueue's admission gate.
    Never,
    /// It has had the gate, and bears no mark of a start.
    Unmarked,
    /// It has had the gate, and an integration has started it.
    Started,
}

#[derive(Debug)]
pub(super) struct Pod {
    pub(super) metadata: Metadata,
    pub(super) requests: Amounts,
    pub(super) group: Option<String>,
    pub(super) is_serving: bool,
    pub(super) stage: Stage,
    pub(super) gating: Gating,
    /// Whether it has had the gate of an elastic job.
    pub(super) is_elastic: bool,
    /// Its job when it started. A pod can lose its owner and its labels later.
    pub(super) job: Option<JobId>,
    /// Whether it has to be charged at every moment, and not only once all is quiet.
    pub(super) is_strict: bool,
}

impl Pod {
    pub(super) fn read(object: &Value, metadata: Metadata, old: Option<Self>) -> Self {
        let (spec, marks) = (&object["spec"], &object["metadata"]);
        let annotations = &marks["annotations"];
        let gates = items(&spec["schedulingGates"]);
        let stage = match object["status"]["phase"].as_str() {
            Some("Succeeded") => Stage::Succeeded,
            Some("Failed") => Stage::Lost,
            _ if metadata.is_deleting() && text(&spec["nodeName"]).is_none() => Stage::Lost,
            _ if gates.is_empty() => Stage::Ungated,
            _ => Stage::Gated,
        };
        let gating = if gates.iter().any(|gate| gate["name"] == ADMISSION_GATE) {
            Gating::Unmarked
        } else {
            match old.as_ref().map_or(Gating::Never, |old| old.gating) {
                Gating::Unmarked if annotations[STARTED_FOR].is_string() => Gating::Started,
                same => same,
            }
        };
        let is_elastic = gates.iter().any(|gate| gate["name"] == ELASTIC)
            || old.as_ref().is_some_and(|old| old.is_elastic);
        let generation = metadata.generation;
        let (requests, job, is_strict) = match old {
            None => (Amounts::of_pod(spec), None, false),
            Some(old) if generation.is_some() && generation == old.metadata.generation => {
                (old.requests, old.job, old.is_strict)
            }
            Some(old) => {
                let requests = Amounts::of_pod(spec);
                let has_grown = requests.exceeds(&old.requests);
                (requests, old.job, old.is_strict && !has_grown)
            }
        };
        Self {
            metadata,
            requests,
            group: text(&annotations[GROUP_NAME]).or_else(|| text(&marks["labels"][GROUP_NAME])),
            is_serving: annotations["kueue.x-k8s.io/pod-group-serving"] == "true",
            stage,
            gating,
            is_elastic,
            job,
            is_strict,
        }
    }

    /// A pod that outlasts its grace period is on a lost node, and nobody can wait for it.
    pub(super) fn runs(&self, now: Timestamp) -> bool {
        self.stage == Stage::Ungated && self.metadata.deleted_at.is_none_or(|end| now < end)
    }

    pub(super) fn has_ended(&self) -> bool {
        matches!(self.stage, Stage::Succeeded | Stage::Lost)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Status {
    Waiting,
    /// It holds quota, and its job may not run yet.
    Reserved,
    Admitted,
    /// It is admitted still, and its job has to stop.
    Evicted,
    Finished,
}

#[derive(Debug)]
pub(super) struct Workload {
    pub(super) metadata: Metadata,
    /// It is remembered when the Workload loses its owner.
    pub(super) job: Option<JobId>,
    pub(super) status: Status,
    /// Its admission, less reclaimed pods.
    pub(super) charged: Amounts,
    /// The pods of all its pod sets.
    pub(super) size: i64,
    pub(super) names_queue: bool,
    pub(super) has_had_finalizer: bool,
    pub(super) is_slice: bool,
    /// The name of the slice that it was made to replace.
    pub(super) predecessor: Option<String>,
    /// While it is only reserved: what that slice allowed, as far as it is charged for that.
    pub(super) inherited: Option<Amounts>,
}

impl Workload {
    pub(super) fn read(object: &Value, metadata: Metadata, old: Option<&Self>) -> Self {
        let marks = &object["metadata"];
        let is_group = marks["annotations"]["kueue.x-k8s.io/is-group-workload"] == "true"
            || (metadata.controller.is_none()
                && (items(&marks["ownerReferences"]).iter()).any(|owner| owner["kind"] == "Pod"));
        let job = if is_group {
            Some(JobId::Group(metadata.name.clone()))
        } else {
            let labelled = || text(&marks["labels"]["kueue.x-k8s.io/job-uid"]);
            let uid = metadata.controller.clone().or_else(labelled);
            uid.map(JobId::Object)
        };
        let status = if is_true(object, "Finished") {
            Status::Finished
        } else if !is_true(object, "QuotaReserved") {
            Status::Waiting
        } else if !is_true(object, "Admitted") {
            Status::Reserved
        } else if is_true(object, "Evicted") {
            Status::Evicted
        } else {
            Status::Admitted
        };
        let sets = items(&object["spec"]["podSets"]);
        let mut charged = Amounts::default();
        if !matches!(status, Status::Waiting | Status::Finished) {
            for set in sets {
                charge(&mut charged, set, &object["status"]);
            }
        }
        Self {
            job: job.or_else(|| old?.job.clone()),
            status,
            charged,
            size: sets.iter().map(count_of).fold(0, i64::saturating_add),
            names_queue: text(&object["spec"]["queueName"]).is_some(),
            has_had_finalizer: metadata.finalizer.is_some()
                || old.is_some_and(|old| old.has_had_finalizer),
            is_slice: marks["annotations"][ELASTIC] == "true",
            predecessor: predecessor(object).map(str::to_owned),
            inherited: None,
            metadata,
        }
    }

    pub(super) fn holds_quota(&self) -> bool {
        !matches!(self.status, Status::Waiting | Status::Finished)
    }

    /// What its pods may request, if any may run.
    pub(super) fn allowance(&self) -> Option<&Amounts> {
        let is_admitted = matches!(self.status, Status::Admitted | Status::Evicted);
        (is_admitted.then_some(&self.charged)).or(self.inherited.as_ref())
    }
}

fn count_of(set: &Value) -> i64 {
    set["count"].as_i64().unwrap_or(1)
}

/// Kueue takes reclaimed pods off the pod set's whole count, even if it has admitted fewer.
fn charge(charged: &mut Amounts, set: &Value, status: &Value) {
    let entry = |list| (items(list).iter()).find(|entry| entry["name"] == set["name"]);
    let Some(assignment) = entry(&status["admission"]["podSetAssignments"]) else {
        return;
    };
    let admitted = assignment["count"].as_i64().unwrap_or(count_of(set));
    let reclaimed = entry(&status["reclaimablePods"]).map_or(0, count_of);
    let each = match &assignment["resourceUsage"] {
        Value::Null => Amounts::of_pod(&set["template"]["spec"]),
        usage => Amounts::share_of(usage, admitted),
    };
    let count = admitted.min(count_of(set).saturating_sub(reclaimed));
    charged.add_times(&each, count.max(0));
}

/// What last changed an owner's spec, a suspension aside.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum LastChange {
    Creation,
    /// An integration started it for a Workload.
    Start,
    Edit,
}

/// Any other object: it may be a job, or stand between a job and its pods.
#[derive(Debug)]
pub(super) struct Owner {
    pub(super) metadata: Metadata,
    pub(super) last_change: LastChange,
    /// For a batch Job, how many more pods can succeed.
    pub(super) remaining: Option<i64>,
    pub(super) parallelism: Option<i64>,
    started_for: Option<String>,
}

impl Owner {
    pub(super) fn read(object: &Value, metadata: Metadata, old: Option<Self>) -> Self {
        let spec = &object["spec"];
        let (last_change, started_for) = match old {
            None => (LastChange::Creation, started_for(spec)),
            Some(old) if old.metadata.generation == metadata.generation => {
                (old.last_change, old.started_for)
            }
            Some(old) => match started_for(spec) {
                mark if mark.is_some() && mark != old.started_for => (LastChange::Start, mark),
                mark if spec["suspend"] == true => (old.last_change, mark),
                mark => (LastChange::Edit, mark),
            },
        };
        let is_batch = metadata.kind == "Job" && object["apiVersion"] == "batch/v1";
        Self {
            metadata,
            last_change,
            remaining: is_batch.then(|| remaining(object)),
            parallelism: spec["parallelism"].as_i64().filter(|_| is_batch),
            started_for,
        }
    }
}

fn started_for(value: &Value) -> Option<String> {
    match value {
        Value::Object(fields) => (fields.get(STARTED_FOR).and_then(text))
            .or_else(|| fields.values().find_map(started_for)),
        Value::Array(entries) => entries.iter().find_map(started_for),
        _ => None,
    }
}

fn remaining(job: &Value) -> i64 {
    if is_true(job, "Complete") || is_true(job, "Failed") {
        return 0;
    }
    let (spec, status) = (&job["spec"], &job["status"]);
    let wanted = (spec["completions"].as_i64()).or(spec["parallelism"].as_i64());
    let ranges = status["failedIndexes"].as_str().unwrap_or("").split(',');
    let failed = ranges.filter_map(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        Some(i64::from(last.parse::<u32>().ok()?) - i64::from(first.parse::<u32>().ok()?) + 1)
    });
    let ended = failed.chain(status["succeeded"].as_i64());
    ended.fold(wanted.unwrap_or(1), i64::saturating_sub).max(0)
}
