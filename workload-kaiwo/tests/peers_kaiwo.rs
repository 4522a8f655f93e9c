//! Ray services beside the real KubeRay and Kueue. Stand-ins answer for Ray's dashboard, and keep
//! the Endpoints.
#![allow(clippy::unwrap_used, clippy::expect_used, clippy::panic)]

use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, AppWrapperWebhook, Config, LifecycleReconciler};
use workload_core::resources::{PodRequests, ResourceList};
use workload_kaiwo::{KaiwoReconciler, KaiwoService};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{self, Flavor, Integration, Kueue, Queue};
use workload_testkit::peers::{Controller, Peer, ServeStatus};
use workload_testkit::{Behavior, ControlPlane, Namespace, Node, Pods, RunningOperator};

const GPU: &str = "amd.com/gpu";
const KAIWO: &str = "kaiwo.silogen.ai/v1alpha1";
const WRAPPER: &str = "workload.codeflare.dev/v1beta2";

/// A cluster with a queue of 4 GPUs, in which a higher priority preempts.
struct Site {
    ns: Namespace,
    queue: Value,
    kuberay: Peer,
    kueue: Kueue,
    _operator: RunningOperator,
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn holds(object: &Value, type_: &str) -> bool {
    let mut conditions = items(&object["status"]["conditions"]).iter();
    conditions.any(|it| it["type"] == type_ && it["status"] == "True")
}

fn sum(lists: impl Iterator<Item = ResourceList>) -> ResourceList {
    lists.fold(ResourceList::new(), |sum, list| {
        sum.checked_add(&list).unwrap()
    })
}

/// KubeRay calls a service ready once it counts an endpoint. The API server refuses the loopback
/// addresses of simulated pods there, so this lists one from the range for documentation. Nothing
/// connects to it.
async fn keep_endpoints(ns: Namespace) {
    loop {
        for service in ns.list("v1", "Service", "").await.unwrap() {
            let (name, uid) = (&service["metadata"]["name"], &service["metadata"]["uid"]);
            let owner = json!({"apiVersion": "v1", "kind": "Service", "name": name, "uid": uid});
            let endpoints = json!({
                "apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": name, "ownerReferences": [owner]},
                "subsets": [{"addresses": [{"ip": "192.0.2.1"}]}],
            });
            if name.as_str().unwrap().ends_with("-serve-svc")
                && let Err(error) = ns.apply(&endpoints).await
            {
                // A namespace that is being deleted takes no new objects.
                assert_eq!(error.status().map(|it| it.code), Some(403), "{error}");
            }
        }
        tokio::time::sleep(Duration::from_millis(500)).await;
    }
}

impl Site {
    async fn start() -> Self {
        let plane = ControlPlane::builder()
            .nodes(["a", "b"].map(|name| Node::new(name).capacity(GPU, "8").gpus(8)))
            .crds([KaiwoService::crd().to_json(), AppWrapper::crd().to_json()])
            .crds(Controller::KubeRay.crds().await.unwrap());
        let plane = plane.start().await.unwrap();
        let kueue =
            Kueue::builder().integrations([Integration::Deployment, Integration::AppWrapper]);
        let kueue = kueue.start(&plane).await.unwrap();
        let kuberay = Controller::KubeRay.start(&plane).await.unwrap();
        let operator = || {
            Operator::new()
                .reconciler(KaiwoReconciler::new())
                .reconciler(LifecycleReconciler::default())
                .webhook(AppWrapperWebhook::defaulting(Config::new()))
                .webhook(AppWrapperWebhook::validating(Config::new()))
        };
        let ns = plane.namespace().await.unwrap();
        let flavor = Flavor::new("main")
            .quota("cpu", "64")
            .quota("memory", "512Gi")
            .quota(GPU, "4");
        let queue = Queue::new("main").flavor(flavor).preempt_lower_priority();
        queue.apply(&ns).await.unwrap();
        tokio::spawn(keep_endpoints(ns.clone()));
        Self {
            queue: format!("{}-main", ns.name()).into(),
            ns,
            kuberay,
            kueue,
            _operator: plane.run_operator(operator).await.unwrap(),
        }
    }

    fn applications(&self, status: ServeStatus) {
        let dashboard = self.kuberay.ray_dashboard().unwrap();
        dashboard.set_applications(self.ns.name(), status);
    }

    async fn submit(&self, name: &str, spec: &Value) -> Value {
        let common = json!({
            "ray": true, "image": "app:1", "clusterQueue": self.queue,
            "serveConfigV2": "applications: [{name: llm, import_path: 'app:main'}]",
        });
        let service = json!({"apiVersion": KAIWO, "kind": "KaiwoService", "metadata": {"name": name}, "spec": merged(common, spec)});
        self.ns.create(&service).await.unwrap()
    }

    async fn until(&self, name: &str, status: &str) -> Value {
        let reached = |service: &Value| {
            service["status"]["status"] == status
                && service["status"]["observedGeneration"] == service["metadata"]["generation"]
        };
        self.ns
            .wait_for(KAIWO, "KaiwoService", name, reached)
            .await
            .unwrap()
    }

    async fn pods(&self, name: &str, count: usize) -> Vec<Value> {
        let own = format!("kaiwo.silogen.ai/name={name}");
        let all =
            |pods: &[Value]| pods.len() == count && pods.iter().all(|pod| holds(pod, "Ready"));
        self.ns.wait_for_list("v1", "Pod", &own, all).await.unwrap()
    }

    /// Waits until `count` Workloads hold quota, and returns what their pod sets were given.
    async fn charges(&self, count: usize) -> Vec<Value> {
        let has_quota = |it: &&Value| holds(it, "QuotaReserved") && !holds(it, "Finished");
        let enough = |all: &[Value]| all.iter().filter(has_quota).count() == count;
        let all = self
            .ns
            .wait_for_list(kueue::API_VERSION, "Workload", "", enough)
            .await
            .unwrap();
        let sets = |it: &Value| items(&it["status"]["admission"]["podSetAssignments"]).to_vec();
        all.iter().filter(has_quota).flat_map(sets).collect()
    }

    /// Waits until this service alone runs, on `count` pods that are exactly what is charged.
    async fn runs_as_charged(&self, name: &str, count: usize) -> Vec<Value> {
        self.until(name, "RUNNING").await;
        let (pods, charges) = (self.pods(name, count).await, self.charges(1).await);
        let counted: u64 = charges
            .iter()
            .map(|set| set["count"].as_u64().unwrap())
            .sum();
        assert_eq!(counted, u64::try_from(count).unwrap());
        let usage = |set: &Value| serde_json::from_value(set["resourceUsage"].clone()).unwrap();
        let requests = |pod: &Value| PodRequests::from_spec(&pod["spec"]).unwrap().0;
        assert_eq!(
            sum(pods.iter().map(requests)),
            sum(charges.iter().map(usage))
        );
        pods
    }

    async fn until_nothing_is_left(&self, name: &str) {
        self.pods(name, 0).await;
        for kind in ["RayService", "RayCluster"] {
            let gone = self
                .ns
                .wait_for_list("ray.io/v1", kind, "", <[Value]>::is_empty);
            gone.await.unwrap();
        }
        self.charges(0).await;
        self.ns.audit_quota().await.unwrap();
    }
}

/// A head and two groups of one replica: one with a sidecar, and one of two hosts.
fn mixed_cluster() -> Value {
    let main = json!({"name": "ray", "env": [{"name": "ARGS", "value": "--base"}]});
    let template = |containers| json!({"spec": {"containers": containers}});
    let cluster = json!({
        "headGroupSpec": {"template": template(json!([main]))},
        "workerGroupSpecs": [
            {"groupName": "sidecar", "template": template(json!([main, {"name": "proxy"}]))},
            {"groupName": "hosts", "numOfHosts": 2, "template": template(json!([main]))},
        ],
    });
    json!({
        "gpusPerReplica": 1, "env": [{"name": "ARGS", "value": "$(ARGS) --more"}],
        "rayService": {"spec": {"rayClusterConfig": cluster}},
    })
}

#[tokio::test]
async fn a_service_starts_is_evicted_resumes_and_is_deleted() {
    let site = Site::start().await;
    site.applications(ServeStatus::Deploying);
    let chat = site.submit("chat", &mixed_cluster()).await;
    site.pods("chat", 4).await;
    site.until("chat", "STARTING").await;
    site.applications(ServeStatus::Running);
    for pod in site.runs_as_charged("chat", 4).await {
        let mut env = items(&pod["spec"]["containers"][0]["env"]).iter();
        assert_eq!(
            env.find(|it| it["name"] == "ARGS").unwrap()["value"],
            "--base --more"
        );
    }

    site.kueue
        .workload_priority_class("high", 10)
        .await
        .unwrap();
    let urgent = site
        .submit("urgent", &json!({"gpus": 4, "priorityClass": "high"}))
        .await;
    site.runs_as_charged("urgent", 2).await;
    site.until("chat", "PENDING").await;
    site.pods("chat", 0).await;

    site.ns.delete(&urgent).await.unwrap();
    site.runs_as_charged("chat", 4).await;
    site.ns.delete(&chat).await.unwrap();
    site.until_nothing_is_left("chat").await;
}

#[tokio::test]
async fn a_service_is_edited_yields_and_is_terminated() {
    let site = Site::start().await;
    let chat = site
        .submit("chat", &json!({"gpus": 4, "duration": "1s"}))
        .await;
    site.runs_as_charged("chat", 2).await;

    // Less than the init container that KubeRay gives a worker.
    let little = json!({"cpu": "100m", "memory": "128Mi"});
    let edit =
        json!({"spec": {"image": "app:2", "resources": {"requests": little, "limits": little}}});
    site.ns.patch(&chat, &edit).await.unwrap();
    for pod in site.runs_as_charged("chat", 2).await {
        assert_eq!(pod["spec"]["containers"][0]["image"], "app:2");
    }

    site.submit("next", &json!({"gpus": 4})).await;
    let mut next = site.until("next", "PENDING").await;
    for condition in next["status"]["conditions"].as_array_mut().unwrap() {
        condition["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
    }
    site.ns.patch_status(&next, &next["status"]).await.unwrap();
    site.until("chat", "TERMINATED").await;
    let own = site
        .ns
        .list("v1", "Pod", "kaiwo.silogen.ai/name=chat")
        .await;
    assert_eq!(own.unwrap(), [Value::Null; 0]);
    site.runs_as_charged("next", 2).await;

    site.ns
        .patch_status(&next, &json!({"status": "TERMINATING"}))
        .await
        .unwrap();
    site.until("next", "TERMINATED").await;
    site.until_nothing_is_left("next").await;
}

#[tokio::test]
async fn a_service_fails_with_its_application_or_its_wrapper() {
    let site = Site::start().await;
    site.applications(ServeStatus::DeployFailed);
    let broken = site.submit("broken", &json!({"gpus": 4})).await;
    site.until("broken", "FAILED").await;
    site.pods("broken", 2).await;
    site.charges(1).await;
    site.ns.delete(&broken).await.unwrap();
    site.until_nothing_is_left("broken").await;

    site.applications(ServeStatus::Running);
    site.submit("chat", &json!({"gpus": 4})).await;
    site.runs_as_charged("chat", 2).await;
    let wrapper = site.ns.get(WRAPPER, "AppWrapper", "chat").await.unwrap();
    let impatient = json!({"metadata": {"annotations": {
        "workload.codeflare.dev.appwrapper/retryLimit": "0",
        "workload.codeflare.dev.appwrapper/failureGracePeriodDuration": "0s",
    }}});
    site.ns.patch(&wrapper, &impatient).await.unwrap();
    let pods = Pods::in_namespace(site.ns.name());
    site.kueue.plane().kubelets().run(pods, Behavior::Fail(1));
    site.until("chat", "FAILED").await;
    site.until_nothing_is_left("chat").await;
}

#[tokio::test]
async fn a_namespace_with_a_running_and_a_waiting_service_can_be_deleted() {
    let site = Site::start().await;
    site.submit("chat", &json!({"gpus": 4})).await;
    site.runs_as_charged("chat", 2).await;
    site.submit("next", &json!({"gpus": 4, "ray": false})).await;
    let both = site
        .ns
        .wait_for_list(kueue::API_VERSION, "Workload", "", |all| all.len() == 2);
    both.await.unwrap();

    let (outside, name) = (
        site.kueue.plane().in_namespace("default").unwrap(),
        site.ns.name(),
    );
    let namespace = outside.get("v1", "Namespace", name).await.unwrap();
    outside.delete(&namespace).await.unwrap();
    outside
        .wait_until_gone("v1", "Namespace", name)
        .await
        .unwrap();
}
