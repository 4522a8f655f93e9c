//! The rules that hold once nobody has anything left to do.

use std::collections::BTreeMap;

use k8s_openapi::jiff::Timestamp;

use super::breach::Rule;
use super::ledger::Ledger;
use super::records::{JobId, Metadata, Pod, Stage, Status, Workload};

/// The pods of each job, ended ones included.
type Members<'a> = BTreeMap<JobId, Vec<&'a Pod>>;

impl Ledger {
    pub(super) fn judge_quiet(&self, now: Timestamp) -> Option<(Rule, String)> {
        let mut members = Members::new();
        for pod in self.pods.values() {
            let orphaned = pod.job.clone().filter(|job| self.is_gone(job));
            if let Some(job) = orphaned.or_else(|| self.job_of(pod)) {
                members.entry(job).or_default().push(pod);
            }
        }
        let broken = |rule| move |detail| (rule, detail);
        let mut workloads = self.workloads.values();
        (self
            .uncharged(&members, now)
            .map(broken(Rule::PodsAreCharged)))
        .or_else(|| {
            let idle = workloads.find_map(|workload| self.idle_quota(workload, &members));
            idle.map(broken(Rule::QuotaIsReleased))
        })
        .or_else(|| self.stuck(&members).map(broken(Rule::FinalizersAreRemoved)))
    }

    fn is_gone(&self, job: &JobId) -> bool {
        matches!(job, JobId::Object(uid) if self.metadata_of(uid).is_none())
    }

    /// The pods that a deleted job has left behind are no integration's to stop.
    fn uncharged(&self, members: &Members<'_>, now: Timestamp) -> Option<String> {
        let mut jobs = (members.iter()).filter(|(job, _)| self.is_managed && !self.is_gone(job));
        jobs.find_map(|(job, pods)| {
            let running: Vec<&Pod> = pods.iter().copied().filter(|pod| pod.runs(now)).collect();
            self.overdraft(job, &running)
        })
    }

    fn idle_quota(&self, workload: &Workload, members: &Members<'_>) -> Option<String> {
        let job = workload.job.as_ref().filter(|_| workload.holds_quota())?;
        let pods = members.get(job).map_or(&[][..], Vec::as_slice);
        let is_idle = pods.iter().all(|pod| pod.stage != Stage::Ungated);
        let (usable, why) = match job {
            _ if is_idle && workload.status == Status::Evicted => {
                (0, "it is evicted and no pod runs")
            }
            _ if self.is_replaced(workload) => (0, "a later slice has taken its place"),
            JobId::Group(_) => usable_by_group(workload, pods)?,
            JobId::Object(uid) => self.usable_by_object(workload, uid, is_idle)?,
        };
        let charged = workload.charged.pods();
        (charged > usable).then(|| {
            let name = &workload.metadata;
            format!("{name} holds quota for {charged} pods, but can use it for {usable}: {why}")
        })
    }

    fn usable_by_object(
        &self,
        workload: &Workload,
        uid: &str,
        is_idle: bool,
    ) -> Option<(i64, &'static str)> {
        let Some(job) = self.metadata_of(uid).filter(|job| !job.is_deleting()) else {
            return is_idle.then_some((0, "its job is deleted"));
        };
        if is_idle && workload.names_queue && !job.names_queue && !self.is_child(job) {
            return Some((0, "its job has left the queue"));
        }
        if let Some(pod) = self.pods.get(uid) {
            return pod.has_ended().then_some((0, "its pod has ended"));
        }
        let job = self.owners.get(uid)?;
        let shrunk = job.parallelism.filter(|_| workload.is_slice);
        let ended = (job.remaining?, "the others have ended");
        Some(shrunk.map_or(ended, |most| ended.min((most, "its job has shrunk"))))
    }

    fn is_child(&self, job: &Metadata) -> bool {
        self.ancestors(job).any(|owner| owner.metadata.names_queue)
    }

    fn stuck(&self, members: &Members<'_>) -> Option<String> {
        let is_busy = |job: &JobId| {
            let mut pods = members.get(job).into_iter().flatten();
            pods.any(|pod| pod.stage == Stage::Ungated)
        };
        let pods = (self.pods.values())
            .filter(|pod| pod.has_ended() && !self.keeps_place(pod))
            .map(|pod| &pod.metadata);
        let workloads = (self.workloads.values())
            .filter(|workload| !workload.job.as_ref().is_some_and(is_busy))
            .map(|workload| &workload.metadata);
        let owners = (self.owners.values().map(|owner| &owner.metadata))
            .filter(|owner| owner.is_deleting() && !self.has_dependents(owner));
        pods.chain(workloads).chain(owners).find_map(|object| {
            let finalizer = object.finalizer.as_ref().filter(|_| object.is_deleting())?;
            Some(format!("{finalizer} holds the deleted {object}"))
        })
    }

    fn has_dependents(&self, owner: &Metadata) -> bool {
        let pods = self.pods.values().map(|pod| &pod.metadata);
        let mut objects = pods.chain(self.owners.values().map(|other| &other.metadata));
        objects.any(|object| object.controller.as_ref() == Some(&owner.uid))
    }

    /// A deleted member keeps its group's Workload alive until it is replaced. It must not if the
    /// replacement needs its name.
    fn keeps_place(&self, pod: &Pod) -> bool {
        let Some(name) = pod.group.as_ref().filter(|_| !self.is_deleting) else {
            return false;
        };
        let controller = self.ancestors(&pod.metadata).next();
        let has_fixed_name = controller.is_some_and(|owner| owner.metadata.kind == "StatefulSet");
        let is_open = |workload: &Workload| {
            workload.status != Status::Finished && !workload.metadata.is_deleting()
        };
        !has_fixed_name && self.workloads_of(&JobId::Group(name.clone())).any(is_open)
    }
}

fn usable_by_group(workload: &Workload, pods: &[&Pod]) -> Option<(i64, &'static str)> {
    if (pods.iter()).all(|pod| pod.metadata.is_deleting() && pod.has_ended()) {
        return Some((0, "all its members are deleted"));
    }
    if pods.iter().any(|pod| pod.is_serving) {
        return None;
    }
    let is_done = |pod: &&&Pod| pod.stage == Stage::Succeeded && !pod.metadata.is_deleting();
    let done = i64::try_from(pods.iter().filter(is_done).count()).ok()?;
    Some(((workload.size - done).max(0), "the others have succeeded"))
}
