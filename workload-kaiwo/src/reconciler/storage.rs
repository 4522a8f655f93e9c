//! The state of a workload's claims and download Job. None of them is ever changed.

use k8s_openapi::api::batch::v1::Job;
use serde_json::Value;
use workload_core::object::{ApiResource, Condition, MetaExt, ObjectRef};
use workload_core::reconcile::{Plan, ReadError, Reader};

use super::observe::{Halt, require_control};
use super::report::{DOWNLOADED, PVC_READY, Subject};
use super::watches::CLAIMS;
use crate::api::WorkloadStatus;
use crate::handler::{Child, Observation};
use crate::storage::Storage;

const IN_PROGRESS: &str = "JobInProgress";
const CLAIM_LOST: &str = "A volume claim has lost its volume";
const JOB_FAILED: &str = "The download Job has failed: see its log";

#[derive(Default)]
pub(super) struct StorageState {
    /// The phase of the claim that is worst off.
    claims: Option<ClaimPhase>,
    download: Option<Progress>,
    missing: Vec<Value>,
}

/// From best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum ClaimPhase {
    Bound,
    Pending,
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Progress {
    Pending,
    Running,
    Failed,
    Complete,
}

impl StorageState {
    pub(super) async fn observe(
        subject: &Subject,
        storage: Storage,
        cluster: &Reader<'_>,
    ) -> Result<Self, Halt> {
        let mut state = Self::default();
        for desired in storage.claims() {
            let claim = Child::find(cluster, &CLAIMS, &address(desired)?).await?;
            match &claim {
                None => state.missing.push(desired.clone()),
                // One that nobody controls was provided for this workload, and is only mounted.
                Some(claim) if claim.metadata.controller().is_none() => {}
                Some(claim) => require_control(claim, subject)?,
            }
            let phase = match claim.as_ref().map(|claim| claim.phase()) {
                Some("Bound") => ClaimPhase::Bound,
                Some("Lost") => ClaimPhase::Lost,
                _ => ClaimPhase::Pending,
            };
            state.claims = state.claims.max(Some(phase));
        }

        let Some(download) = storage.download else {
            return Ok(state);
        };
        let job = Child::find(cluster, &ApiResource::of::<Job>(), &address(&download.job)?).await?;
        let mut progress = Progress::Pending;
        if let Some(job) = &job {
            require_control(job, subject)?;
            let before = subject.stored.conditions.get(DOWNLOADED);
            progress = Progress::of(job, before.is_some_and(|c| c.reason == IN_PROGRESS));
        }
        // ConfigMaps are not watched: only a Job that has yet to start needs its own.
        if progress == Progress::Pending {
            match cluster.get_live(&address(&download.config_map)?).await? {
                Some(config_map) => require_control(&config_map, subject)?,
                None => state.missing.push(download.config_map),
            }
        }
        state.missing.extend(job.is_none().then_some(download.job));
        state.download = Some(progress);
        Ok(state)
    }

    pub(super) fn conditions(&self) -> impl Iterator<Item = Condition> {
        let claims = self.claims.map(|phase| {
            let (reason, message) = match phase {
                ClaimPhase::Bound => ("Bound", "Every volume claim is bound"),
                ClaimPhase::Pending => ("Pending", "A volume claim is not yet bound"),
                ClaimPhase::Lost => ("Lost", CLAIM_LOST),
            };
            Condition::new(PVC_READY, phase == ClaimPhase::Bound, reason, message)
        });
        let download = self.download.map(|progress| {
            let (reason, message) = match progress {
                Progress::Pending => ("JobPending", "The download Job has not started"),
                Progress::Running => (IN_PROGRESS, "The download Job is running"),
                Progress::Failed => ("JobFailed", JOB_FAILED),
                Progress::Complete => ("JobCompleted", "The download Job has completed"),
            };
            Condition::new(DOWNLOADED, progress == Progress::Complete, reason, message)
        });
        claims.into_iter().chain(download)
    }

    /// The status that storage imposes. An unbound claim imposes none: it may be waiting for a pod.
    pub(super) fn holdup(&self) -> Option<Observation> {
        let failed = Observation::new(WorkloadStatus::Failed);
        match (self.claims, self.download) {
            (Some(ClaimPhase::Lost), _) => Some(failed.because(CLAIM_LOST)),
            (_, Some(Progress::Failed)) => Some(failed.because(JOB_FAILED)),
            (_, Some(Progress::Pending | Progress::Running)) => {
                Some(Observation::new(WorkloadStatus::Downloading))
            }
            (_, Some(Progress::Complete) | None) => None,
        }
    }

    pub(super) fn work(&self, subject: &Subject) -> Plan {
        let creations = self
            .missing
            .iter()
            .map(|object| subject.create(object.clone()));
        creations.fold(Plan::new(), Plan::and)
    }
}

impl Progress {
    fn of(job: &Child, was_running: bool) -> Self {
        let is = |type_| job.condition(type_, "True").is_some();
        if is("SuccessCriteriaMet") || is("Complete") {
            Self::Complete
        } else if is("Suspended") && !is("Failed") {
            Self::Pending
        } else if is("Failed") || job.count("failed") > 0 {
            Self::Failed
        } else if was_running || job.count("ready") > 0 || job.count("active") > 0 {
            Self::Running
        } else {
            Self::Pending
        }
    }
}

fn address(object: &Value) -> Result<ObjectRef, ReadError> {
    ObjectRef::of_json(object).ok_or_else(|| ReadError::Malformed("it has no name".to_owned()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_jobs_conditions_outrank_its_counts() {
        let holding = |types: &[&str]| {
            types
                .iter()
                .map(|t| json!({"type": t, "status": "True"}))
                .collect::<Value>()
        };
        for (status, was_running, expected) in [
            (
                json!({"conditions": holding(&["SuccessCriteriaMet"]), "failed": 1}),
                false,
                Progress::Complete,
            ),
            (
                json!({"conditions": holding(&["Complete"])}),
                true,
                Progress::Complete,
            ),
            (
                json!({"conditions": holding(&["Suspended", "Failed"])}),
                false,
                Progress::Failed,
            ),
            (
                json!({"conditions": holding(&["Suspended"]), "failed": 1}),
                true,
                Progress::Pending,
            ),
            (json!({"failed": 1, "ready": 1}), false, Progress::Failed),
            (json!({"active": 1}), false, Progress::Running),
            (json!({}), true, Progress::Running),
            (json!({}), false, Progress::Pending),
        ] {
            let job = Child {
                status,
                ..Child::default()
            };
            assert_eq!(Progress::of(&job, was_running), expected, "{job:?}");
        }
    }
}
