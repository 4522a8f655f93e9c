use super::*;

fn env(container: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let variables = items(&container["env"]).iter();
    variables
        .map(|v| text(&v["name"]) + "=" + &text(&v["value"]))
        .collect()
}

#[test]
fn labels_and_annotations_have_their_precedence() {
    let template = json!({
        "metadata": {"labels": {"own": "template", "extra": "template"}, "annotations": {"a": "template", "b": "template"}},
        "spec": {"containers": [{"name": "main"}]},
    });
    let spec = json!({
        "user": "Ann@Example.com", "priorityClass": "high", "deployment": {"spec": {"template": template}},
        "podTemplateSpecLabels": {"extra": "spec", "kaiwo.silogen.ai/name": "another"},
    });
    let metadata = json!({
        "labels": {"own": "service", "team": "service", "kaiwo.silogen.ai/managed": "true", "kueue.x-k8s.io/queue-name": "other"},
        "annotations": {"a": "service", "kubectl.kubernetes.io/last-applied-configuration": "{}"},
    });
    let service = merged(manifest(spec), json!({"metadata": metadata}));
    let built = try_build(&service, &KaiwoConfigSpec::default()).unwrap();
    let labels = json!({
        "app": "chat", "own": "template", "extra": "spec", "team": "service",
        "kaiwo.silogen.ai/managed": "true", "kaiwo.silogen.ai/name": "chat", "kaiwo.silogen.ai/run-id": "u-1",
        "kaiwo.silogen.ai/type": "service", "kaiwo.silogen.ai/user": "ann-example.com",
        "kueue.x-k8s.io/queue-name": "kaiwo", "kueue.x-k8s.io/priority-class": "high",
    });
    assert_eq!(
        built["spec"]["template"]["metadata"],
        json!({"labels": labels, "annotations": {"a": "service", "b": "template"}})
    );
    assert_eq!(built["metadata"]["labels"], labels);
}

#[test]
fn a_topology_is_asked_for_only_when_the_service_names_one() {
    let annotations = |spec| build(spec)["spec"]["template"]["metadata"]["annotations"].take();
    assert_eq!(annotations(json!({"gpus": 1})), Value::Null);
    assert_eq!(
        annotations(json!({"preferredTopologyLabel": "rack"})),
        json!({"kueue.x-k8s.io/podset-preferred-topology": "rack"})
    );
    assert_eq!(
        annotations(json!({"preferredTopologyLabel": "rack", "requiredTopologyLabel": "block"})),
        json!({"kueue.x-k8s.io/podset-required-topology": "block"})
    );
}

#[test]
fn every_container_gets_mounts_and_variables_and_only_the_first_gets_gpus() {
    let pod = json!({
        "initContainers": [{"name": "init", "image": "init:1"}],
        "containers": [
            {"name": "main", "env": [{"name": "A", "value": "own"}, {"name": "B", "value": "own"}]},
            {"name": "proxy", "image": "proxy:1"},
        ],
        "imagePullSecrets": [{"name": "own"}],
    });
    let spec = json!({
        "gpus": 2, "resources": guaranteed(&json!({"nvidia.com/gpu": 1})),
        "env": [{"name": "A", "value": "spec"}], "imagePullSecrets": [{"name": "own"}, {"name": "more"}],
        "secretVolumes": [{"name": "key", "secretName": "tls", "key": "tls.key", "subPath": "id", "mountPath": "/id"}],
        "storage": {"storageEnabled": true, "data": {"storageSize": "1Gi"}, "huggingFace": {"storageSize": "1Gi"}},
    });
    let mounts = json!([
        {"name": "data", "mountPath": "/workload"}, {"name": "hf", "mountPath": "/hf_cache"},
        {"name": "key", "mountPath": "/id", "subPath": "id"},
    ]);
    let built = build(merged(with_pod(pod), spec));
    let pod = pod_spec(&built);
    assert_eq!(
        pod["imagePullSecrets"],
        json!([{"name": "own"}, {"name": "more"}])
    );
    assert_eq!(
        pod["volumes"],
        json!([
            {"name": "data", "persistentVolumeClaim": {"claimName": "chat-data"}},
            {"name": "hf", "persistentVolumeClaim": {"claimName": "chat-hf"}},
            {"name": "key", "secret": {"secretName": "tls", "items": [{"key": "tls.key", "path": "id"}]}},
        ])
    );
    let [init, main, proxy] = [
        &pod["initContainers"][0],
        &pod["containers"][0],
        &pod["containers"][1],
    ];
    for (container, image) in [(init, "init:1"), (main, "app:1"), (proxy, "proxy:1")] {
        assert_eq!(container["volumeMounts"], mounts);
        assert_eq!(container["image"], image);
    }
    assert_eq!(env(init), ["A=spec", "HF_HOME=/hf_cache"]);
    assert_eq!(
        env(main),
        [
            "B=own",
            "A=spec",
            "HF_HOME=/hf_cache",
            "NUM_GPUS=2",
            "NUM_REPLICAS=1",
            "NUM_GPUS_PER_REPLICA=2"
        ]
    );
    assert_eq!(init["resources"], json!({}));
    assert_eq!(
        main["resources"],
        guaranteed(&json!({"cpu": "8", "memory": "64Gi", GPU: "2", "nvidia.com/gpu": "1"}))
    );
    assert_eq!(
        proxy["resources"],
        guaranteed(&json!({"cpu": "2", "memory": "16Gi"}))
    );
}

#[test]
fn a_default_amount_gives_way_to_a_stated_one() {
    let pod = json!({"containers": [{"name": "main", "resources": {"limits": {"cpu": "500m"}}}]});
    let spec = json!({"resources": {"requests": {"memory": "64Gi"}, "limits": {"cpu": "8"}}});
    let built = build(merged(with_pod(pod), spec));
    assert_eq!(
        pod_spec(&built)["containers"][0]["resources"],
        guaranteed(&json!({"cpu": "500m", "memory": "64Gi"}))
    );
}

#[test]
fn models_narrow_every_term_of_the_users_affinity() {
    let zone = |name| json!({"key": "zone", "operator": "In", "values": [name]});
    let model = json!({"key": "kaiwo/gpu-model", "operator": "In", "values": ["mi300x"]});
    let affinity = |terms: Value| {
        json!({"nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            "preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 1, "preference": {"matchExpressions": [zone("a")]}}],
        }})
    };
    let own =
        affinity(json!([{"matchExpressions": [zone("a")]}, {"matchExpressions": [zone("b")]}]));
    let pod = with_pod(json!({"containers": [{"name": "main"}], "affinity": own}));
    let built = |gpus| {
        build(merged(
            pod.clone(),
            json!({"gpus": gpus, "gpuModels": ["mi300x"]}),
        ))
    };
    assert_eq!(pod_spec(&built(0))["affinity"], own);
    assert_eq!(
        pod_spec(&built(1))["affinity"],
        affinity(
            json!([{"matchExpressions": [zone("a"), model]}, {"matchExpressions": [zone("b"), model]}])
        )
    );
}

#[test]
fn only_pods_with_gpus_tolerate_the_configured_taint() {
    let tolerations = |spec, nodes| {
        let built = try_build(&manifest(spec), &config(json!({"nodes": nodes}))).unwrap();
        pod_spec(&built)["tolerations"].clone()
    };
    let tainted = json!({"addTaintsToGpuNodes": true, "defaultGpuResourceKey": "example.com/npu"});
    let one =
        json!([{"key": "kaiwo.silogen.ai/gpu", "operator": "Exists", "effect": "NoSchedule"}]);
    assert_eq!(tolerations(json!({"gpus": 1}), json!({})), Value::Null);
    assert_eq!(tolerations(json!({}), tainted.clone()), Value::Null);
    assert_eq!(tolerations(json!({"gpus": 1}), tainted.clone()), one);
    assert_eq!(
        tolerations(json!({"gpus": 1, "gpuVendor": "other"}), tainted),
        one
    );
}

#[test]
fn a_variable_may_extend_the_one_that_it_replaces() {
    let container = json!({"name": "main", "env": [{"name": "ARGS", "value": "--base"}]});
    let pod = json!({"containers": [container]});
    let more = json!({"env": [{"name": "ARGS", "value": "$(ARGS) --more"}]});
    let deployment = build(merged(with_pod(pod.clone()), more.clone()));
    assert_eq!(
        env(&pod_spec(&deployment)["containers"][0])[0],
        "ARGS=--base --more"
    );

    let head = json!({"headGroupSpec": {"template": {"spec": pod}}});
    let wrapper = build(merged(with_ray_cluster(head), more));
    let cluster = &wrapper["spec"]["components"][0]["template"]["spec"]["rayClusterConfig"];
    let head = &cluster["headGroupSpec"]["template"]["spec"]["containers"][0];
    assert_eq!(env(head)[0], "ARGS=--base --more");
}

#[test]
fn a_variable_stays_as_the_fallback_of_an_optional_one() {
    let own = json!({"name": "A", "value": "fallback"});
    let optional = json!({"name": "A", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k", "optional": true}}});
    let pod = with_pod(json!({"containers": [{"name": "main", "env": [own]}]}));
    let built = build(merged(pod, json!({"env": [optional]})));
    assert_eq!(
        items(&pod_spec(&built)["containers"][0]["env"])[..2],
        [own, optional]
    );
}

#[test]
fn pod_level_resources_take_the_place_of_the_default_amounts() {
    let pod =
        |resources| with_pod(json!({"resources": resources, "containers": [{"name": "main"}]}));
    let built = build(merged(
        pod(json!({"limits": {"cpu": "1"}})),
        json!({"gpus": 1}),
    ));
    assert_eq!(
        pod_spec(&built)["containers"][0]["resources"],
        guaranteed(&json!({"memory": "32Gi", GPU: "1"}))
    );
    // The API server would fill in the request only after Kueue has charged the template.
    assert_eq!(
        pod_spec(&built)["resources"],
        guaranteed(&json!({"cpu": "1"}))
    );

    for side in ["requests", "limits"] {
        let larger = json!({"resources": {side: {"cpu": "2"}}});
        let service = manifest(merged(pod(json!({side: {"cpu": "1"}})), larger));
        let error = try_build(&service, &KaiwoConfigSpec::default()).unwrap_err();
        assert!(
            error
                .field
                .starts_with("spec.deployment.spec.template.spec.resources."),
            "{error}"
        );
    }
}
