//! The rule that holds after every change, and the windows that no integration can close.

use k8s_openapi::jiff::Timestamp;
use serde_json::Value;

use super::amounts::Amounts;
use super::ledger::Ledger;
use super::records::{Gating, JobId, LastChange, Metadata, Owner, Pod, Stage, Status, Workload};

/// What is wrong after a change.
type Finding = Option<String>;

impl Ledger {
    pub(super) fn change(&mut self, object: &Value, now: Timestamp) -> Finding {
        let metadata = Metadata::read(object);
        let group = object["apiVersion"].as_str().unwrap_or_default();
        match metadata.kind.as_str() {
            "Pod" if group == "v1" => self.change_pod(object, metadata, now),
            "Workload" if group.starts_with("kueue.x-k8s.io/") => {
                self.is_managed = true;
                let uid = metadata.uid.clone();
                let old = self.workloads.remove(&uid);
                let mut new = Workload::read(object, metadata, old.as_ref());
                new.inherited = self.inheritance(&new, old.as_ref());
                self.workloads.insert(uid, new);
                self.follow_allowance(&old?, now)
            }
            _ => {
                let uid = metadata.uid.clone();
                let old = self.owners.remove(&uid);
                self.owners.insert(uid, Owner::read(object, metadata, old));
                None
            }
        }
    }

    /// Kueue finishes a slice once its replacement has quota, before that has passed its checks.
    fn inheritance(&self, slice: &Workload, old: Option<&Workload>) -> Option<Amounts> {
        let name = (slice.predecessor.as_ref()).filter(|_| slice.status == Status::Reserved)?;
        let mut all = self.workloads.values();
        let before = (old.filter(|old| old.holds_quota()))
            .or_else(|| all.find(|other| other.metadata.name == *name))?;
        Some(before.allowance()?.within(&slice.charged))
    }

    pub(super) fn remove(&mut self, uid: &str, now: Timestamp) -> Finding {
        self.pods.remove(uid);
        self.owners.remove(uid);
        let old = self.workloads.remove(uid)?;
        self.follow_allowance(&old, now)
    }

    fn change_pod(&mut self, object: &Value, metadata: Metadata, now: Timestamp) -> Finding {
        let uid = metadata.uid.clone();
        let old = self.pods.remove(&uid);
        let was_waiting = old.as_ref().is_none_or(|old| old.stage == Stage::Gated);
        let mut pod = Pod::read(object, metadata, old);
        self.is_managed |= pod.gating != Gating::Never;
        let starts = was_waiting && pod.stage == Stage::Ungated;
        if starts {
            pod.job = self.job_of(&pod);
            pod.is_strict = self.is_started_by_integration(&pod);
        }
        let job = pod.job.clone().filter(|_| starts && pod.is_strict);
        let is_ungoverned = pod.gating == Gating::Never && !pod.is_elastic;
        self.pods.insert(uid, pod);
        let job = job?;
        // A job's controller replaces a deleted pod without waiting for it to end.
        if is_ungoverned {
            self.excuse(&job, |pod| pod.metadata.is_deleting());
        }
        self.judge(&job, now)
    }

    /// Otherwise a user has created, resumed or edited its job, and no reconciler had a say.
    fn is_started_by_integration(&self, pod: &Pod) -> bool {
        if pod.gating != Gating::Never {
            return pod.gating == Gating::Started;
        }
        if pod.is_elastic {
            return (pod.job.as_ref()).is_some_and(|job| !self.is_job_deleted(job));
        }
        let Some(JobId::Object(uid)) = &pod.job else {
            return false;
        };
        self.ancestors(&pod.metadata)
            .take_while(|owner| owner.last_change != LastChange::Edit)
            .any(|owner| owner.metadata.uid == *uid && owner.last_change == LastChange::Start)
    }

    /// Judges a Workload's job, if the Workload allows less than it did as `old`.
    fn follow_allowance(&mut self, old: &Workload, now: Timestamp) -> Finding {
        let (before, job) = (old.allowance()?, old.job.as_ref()?);
        let new = self.workloads.get(&old.metadata.uid);
        let after = new.and_then(Workload::allowance);
        if after.is_some_and(|after| !before.exceeds(after)) {
            return None;
        }
        // An integration removes its finalizer before it deletes a Workload; others do not.
        let is_deleted = old.metadata.is_deleting() || (new.is_none() && !old.has_had_finalizer);
        if !is_deleted && old.metadata.has_owners && !self.is_job_deleted(job) {
            return self.judge(job, now);
        }
        self.excuse(job, |_| true);
        if let JobId::Object(uid) = job
            && let Some(owner) = self.owners.get_mut(uid)
        {
            owner.last_change = LastChange::Edit;
        }
        None
    }

    /// A deleted job no longer reports on its pods. A deleted pod reports on itself.
    fn is_job_deleted(&self, job: &JobId) -> bool {
        matches!(job, JobId::Object(uid) if !self.pods.contains_key(uid)
            && self.owners.get(uid).is_none_or(|owner| owner.metadata.is_deleting()))
    }

    fn strict_overdraft(&self, job: &JobId, now: Timestamp) -> Finding {
        let counts = |pod: &&Pod| pod.is_strict && pod.job.as_ref() == Some(job) && pod.runs(now);
        let pods: Vec<&Pod> = self.pods.values().filter(counts).collect();
        self.overdraft(job, &pods)
    }

    /// Reports each overdraft once.
    fn judge(&mut self, job: &JobId, now: Timestamp) -> Finding {
        let finding = self.strict_overdraft(job, now)?;
        self.excuse(job, |_| true);
        Some(finding)
    }

    /// Leaves some pods of `job` to the check that is made once all is quiet.
    fn excuse(&mut self, job: &JobId, which: impl Fn(&Pod) -> bool) {
        for pod in self.pods.values_mut() {
            pod.is_strict &= pod.job.as_ref() != Some(job) || !which(pod);
        }
    }
}
