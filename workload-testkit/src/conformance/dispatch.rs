//! The job under MultiKueue, in a simulated manager and worker where it never gets pods.

use serde_json::json;
use workload_core::kueue::{GenericJob, JobKind, JobWebhook, Options};

use super::ensure;
use super::queueing::{NAMESPACE, QUEUE, queued, reconciling, runs};
use super::stored::Stored;
use crate::simulation::{Cluster, Kueue, MultiKueue, Object, Script};

const SCHEDULES: u64 = 8;

pub(super) fn check<J: GenericJob>(
    kind: &JobKind<J>,
    waiting: &Stored<'_, J>,
) -> Result<(), String> {
    let Some(controller) = kind.controller_name() else {
        return Ok(());
    };
    let job = queued(&waiting.patched(&json!({"spec": {"managedBy": controller}}))?)?;
    let own = kind.clone();
    let runs_in_both = move |cluster: &Cluster| {
        let is_current = |it: &Object| it.is_true("Admitted") && !it.is_true("Evicted");
        let workloads = cluster.list(&Kueue::WORKLOAD);
        let running = cluster.objects().filter(|object| runs(&own, object));
        running.count() == 2 && workloads.iter().filter(|it| is_current(it)).count() == 2
    };
    let script = Script::new()
        .create(job)
        .until("the job to start on the worker", runs_in_both.clone())
        .then("evict on the manager", |cluster| {
            let mut workloads = cluster.list(&Kueue::WORKLOAD).into_iter();
            let own = workloads.find(|workload| workload.namespace() == NAMESPACE);
            own.map(|own| Kueue::evict(cluster, &own, "Preempted"))
                .transpose()
        })
        .until("the job to start on the worker again", runs_in_both);
    let options = Options::new().multikueue_manager();
    let simulation = reconciling(kind, waiting, Options::new())?
        .webhook(JobWebhook::defaulting(kind.clone(), options.clone()))
        .webhook(JobWebhook::validating(kind.clone(), options))
        .actor(Kueue::new().admission_check(MultiKueue::CHECK))
        .multikueue(kind.resource().gvk(), NAMESPACE, QUEUE)
        .invariant("the copy fits its Workload", |_, change| {
            let ends = |it: &Object| *it.gvk() == Kueue::WORKLOAD && it.is_true("Finished");
            let problem = "its pod sets rest on more than its name, labels, annotations and spec, \
                           or on spec.managedBy";
            ensure(!change.became(ends), problem)
        });
    let outcome = simulation.actor(script).explore_seeds(0..SCHEDULES);
    outcome.map(drop).map_err(|failure| failure.to_string())
}
