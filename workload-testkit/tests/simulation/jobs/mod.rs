//! The job reconciler under faults.

mod hooks;
pub(crate) mod render;
mod scenario;
mod settings;
mod teeth;

use std::time::Duration;

use serde_json::json;
use workload_core::kueue::{GenericJob, JobKind, JobReconciler, Options};
use workload_testkit::simulation::{Cluster, Fault, Kueue, Script, Simulation};

use render::{RENDERS, Render};
use scenario::{Job, kueue, preemption};

use crate::ensure;

const SCHEDULES: u64 = 60;

fn queueing<J: GenericJob>(kind: &JobKind<J>, options: Options, kueue: Kueue) -> Simulation {
    let own = kind.clone();
    scenario::cluster(kind, kueue)
        .reconciler(move || JobReconciler::new(own.clone(), options.clone()))
}

/// Explores a script with a batch Job, and with a custom job under admission checks.
fn with_both_kinds(script: impl Fn(Job) -> Script) {
    let batch = JobKind::batch();
    let job = Job(batch.resource().gvk().clone(), "low");
    let plain = queueing(&batch, Options::new(), kueue());
    plain.actor(script(job)).explore(SCHEDULES).unwrap();

    let checked = kueue().admitting_after(Duration::from_secs(1));
    let options = Options::new().wait_for_pods_ready();
    let custom = queueing(&JobKind::<Render>::new(RENDERS), options, checked);
    let job = Job(RENDERS.gvk().clone(), "low");
    custom.actor(script(job)).explore(SCHEDULES).unwrap();
}

fn admitted(job: &Job) -> Script {
    Script::new()
        .create(job.manifest())
        .until("it is admitted", job.is("Admitted"))
}

fn is_preempted_and_readmitted<J: GenericJob>(kind: &JobKind<J>) {
    let report = queueing(kind, Options::new(), kueue())
        .actor(preemption(kind.resource().gvk()))
        .finally("only a finished Workload is left", |cluster| {
            let left = cluster.list(&Kueue::WORKLOAD);
            let released = matches!(&*left, [only] if only.finalizers().count() == 0);
            ensure(released, format!("{left:?}"))
        })
        .explore(SCHEDULES);
    println!("{:?}", report.unwrap());
}

#[test]
fn a_batch_job_is_preempted_and_readmitted() {
    is_preempted_and_readmitted(&JobKind::batch());
}

#[test]
fn a_custom_job_is_preempted_and_readmitted() {
    is_preempted_and_readmitted(&JobKind::<Render>::new(RENDERS));
}

#[test]
fn a_start_whose_answer_is_lost_keeps_its_quota() {
    let kind = JobKind::<Render>::new(RENDERS);
    let job = Job(RENDERS.gvk().clone(), "low");
    let own = job.clone();
    let script = admitted(&job).then("evict", move |cluster| {
        Kueue::evict(cluster, &own.workload(cluster).unwrap(), "Preempted")
    });
    queueing(&kind, Options::new(), kueue())
        .actor(script)
        .faults([Fault::LostReply, Fault::StaleCache])
        .explore(300)
        .unwrap();
}

#[test]
fn a_deactivated_job_is_restored_and_can_run_again() {
    with_both_kinds(|job| {
        let set_active = |active: bool| {
            let job = job.clone();
            move |cluster: &mut Cluster| {
                cluster.patch(
                    &job.workload(cluster).unwrap(),
                    json!({"spec": {"active": active}}),
                )
            }
        };
        let (own, reserved) = (job.clone(), job.is("QuotaReserved"));
        admitted(&job)
            .then("deactivate", set_active(false))
            .until("it is restored and has no quota", move |cluster| {
                let template = &own.get(cluster).unwrap()["spec"]["template"];
                !reserved(cluster) && template["spec"]["nodeSelector"].is_null()
            })
            .then("activate", set_active(true))
            .until("it runs", job.runs(2))
    });
}

#[test]
fn a_job_whose_workload_is_deleted_gets_another() {
    with_both_kinds(|job| {
        let own = job.clone();
        admitted(&job)
            .then("delete the Workload", move |cluster| {
                cluster.delete(&own.workload(cluster).unwrap())
            })
            .until("it runs", job.runs(2))
    });
}

#[test]
fn a_job_that_is_resized_is_queued_again() {
    with_both_kinds(|job| {
        let own = job.clone();
        admitted(&job)
            .then("resize", move |cluster| {
                cluster.patch(&own.get(cluster)?, json!({"spec": {"parallelism": 3}}))
            })
            .until("it runs", job.runs(3))
    });
}

#[test]
fn a_job_that_is_replaced_by_one_of_its_name_leaves_nothing_behind() {
    with_both_kinds(|job| {
        admitted(&job)
            .then("delete", job.delete())
            .create(job.manifest())
            .until("it runs", job.runs(2))
    });
}

#[test]
fn a_partly_admitted_job_gets_its_size_back_when_it_is_evicted() {
    let kind = JobKind::batch();
    let job = Job(kind.resource().gvk().clone(), "low");
    let mut manifest = job.manifest();
    manifest["metadata"]["annotations"] = json!({"kueue.x-k8s.io/job-min-parallelism": "2"});
    manifest["spec"]["parallelism"] = json!(5);
    let (own, other) = (job.clone(), job.clone());
    let script = Script::new()
        .create(manifest)
        .until("it runs", job.runs(3))
        .then("deactivate", move |cluster| {
            cluster.patch(
                &own.workload(cluster).unwrap(),
                json!({"spec": {"active": false}}),
            )
        })
        .until("it is restored", move |cluster| {
            other.get(cluster).unwrap()["spec"]["parallelism"] == 5
        });
    let simulation = queueing(&kind, Options::new(), kueue()).actor(script);
    simulation.explore(SCHEDULES).unwrap();
}
