use workload_kaiwo::WorkloadHandler;
use workload_kaiwo::api::WorkloadStatus;
use workload_kaiwo::handler::{DeploymentHandler, Mutation};

use super::*;

#[test]
fn the_default_spec_runs_as_user_1000_unless_dangerous() {
    let expected = json!({"replicas": 1, "selector": {"matchLabels": {}}, "template": {"spec": {
        "schedulerName": "kaiwo-scheduler", "restartPolicy": "Never",
        "containers": [{"name": "workload", "imagePullPolicy": "Always", "volumeMounts": [{"name": "dshm", "mountPath": "/dev/shm"}]}],
        "volumes": [{"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": "1Gi"}}],
    }}});
    let config = KaiwoConfigSpec::default();
    assert_eq!(DeploymentHandler::default_spec(&config, true), expected);
    let user = json!({"securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000}});
    assert_eq!(
        DeploymentHandler::default_spec(&config, false),
        merged(expected, json!({"template": {"spec": user}}))
    );
}

#[test]
fn the_handler_follows_ray_and_ray_service() {
    let both = merged(with_pod(json!({})), with_ray_cluster(json!({})));
    for (spec, api_version, kind) in [
        (json!({}), "apps/v1", "Deployment"),
        (
            json!({"ray": true}),
            "workload.codeflare.dev/v1beta2",
            "AppWrapper",
        ),
        (both, "workload.codeflare.dev/v1beta2", "AppWrapper"),
    ] {
        let handler = handler::for_service(KaiwoService::from_json(&manifest(spec)).unwrap());
        assert_eq!(
            handler.initialized_object(),
            json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": "chat", "namespace": "team"}})
        );
        assert_eq!(handler.common_spec().image, "app:1");
    }
}

#[test]
fn a_handler_shows_the_status_of_its_service() {
    let mut handler = DeploymentHandler::new(KaiwoService::default());
    handler.common_status_mut().status = WorkloadStatus::Running;
    assert_eq!(handler.common_status().status, WorkloadStatus::Running);
    assert_eq!(handler.service().status.status, WorkloadStatus::Running);
}

#[test]
fn an_embedded_spec_replaces_the_default_and_keeps_what_we_do_not_know() {
    let container = json!({"name": "main", "command": ["old"], "args": ["x"], "newer": 1});
    let embedded = json!({
        "metadata": {"name": "ignored", "labels": {"ignored": "yes"}},
        "spec": {"replicas": 5, "strategy": {"type": "Recreate"}, "newer": 2, "template": {"spec": {"containers": [container]}}},
    });
    let built = build(json!({"deployment": embedded, "entrypoint": "serve", "image": null}));
    let (spec, pod) = (&built["spec"], pod_spec(&built));
    assert_eq!(built["metadata"]["name"], "chat");
    assert_eq!(built["metadata"]["labels"]["ignored"], Value::Null);
    assert_eq!(
        json!([
            spec["replicas"],
            spec["strategy"],
            spec["newer"],
            spec["selector"]
        ]),
        json!([1, {"type": "Recreate"}, 2, {"matchLabels": {"app": "chat"}}])
    );
    assert_eq!(
        pod.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["containers", "restartPolicy"]
    );
    assert_eq!(pod["restartPolicy"], "Always");
    let container = &pod["containers"][0];
    assert_eq!(
        json!([
            container["command"],
            container["args"],
            container["newer"],
            container["image"]
        ]),
        json!([
            ["/bin/sh", "-c", "serve"],
            ["x"],
            1,
            "ghcr.io/silogen/rocm-ray:6.4"
        ])
    );
}

#[test]
fn an_edit_keeps_the_selector_and_what_others_added() {
    let mut actual = build(
        json!({"podTemplateSpecLabels": {"dropped": "a", "selected": "b"}, "entrypoint": "old"}),
    );
    let additions = json!({
        "metadata": {"labels": {"theirs": "c"}},
        "spec": {"selector": {"matchLabels": {"selected": "b"}}, "template": {"metadata": {
            "labels": {"kueue.x-k8s.io/managed": "true"},
            "annotations": {"kueue.x-k8s.io/pod-suspending-parent": "deployment"},
        }}},
    });
    actual = merged(actual, additions.clone());
    let desired = build(json!({"image": "app:2", "replicas": 3}));
    let child = serde_json::from_value(actual.clone()).unwrap();
    let Mutation::Patch(patch) =
        DeploymentHandler::new(KaiwoService::default()).mutate_actual(&desired, &child)
    else {
        panic!("a Deployment is changed in place");
    };
    let selected = json!({"metadata": {"labels": {"selected": "b"}}});
    let expected = merged(merged(desired, additions), selected.clone());
    assert_eq!(
        merged(actual, patch),
        merged(expected, json!({"spec": {"template": selected}}))
    );
}
