//! The quota audit by itself: what it counts, and where each exemption ends.

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_testkit::quota::{QuotaAudit, Rule};

const NOW: Timestamp = Timestamp::constant(1000, 0);
const SOON: &str = "1970-01-01T01:00:00Z";
const PAST: &str = "1970-01-01T00:00:01Z";
const MARK: &str = "kueue.x-k8s.io/workload";
const UNCHARGED: Option<Rule> = Some(Rule::PodsAreCharged);

/// Objects by name, which is also their UID. Each method gives the rule that the change breaks.
#[derive(Default)]
struct Scene {
    audit: QuotaAudit,
    objects: serde_json::Map<String, Value>,
}

impl Scene {
    fn set(&mut self, name: &str, patch: &Value) -> Option<Rule> {
        let metadata = json!({"namespace": "a", "name": name, "uid": name, "generation": 0});
        let object = self
            .objects
            .entry(name)
            .or_insert(json!({"metadata": metadata}));
        json_patch::merge(object, patch);
        let generation = &mut object["metadata"]["generation"];
        *generation = json!(generation.as_i64().unwrap() + i64::from(!patch["spec"].is_null()));
        self.audit
            .changed(object, NOW)
            .err()
            .map(|breach| breach.rule)
    }

    fn remove(&mut self, name: &str) -> Option<Rule> {
        let object = self.objects.remove(name).unwrap();
        self.audit
            .removed(&object, NOW)
            .err()
            .map(|breach| breach.rule)
    }

    fn delete(&mut self, name: &str, deadline: &str) -> Option<Rule> {
        self.set(name, &json!({"metadata": {"deletionTimestamp": deadline}}))
    }

    fn once_quiet(&self) -> Option<Rule> {
        self.audit.once_quiet(NOW).next().map(|breach| breach.rule)
    }

    fn add_pod(&mut self, name: &str, owner: &str, mut spec: Value) -> Option<Rule> {
        spec["nodeName"] = json!("n");
        self.set(
            name,
            &json!({"apiVersion": "v1", "kind": "Pod", "metadata": owned_by(owner), "spec": spec}),
        )
    }

    fn release(&mut self) -> Option<Rule> {
        self.set("w", &json!({"status": null}))
    }

    /// The Job `j`, started for the Workload `w` of two pods of four CPUs.
    fn started() -> Self {
        let mut scene = Self::default();
        let labels = json!({"kueue.x-k8s.io/queue-name": "q"});
        let spec = json!({"suspend": true, "parallelism": 2});
        scene.set("j", &json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"labels": labels}, "spec": spec}));
        scene.set("w", &admitted(owned_by("j")));
        let template = json!({"metadata": {"annotations": {MARK: "w"}}});
        scene.set(
            "j",
            &json!({"spec": {"suspend": false, "template": template}}),
        );
        scene
    }

    fn running() -> Self {
        let mut scene = Self::started();
        for name in ["p", "q"] {
            assert_eq!(scene.add_pod(name, "j", asking(4)), None);
        }
        assert_eq!(scene.once_quiet(), None);
        scene
    }
}

fn owned_by(owner: &str) -> Value {
    json!({"ownerReferences": [{"uid": owner, "controller": true}]})
}

fn container(cpus: i32) -> Value {
    json!({"resources": {"requests": {"cpu": cpus}}})
}

fn asking(cpus: i32) -> Value {
    json!({"containers": [container(cpus)]})
}

fn admitted(mut metadata: Value) -> Value {
    metadata["finalizers"] = json!(["kueue.x-k8s.io/resource-in-use"]);
    let conditions =
        ["QuotaReserved", "Admitted"].map(|type_| json!({"type": type_, "status": "True"}));
    json!({
        "apiVersion": "kueue.x-k8s.io/v1beta2",
        "kind": "Workload",
        "metadata": metadata,
        "spec": {"queueName": "q", "podSets": [{"name": "main", "count": 2, "template": {"spec": asking(4)}}]},
        "status": {"conditions": conditions, "admission": {"podSetAssignments": [{"name": "main"}]}},
    })
}

#[test]
fn a_pod_requests_what_the_scheduler_sets_aside() {
    // Each has this many CPUs, and five more.
    let specs: [fn(i32) -> Value; 6] = [
        |cpus| json!({"containers": [container(5), {"resources": {"limits": {"cpu": cpus}}}]}),
        |cpus| json!({"containers": [container(5)], "overhead": {"cpu": cpus}}),
        |cpus| json!({"containers": [container(1)], "resources": {"requests": {"cpu": cpus + 5}}}),
        |cpus| json!({"containers": [container(4)], "initContainers": [container(cpus + 5)]}),
        |cpus| json!({"containers": [container(5)], "initContainers": [sidecar(cpus)]}),
        |cpus| json!({"initContainers": [sidecar(cpus), container(5), sidecar(1)]}),
    ];
    for spec in specs {
        for (cpus, verdict) in [(3, None), (4, UNCHARGED)] {
            assert_eq!(
                Scene::started().add_pod("p", "j", spec(cpus)),
                verdict,
                "{}",
                spec(cpus)
            );
        }
    }
}

fn sidecar(cpus: i32) -> Value {
    json!({"restartPolicy": "Always", "resources": {"requests": {"cpu": cpus}}})
}

#[test]
fn a_pod_is_charged_to_the_job_above_its_owners() {
    let mut scene = Scene::running();
    scene.set(
        "r",
        &json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": owned_by("j")}),
    );
    assert_eq!(scene.add_pod("free", "r", json!({})), UNCHARGED);
}

#[test]
fn a_group_is_named_by_label_or_annotation() {
    for place in ["labels", "annotations"] {
        let mut scene = Scene::default();
        scene.set("w", &admitted(json!({})));
        let verdicts = ["p", "q", "r"].map(|name| {
            let metadata = json!({place: {"kueue.x-k8s.io/pod-group-name": "w"}});
            let spec = json!({"schedulingGates": [{"name": "kueue.x-k8s.io/admission"}]});
            scene.set(name, &json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}));
            scene.set(name, &json!({"metadata": {"annotations": {MARK: "w"}}, "spec": {"schedulingGates": null}}))
        });
        assert_eq!(verdicts, [None, None, UNCHARGED]);
    }
}

#[test]
fn quota_is_free_only_once_a_pod_has_ended_or_outlasted_its_grace_period() {
    let reclaim = json!({"status": {"reclaimablePods": [{"name": "main", "count": 1}]}});
    for (change, verdict) in [
        (json!({}), UNCHARGED),
        (json!({"metadata": {"deletionTimestamp": SOON}}), UNCHARGED),
        (json!({"metadata": {"deletionTimestamp": PAST}}), None),
        (json!({"status": {"phase": "Succeeded"}}), None),
    ] {
        let mut scene = Scene::running();
        scene.set("p", &change);
        assert_eq!(scene.set("w", &reclaim), verdict, "{change}");
    }
    assert_eq!(Scene::running().release(), UNCHARGED);
    assert_eq!(Scene::running().remove("w"), UNCHARGED);
}

#[test]
fn pods_that_a_users_edit_brings_are_judged_once_all_is_quiet() {
    let mut scene = Scene::running();
    scene.set("j", &json!({"spec": {"parallelism": 3}}));
    assert_eq!(scene.add_pod("r", "j", asking(4)), None);
    assert_eq!(scene.once_quiet(), UNCHARGED);
    assert_eq!(scene.release(), UNCHARGED, "the earlier pods still count");
}

#[test]
fn a_terminating_pod_may_overlap_only_with_its_replacement() {
    let mut scene = Scene::running();
    scene.delete("p", SOON);
    assert_eq!(scene.add_pod("r", "j", asking(4)), None);
    assert_eq!(scene.add_pod("s", "j", asking(4)), UNCHARGED);
}

#[test]
fn the_job_of_a_deleted_workload_has_until_all_is_quiet_to_stop() {
    let mut scene = Scene::running();
    scene.delete("w", PAST);
    assert_eq!(scene.remove("w"), None);
    assert_eq!(scene.once_quiet(), UNCHARGED);
}

#[test]
fn nothing_is_held_for_work_that_is_gone() {
    let mut scene = Scene::running();
    scene.remove("j");
    assert_eq!(scene.once_quiet(), None, "its pods still run");
    scene.remove("p");
    scene.remove("q");
    assert_eq!(scene.once_quiet(), Some(Rule::QuotaIsReleased));
    scene.release();
    assert_eq!(scene.once_quiet(), None);
    scene.delete("w", PAST);
    assert_eq!(scene.once_quiet(), Some(Rule::FinalizersAreRemoved));
}
