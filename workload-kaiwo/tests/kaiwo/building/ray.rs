use workload_kaiwo::handler::RayServiceHandler;

use super::*;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn component(wrapper: &Value) -> &Value {
    &wrapper["spec"]["components"][0]
}

fn ray_cluster(wrapper: &Value) -> &Value {
    &component(wrapper)["template"]["spec"]["rayClusterConfig"]
}

fn first_container(group: &Value) -> &Value {
    &group["template"]["spec"]["containers"][0]
}

#[test]
fn the_default_spec_has_a_head_and_one_group() {
    for dangerous in [false, true] {
        let mut spec = RayServiceHandler::default_spec(&KaiwoConfigSpec::default(), dangerous);
        for (group, container, shm) in [
            ("headGroupSpec", "ray-head", "1Gi"),
            ("workerGroupSpecs/0", "ray-worker", "200Gi"),
        ] {
            let pod = spec
                .pointer_mut(&format!("/rayClusterConfig/{group}/template"))
                .unwrap()
                .take()["spec"]
                .take();
            assert_eq!(pod["containers"][0]["name"], container);
            assert_eq!(pod["volumes"][0]["emptyDir"]["sizeLimit"], shm);
            assert_eq!(pod["securityContext"].is_null(), dangerous);
        }
        assert_eq!(
            spec,
            json!({"rayClusterConfig": {
                "enableInTreeAutoscaling": false,
                "headGroupSpec": {"rayStartParams": {"dashboard-host": "0.0.0.0"}, "template": null},
                "workerGroupSpecs": [{
                    "groupName": "default-worker-group", "replicas": 1, "minReplicas": 1, "maxReplicas": 1,
                    "rayStartParams": {}, "template": null,
                }],
            }})
        );
    }
}

#[test]
fn the_head_knows_of_the_gpus_and_gets_none() {
    let list = json!({"cpu": "3", "memory": "5Gi", GPU: "4"});
    for resources in [
        guaranteed(&list),
        json!({"requests": list}),
        json!({"limits": list}),
    ] {
        let wrapper = build(json!({"ray": true, "gpus": 4, "resources": resources}));
        let cluster = ray_cluster(&wrapper);
        let [head, worker] =
            [&cluster["headGroupSpec"], &cluster["workerGroupSpecs"][0]].map(first_container);
        assert_eq!(head["env"][0], json!({"name": "NUM_GPUS", "value": "4"}));
        for side in ["requests", "limits"] {
            assert_eq!(head["resources"][side][GPU], Value::Null);
            assert_eq!(head["resources"][side]["memory"], "16Gi");
            assert_eq!(worker["resources"][side][GPU], "4");
        }
    }
}

#[test]
fn without_configured_memory_the_head_gets_the_services() {
    let service =
        manifest(json!({"ray": true, "resources": guaranteed(&json!({"memory": "5Gi"}))}));
    let wrapper = try_build(&service, &config(json!({"ray": {"headPodMemory": "0"}}))).unwrap();
    assert_eq!(
        first_container(&ray_cluster(&wrapper)["headGroupSpec"])["resources"],
        guaranteed(&json!({"cpu": "2", "memory": "5Gi"}))
    );
}

#[test]
fn only_the_wrapper_names_the_queue() {
    let spec =
        json!({"ray": true, "priorityClass": "high", "podTemplateSpecLabels": {QUEUE: "other"}});
    let wrapper = build(spec);
    assert_eq!(wrapper["metadata"]["labels"][QUEUE], "kaiwo");
    assert_eq!(
        wrapper["metadata"]["labels"]["kueue.x-k8s.io/priority-class"],
        "high"
    );
    assert!(!wrapper["spec"].to_string().contains(QUEUE), "{wrapper}");
}

#[test]
fn every_pod_of_every_group_is_declared() {
    let pod_sets = |groups: Value, replicas| {
        let spec = with_ray_cluster(json!({"workerGroupSpecs": groups}));
        component(&build(merged(spec, json!({"replicas": replicas}))))["podSets"].clone()
    };
    let set = |group: &str, count| json!({"path": format!("template.spec.rayClusterConfig.{group}.template"), "replicas": count});
    let head = set("headGroupSpec", 1);
    assert_eq!(pod_sets(json!([]), 3), json!([head]));
    assert_eq!(
        pod_sets(json!([worker_group("a")]), 0),
        json!([head, set("workerGroupSpecs[0]", 0)])
    );
    let two_hosts = merged(
        worker_group("b"),
        json!({"numOfHosts": 2, "maxReplicas": 100}),
    );
    assert_eq!(
        pod_sets(json!([worker_group("a"), two_hosts]), 3),
        json!([
            head,
            set("workerGroupSpecs[0]", 3),
            set("workerGroupSpecs[1]", 6)
        ])
    );
}

#[test]
fn the_services_serve_config_and_size_replace_the_embedded_ones() {
    let group = merged(
        worker_group("a"),
        json!({"replicas": 9, "maxReplicas": 100, "newer": 1}),
    );
    let spec = with_ray_cluster(json!({"workerGroupSpecs": [group]}));
    let spec = merged(
        spec,
        json!({"gpus": 14, "rayService": {"spec": {"serveConfigV2": "inner"}}}),
    );
    for (outer, expected) in [("", "inner"), (" outer\n", " outer\n")] {
        let wrapper = build(merged(spec.clone(), json!({"serveConfigV2": outer})));
        assert_eq!(
            component(&wrapper)["template"]["spec"]["serveConfigV2"],
            expected
        );
        let group = &ray_cluster(&wrapper)["workerGroupSpecs"][0];
        assert_eq!(
            ["replicas", "minReplicas", "maxReplicas", "newer"].map(|key| &group[key]),
            [2, 2, 2, 1]
        );
    }
}

#[test]
fn a_worker_requests_at_least_what_kuberays_init_container_does() {
    let resources = json!({"requests": {"cpu": "100m", "memory": "1Mi"}, "limits": {"cpu": "1", "memory": "1Mi"}});
    let wrapper = build(json!({"ray": true, "resources": resources}));
    assert_eq!(
        first_container(&ray_cluster(&wrapper)["workerGroupSpecs"][0])["resources"],
        json!({"requests": {"cpu": "200m", "memory": "256Mi"}, "limits": {"cpu": "1", "memory": "256Mi"}})
    );
}
