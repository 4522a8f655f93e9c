//! Objects shaped as Kaiwo's own operator, v0.1.9, makes them for a service with `gpus: 1`.

use serde_json::{Value, json};

use crate::support::*;

const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn labels(service: &Value) -> Value {
    let metadata = &service["metadata"];
    let identity = json!({
        "kaiwo.silogen.ai/name": metadata["name"], "kaiwo.silogen.ai/run-id": metadata["uid"],
        "kaiwo.silogen.ai/type": "service", "kaiwo.silogen.ai/user": "",
    });
    merged(metadata["labels"].clone(), identity)
}

/// It asks for a topology unasked, passes on every annotation and keeps repeated variables.
fn template(service: &Value, container: &str, shm: &str, amounts: &Value) -> Value {
    let topology = json!({"kueue.x-k8s.io/podset-preferred-topology": "kubernetes.io/hostname"});
    let annotations = merged(service["metadata"]["annotations"].clone(), topology);
    let counts = ["NUM_GPUS", "NUM_REPLICAS", "NUM_GPUS_PER_REPLICA"];
    let mut env = items(&service["spec"]["env"]).to_vec();
    env.extend(counts.map(|name| json!({"name": name, "value": "1"})));
    json!({
        "metadata": {"creationTimestamp": null, "labels": labels(service), "annotations": annotations},
        "spec": {
            "schedulerName": "default-scheduler", "restartPolicy": "Never",
            "securityContext": {"runAsUser": 1000, "runAsGroup": 1000, "fsGroup": 1000},
            "containers": [{
                "name": container, "image": service["spec"]["image"], "imagePullPolicy": "Always", "env": env,
                "resources": {"requests": amounts, "limits": amounts},
                "volumeMounts": [{"name": "dshm", "mountPath": "/dev/shm"}],
            }],
            "volumes": [{"name": "dshm", "emptyDir": {"medium": "Memory", "sizeLimit": shm}}],
        },
    })
}

/// The Deployment or AppWrapper of a stored service.
pub(crate) fn child(service: &Value) -> Value {
    let (name, namespace) = (
        &service["metadata"]["name"],
        &service["metadata"]["namespace"],
    );
    let owner = json!({
        "apiVersion": SERVICE.api_version(), "kind": SERVICE.kind(), "name": name,
        "uid": service["metadata"]["uid"], "controller": true, "blockOwnerDeletion": true,
    });
    let queued = merged(labels(service), json!({QUEUE: "kaiwo"}));
    let metadata =
        json!({"name": name, "namespace": namespace, "labels": queued, "ownerReferences": [owner]});
    let amounts = json!({"cpu": "4", "memory": "32Gi", GPU: "1"});
    if service["spec"]["ray"] != true {
        let labels = merged(queued, json!({"app": name}));
        let own = json!({"metadata": {"labels": labels}, "spec": {"restartPolicy": "Always"}});
        let template = merged(template(service, "workload", "1Gi", &amounts), own);
        return json!({
            "apiVersion": "apps/v1", "kind": "Deployment", "metadata": merged(metadata, json!({"labels": labels})),
            "spec": {"replicas": 1, "selector": {"matchLabels": {"app": name}}, "strategy": {}, "template": template},
        });
    }
    let head = template(
        service,
        "ray-head",
        "1Gi",
        &json!({"cpu": "2", "memory": "16Gi"}),
    );
    let cluster = json!({
        "enableInTreeAutoscaling": false,
        "headGroupSpec": {"rayStartParams": {"dashboard-host": "0.0.0.0"}, "template": head},
        "workerGroupSpecs": [{
            "groupName": "default-worker-group", "replicas": 1, "minReplicas": 1, "maxReplicas": 1,
            "rayStartParams": {}, "scaleStrategy": {}, "template": template(service, "ray-worker", "200Gi", &amounts),
        }],
    });
    let pod_sets = ["headGroupSpec", "workerGroupSpecs[0]"].map(
        |group| json!({"replicas": 1, "path": format!("template.spec.rayClusterConfig.{group}.template")}),
    );
    let ray = json!({
        "apiVersion": "ray.io/v1", "kind": "RayService", "spec": {"rayClusterConfig": cluster},
        "metadata": {"name": name, "namespace": namespace, "labels": labels(service)},
    });
    json!({
        "apiVersion": "workload.codeflare.dev/v1beta2", "kind": "AppWrapper", "metadata": metadata,
        "spec": {"suspend": true, "components": [{"podSets": pod_sets, "template": ray}]},
    })
}

/// The status of a running service.
pub(crate) fn running_status() -> Value {
    let since = "2020-01-01T00:00:00Z";
    let holds = |type_, message| json!({"type": type_, "status": "True", "reason": type_, "message": message, "lastTransitionTime": since});
    json!({"status": "RUNNING", "startTime": since, "conditions": [
        holds("Schedulable", "Cluster has sufficient GPU resources"),
        holds("Admitted", "Workload is admitted"),
    ]})
}

/// Whether it would ever create a child for this service, which has no storage and no duration.
///
/// It creates nothing until the stored conditions equal those that it computes, and it sets its own
/// without removing any.
pub(crate) fn would_create_children(service: &Value) -> bool {
    let mut conditions = items(&service["status"]["conditions"]).iter();
    conditions
        .all(|condition| condition["type"] == "Schedulable" || condition["type"] == "Admitted")
}
