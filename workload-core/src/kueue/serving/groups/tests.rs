use std::sync::Arc;

use serde_json::{Value, json};

use super::group::{GROUP_INDEX, Group, SET_NAME};
use super::snapshot::ServingGroupSnapshot;
use super::views::SetView;
use crate::kueue::Options;
use crate::kueue::composable::catalog::Catalog;
use crate::kueue::keys::QUEUE_NAME;
use crate::kueue::pod::keys::{ADMISSION_GATE, GROUP_NAME, GROUP_TOTAL_COUNT, SUSPENDING_PARENT};
use crate::reconcile::{Key, Observed, View};

const NOW: &str = "2026-01-01T12:00:00Z";
const PARENT: &str = "leaderworkerset.x-k8s.io/leaderworkerset";

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn seen<T: View>(api_version: &str, kind: &str, name: &str, object: Value) -> Observed<T> {
    let metadata = json!({"namespace": "ns", "name": name, "uid": name});
    let identity = json!({"apiVersion": api_version, "kind": kind, "metadata": metadata});
    Observed::from_json(&merged(object, &identity)).unwrap()
}

fn template() -> Value {
    let labels = json!({"app": "a", GROUP_INDEX: "9"});
    json!({"metadata": {"labels": labels, "annotations": {SUSPENDING_PARENT: PARENT}}, "spec": {}})
}

fn pod(annotations: &Value, gated: bool) -> Value {
    let labels = json!({SET_NAME: "llm", GROUP_INDEX: "1", QUEUE_NAME: "q"});
    let annotations = merged(json!({SUSPENDING_PARENT: PARENT}), annotations);
    let held = Vec::from_iter(gated.then(|| json!({"name": ADMISSION_GATE})));
    json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": {"schedulingGates": held}})
}

fn workload(workers: i32) -> Value {
    let set = |name, count| json!({"name": name, "count": count, "template": template()});
    json!({"spec": {"queueName": "q", "podSets": [set("leader", 1), set("worker", workers)]}})
}

/// What is decided for the second replica of a LeaderWorkerSet with groups of three.
fn decide(replicas: i32, pods: &[Value], workload: Option<Value>) -> String {
    let templates = json!({"size": 3, "leaderTemplate": template(), "workerTemplate": template()});
    let set = json!({
        "metadata": {"labels": {QUEUE_NAME: "q"}},
        "spec": {"replicas": replicas, "leaderWorkerTemplate": templates},
    });
    let set: Observed<SetView> = seen("leaderworkerset.x-k8s.io/v1", "LeaderWorkerSet", "llm", set);
    let group = Group::of_key(&Key::new("ns", "llm/1"));
    let name = group.workload_name(set.pinned());
    let named =
        |pod: &Value| serde_json::from_str(&pod.to_string().replace("WORKLOAD", &name)).unwrap();
    let workload = workload.map(|it| seen("kueue.x-k8s.io/v1beta2", "Workload", &name, it));
    let snapshot = ServingGroupSnapshot {
        group,
        set: Some(Arc::new(set)),
        pods: pods
            .iter()
            .map(|pod| Arc::new(seen("v1", "Pod", "pod", named(pod))))
            .collect(),
        workloads: Vec::from_iter(workload),
        catalog: Catalog::default(),
    };
    match snapshot.decide(&Options::new(), NOW.parse().unwrap()) {
        Ok(plan) => {
            let writes = plan
                .writes()
                .map(|it| format!("{} {}", it.verb().as_str(), it.body()));
            writes
                .chain(plan.wake_at.map(|time| format!("wake {time}")))
                .collect()
        }
        Err(error) => format!("refuse {error}"),
    }
}

#[test]
fn a_replica_has_a_workload_from_its_leader_to_its_last_pod() {
    let (leader, worker) = (
        pod(&json!({}), true),
        pod(
            &json!({"leaderworkerset.sigs.k8s.io/leader-name": "llm-1"}),
            true,
        ),
    );
    let running = pod(
        &json!({GROUP_NAME: "WORKLOAD", GROUP_TOTAL_COUNT: "3"}),
        false,
    );
    let deletion =
        json!({"metadata": {"deletionTimestamp": NOW, "deletionGracePeriodSeconds": 30}});
    let ending = merged(running.clone(), &deletion);
    let moved = merged(workload(2), &json!({"spec": {"queueName": "earlier"}}));
    let created = r#"create|component-workload-index":"1"|"labels":{"app":"a"}|"count":2"#;
    for (case, replicas, pods, workload, expected) in [
        ("no leader yet", 2, vec![], None, ""),
        ("a leader", 2, vec![leader.clone()], None, created),
        ("a surge", 1, vec![leader.clone()], None, created),
        ("a stray worker", 1, vec![worker.clone()], None, ""),
        (
            "a new leader",
            2,
            vec![leader],
            Some(workload(2)),
            r#"patch|role-hash":"leader|count":"3"#,
        ),
        (
            "a new worker",
            2,
            vec![worker],
            Some(workload(2)),
            r#"patch|role-hash":"worker"#,
        ),
        ("running", 2, vec![running.clone()], Some(workload(2)), ""),
        ("between pods", 2, vec![], Some(workload(2)), ""),
        (
            "another queue",
            2,
            vec![],
            Some(moved),
            r#"patch|"queueName":"q""#,
        ),
        (
            "about to be scaled down",
            1,
            vec![running.clone()],
            Some(workload(2)),
            "",
        ),
        (
            "ending",
            1,
            vec![ending],
            Some(workload(2)),
            "wake 2026-01-01T12:00:30Z",
        ),
        ("ended", 1, vec![], Some(workload(2)), "delete"),
        (
            "resized while running",
            2,
            vec![running],
            Some(workload(1)),
            "refuse|2 pods, not 3",
        ),
        (
            "resized while empty",
            2,
            vec![],
            Some(workload(1)),
            "delete",
        ),
    ] {
        let decided = decide(replicas, &pods, workload);
        let fits = expected.split('|').all(|part| decided.contains(part));
        assert!(
            fits && decided.is_empty() == expected.is_empty(),
            "{case}: {decided}"
        );
    }
}
