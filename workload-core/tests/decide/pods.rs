use serde_json::{Value, json};
use workload_core::kueue::pod::{PodIntegration, keys, role_hash};
use workload_core::kueue::{JobReconciler, Options, keys::QUEUE_NAME};
use workload_core::reconcile::Key;

use crate::support::{ADMITTED, Case, EARLIER, EVICTED, NOW, RUNNING, merged, object, pod_spec};

/// A running member of the group `g`, which has two in the role `main`.
fn member(name: &str, change: &Value) -> Value {
    let metadata = json!({
        "labels": {QUEUE_NAME: "q", keys::MANAGED: "true", keys::GROUP_NAME: "g"},
        "annotations": {keys::GROUP_TOTAL_COUNT: "2", keys::ROLE_HASH: "main"},
        "finalizers": [keys::MANAGED],
    });
    let status = json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]});
    let spec = merged(pod_spec("1"), &json!({"nodeName": "n"}));
    let pod = merged(
        object("v1", "Pod", "ns", name),
        &json!({"metadata": metadata, "spec": spec, "status": status}),
    );
    merged(pod, change)
}

fn running(name: &str) -> Value {
    member(name, &json!({}))
}

fn gated(name: &str, cpu: &str) -> Value {
    let spec = merged(
        pod_spec(cpu),
        &json!({"schedulingGates": [{"name": keys::ADMISSION_GATE}]}),
    );
    merged(
        member(name, &json!({"spec": spec, "status": null})),
        &json!({"spec": {"nodeName": null}}),
    )
}

fn deleted(name: &str, grace: i64, phase: &str, condition: &str) -> Value {
    let conditions = json!([{"type": condition, "status": "True", "lastTransitionTime": NOW}]);
    let metadata = json!({"deletionTimestamp": NOW, "deletionGracePeriodSeconds": grace});
    member(
        name,
        &json!({"metadata": metadata, "status": {"phase": phase, "conditions": conditions}}),
    )
}

fn succeeded(name: &str) -> Value {
    member(name, &json!({"status": {"phase": "Succeeded"}}))
}

fn workload(conditions: &[&str]) -> Value {
    let owners = ["a", "b", "c"]
        .map(|name| json!({"apiVersion": "v1", "kind": "Pod", "name": name, "uid": name}));
    let metadata =
        json!({"annotations": {keys::IS_GROUP_WORKLOAD: "true"}, "ownerReferences": owners});
    merged(
        crate::support::workload("g", conditions),
        &json!({"metadata": metadata}),
    )
}

fn check(table: &[Case<'_>]) {
    let reconciler = JobReconciler::new(PodIntegration::new(), Options::new());
    crate::support::check(&reconciler, &Key::new("ns", "g").tagged("group"), table);
}

const MISSING: &str = r#"patch g|WaitingForReplacementPods|"status":"True""#;
const RELEASE_B: &str = r#"patch b|"finalizers":[]"#;

#[test]
fn a_group_starts_only_what_is_charged() {
    let ungate_a = r#"patch a|"schedulingGates":null|"pool":"gpu""#;
    let owner = json!({"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "uid": "db", "controller": true});
    let controlled = merged(
        gated("c", "1"),
        &json!({"metadata": {"ownerReferences": [owner]}}),
    );
    let unheld = member("b", &json!({"metadata": {"finalizers": null}}));
    let terminating = deleted("b", 30, "Running", keys::TERMINATION_TARGET);
    check(&[
        (
            "incomplete",
            vec![gated("a", "1")],
            &["refuse|fewer runnable pods"],
        ),
        (
            "complete",
            vec![gated("a", "1"), gated("b", "1")],
            &[r#"create g|"count":2"#],
        ),
        (
            "two sizes",
            vec![gated("a", "1"), gated("b", "8")],
            &[r#"create g|"name":"main"|"name":"main-|"cpu":"8""#],
        ),
        (
            "two sizes, waiting",
            vec![gated("a", "1"), gated("b", "8"), workload(&[])],
            &[r#"patch g|"name":"main-"#],
        ),
        (
            "admitted",
            vec![gated("a", "1"), gated("b", "1"), workload(ADMITTED)],
            &[ungate_a, "patch b"],
        ),
        (
            "running",
            vec![running("a"), running("b"), workload(RUNNING)],
            &[],
        ),
        (
            "too large",
            vec![
                running("a"),
                running("b"),
                gated("c", "8"),
                workload(RUNNING),
            ],
            &["refuse|stays gated"],
        ),
        (
            "too many",
            vec![
                running("a"),
                running("b"),
                gated("c", "1"),
                workload(RUNNING),
            ],
            &["patch c", "delete c"],
        ),
        (
            "one too many of a controller's",
            vec![running("a"), running("b"), controlled, workload(RUNNING)],
            &["refuse|stays gated"],
        ),
        (
            "surplus that runs",
            vec![running("a"), unheld, gated("c", "1"), workload(ADMITTED)],
            &["delete b"],
        ),
        (
            "early replacement",
            vec![
                running("a"),
                terminating,
                gated("c", "1"),
                workload(ADMITTED),
            ],
            &["wake 2026-01-01T12:00:30Z"],
        ),
    ]);
}

#[test]
fn a_replacement_finds_a_role_that_was_hashed_without_pod_level_resources() {
    let unhashed = gated("c", "1");
    let old_role = role_hash(&unhashed["spec"]).unwrap();
    let pod_level = |cpu| {
        let change = json!({"metadata": {"annotations": {keys::ROLE_HASH: null}}, "spec": {"resources": {"requests": {"cpu": cpu}}}});
        merged(unhashed.clone(), &change)
    };
    let started = member(
        "a",
        &json!({"metadata": {"annotations": {keys::ROLE_HASH: old_role}}}),
    );
    let mut stored = workload(&[
        "QuotaReserved",
        "Admitted",
        "WaitingForReplacementPods=PodsFailed",
    ]);
    stored["spec"]["podSets"][0]["name"] = json!(old_role);
    stored["status"]["admission"]["podSetAssignments"][0]["name"] = json!(old_role);
    check(&[
        (
            "covered",
            vec![started.clone(), pod_level("1"), stored.clone()],
            &[r#"patch g|"status":"False""#],
        ),
        (
            "not covered",
            vec![started, pod_level("16"), stored],
            &["refuse|stays gated"],
        ),
    ]);
}

#[test]
fn only_a_pod_that_ended_by_itself_has_succeeded() {
    let beside = |pod| vec![succeeded("a"), pod, workload(RUNNING)];
    let finished_at = |time| json!({"status": {"containerStatuses": [{"state": {"terminated": {"finishedAt": time}}}]}});
    let finish = [r#"patch g|"reason":"Succeeded""#, "patch a", RELEASE_B];
    let drained = |time| {
        merged(
            deleted("b", 0, "Succeeded", "DisruptionTarget"),
            &finished_at(time),
        )
    };
    let observed = |generation| {
        let generations =
            json!({"metadata": {"generation": 3}, "status": {"observedGeneration": generation}});
        merged(deleted("b", 0, "Succeeded", "Initialized"), &generations)
    };
    let unqueued = merged(
        observed(2),
        &json!({"metadata": {"labels": {QUEUE_NAME: null}}}),
    );
    let unretriable = json!({"metadata": {"annotations": {keys::RETRIABLE_IN_GROUP: "false"}}});
    check(&[
        ("ended", beside(succeeded("b")), &finish),
        (
            "deleted afterwards",
            beside(deleted("b", 0, "Succeeded", "Initialized")),
            &finish,
        ),
        ("drained afterwards", beside(drained(EARLIER)), &finish),
        ("drained", beside(drained(NOW)), &[MISSING, RELEASE_B]),
        ("reported before the deletion", beside(observed(2)), &finish),
        (
            "reported after the deletion",
            beside(observed(3)),
            &[MISSING, RELEASE_B],
        ),
        (
            "out of the queue",
            vec![gated("a", "1"), unqueued],
            &[RELEASE_B],
        ),
        (
            "in its grace period",
            beside(deleted("b", 30, "Succeeded", "Initialized")),
            &[MISSING, RELEASE_B],
        ),
        (
            "marked",
            beside(deleted("b", 0, "Succeeded", keys::TERMINATION_TARGET)),
            &[MISSING, RELEASE_B],
        ),
        (
            "marked and unretriable",
            beside(merged(
                deleted("b", 0, "Succeeded", keys::TERMINATION_TARGET),
                &unretriable,
            )),
            &[r#"patch g|"reason":"Failed""#, "patch a", RELEASE_B],
        ),
        (
            "deleted while it runs",
            vec![
                running("a"),
                deleted("b", 30, "Running", "Ready"),
                workload(ADMITTED),
            ],
            &["patch b|TerminationTarget|PodDeleted", "wake"],
        ),
    ]);
}

#[test]
fn a_workload_outlives_its_pods_only_for_a_while() {
    let waiting = |conditions: &[&str]| {
        workload(&[conditions, &["WaitingForReplacementPods=PodsFailed"]].concat())
    };
    let ownerless = |conditions| {
        merged(
            waiting(conditions),
            &json!({"metadata": {"ownerReferences": null}}),
        )
    };
    let ended = deleted("b", 0, "Failed", "Initialized");
    let mut fresh = ownerless(ADMITTED);
    fresh["status"]["conditions"][2]["lastTransitionTime"] = json!(NOW);
    let unqueued = merged(
        gated("d", "1"),
        &json!({"metadata": {"labels": {QUEUE_NAME: null}}}),
    );
    let vacated = |mut workload: Value, since: &str| {
        workload["metadata"]["annotations"]["workload-core/vacant-since"] = json!(since);
        workload
    };
    let last_year = "2025-01-01T00:00:00Z";
    let mut deactivated = waiting(&["Evicted=Deactivated"]);
    deactivated["status"]["conditions"][1]["lastTransitionTime"] = json!(last_year);
    let disown = r#"patch g|"ownerReferences":null|vacant-since":"2026-01-01T12:00:00Z"#;
    check(&[
        (
            "evicted",
            vec![running("a"), gated("b", "1"), workload(EVICTED)],
            &["patch a|DueToPreempted", "delete a"],
        ),
        (
            "the last has ended",
            vec![ended.clone(), workload(EVICTED)],
            &[MISSING],
        ),
        (
            "that is recorded",
            vec![ended.clone(), waiting(EVICTED)],
            &[disown, RELEASE_B, "patch g|Requeued"],
        ),
        (
            "requeued",
            vec![ownerless(&["Evicted=Preempted"])],
            &["wake 2026-01-02T11:00:00Z"],
        ),
        (
            "out of the queue",
            vec![unqueued, workload(&[])],
            &["patch g|finalizers", "delete g"],
        ),
        ("drained", vec![fresh], &["wake 2026-01-01T12:00:15Z"]),
        ("never replaced", vec![ownerless(ADMITTED)], &["delete g"]),
        (
            "the last goes long after the first, and not for the first time",
            vec![ended.clone(), vacated(waiting(ADMITTED), EARLIER)],
            &[disown, RELEASE_B, "wake 2026-01-01T12:00:15Z"],
        ),
        (
            "the last is let go long after the eviction",
            vec![ended, deactivated],
            &[disown, RELEASE_B, "wake 2026-01-02T12:00:00Z"],
        ),
        (
            "the last went a moment ago",
            vec![vacated(ownerless(ADMITTED), "2026-01-01T11:59:50Z")],
            &["wake 2026-01-01T12:00:05Z"],
        ),
        (
            "the last went long ago",
            vec![vacated(ownerless(ADMITTED), EARLIER)],
            &["delete g"],
        ),
    ]);
}

#[test]
fn a_terminating_member_does_not_hide_what_is_wrong_with_the_others() {
    let leaving = deleted("b", 30, "Running", keys::TERMINATION_TARGET);
    check(&[(
        "too large for its place",
        vec![gated("a", "8"), leaving, running("c"), workload(ADMITTED)],
        &["refuse|has no free place", "wake 2026-01-01T12:00:30Z"],
    )]);
}

#[test]
fn a_large_group_reports_its_successes_in_batches() {
    let group = |size: usize, since: &str, conditions| {
        let stopped =
            json!([{"type": "ContainersReady", "status": "False", "lastTransitionTime": since}]);
        let done = json!({"status": {"phase": "Succeeded", "conditions": stopped}});
        let total =
            json!({"metadata": {"annotations": {keys::GROUP_TOTAL_COUNT: size.to_string()}}});
        let mut objects: Vec<_> = (0..size)
            .map(|rank| member(&format!("p{rank}"), &total))
            .collect();
        objects[0] = merged(objects[0].take(), &done);
        let mut workload = workload(conditions);
        let owner = |pod: &Value| json!({"apiVersion": "v1", "kind": "Pod", "name": pod["metadata"]["name"], "uid": pod["metadata"]["uid"]});
        workload["metadata"]["ownerReferences"] = objects.iter().map(owner).collect();
        workload["spec"]["podSets"][0]["count"] = size.into();
        objects.push(workload);
        objects
    };
    let reported: &[&str] = &[r#"patch g|"reclaimablePods":[{"count":1"#];
    check(&[
        ("small", group(50, NOW, RUNNING), reported),
        (
            "large",
            group(400, NOW, RUNNING),
            &["wake 2026-01-01T12:00:02Z"],
        ),
        ("large, later", group(400, EARLIER, RUNNING), reported),
        ("large, evicted", group(400, NOW, EVICTED), reported),
        (
            "a node's clock is ahead",
            group(400, "2026-01-01T13:00:00Z", RUNNING),
            reported,
        ),
    ]);
}
