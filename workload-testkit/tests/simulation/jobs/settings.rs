//! The options of the job framework, and the rules for its labels and owners.

use std::time::Duration;

use serde_json::{Value, json};
use workload_core::kueue::{JobKind, JobReconciler, JobWebhook, Options, keys};
use workload_core::object::Gvk;
use workload_testkit::simulation::{Cluster, Kueue, Object, Script, Simulation};

use super::scenario::{Job, kueue};
use super::{SCHEDULES, admitted, queueing};
use crate::NAMESPACE;

const JOB: Gvk = Gvk::from_static("batch/v1", "Job");

fn manifest(name: &'static str, labels: Value) -> Value {
    let mut job = Job(JOB, name).manifest();
    job["metadata"]["labels"] = labels;
    job
}

/// The reconciler and its webhooks, with nothing that admits.
fn waiting_room(options: Options) -> Simulation {
    Simulation::new()
        .webhook(JobWebhook::defaulting(JobKind::batch(), options.clone()))
        .webhook(JobWebhook::validating(JobKind::batch(), options.clone()))
        .reconciler(move || JobReconciler::new(JobKind::batch(), options.clone()))
}

fn only_workload(cluster: &Cluster) -> Object {
    let [only] = cluster.list(&Kueue::WORKLOAD).try_into().unwrap();
    only
}

#[test]
fn jobs_without_a_queue_are_held_back_only_in_managed_namespaces() {
    let ours = manifest("a", json!({}));
    let mut system = ours.clone();
    system["metadata"]["namespace"] = json!("kube-system");
    let namespace = |name| {
        let labels = json!({"kubernetes.io/metadata.name": name});
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "labels": labels}})
    };
    let cluster = waiting_room(Options::new().manage_jobs_without_queue_name())
        .object(namespace(NAMESPACE))
        .object(namespace("kube-system"))
        .actor(Script::new().create(ours).create(system))
        .run()
        .unwrap();
    let suspended =
        |namespace| cluster.get(&JOB, namespace, "a").unwrap()["spec"]["suspend"] == true;
    assert!(suspended(NAMESPACE) && !suspended("kube-system"));
    assert_eq!(only_workload(&cluster).namespace(), NAMESPACE);
}

#[test]
fn a_workload_takes_the_chosen_labels_and_the_lowest_default_priority() {
    let class = |name, value| json!({"apiVersion": "scheduling.k8s.io/v1", "kind": "PriorityClass", "metadata": {"name": name}, "value": value, "globalDefault": true});
    let labels =
        json!({keys::QUEUE_NAME: "q", keys::MAX_EXECUTION_TIME: "60", "team": "a", "tier": "b"});
    let mut job = manifest("a", labels);
    job["metadata"]["annotations"] = json!({"provreq.kueue.x-k8s.io/ttl": "1", "note": "x"});
    let cluster = waiting_room(Options::new().copy_label("team"))
        .object(class("a-high", 9))
        .object(class("b-low", 3))
        .actor(Script::new().create(job))
        .run()
        .unwrap();

    let workload = only_workload(&cluster);
    assert_eq!(
        (workload.label("team"), workload.label("tier")),
        (Some("a"), None)
    );
    assert_eq!(
        workload["metadata"]["annotations"],
        json!({"provreq.kueue.x-k8s.io/ttl": "1"})
    );
    assert_eq!(workload["spec"]["maximumExecutionTimeSeconds"], 60);
    assert_eq!(workload["spec"]["priority"], 3);
    assert_eq!(workload["spec"]["priorityClassRef"]["name"], "b-low");
}

#[test]
fn a_job_is_deleted_some_time_after_kueue_but_not_a_user_deactivates_it() {
    let retention = Duration::from_mins(1);
    for (reason, kept) in [
        ("DeactivatedDueToAdmissionCheck", false),
        ("Deactivated", true),
    ] {
        let job = Job(JOB, "low");
        let (own, early, late) = (job.clone(), job.clone(), job.clone());
        let script = admitted(&job)
            .then("deactivate", move |cluster| {
                let workload = own.workload(cluster).unwrap();
                let inactive = cluster.patch(&workload, json!({"spec": {"active": false}}))?;
                Kueue::evict(cluster, &inactive, reason)
            })
            .wait(retention / 2)
            .then("it is still there", move |cluster| early.get(cluster))
            .wait(retention)
            .until("its fate is sealed", move |cluster| {
                late.get(cluster).is_ok() == kept
            });
        let options = Options::new().delete_deactivated_after(retention);
        let simulation = queueing(&JobKind::batch(), options, kueue()).actor(script);
        simulation.explore(SCHEDULES / 4).unwrap();
    }
}

#[test]
fn labels_change_only_when_the_job_can_take_it() {
    let (queue, class) = (keys::QUEUE_NAME, keys::PRIORITY_CLASS);
    let (time, prebuilt) = (keys::MAX_EXECUTION_TIME, keys::PREBUILT_WORKLOAD);
    // The label, its old and new value, and whether a suspended and a running job may change so.
    let table = [
        (queue, Some("q"), Some("other"), [true, false]),
        (queue, Some("q"), None, [false, false]),
        (prebuilt, None, Some("w"), [true, false]),
        (time, Some("1"), Some("2"), [true, false]),
        (class, None, Some("a"), [true, false]),
        (class, Some("a"), Some("b"), [true, true]),
        (class, Some("a"), None, [false, false]),
    ];
    let default_queue = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "LocalQueue", "metadata": {"namespace": NAMESPACE, "name": "default"}});
    for (key, old, new, allowed) in table {
        for (suspend, allowed) in [true, false].into_iter().zip(allowed) {
            let mut job = manifest("a", json!({queue: "q"}));
            job["spec"]["suspend"] = json!(suspend);
            if let Some(old) = old {
                job["metadata"]["labels"][key] = json!(old);
            }
            let mut cluster = Simulation::new()
                .webhook(JobWebhook::validating(JobKind::batch(), Options::new()))
                .object(default_queue.clone())
                .object(job)
                .run()
                .unwrap();
            let job = cluster.get(&JOB, NAMESPACE, "a").unwrap();
            let answer = cluster.patch(&job, json!({"metadata": {"labels": {key: new}}}));
            let named = answer
                .map(drop)
                .map_err(|error| error.message.contains(key));
            let expected = if allowed { Ok(()) } else { Err(true) };
            assert_eq!(
                named, expected,
                "{key}: {old:?} to {new:?}, suspend {suspend}"
            );
        }
    }
}

#[test]
fn a_job_that_owns_itself_is_reported_and_gets_no_workload() {
    let script = Script::new().then("create", |cluster| {
        let job = cluster.create(manifest("a", json!({keys::QUEUE_NAME: "q"})))?;
        let owners = [job.pinned().controller_reference()];
        cluster.patch(&job, json!({"metadata": {"ownerReferences": owners}}))
    });
    let cluster = waiting_room(Options::new()).actor(script).run().unwrap();
    assert!(cluster.list(&Kueue::WORKLOAD).is_empty());
    assert_eq!(cluster.events()[0].reason, "JobNestingTooDeep");
}
