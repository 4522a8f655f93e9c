use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};

use super::batch::JOB_GVK;
use crate::kinds::entry::{KnownKind, Outcome, OwnerRole, Refusal, TemplateChange};
use crate::kinds::fields::{condition, holds, last_write, name, path, text};
use crate::kinds::layout::{CountRule, LocatedTemplate, TemplateLayout};
use crate::kinds::pods::ExpectedPods;
use crate::kinds::scaling::Scaling;
use crate::object::Gvk;

const V1: &str = "ray.io/v1";
const CONTROLLER: &str = "ray.io/kuberay-operator";
const CLUSTER_GVK: Gvk = Gvk::from_static(V1, "RayCluster");

pub(in crate::kinds) fn cluster() -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Queued,
        wrapped_by_default: true,
        controller_name: Some(CONTROLLER),
        ..any_cluster(V1)
    }
}

pub(in crate::kinds) fn cluster_v1alpha1() -> KnownKind {
    any_cluster("ray.io/v1alpha1")
}

fn any_cluster(api_version: &'static str) -> KnownKind {
    KnownKind {
        layouts: layouts("spec"),
        complete_pods: |cluster, pods| add_containers(cluster, &cluster["spec"], pods),
        // One cleans up Redis.
        pod_owners: vec![JOB_GVK],
        pod_labels: |it| vec![("ray.io/cluster", name(it))],
        suspend: Some(path("spec.suspend")),
        refusals: |cluster| autoscaling(cluster, "spec"),
        scaling: Scaling::BySpec,
        cleans_up_in_a_pod: |cluster| cleans_up_redis(cluster, &cluster["spec"]),
        active: cluster_is_active,
        ready: |cluster| cluster["status"]["state"] == "ready",
        ..KnownKind::new(api_version, "RayCluster", "rayclusters")
    }
}

/// Its `ttlSecondsAfterFinished` is the time to live of its cluster, not its own.
pub(in crate::kinds) fn job() -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Queued,
        wrapped_by_default: true,
        controller_name: Some(CONTROLLER),
        layouts: layouts("spec.rayClusterSpec"),
        complete_pods: |job, pods| {
            add_containers(job, &job["spec"]["rayClusterSpec"], pods);
            if let ("SidecarMode", [head, ..]) = (text(&job["spec"]["submissionMode"]), pods) {
                head.add_container(submitter_container());
            }
        },
        helper_pod: submitter,
        template_change: TemplateChange::IgnoredByChildren,
        pod_owners: vec![CLUSTER_GVK, JOB_GVK],
        pod_labels: |job| {
            // A cluster that the job has only selected is not its own.
            let is_own = job["spec"]["rayClusterSpec"].is_object();
            let cluster = text(&job["status"]["rayClusterName"]);
            let cluster = is_own.then_some(("ray.io/cluster", cluster));
            let submitter = ("batch.kubernetes.io/job-name", name(job));
            [submitter].into_iter().chain(cluster).collect()
        },
        suspend: Some(path("spec.suspend")),
        borrows_pods: |job| {
            let selector = job["spec"]["clusterSelector"].as_object();
            selector.is_some_and(|selector| !selector.is_empty())
        },
        refusals: |job| {
            let stays = job["spec"]["shutdownAfterJobFinishes"] != true;
            let stays = stays.then(|| Refusal::NoShutdown(path("spec.shutdownAfterJobFinishes")));
            let scales = autoscaling(job, "spec.rayClusterSpec");
            stays.into_iter().chain(scales).collect()
        },
        scaling: Scaling::ByPods,
        cleans_up_in_a_pod: |job| cleans_up_redis(job, &job["spec"]["rayClusterSpec"]),
        active: |job| {
            !matches!(
                text(&job["status"]["jobDeploymentStatus"]),
                "" | "Suspended"
            )
        },
        ready: |job| job["status"]["rayClusterStatus"]["state"] == "ready",
        suspended_since: job_suspended_since,
        outcome: Some(job_outcome),
        ..KnownKind::new(V1, "RayJob", "rayjobs")
    }
}

/// KubeRay passes a suspension on to the service's cluster from v1.6.2.
pub(in crate::kinds) fn service() -> KnownKind {
    KnownKind {
        owner_role: OwnerRole::Queued,
        wrapped_by_default: true,
        controller_name: Some(CONTROLLER),
        layouts: layouts("spec.rayClusterConfig"),
        complete_pods: |service, pods| {
            add_containers(service, &service["spec"]["rayClusterConfig"], pods);
        },
        template_change: TemplateChange::RolledOut,
        pod_owners: vec![CLUSTER_GVK, JOB_GVK],
        pod_labels: |service| {
            let cluster = |status| text(&service["status"][status]["rayClusterName"]);
            let clusters = ["activeServiceStatus", "pendingServiceStatus"].map(cluster);
            clusters.map(|name| ("ray.io/cluster", name)).into()
        },
        refusals: |service| autoscaling(service, "spec.rayClusterConfig"),
        suspend: Some(path("spec.rayClusterConfig.suspend")),
        surges_on: Some(path("spec.rayClusterConfig")),
        scaling: Scaling::ByPods,
        cleans_up_in_a_pod: |it| cleans_up_redis(it, &it["spec"]["rayClusterConfig"]),
        active: service_is_active,
        suspended_since: |service| last_write(service, "").filter(|_| is_suspended(service)),
        ready: |service| holds(service, "Ready"),
        ..KnownKind::new(V1, "RayService", "rayservices")
    }
}

fn is_suspended(service: &Value) -> bool {
    service["spec"]["rayClusterConfig"]["suspend"] == true
}

/// KubeRay stops writing the status once the head is gone, so it never shows that a suspension is
/// over. In an upgrade, the suspension reaches only the newer of the two clusters.
fn service_is_active(service: &Value) -> bool {
    let exists = |which| !text(&service["status"][which]["rayClusterName"]).is_empty();
    let (active, pending) = (
        exists("activeServiceStatus"),
        exists("pendingServiceStatus"),
    );
    (active && pending) || ((active || pending) && !is_suspended(service))
}

fn layouts(spec: &str) -> Vec<TemplateLayout> {
    let group = format!("{spec}.workerGroupSpecs[*]");
    let head = TemplateLayout {
        template: path(&format!("{spec}.headGroupSpec.template")),
        name: Some("head".to_owned()),
        ..TemplateLayout::default().required()
    };
    let workers = TemplateLayout {
        name_from: Some(path(&format!("{group}.groupName"))),
        hosts: Some(path(&format!("{group}.numOfHosts"))),
        rule: CountRule::RayWorkers,
        ..TemplateLayout::replicated(&group)
    };
    vec![head, workers]
}

fn autoscaling(object: &Value, spec: &str) -> Vec<Refusal> {
    let field = path(&format!("{spec}.enableInTreeAutoscaling"));
    let is_on = field.get(object).is_ok_and(|on| *on == true);
    Vec::from_iter(is_on.then_some(Refusal::Autoscaling(field)))
}

/// `spec` is the cluster's spec within `object`, whose annotations the cluster inherits.
fn add_containers(object: &Value, spec: &Value, pods: &mut [ExpectedPods]) {
    let [head, groups @ ..] = pods else {
        return;
    };
    for workers in groups {
        workers.add_waiting_container("wait-gcs-ready", "200m", "256Mi");
    }
    if spec["enableInTreeAutoscaling"] == true {
        let usual = json!({"cpu": "500m", "memory": "512Mi"});
        let resources = match &spec["autoscalerOptions"]["resources"] {
            Value::Null => json!({"requests": usual, "limits": usual}),
            chosen => chosen.clone(),
        };
        head.add_container(json!({"name": "autoscaler", "resources": resources}));
    }
    // A Job cleans up Redis once the head is gone, so it can run on the head's quota.
    if cleans_up_redis(object, spec) {
        let resources = json!({"requests": {"cpu": "200m", "memory": "256Mi"}});
        head.add_init_container(json!({"name": "redis-cleanup", "resources": resources}));
    }
}

fn cleans_up_redis(object: &Value, spec: &Value) -> bool {
    let annotated = text(&object["metadata"]["annotations"]["ray.io/ft-enabled"]);
    annotated.eq_ignore_ascii_case("true") || !spec["gcsFaultToleranceOptions"].is_null()
}

fn submitter_container() -> Value {
    json!({
        "name": "ray-job-submitter",
        "resources": {
            "requests": {"cpu": "500m", "memory": "200Mi"},
            "limits": {"cpu": "1", "memory": "1Gi"},
        },
    })
}

fn submitter(job: &Value) -> Option<ExpectedPods> {
    let spec = &job["spec"];
    let template = match (text(&spec["submissionMode"]), &spec["submitterPodTemplate"]) {
        ("" | "K8sJobMode", Value::Null) => {
            let head = &spec["rayClusterSpec"]["headGroupSpec"]["template"]["spec"];
            let mut container = submitter_container();
            if let image @ Value::String(_) = &head["containers"][0]["image"] {
                container["image"] = image.clone();
            }
            json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
        }
        ("" | "K8sJobMode", written) => written.clone(),
        _ => return None,
    };
    let located = LocatedTemplate::single("submitter", path("spec.submitterPodTemplate"));
    Some(ExpectedPods { located, template })
}

/// `status.state` is `ready` only once all pods are, and stays `suspended` until then.
fn cluster_is_active(cluster: &Value) -> bool {
    let status = &cluster["status"];
    if let Some(suspended) = condition(cluster, "RayClusterSuspended") {
        return suspended["status"] != "True";
    }
    // KubeRay has not seen the cluster yet, or has its status conditions turned off.
    let is_reported = status.as_object().is_some_and(|status| !status.is_empty());
    holds(cluster, "RayClusterSuspending")
        || !text(&status["head"]["podIP"]).is_empty()
        || (is_reported && status["state"] != "suspended")
}

/// The status has no time for it, but is not written again until the job is resumed.
fn job_suspended_since(job: &Value) -> Option<Timestamp> {
    last_write(job, "status").filter(|_| job["status"]["jobDeploymentStatus"] == "Suspended")
}

fn job_outcome(job: &Value) -> Option<Outcome> {
    let status = &job["status"];
    let succeeded = match text(&status["jobDeploymentStatus"]) {
        "Complete" => status["jobStatus"] == "SUCCEEDED",
        "Failed" | "ValidationFailed" => false,
        _ => return None,
    };
    Some(Outcome::new(succeeded, status))
}
