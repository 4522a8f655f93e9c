use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};
use workload_core::object::merge_patch;
use workload_core::reconcile::ApiError;

use super::{Actor, ActorError, set_condition};
use crate::simulation::object::{items, slot, stamp};
use crate::simulation::server::{JOB, POD};
use crate::simulation::{Change, Cluster, Object};

const DEFAULT_BACKOFF_LIMIT: usize = 6;

/// Kubernetes' controller of `batch/v1` Jobs.
///
/// It follows `suspend`, `parallelism`, `completions` and `backoffLimit`, and reports `active`,
/// `ready`, `succeeded`, `failed`, `startTime` and the conditions `Suspended`, `Complete` and
/// `Failed`. As in Kubernetes, a pod that is being deleted is not active. It brings one Job's pods
/// and status up to date in one turn, and replaces a failed pod without back-off.
#[derive(Clone, Debug, Default)]
pub struct JobController {
    /// By the UID of the Job. Kubernetes, too, remembers pods that have since been deleted.
    ended: BTreeMap<String, Ended>,
}

#[derive(Clone, Debug, Default)]
struct Ended {
    succeeded: BTreeSet<String>,
    failed: BTreeSet<String>,
}

impl JobController {
    /// A controller that has seen no Job.
    pub fn new() -> Self {
        Self::default()
    }

    fn sync(&mut self, cluster: &mut Cluster, job: &Object) -> Result<(), ApiError> {
        let ended = self.ended.entry(job.uid().to_owned()).or_default();
        let mut active = Vec::new();
        for pod in cluster.owned_by(job, &POD) {
            match pod["status"]["phase"].as_str() {
                Some("Succeeded") => drop(ended.succeeded.insert(pod.uid().to_owned())),
                _ if pod.is_deleting() => {}
                Some("Failed") => drop(ended.failed.insert(pod.uid().to_owned())),
                _ => active.push(pod),
            }
        }
        let (succeeded, failed) = (ended.succeeded.len(), ended.failed.len());
        let number = |field| usize::try_from(job["spec"][field].as_u64()?).ok();
        let parallelism = number("parallelism").unwrap_or(1);
        let remaining = match number("completions") {
            Some(completions) => completions.saturating_sub(succeeded),
            None if succeeded > 0 => active.len(),
            None => parallelism.max(1),
        };
        let suspended = job["spec"]["suspend"] == true;
        let outcome = if failed > number("backoffLimit").unwrap_or(DEFAULT_BACKOFF_LIMIT) {
            Some(("Failed", true, "BackoffLimitExceeded"))
        } else {
            (remaining == 0).then_some(("Complete", true, "CompletionsReached"))
        };

        let wanted = if suspended || outcome.is_some() {
            0
        } else {
            parallelism.min(remaining)
        };
        for pod in active.split_off(wanted.min(active.len())) {
            cluster.delete(&pod)?;
        }
        while active.len() < wanted {
            active.push(cluster.create(pod_of(job))?);
        }

        let mut conditions = items(&job["status"]["conditions"]).to_vec();
        let resumed = !suspended && job.is_true("Suspended");
        let suspension = if suspended {
            Some(("Suspended", true, "JobSuspended"))
        } else {
            resumed.then_some(("Suspended", false, "JobResumed"))
        };
        if let Some(condition) = outcome.or(suspension) {
            set_condition(&mut conditions, condition, cluster);
        }
        let start_time = match &job["status"]["startTime"] {
            time if resumed || (time.is_null() && !suspended) => stamp(cluster.now()),
            time => time.clone(),
        };
        let unless_zero = |count: usize| (count > 0).then_some(count).into();
        let ready = active.iter().filter(|pod| pod.is_true("Ready")).count();
        let status = Value::from_iter([
            ("active", unless_zero(active.len())),
            ("succeeded", unless_zero(succeeded)),
            ("failed", unless_zero(failed)),
            ("ready", ready.into()),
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

fn pod_of(job: &Object) -> Value {
    let mut pod = job["spec"]["template"].clone();
    *slot(&mut pod, &["apiVersion"]) = "v1".into();
    *slot(&mut pod, &["kind"]) = "Pod".into();
    let metadata = json!({
        "namespace": job.namespace(),
        "name": null,
        "generateName": format!("{}-", job.name()),
        "ownerReferences": [job.pinned().controller_reference()],
    });
    json_patch::merge(slot(&mut pod, &["metadata"]), &metadata);
    pod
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
