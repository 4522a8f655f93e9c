use std::time::Duration;

use serde_json::{Value, json};
use workload_core::object::Gvk;
use workload_core::reconcile::{Ownership, Write};
use workload_core::resources::Quantity;
use workload_testkit::condition;
use workload_testkit::simulation::{
    Check, Cluster, JobController, Kubelet, Kueue, Object, PodFate, Script, Simulation,
    StatefulSetController,
};

use crate::{NAMESPACE, POD, ensure};

const JOB: Gvk = Gvk::from_static("batch/v1", "Job");
const MINUTE: Duration = Duration::from_mins(1);

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "c", "resources": {"requests": {"cpu": 1}}}]}})
}

fn job(mut spec: Value) -> Value {
    spec["template"] = template();
    let metadata = json!({"namespace": NAMESPACE, "name": "j"});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": spec})
}

fn workload(name: &str, priority: i32, count: i32, min_count: Option<i32>) -> Value {
    let set =
        json!({"name": "main", "count": count, "minCount": min_count, "template": template()});
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": {"namespace": NAMESPACE, "name": name},
        "spec": {"queueName": "q", "priority": priority, "podSets": [set]},
    })
}

fn find(cluster: &Cluster, gvk: &Gvk, name: &str) -> Object {
    cluster.require(gvk, NAMESPACE, name).unwrap()
}

fn jobs_whose_pods(fate: PodFate) -> Simulation {
    let kubelet = Kubelet::new().fates(move |_, _| fate);
    Simulation::new().actor(JobController::new()).actor(kubelet)
}

#[test]
fn a_job_runs_its_completions_in_waves() {
    let simulation = jobs_whose_pods(PodFate::Succeeds(MINUTE))
        .object(job(json!({"parallelism": 2, "completions": 3})));
    let cluster = simulation.run().unwrap();
    let job = find(&cluster, &JOB, "j");
    assert!(job.is_true("Complete") && job["status"]["succeeded"] == 3);
    let elapsed = cluster.now().duration_since(cluster.history()[0].time());
    assert_eq!(elapsed.as_mins(), 2);
    simulation.explore_seeds(0..20).unwrap();
}

#[test]
fn a_job_fails_beyond_its_backoff_limit() {
    let simulation =
        jobs_whose_pods(PodFate::Fails(MINUTE, 3)).object(job(json!({"backoffLimit": 1})));
    let cluster = simulation.run().unwrap();
    assert!(find(&cluster, &JOB, "j").is_true("Failed"));
    let pods = cluster.list(&POD);
    assert_eq!(pods.len(), 2);
    assert_eq!(
        pods[0]["status"]["containerStatuses"][0]["state"]["terminated"]["exitCode"],
        3
    );
}

#[test]
fn suspending_a_job_deletes_its_pods_unless_their_node_is_lost() {
    let script = Script::new().wait(MINUTE).then("suspend", |cluster| {
        cluster.patch(
            &find(cluster, &JOB, "j"),
            json!({"spec": {"suspend": true}}),
        )
    });
    for (fate, left) in [
        (PodFate::Runs, 0),
        (PodFate::Unschedulable, 0),
        (PodFate::LosesNode, 1),
    ] {
        let simulation = jobs_whose_pods(fate).object(job(json!({})));
        let cluster = simulation.actor(script.clone()).run().unwrap();
        assert_eq!(cluster.list(&POD).len(), left, "{fate:?}");
        assert!(find(&cluster, &JOB, "j")["status"]["active"].is_null());
    }
}

#[test]
fn only_foreground_deletion_keeps_the_owner_until_its_pods_are_gone() {
    for (delete, waits) in [
        (Write::delete as fn(&_) -> _, false),
        (Write::delete_in_foreground, true),
    ] {
        let script = Script::new().wait(MINUTE).then("delete", move |cluster| {
            cluster.write(&delete(find(cluster, &JOB, "j").pinned()))
        });
        jobs_whose_pods(PodFate::Runs)
            .object(job(json!({"parallelism": 2})))
            .actor(script)
            .invariant("order", move |cluster, change| {
                let removed = change.ceased(|object| *object.gvk() == JOB);
                ensure(!removed || cluster.list(&POD).is_empty() == waits, "wrong")
            })
            .finally("all gone", |cluster| {
                ensure(cluster.objects().count() == 1, "not")
            })
            .explore_seeds(0..20)
            .unwrap();
    }
}

fn kueue_with_four_cpus() -> Kueue {
    Kueue::new().quota("cpu", Quantity::from_units(4))
}

#[test]
fn kueue_preempts_and_waits_for_the_quota_to_be_given_back() {
    let holds =
        |cluster: &Cluster, name, type_| find(cluster, &Kueue::WORKLOAD, name).is_true(type_);
    let script = Script::new()
        .create(workload("low", 1, 3, None))
        .until("low runs", move |cluster| holds(cluster, "low", "Admitted"))
        .create(workload("high", 2, 2, None))
        .wait(MINUTE)
        .then("release", move |cluster| {
            assert!(holds(cluster, "low", "Evicted") && !holds(cluster, "high", "QuotaReserved"));
            let low = find(cluster, &Kueue::WORKLOAD, "low");
            let status = json!({"conditions": [low.condition("Evicted")]});
            cluster.write(&Write::apply_status(
                low.pinned(),
                "kueue-admission",
                Ownership::Force,
                status,
            ))
        });
    let simulation = Simulation::new().actor(kueue_with_four_cpus());
    let cluster = simulation.actor(script).run().unwrap();
    assert!(holds(&cluster, "high", "Admitted") && !holds(&cluster, "low", "QuotaReserved"));
    assert!(find(&cluster, &Kueue::WORKLOAD, "low")["status"]["admission"].is_null());
}

#[test]
fn kueue_admits_as_many_pods_as_fit_after_its_checks() {
    let cluster = Simulation::new()
        .actor(kueue_with_four_cpus().admitting_after(MINUTE))
        .object(workload("w", 0, 9, Some(2)))
        .run()
        .unwrap();
    let admitted = cluster.history().last().unwrap();
    assert!(admitted.became(|workload| workload.is_true("Admitted")));
    assert_eq!(
        admitted
            .time()
            .duration_since(cluster.history()[0].time())
            .as_mins(),
        1
    );
    let assignments = &admitted.object()["status"]["admission"]["podSetAssignments"];
    assert_eq!(assignments[0]["count"], 4);
}

#[test]
fn a_deleted_pod_that_exits_cleanly_is_terminating_and_then_no_success() {
    let script = Script::new()
        .wait(MINUTE)
        .then("drain", |cluster| cluster.delete(&cluster.list(&POD)[0]));
    let cluster = Simulation::new()
        .actor(JobController::new())
        .actor(Kubelet::new().shutdowns(|_, _| (Duration::from_secs(30), 0)))
        .object(job(json!({})))
        .actor(script)
        .run()
        .unwrap();
    let when = |field: &str, value: Value| {
        let mut changes = cluster.history().iter();
        let change = changes.find(|change| change.object()["status"][field] == value)?;
        Some(
            change
                .time()
                .duration_since(cluster.history()[0].time())
                .as_secs(),
        )
    };
    assert_eq!(when("terminating", json!(1)), Some(60));
    assert_eq!(when("phase", json!("Succeeded")), Some(90));
    assert_eq!(when("succeeded", json!(1)), None);
}

#[test]
fn an_indexed_job_gives_up_on_each_index_by_itself() {
    let kubelet = Kubelet::new().fates(|_, pod| {
        match pod.label("batch.kubernetes.io/job-completion-index") {
            Some("1") => PodFate::Succeeds(MINUTE),
            _ => PodFate::Fails(MINUTE, 1),
        }
    });
    let spec = json!({"parallelism": 2, "completions": 5, "completionMode": "Indexed", "backoffLimitPerIndex": 1});
    let simulation = Simulation::new().actor(JobController::new()).actor(kubelet);
    let job = find(&simulation.object(job(spec)).run().unwrap(), &JOB, "j");
    let status = &job["status"];
    assert_eq!(
        [&status["completedIndexes"], &status["failedIndexes"]],
        ["1", "0,2-4"]
    );
    assert_eq!(status["failed"], 8);
    assert_eq!(condition(&job, "Failed")["reason"], "FailedIndexes");
}

#[test]
fn a_deleted_namespace_is_emptied_and_takes_nothing_new() {
    let mut set = job(json!({"replicas": 2}));
    (set["apiVersion"], set["kind"]) = (json!("apps/v1"), json!("StatefulSet"));
    let script = Script::new().wait(MINUTE).then("delete", |cluster| {
        assert_eq!(cluster.list(&POD).len(), 2);
        cluster.delete(&cluster.require(&Gvk::from_static("v1", "Namespace"), "", NAMESPACE)?)?;
        assert!(cluster.create(job(json!({}))).is_err());
        Ok(())
    });
    let simulation = jobs_whose_pods(PodFate::Runs).actor(StatefulSetController::new());
    let simulation = simulation.object(set).actor(script);
    assert_eq!(simulation.run().unwrap().objects().count(), 0);
    simulation.explore_seeds(0..10).unwrap();
}

#[test]
fn only_todays_kueue_holds_back_gated_workloads_and_finishes_orphans() {
    let (mut gated, mut orphan) = (
        workload("gated", 0, 1, None),
        workload("orphan", 0, 1, None),
    );
    gated["metadata"]["annotations"] =
        json!({"kueue.x-k8s.io/admission-gated-by": "example.com/a"});
    orphan["metadata"]["labels"] = json!({"kueue.x-k8s.io/job-uid": "gone"});
    let mut short = workload("short", 0, 1, None);
    short["status"] =
        json!({"conditions": [{"type": "WaitingForReplacementPods", "status": "True"}]});
    let reasons = |kueue: Kueue| {
        let simulation = Simulation::new().skip(Check::QuotaAudit).actor(kueue);
        let objects = [&gated, &orphan, &short].into_iter().cloned();
        let cluster = objects.fold(simulation, Simulation::object).run().unwrap();
        let workloads = cluster.list(&Kueue::WORKLOAD).into_iter();
        workloads
            .map(|workload| {
                workload["status"]["conditions"]
                    .as_array()
                    .unwrap()
                    .last()
                    .unwrap()["reason"]
                    .clone()
            })
            .collect::<Value>()
    };
    assert_eq!(
        reasons(Kueue::new()),
        json!(["AdmissionGated", "OwnerNotFound", null])
    );
    assert_eq!(
        reasons(Kueue::new().v0_17()),
        json!(["Admitted", "Admitted", "Admitted"])
    );
}

#[test]
fn a_workload_has_at_most_18_pod_sets_with_different_names() {
    let mut cluster = Simulation::new().run().unwrap();
    let mut create = |name, sets: Vec<usize>| {
        let mut workload = workload(name, 0, 1, None);
        workload["spec"]["podSets"] =
            (sets.iter().map(|set| json!({"name": format!("s{set}")}))).collect();
        cluster.create(workload).is_ok()
    };
    assert!(create("most", (0..18).collect()));
    assert!(!create("more", (0..19).collect()));
    assert!(!create("twice", vec![1, 1]));
}
