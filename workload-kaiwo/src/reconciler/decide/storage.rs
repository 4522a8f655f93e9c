//! The state of a workload's claims and download Job. None of them is ever edited.

use k8s_openapi::api::core::v1::Pod;
use serde_json::Value;
use workload_core::object::{Condition, Gvk, MetaExt};
use workload_core::reconcile::{Observed, Pinned, Plan, Write};

use super::obstacle::{Obstacle, require_control};
use super::writes;
use crate::api::WorkloadStatus;
use crate::handler::{Child, Observation};
use crate::reconciler::conditions::{DOWNLOADED, JOB_IN_PROGRESS, PVC_READY};
use crate::reconciler::kinds::JOBS;
use crate::reconciler::snapshot::{DownloadObjects, StorageObjects};
use crate::reconciler::subject::Subject;
use crate::storage::{Download, Storage};

const CLAIM_LOST: &str = "A volume claim has lost its volume";
const JOB_FAILED: &str = "The download Job has failed: see its log";

#[derive(Default)]
pub(super) struct StorageState {
    /// The phase of the claim that is worst off.
    claims: Option<ClaimPhase>,
    download: Option<Progress>,
    missing: Vec<Value>,
    /// A download Job that is deleted in order to run it again.
    interrupted: Option<Pinned>,
    /// Whether this rests on an object that is missing from the cache, or is never cached.
    pub(super) needs_live_reads: bool,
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
    pub(super) fn of(
        subject: &Subject,
        storage: Storage,
        seen: &StorageObjects,
    ) -> Result<Self, Obstacle> {
        let mut state = Self::default();
        for (name, desired) in storage.claims() {
            let claim = seen.claims.get(name);
            state.needs_live_reads |= claim.is_none();
            match claim {
                None => state.missing.push(desired.clone()),
                // One that nobody controls was provided for this workload, and is only mounted.
                Some(claim) if claim.metadata.controller().is_none() => {}
                Some(claim) => require_control(claim, subject)?,
            }
            let phase = match claim.map(|claim| claim.phase()) {
                Some("Bound") => ClaimPhase::Bound,
                Some("Lost") => ClaimPhase::Lost,
                _ => ClaimPhase::Pending,
            };
            state.claims = state.claims.max(Some(phase));
        }
        if let Some(download) = storage.download {
            state.follow_download(subject, download, seen)?;
        }
        Ok(state)
    }

    fn follow_download(
        &mut self,
        subject: &Subject,
        desired: Download,
        seen: &StorageObjects,
    ) -> Result<(), Obstacle> {
        let mut progress = Progress::Pending;
        if let Some(job) = &seen.job {
            require_control(job, subject)?;
            let before = subject.stored.conditions.get(DOWNLOADED);
            let was_running = before.is_some_and(|it| it.reason == JOB_IN_PROGRESS);
            // A child is made only after the download, whose pod may since have been cleaned up.
            let is_known_whole =
                before.is_some_and(Condition::is_true) || subject.child().is_some();
            let reported = Progress::of(job, was_running);
            self.needs_live_reads |= reported == Progress::Complete && !is_known_whole;
            let is_whole = is_known_whole
                || seen
                    .download
                    .as_ref()
                    .is_some_and(|it| ran_to_its_end(job, it));
            progress = match reported {
                Progress::Complete if is_whole => Progress::Complete,
                // Whatever its pods do now is the deletion's doing. It is made again once it is gone.
                _ if job.is_deleting() => Progress::Pending,
                Progress::Complete => {
                    self.interrupted = Some(job.pinned().clone());
                    Progress::Pending
                }
                progress => progress,
            };
        }
        // Only a Job that has yet to start needs its ConfigMap.
        if let (Progress::Pending, Some(download)) = (progress, &seen.download) {
            match &download.config_map {
                Some(config_map) => require_control(config_map, subject)?,
                None => self.missing.push(desired.config_map),
            }
        }
        self.missing
            .extend(seen.job.is_none().then_some(desired.job));
        self.needs_live_reads |= progress == Progress::Pending;
        self.download = Some(progress);
        Ok(())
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
                Progress::Running => (JOB_IN_PROGRESS, "The download Job is running"),
                Progress::Failed => ("JobFailed", JOB_FAILED),
                Progress::Complete => ("JobCompleted", "The download Job has completed"),
            };
            Condition::new(DOWNLOADED, progress == Progress::Complete, reason, message)
        });
        claims.into_iter().chain(download)
    }

    /// The status that storage imposes. An unbound claim imposes none: it may be waiting for a pod.
    pub(super) fn imposed_status(&self) -> Option<Observation> {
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
        let create = |object: &Value| writes::create(subject, object.clone());
        let delete = |job| writes::announced(subject, Write::delete_in_foreground(job));
        let writes = self
            .missing
            .iter()
            .map(create)
            .chain(self.interrupted.iter().map(delete));
        writes.fold(Plan::new(), Plan::and)
    }
}

/// A Job also counts a pod as succeeded that was deleted half-way, and exited 0.
fn ran_to_its_end(job: &Observed<Child>, download: &DownloadObjects) -> bool {
    download.pods.iter().any(|pod| {
        pod.metadata.is_controlled_by(job.uid())
            && pod.succeeded_as(&Gvk::of::<Pod>()) == Some(true)
            && !pod.is_deleting()
    })
}

impl Progress {
    fn of(job: &Child, was_running: bool) -> Self {
        let is = |type_| job.condition(type_, "True").is_some();
        let succeeded = job.succeeded_as(JOBS.gvk());
        if succeeded == Some(true) || is("SuccessCriteriaMet") {
            Self::Complete
        } else if is("Suspended") && succeeded.is_none() {
            Self::Pending
        } else if succeeded == Some(false) || job.count("failed") > 0 {
            Self::Failed
        } else if was_running || job.count("ready") > 0 || job.count("active") > 0 {
            Self::Running
        } else {
            Self::Pending
        }
    }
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
