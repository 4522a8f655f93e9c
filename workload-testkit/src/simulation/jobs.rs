//! What must hold for any job that Kueue queues.

use workload_core::kueue::{GenericJob, JobKind, keys};
use workload_core::object::Gvk;

use super::actors::{holds_quota, replaces};
use super::kinds::{POD, WORKLOAD};
use super::{Change, Cluster, Object, Simulation};

impl Simulation {
    /// Adds the two invariants of queueing, for jobs of `kind` that own their Workloads:
    ///
    /// - **no job starts without admission**: a job is unsuspended only while its Workload is
    ///   admitted;
    /// - **no quota is released under running pods**: an unfinished job's Workload gives up its
    ///   quota only while the job is suspended and inactive, and owns no pod that has neither ended
    ///   nor been deleted. A Workload that somebody deletes is exempt, as are a slice that
    ///   another has replaced and the status of a job that is left to MultiKueue.
    pub fn job_invariants<J: GenericJob>(self, kind: JobKind<J>) -> Self {
        let other = kind.clone();
        self.invariant("no job starts without admission", move |cluster, change| {
            starts_when_admitted(&other, cluster, change)
        })
        .invariant(
            "no quota is released under running pods",
            move |cluster, change| releases_when_stopped(&kind, cluster, change),
        )
    }
}

fn starts_when_admitted<J: GenericJob>(
    kind: &JobKind<J>,
    cluster: &Cluster,
    change: &Change,
) -> Result<(), String> {
    let (Some(before), Some(job)) = (change.before(), change.after()) else {
        return Ok(());
    };
    if job.gvk() != kind.resource().gvk() {
        return Ok(());
    }
    let admitted = |workload: &Object| workload.is_true("Admitted") && holds_quota(workload);
    let is_suspended = |job: &Object| kind.decode(job).ok().map(|job| job.is_suspended());
    if !cluster.owned_by(job, &WORKLOAD).iter().any(admitted)
        && is_suspended(job) == Some(false)
        && is_suspended(before) == Some(true)
    {
        return Err(format!("{} starts {job}", change.author()));
    }
    Ok(())
}

fn releases_when_stopped<J: GenericJob>(
    kind: &JobKind<J>,
    cluster: &Cluster,
    change: &Change,
) -> Result<(), String> {
    let workload = change.object();
    if *workload.gvk() != WORKLOAD || !change.ceased(holds_quota) || workload.is_deleting() {
        return Ok(());
    }
    let mut all = cluster.server.list(&WORKLOAD).iter();
    if all.any(|slice| replaces(slice, workload) && holds_quota(slice)) {
        return Ok(());
    }
    for owner in owners(cluster, workload, kind.resource().gvk()) {
        let job = kind.decode(owner).map_err(|error| error.to_string())?;
        let runs = |pod: &Object| !pod.is_deleting() && !pod.has_ended();
        let is_active = job.is_active() && owner["spec"]["managedBy"] != keys::MULTIKUEUE;
        let problem = if job.finished().is_some() || owner.is_deleting() {
            continue;
        } else if !job.is_suspended() {
            "is not suspended"
        } else if is_active || cluster.owned_by(owner, &POD).iter().any(runs) {
            "still has pods"
        } else {
            continue;
        };
        let author = change.author();
        return Err(format!(
            "{author} releases {workload}, but {owner} {problem}"
        ));
    }
    Ok(())
}

fn owners<'a>(cluster: &'a Cluster, of: &Object, gvk: &Gvk) -> impl Iterator<Item = &'a Object> {
    let candidates = cluster.server.list(gvk).iter();
    candidates.filter(|owner| of.is_owned_by(owner))
}
