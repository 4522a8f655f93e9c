use std::sync::Arc;

use serde_json::{Value, json};

use super::snapshot::{Evidence, RolloutSnapshot};
use super::views::{REVISION, TEMPLATE_HASH};
use crate::kueue::pod::keys::{ADMISSION_GATE, ROLE_HASH, SUSPENDING_PARENT};
use crate::reconcile::{Observed, View};

const NOW: &str = "2026-01-01T12:00:00Z";

/// A Deployment `web` of one replica, whose new pod has waited a minute in a full queue.
fn stalled() -> Value {
    let owned_by = |name| json!([{"apiVersion": "apps/v1", "kind": "K", "name": name, "uid": name, "controller": true}]);
    let pod = |hash: &str, created, gates| {
        let metadata = json!({
            "creationTimestamp": created, "ownerReferences": owned_by(format!("web-{hash}")),
            "labels": {TEMPLATE_HASH: hash}, "annotations": {SUSPENDING_PARENT: "deployment", ROLE_HASH: "r"},
        });
        json!({"metadata": metadata, "spec": {"schedulingGates": gates}})
    };
    let set = |revision| json!({"metadata": {"annotations": {REVISION: revision}, "ownerReferences": owned_by("web".to_owned())}});
    let pending = json!({"type": "QuotaReserved", "status": "False", "message": "insufficient unused quota for cpu"});
    json!({
        "old": pod("a", "2026-01-01T11:00:00Z", json!([])),
        "new": pod("b", "2026-01-01T11:59:00Z", json!([{"name": ADMISSION_GATE}])),
        "web": {
            "metadata": {"annotations": {REVISION: "2"}},
            "spec": {"replicas": 1, "strategy": {"rollingUpdate": {"maxUnavailable": "25%"}}},
            "status": {"availableReplicas": 1},
        },
        "web-a": set("1"),
        "web-b": set("2"),
        "workload": {"status": {"conditions": [pending]}},
        "queue": {"status": {"pendingWorkloads": 1}},
    })
}

fn seen<T: View>(objects: &Value, name: &str) -> Observed<T> {
    let mut object = objects[name].clone();
    let identity = json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "Workload", "metadata": {"name": name, "uid": name}});
    json_patch::merge(&mut object, &identity);
    Observed::from_json(&object).unwrap()
}

/// The pod that is deleted, or else when to look again.
fn decide(change: &Value) -> String {
    let mut objects = stalled();
    json_patch::merge(&mut objects, change);
    let snapshot = RolloutSnapshot {
        pods: ["old", "new"]
            .map(|name| Arc::new(seen(&objects, name)))
            .into(),
        evidence: Some(Evidence {
            deployment: seen(&objects, "web"),
            new_set: seen(&objects, "web-b"),
            old_set: seen(&objects, "web-a"),
            workload: seen(&objects, "workload"),
            queue: seen(&objects, "queue"),
        }),
    };
    let plan = snapshot.decide(NOW.parse().unwrap());
    let deleted = plan.writes().map(|write| write.object().name);
    deleted
        .chain(plan.wake_at.map(|time| time.strftime("%T").to_string()))
        .collect()
}

#[test]
fn an_old_pod_gives_way_only_where_the_new_one_takes_its_place() {
    let metadata = |name: &str, metadata| json!({name: {"metadata": metadata}});
    let unavailable =
        |most| json!({"web": {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": most}}}}});
    let waits_for = |message| json!({"workload": {"status": {"conditions": [{"type": "QuotaReserved", "status": "False", "message": message}]}}});
    let later = "12:00:15";
    for (case, change, expected) in [
        ("stalled", json!({}), "old"),
        (
            "just made",
            metadata("new", json!({"creationTimestamp": "2026-01-01T11:59:50Z"})),
            "12:00:05",
        ),
        (
            "admitted",
            json!({"new": {"spec": {"schedulingGates": []}}}),
            "",
        ),
        (
            "another role",
            metadata("new", json!({"annotations": {ROLE_HASH: "other"}})),
            "",
        ),
        (
            "giving way already",
            metadata("old", json!({"deletionTimestamp": NOW})),
            "",
        ),
        (
            "gave way before",
            metadata("old", json!({"creationTimestamp": "2026-01-01T11:59:30Z"})),
            "",
        ),
        (
            "rolled back",
            metadata("web", json!({"annotations": {REVISION: "1"}})),
            later,
        ),
        (
            "another's pod",
            metadata("web-a", json!({"ownerReferences": []})),
            later,
        ),
        ("0 as written", unavailable(json!(0)), later),
        ("0% as written", unavailable(json!("0%")), later),
        ("its controller can", unavailable(json!("100%")), later),
        ("paused", json!({"web": {"spec": {"paused": true}}}), later),
        (
            "a pod is down",
            json!({"web": {"status": {"availableReplicas": 0}}}),
            later,
        ),
        (
            "others wait",
            json!({"queue": {"status": {"pendingWorkloads": 2}}}),
            later,
        ),
        (
            "a stopped queue",
            waits_for("ClusterQueue q is inactive"),
            later,
        ),
        (
            "preempting",
            waits_for("insufficient unused quota. Pending the preemption of 1"),
            later,
        ),
    ] {
        assert_eq!(decide(&change), expected, "{case}");
    }
}
