use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn field_at_fault(manifest: &Value) -> String {
    match try_build(manifest, &KaiwoConfigSpec::default()) {
        Ok(_) => panic!("{manifest} is accepted"),
        Err(error) => error.field,
    }
}

fn assert_fields<const N: usize>(
    prefix: &str,
    spec_of: impl Fn(Value) -> Value,
    table: [(Value, &str); N],
) {
    for (part, field) in table {
        assert_eq!(
            field_at_fault(&manifest(spec_of(part))),
            format!("{prefix}{field}")
        );
    }
}

#[test]
fn a_bad_common_field_is_named() {
    let secret = |more| json!({"secretVolumes": [merged(json!({"name": "a", "secretName": "a", "mountPath": "/a"}), more)]});
    let table = [
        (json!({"gpus": -1}), "gpus"),
        (json!({"replicas": 1_i64 << 31}), "replicas"),
        (json!({"gpusPerReplica": "two"}), "gpusPerReplica"),
        (json!({"image": "app:1 "}), "image"),
        (json!({"entrypoint": 1}), "entrypoint"),
        (json!({"clusterQueue": "A,b"}), "clusterQueue"),
        (json!({"priorityClass": "a".repeat(64)}), "priorityClass"),
        (json!({"gpuModels": ["MI 300"]}), "gpuModels[0]"),
        (
            json!({"requiredTopologyLabel": "a/b/c"}),
            "requiredTopologyLabel",
        ),
        (
            json!({"podTemplateSpecLabels": {"a": "b c"}}),
            "podTemplateSpecLabels[a]",
        ),
        (json!({"env": [{"name": "A=B"}]}), "env[0].name"),
        (
            json!({"env": [{"name": "A", "value": "1", "valueFrom": {"fieldRef": {}}}]}),
            "env[0].valueFrom",
        ),
        (
            json!({"env": [{"name": "A", "valueFrom": {"secretKeyRef": "a"}}]}),
            "env[0].valueFrom.secretKeyRef",
        ),
        (
            json!({"resources": {"requests": {"cpu": "lots"}}}),
            "resources.requests.cpu",
        ),
        (
            json!({"resources": {"requests": {"cpu": "-1"}}}),
            "resources.requests[cpu]",
        ),
        (
            json!({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}),
            "resources.requests[cpu]",
        ),
        (
            json!({"resources": {"requests": {GPU: 1}}}),
            "resources.requests[amd.com/gpu]",
        ),
        (
            json!({"resources": {"limits": {GPU: "0.5"}}}),
            "resources.limits[amd.com/gpu]",
        ),
        (
            json!({"resources": {"limits": {"gpu": 1}}}),
            "resources.limits[gpu]",
        ),
        (secret(json!({"name": "dshm"})), "secretVolumes[0].name"),
        (
            secret(json!({"secretName": null})),
            "secretVolumes[0].secretName",
        ),
        (
            secret(json!({"mountPath": "/dev/shm"})),
            "secretVolumes[0].mountPath",
        ),
        (
            secret(json!({"subPath": "../a"})),
            "secretVolumes[0].subPath",
        ),
    ];
    assert_fields("spec.", |spec| spec, table);
}

#[test]
fn a_bad_storage_field_is_named() {
    let token = json!([{"repository": "a", "targetPath": "a", "token": {"secretName": "a"}}]);
    let table = [
        (json!({"data": {"storageSize": "big"}}), "data.storageSize"),
        (json!({"data": {"storageSize": "0"}}), "data.storageSize"),
        (json!({"data": {"mountPath": "/config"}}), "data.mountPath"),
        (
            json!({"data": {"download": {"git": token}}}),
            "data.download.git[0].token.secretKey",
        ),
        (json!({"accessMode": "RWX"}), "accessMode"),
        (json!({"storageClassName": "Fast"}), "storageClassName"),
        (
            json!({"huggingFace": {"preCacheRepos": [{"repoId": "a/b"}]}}),
            "huggingFace.storageSize",
        ),
        (
            json!({"huggingFace": {"storageSize": "1Gi", "mountPath": "/workload"}}),
            "huggingFace.mountPath",
        ),
    ];
    assert_fields(
        "spec.storage.",
        |more| json!({"storage": merged(git_storage(), more)}),
        table,
    );
}

#[test]
fn a_bad_field_of_an_embedded_deployment_is_named() {
    let main = |more| json!({"containers": [merged(json!({"name": "main"}), more)]});
    let table = [
        (json!({"containers": []}), "containers"),
        (
            json!({"containers": [{"name": "a"}, {"name": "a"}]}),
            "containers[1].name",
        ),
        (
            main(json!({"volumeMounts": [{"name": "absent", "mountPath": "/a"}]})),
            "containers[0].volumeMounts[0].name",
        ),
        (
            main(json!({"ports": [{"containerPort": "http"}]})),
            "containers[0].ports[0].containerPort",
        ),
        (
            merged(
                main(json!({})),
                json!({"initContainers": [{"name": "init"}]}),
            ),
            "initContainers[0].image",
        ),
        (
            merged(main(json!({})), json!({"nodeSelector": {"gpu": true}})),
            "nodeSelector.gpu",
        ),
    ];
    assert_fields("spec.deployment.spec.template.spec.", with_pod, table);

    let selector = json!({"deployment": {"spec": {"selector": {"matchLabels": {"a": "b"}}}}});
    let table = [
        (json!({"deployment": {}}), "spec"),
        (
            merged(with_pod(main(json!({}))), selector),
            "spec.selector.matchLabels[a]",
        ),
    ];
    assert_fields("spec.deployment.", |spec| spec, table);
}

#[test]
fn what_kuberay_would_refuse_or_kueue_miscount_is_named() {
    let worker = |more| json!({"workerGroupSpecs": [merged(worker_group("a"), more)]});
    let eight: Value = (0..8).map(|n| worker_group(&format!("g{n}"))).collect();
    let table = [
        (
            json!({"enableInTreeAutoscaling": true}),
            "enableInTreeAutoscaling",
        ),
        (json!({"workerGroupSpecs": eight}), "workerGroupSpecs"),
        (
            json!({"workerGroupSpecs": [worker_group("a"), worker_group("a")]}),
            "workerGroupSpecs[1].groupName",
        ),
        (
            worker(json!({"groupName": null})),
            "workerGroupSpecs[0].groupName",
        ),
        (
            worker(json!({"labels": {"kueue.x-k8s.io/queue-name": "a"}})),
            "workerGroupSpecs[0].labels[kueue.x-k8s.io/queue-name]",
        ),
        (
            worker(json!({"numOfHosts": 0})),
            "workerGroupSpecs[0].numOfHosts",
        ),
        (
            worker(json!({"suspend": true})),
            "workerGroupSpecs[0].suspend",
        ),
        (
            worker(json!({"rayStartParams": {"num-cpus": 1}})),
            "workerGroupSpecs[0].rayStartParams.num-cpus",
        ),
        (
            worker(json!({"template": {"spec": {"hostIPC": "yes"}}})),
            "workerGroupSpecs[0].template.spec.hostIPC",
        ),
        (
            json!({"headGroupSpec": {"headService": {"metadata": {"name": "a"}}}}),
            "headGroupSpec.headService.metadata.name",
        ),
    ];
    assert_fields(
        "spec.rayService.spec.rayClusterConfig.",
        with_ray_cluster,
        table,
    );
}

#[test]
fn a_name_that_a_child_cannot_have_is_refused() {
    for (name, spec) in [
        ("a".repeat(64), json!({})),
        ("a".repeat(55), json!({"storage": git_storage()})),
        ("a".repeat(48), json!({"ray": true})),
        ("7b".to_owned(), json!({"ray": true})),
        ("llama-3.1".to_owned(), json!({"ray": true})),
    ] {
        assert_eq!(field_at_fault(&service(&name, spec)), "metadata.name");
    }
}

/// The pointers of all values inside `value`.
fn pointers(value: &Value, at: &str) -> Vec<String> {
    let fields = value.as_object().into_iter().flatten();
    let fields = fields.map(|(key, value)| (key.replace('/', "~1"), value));
    let entries = items(value)
        .iter()
        .enumerate()
        .map(|(index, value)| (index.to_string(), value));
    let below = fields
        .chain(entries)
        .flat_map(|(step, value)| pointers(value, &format!("{at}/{step}")));
    below.chain([at.to_owned()]).collect()
}

fn rich_services() -> [Value; 2] {
    let common = json!({
        "gpus": 9, "gpusPerReplica": 0, "replicas": 1, "gpuModels": ["a"], "entrypoint": "a", "storage": git_storage(),
        "resources": guaranteed(&json!({"cpu": 1})), "env": [{"name": "A", "value": "1"}],
    });
    let affinity = json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{"matchExpressions": []}]}}});
    let pod = with_pod(json!({"containers": [{"name": "main"}], "affinity": affinity}));
    let ray = with_ray_cluster(
        json!({"workerGroupSpecs": [merged(worker_group("a"), json!({"numOfHosts": 2}))]}),
    );
    [pod, ray].map(|spec| manifest(merged(spec, common.clone())))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn any_damage_gives_the_same_child_twice_or_names_a_field(
        mut service in prop::sample::select(rich_services().to_vec()),
        place in any::<prop::sample::Index>(),
        damage in prop::sample::select(vec![
            json!(null), json!(-1), json!(i32::MAX), json!(u64::MAX), json!(""), json!("é/\\"), json!([]), json!([1]), json!({}),
        ]),
    ) {
        let places = pointers(&service["spec"], "/spec");
        *service.pointer_mut(place.get::<String>(&places)).unwrap() = damage;
        let config = KaiwoConfigSpec::default();
        match try_build(&service, &config) {
            Ok(child) => prop_assert_eq!(Ok(child), try_build(&service, &config)),
            Err(error) => prop_assert!(error.field.starts_with("spec"), "{error}"),
        }
    }
}
