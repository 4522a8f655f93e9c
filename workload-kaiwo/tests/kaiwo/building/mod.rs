//! What a service becomes, without a cluster.

mod deployment;
mod gpus;
mod invalid;
mod pods;
mod ray;

use serde_json::{Value, json};
use workload_kaiwo::api::{KaiwoConfig, KaiwoConfigSpec};
use workload_kaiwo::{ClusterContext, GpuNode, InvalidSpec, KaiwoService, handler};

use crate::support::*;

/// The service `team/chat`.
fn manifest(spec: Value) -> Value {
    merged(
        service("chat", spec),
        json!({"metadata": {"namespace": "team", "uid": "u-1"}}),
    )
}

fn config(spec: Value) -> KaiwoConfigSpec {
    let object = Value::from_iter([("spec", spec)]);
    serde_json::from_value::<KaiwoConfig>(object).unwrap().spec
}

fn context(service: &KaiwoService, config: &KaiwoConfigSpec, nodes: &[Value]) -> ClusterContext {
    let nodes: Vec<GpuNode> = serde_json::from_value(json!(nodes)).unwrap();
    ClusterContext::new(&service.spec.common, config, &nodes)
}

/// The child, on two nodes of 8 GPUs.
fn try_build(manifest: &Value, config: &KaiwoConfigSpec) -> Result<Value, InvalidSpec> {
    let service = KaiwoService::from_json(manifest)?;
    let cluster = context(&service, config, &[node("a", 8), node("b", 8)]);
    handler::for_service(service).build_desired(config, &cluster)
}

fn build(spec: Value) -> Value {
    try_build(&manifest(spec), &KaiwoConfigSpec::default()).unwrap()
}

/// The spec of a service that embeds a Deployment with this pod spec.
fn with_pod(pod: Value) -> Value {
    let template = Value::from_iter([("spec", pod)]);
    json!({"deployment": {"spec": {"template": template}}})
}

/// The spec of a service that embeds a RayService: a bare head, and then `cluster`.
fn with_ray_cluster(cluster: Value) -> Value {
    let head = json!({"headGroupSpec": {"template": {"spec": {"containers": [{"name": "head"}]}}}});
    json!({"rayService": {"spec": {"rayClusterConfig": merged(head, cluster)}}})
}

fn worker_group(name: &str) -> Value {
    json!({"groupName": name, "template": {"spec": {"containers": [{"name": "worker"}]}}})
}

fn pod_spec(deployment: &Value) -> &Value {
    &deployment["spec"]["template"]["spec"]
}

/// Resources whose requests equal their limits.
fn guaranteed(list: &Value) -> Value {
    json!({"requests": list, "limits": list})
}
