use serde_json::{Value, json};
use workload_core::kueue::{JobKind, JobReconciler, Options, WorkloadName, keys};
use workload_core::object::Gvk;
use workload_core::reconcile::Key;
use workload_core::reconcile::driver::{Driver, WatchEvent};

use crate::support::{ADMITTED, Case, EVICTED, NOW, RUNNING, merged, object, pod_spec};

fn name() -> String {
    WorkloadName::new(&Gvk::new("batch/v1", "Job"), "a", "a").to_string()
}

/// A suspended Job of two pods.
fn job(change: &Value) -> Value {
    let spec = json!({"suspend": true, "parallelism": 2, "completions": 2, "template": {"spec": pod_spec("1")}});
    let queued = json!({"metadata": {"labels": {keys::QUEUE_NAME: "q"}}, "spec": spec});
    merged(
        merged(object("batch/v1", "Job", "ns", "a"), &queued),
        change,
    )
}

fn waiting() -> Value {
    job(&json!({}))
}

fn running(change: &Value) -> Value {
    let template = json!({"metadata": {"annotations": {keys::WORKLOAD: name()}}, "spec": {"nodeSelector": {"pool": "gpu"}}});
    let started = json!({"spec": {"suspend": false, "template": template}, "status": {"active": 2, "ready": 2}});
    merged(job(&started), change)
}

fn workload(conditions: &[&str]) -> Value {
    let owner = json!({"apiVersion": "batch/v1", "kind": "Job", "name": "a", "uid": "a", "controller": true});
    let marks = json!({"metadata": {"labels": {keys::JOB_UID: "a"}, "ownerReferences": [owner]}});
    merged(crate::support::workload(&name(), conditions), &marks)
}

fn gated() -> Value {
    json!({"metadata": {"annotations": {keys::ADMISSION_GATED_BY: "a.io/b"}}})
}

fn check(table: &[Case<'_>]) {
    let reconciler = JobReconciler::new(JobKind::batch(), Options::new());
    crate::support::check(&reconciler, &Key::new("ns", "a"), table);
}

const STOP: &[&str] = &[
    r#"patch a|"suspend":true"#,
    r#"patch a|"nodeSelector":null"#,
];
const DISCARD: &[&str] = &[r#"patch job-a|"finalizers":[]"#, "delete job-a"];

#[test]
fn a_job_goes_from_its_queue_to_its_end() {
    let unready = running(&json!({"status": {"ready": 0}}));
    let complete =
        running(&json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}}));
    check(&[
        (
            "not queued",
            vec![job(
                &json!({"metadata": {"labels": {keys::QUEUE_NAME: null}}}),
            )],
            &[],
        ),
        ("new", vec![waiting()], &[r#"create job-a|"count":2"#]),
        ("waiting", vec![waiting(), workload(&[])], &[]),
        (
            "only reserved",
            vec![waiting(), workload(&["QuotaReserved"])],
            &[],
        ),
        (
            "admitted",
            vec![waiting(), workload(ADMITTED)],
            &[r#"patch a|"suspend":false|"pool":"gpu""#],
        ),
        ("starting", vec![unready.clone(), workload(ADMITTED)], &[]),
        (
            "ready",
            vec![running(&json!({})), workload(ADMITTED)],
            &["patch job-a|PodsReady|Started"],
        ),
        ("running", vec![running(&json!({})), workload(RUNNING)], &[]),
        (
            "no longer ready",
            vec![unready, workload(RUNNING)],
            &["patch job-a|WaitForRecovery"],
        ),
        (
            "complete",
            vec![complete, workload(RUNNING)],
            &["patch job-a|Finished|Succeeded|PodsReady"],
        ),
    ]);
}

#[test]
fn quota_is_released_only_when_no_pod_runs() {
    let unready = running(&json!({"status": {"ready": 0}}));
    let suspended = json!([{"type": "Suspended", "status": "True", "lastTransitionTime": NOW}]);
    let terminating = job(&json!({"status": {"terminating": 1, "conditions": suspended}}));
    let by_hand = running(&json!({"spec": {"suspend": true}, "status": null}));
    let deleted = merged(
        workload(ADMITTED),
        &json!({"metadata": {"deletionTimestamp": NOW}}),
    );
    let release = r#"patch job-a|"reason":"Pending"|Requeued"#;
    check(&[
        ("evicted", vec![unready.clone(), workload(EVICTED)], STOP),
        (
            "unconfirmed",
            vec![
                job(&json!({"status": {"terminating": 1}})),
                workload(EVICTED),
            ],
            &["refuse|SuspensionIgnored"],
        ),
        (
            "not resumed beside them",
            vec![terminating.clone(), workload(ADMITTED)],
            &["wake"],
        ),
        (
            "terminating",
            vec![terminating, workload(EVICTED)],
            &["wake 2026-01-01T12:01:00Z"],
        ),
        ("stopped", vec![waiting(), workload(EVICTED)], &[release]),
        (
            "suspended by hand",
            vec![by_hand, workload(EVICTED)],
            &["patch a|stopping", STOP[1], release],
        ),
        (
            "Workload deleted",
            vec![unready.clone(), deleted.clone()],
            STOP,
        ),
        (
            "Workload deleted, stopped",
            vec![waiting(), deleted],
            &DISCARD[..1],
        ),
        (
            "Workload finished",
            vec![unready, workload(&["Finished=FailedToStart"])],
            &[STOP[0], STOP[1], DISCARD[0]],
        ),
    ]);
}

#[test]
fn an_edit_reaches_the_workload_or_replaces_it() {
    let spec = |spec: Value| job(&json!({"spec": {"template": {"spec": spec}}}));
    let (placed, larger) = (
        spec(json!({"nodeSelector": {"zone": "a"}})),
        spec(json!({"resources": {"requests": {"cpu": "9"}}})),
    );
    let moved = job(&json!({"metadata": {"labels": {keys::QUEUE_NAME: "other"}}}));
    let unqueued = json!({"metadata": {"labels": {keys::QUEUE_NAME: null}}});
    let outdated = |count: i32, cpu: &str| {
        let mut stored = merged(workload(ADMITTED), &json!({"metadata": {"generation": 2}}));
        stored["status"]["conditions"][0]["observedGeneration"] = json!(1);
        stored["status"]["admission"]["podSetAssignments"] =
            json!([{"name": "main", "count": count, "resourceUsage": {"cpu": cpu}}]);
        stored
    };
    let reclaimed = merged(
        workload(ADMITTED),
        &json!({"status": {"reclaimablePods": [{"name": "main", "count": 1}]}}),
    );
    check(&[
        (
            "selector",
            vec![placed.clone(), workload(&[])],
            &[r#"patch job-a|"zone":"a""#],
        ),
        (
            "selector, admitted",
            vec![placed, workload(ADMITTED)],
            DISCARD,
        ),
        (
            "pod-level requests",
            vec![larger.clone(), workload(&[])],
            &[r#"patch job-a|"cpu":"9""#],
        ),
        (
            "pod-level requests, admitted",
            vec![larger, workload(ADMITTED)],
            DISCARD,
        ),
        (
            "new and gated",
            vec![job(&gated())],
            &["create job-a|a.io/b"],
        ),
        ("gate missing", vec![job(&gated()), workload(&[])], DISCARD),
        (
            "gate unknown to Kueue",
            vec![job(&gated()), merged(workload(ADMITTED), &gated())],
            &[],
        ),
        (
            "ungated and moved",
            vec![moved, merged(workload(&[]), &gated())],
            &[r#"patch job-a|gated-by":null|"queueName":"other""#],
        ),
        (
            "out of the queue",
            vec![job(&unqueued), workload(&[])],
            DISCARD,
        ),
        (
            "out of the queue, running",
            vec![running(&unqueued), workload(RUNNING)],
            &[],
        ),
        (
            "admitted before a change of priority",
            vec![waiting(), outdated(2, "2")],
            &[r#"patch a|"suspend":false"#],
        ),
        (
            "admitted before it grew",
            vec![waiting(), outdated(1, "1")],
            DISCARD,
        ),
        (
            "admitted before its pods grew",
            vec![waiting(), outdated(2, "1")],
            DISCARD,
        ),
        (
            "reclaimed pods needed again",
            vec![waiting(), reclaimed],
            DISCARD,
        ),
    ]);
}

#[test]
fn indexes_that_have_ended_are_reclaimed_once() {
    let ended = |completed, failed| {
        running(&json!({"status": {"completedIndexes": completed, "failedIndexes": failed}}))
    };
    check(&[
        (
            "failed",
            vec![ended("", "1"), workload(RUNNING)],
            &[r#"patch job-a|"count":1"#],
        ),
        (
            "in both lists",
            vec![ended("0", "0"), workload(RUNNING)],
            &[r#"patch job-a|"count":1"#],
        ),
        (
            "past the end",
            vec![ended("1-9", "5"), workload(RUNNING)],
            &[r#"patch job-a|"count":1"#],
        ),
        (
            "all past the end",
            vec![ended("2,4-2147483647", ""), workload(RUNNING)],
            &[],
        ),
    ]);
}

#[test]
fn the_workload_of_a_deleted_job_is_finished() {
    let orphan = merged(
        workload(RUNNING),
        &json!({"metadata": {"ownerReferences": null}}),
    );
    let of_another_kind = merged(
        orphan.clone(),
        &json!({"metadata": {"name": "other-a-12345"}}),
    );
    let deleting = running(&json!({"metadata": {"deletionTimestamp": NOW}}));
    let finish = "patch job-a|OwnerNotFound";
    check(&[
        (
            "going",
            vec![deleting, workload(RUNNING)],
            &[finish, DISCARD[0]],
        ),
        (
            "not in the cache",
            vec![workload(RUNNING)],
            &[finish, DISCARD[0], "confirm"],
        ),
        ("orphaned", vec![orphan], &[finish, DISCARD[0]]),
        ("another kind's orphan", vec![of_another_kind], &[]),
        (
            "finished",
            vec![workload(&["Finished=Succeeded"])],
            &DISCARD[..1],
        ),
    ]);
}

#[test]
fn a_job_that_is_nested_too_deeply_is_reported_and_can_be_deleted() {
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let nested = running(&json!({"spec": {"extra": deep}}));
    let deleting = merged(
        nested.clone(),
        &json!({"metadata": {"deletionTimestamp": NOW}}),
    );
    let unqueued = merged(
        nested.clone(),
        &json!({"metadata": {"labels": {keys::QUEUE_NAME: null}}}),
    );
    check(&[
        (
            "queued",
            vec![nested],
            &["refuse|ErrWorkloadCompose|recursion limit"],
        ),
        (
            "going",
            vec![deleting, workload(RUNNING)],
            &["patch job-a|OwnerNotFound", DISCARD[0], "confirm"],
        ),
        ("out of its queue", vec![unqueued, workload(RUNNING)], &[]),
    ]);
}

#[test]
fn a_job_that_names_no_queue_costs_a_pass_only_when_it_starts_under_an_owner_or_has_a_workload() {
    let mut driver = Driver::new();
    driver.add(JobReconciler::new(JobKind::batch(), Options::new()));
    let passes = |object: &Value| {
        let mut streams = driver.streams();
        let stream = streams.find(|(_, stream)| object["kind"] == stream.resource().gvk().kind());
        driver
            .apply(stream.unwrap().0, WatchEvent::Changed(&object.to_string()))
            .tasks
            .len()
    };
    let unqueued = |owner: Option<(&str, &str)>, suspend: bool, ready: i32| {
        let owners = owner.map(|(version, kind)| json!([{"apiVersion": version, "kind": kind, "name": "o", "uid": "o", "controller": true}]));
        let metadata = json!({"labels": {keys::QUEUE_NAME: null}, "ownerReferences": owners});
        job(
            &json!({"metadata": metadata, "spec": {"suspend": suspend}, "status": {"ready": ready}}),
        )
    };
    let (cron_job, job_set) = (
        Some(("batch/v1", "CronJob")),
        Some(("jobset.x-k8s.io/v1alpha2", "JobSet")),
    );
    for (step, object, expected) in [
        ("no owner", unqueued(None, false, 0), 0),
        (
            "an owner that is never queued",
            unqueued(cron_job, false, 0),
            0,
        ),
        ("suspended", unqueued(job_set, true, 0), 0),
        ("started", unqueued(job_set, false, 0), 1),
        ("making progress", unqueued(job_set, false, 1), 0),
        ("given a Workload", workload(RUNNING), 1),
        ("making more progress", unqueued(job_set, false, 2), 1),
    ] {
        assert_eq!(passes(&object), expected, "{step}");
    }
}
