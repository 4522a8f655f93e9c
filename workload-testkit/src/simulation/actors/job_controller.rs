use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use workload_core::object::merge_patch;
use workload_core::reconcile::ApiError;

use super::pods::pod_of;
use super::{Actor, ActorError, set_condition};
use crate::json::items;
use crate::simulation::clock::stamp;
use crate::simulation::kinds::{JOB, POD};
use crate::simulation::{Change, Cluster, Object};

const DEFAULT_BACKOFF_LIMIT: usize = 6;
const INDEX: &str = "batch.kubernetes.io/job-completion-index";

/// Kubernetes' controller of `batch/v1` Jobs.
///
/// It follows `suspend`, `parallelism`, `completions`, `completionMode`, `backoffLimit`,
/// `backoffLimitPerIndex` and `podReplacementPolicy`. It reports `active`, `terminating`, `ready`,
/// `succeeded`, `failed`, `completedIndexes`, `failedIndexes`, `startTime` and the conditions
/// `Suspended`, `Complete` and `Failed`. As in Kubernetes, a pod that is being deleted is not active
/// and cannot succeed, and a Job finishes only once no pod is terminating. It brings one Job's pods
/// and status up to date in one turn, and replaces a pod without back-off. A deleted pod does not
/// count as failed.
#[derive(Clone, Debug, Default)]
pub struct JobController {
    /// By the UID of the Job. Kubernetes, too, remembers pods that have since been deleted.
    ended: BTreeMap<String, Ended>,
}

/// By UID, pods with their index; 0 in a Job without indexes.
#[derive(Clone, Debug, Default)]
struct Ended {
    succeeded: BTreeMap<String, usize>,
    failed: BTreeMap<String, usize>,
    interrupted: BTreeSet<String>,
}

/// How far a Job has come.
struct Progress {
    succeeded: usize,
    failed: usize,
    completed_indexes: BTreeSet<usize>,
    failed_indexes: BTreeSet<usize>,
    active: Vec<Object>,
    terminating: Vec<Object>,
}

fn number(job: &Object, field: &str) -> Option<usize> {
    usize::try_from(job["spec"][field].as_u64()?).ok()
}

fn is_indexed(job: &Object) -> bool {
    job["spec"]["completionMode"] == "Indexed"
}

fn is_in_range(job: &Object, index: usize) -> bool {
    !is_indexed(job) || number(job, "completions").is_none_or(|end| index < end)
}

fn index_of(pod: &Object) -> usize {
    let index = pod.label(INDEX).and_then(|index| index.parse().ok());
    index.unwrap_or(0)
}

impl Ended {
    fn progress(&mut self, job: &Object, pods: Vec<Object>) -> Progress {
        let (mut active, mut terminating) = (Vec::new(), Vec::new());
        for pod in pods {
            let uid = pod.uid().to_owned();
            match pod["status"]["phase"].as_str() {
                _ if pod.has_ended() && self.interrupted.contains(&uid) => {}
                Some("Succeeded") => drop(self.succeeded.insert(uid, index_of(&pod))),
                Some("Failed") if pod.is_deleting() => {}
                Some("Failed") => drop(self.failed.insert(uid, index_of(&pod))),
                _ if pod.is_deleting() => {
                    self.interrupted.insert(uid);
                    terminating.push(pod);
                }
                _ => active.push(pod),
            }
        }
        let mut completed_indexes: BTreeSet<usize> = self.succeeded.values().copied().collect();
        completed_indexes.retain(|index| is_in_range(job, *index));
        let limit = number(job, "backoffLimitPerIndex").unwrap_or(usize::MAX);
        let is_spent =
            |index: &usize| self.failed.values().filter(|own| *own == index).count() > limit;
        Progress {
            succeeded: if is_indexed(job) {
                completed_indexes.len()
            } else {
                self.succeeded.len()
            },
            failed: self.failed.len(),
            completed_indexes,
            failed_indexes: self.failed.values().copied().filter(is_spent).collect(),
            active,
            terminating,
        }
    }
}

impl Progress {
    /// How many more pods can succeed.
    fn remaining(&self, job: &Object) -> usize {
        match number(job, "completions") {
            Some(all) => all.saturating_sub(self.succeeded + self.failed_indexes.len()),
            None if self.succeeded > 0 => self.active.len(),
            None => number(job, "parallelism").unwrap_or(1).max(1),
        }
    }

    fn outcome(&self, job: &Object) -> Option<(&'static str, bool, &'static str)> {
        let default =
            number(job, "backoffLimitPerIndex").map_or(DEFAULT_BACKOFF_LIMIT, |_| usize::MAX);
        if self.failed > number(job, "backoffLimit").unwrap_or(default) {
            Some(("Failed", true, "BackoffLimitExceeded"))
        } else if self.remaining(job) > 0 {
            None
        } else if self.failed_indexes.is_empty() {
            Some(("Complete", true, "CompletionsReached"))
        } else {
            Some(("Failed", true, "FailedIndexes"))
        }
    }

    /// The pod to make next, unless the Job has `wanted` pods or has to wait.
    fn next_pod(&self, job: &Object, wanted: usize) -> Option<Value> {
        let waits = job["spec"]["podReplacementPolicy"] == "Failed";
        let present = || (self.active.iter()).chain(self.terminating.iter().filter(|_| waits));
        if present().count() >= wanted {
            return None;
        }
        if !is_indexed(job) {
            let metadata = json!({"name": null, "generateName": format!("{}-", job.name())});
            return Some(pod_of(job, &metadata));
        }
        let index = (0..number(job, "completions")?).find(|index| {
            !self.completed_indexes.contains(index)
                && !self.failed_indexes.contains(index)
                && present().all(|pod| index_of(pod) != *index)
        })?;
        let (prefix, marks) = (
            format!("{}-{index}-", job.name()),
            json!({INDEX: index.to_string()}),
        );
        let metadata =
            json!({"name": null, "generateName": prefix, "labels": marks, "annotations": marks});
        Some(pod_of(job, &metadata))
    }
}

/// Indexes as Kubernetes writes them, such as `0,2-4`.
fn ranges(indexes: &BTreeSet<usize>) -> String {
    let indexes: Vec<usize> = indexes.iter().copied().collect();
    let runs = indexes.chunk_by(|a, b| a + 1 == *b).map(|run| match run {
        [first, _, .., last] => format!("{first}-{last}"),
        short => short
            .iter()
            .map(usize::to_string)
            .collect::<Vec<_>>()
            .join(","),
    });
    runs.collect::<Vec<_>>().join(",")
}

impl JobController {
    /// A controller that has seen no Job.
    pub fn new() -> Self {
        Self::default()
    }

    fn sync(&mut self, cluster: &mut Cluster, job: &Object) -> Result<(), ApiError> {
        let ended = self.ended.entry(job.uid().to_owned()).or_default();
        let mut progress = ended.progress(job, cluster.owned_by(job, &POD));
        let outcome = progress.outcome(job);
        let suspended = job["spec"]["suspend"] == true;
        let wanted = if suspended || outcome.is_some() {
            0
        } else {
            (number(job, "parallelism").unwrap_or(1)).min(progress.remaining(job))
        };
        // A Job that shrinks loses the pods whose index is gone, and then those without a node.
        let is_wanted = |pod: &Object| is_in_range(job, index_of(pod));
        (progress.active).sort_by_key(|pod| (!is_wanted(pod), pod["spec"]["nodeName"].is_null()));
        let kept = progress
            .active
            .iter()
            .take(wanted)
            .filter(|pod| is_wanted(pod))
            .count();
        for pod in progress.active.split_off(kept) {
            ended.interrupted.insert(pod.uid().to_owned());
            cluster.delete(&pod)?;
            (progress.terminating).extend(cluster.get(&POD, pod.namespace(), pod.name()));
        }
        while cluster.server.is_open(job.namespace())
            && let Some(pod) = progress.next_pod(job, wanted)
        {
            progress.active.push(cluster.create(pod)?);
        }

        let mut conditions = items(&job["status"]["conditions"]).to_vec();
        let resumed = !suspended && job.is_true("Suspended");
        let suspension = if suspended {
            Some(("Suspended", true, "JobSuspended"))
        } else {
            resumed.then_some(("Suspended", false, "JobResumed"))
        };
        let outcome = outcome.filter(|_| progress.terminating.is_empty());
        if let Some(condition) = outcome.or(suspension) {
            set_condition(&mut conditions, condition, cluster);
        }
        let start_time = match &job["status"]["startTime"] {
            time if resumed || (time.is_null() && !suspended) => stamp(cluster.now()),
            time => time.clone(),
        };
        let unless_zero = |count: usize| (count > 0).then_some(count).into();
        let listed = |indexes: &BTreeSet<usize>| {
            (is_indexed(job) && !indexes.is_empty())
                .then(|| ranges(indexes))
                .into()
        };
        let ready = progress.active.iter().filter(|pod| pod.is_true("Ready"));
        let status = Value::from_iter([
            ("active", unless_zero(progress.active.len())),
            ("succeeded", unless_zero(progress.succeeded)),
            ("failed", unless_zero(progress.failed)),
            ("terminating", progress.terminating.len().into()),
            ("ready", ready.count().into()),
            ("completedIndexes", listed(&progress.completed_indexes)),
            ("failedIndexes", listed(&progress.failed_indexes)),
            ("startTime", start_time),
            (
                "conditions",
                (!conditions.is_empty()).then_some(conditions).into(),
            ),
        ]);
        if let Some(patch) = merge_patch(&job["status"], &status) {
            cluster.patch_status(job, patch)?;
        }
        Ok(())
    }
}

impl Actor for JobController {
    fn name(&self) -> &'static str {
        "job-controller"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        let changes = cluster.history().len();
        for job in cluster.list(&JOB) {
            if !job.is_deleting() && !job.is_true("Complete") && !job.is_true("Failed") {
                self.sync(cluster, &job)?;
            }
            if cluster.history().len() > changes {
                break;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        *change.object.gvk() == JOB || *change.object.gvk() == POD
    }
}
