//! With the real Kueue and Deployment controller, on a cluster without Kaiwo's settings and labels.

use std::convert::Infallible;
use std::time::Duration;

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{AppWrapper, AppWrapperWebhook, Config, LifecycleReconciler};
use workload_core::kueue::pod::{PodIntegration, PodWebhook};
use workload_core::kueue::{JobReconciler, Options};
use workload_core::session::{Explanation, Reason};
use workload_kaiwo::KaiwoService;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{self, Flavor, Integration, Kueue, Queue};
use workload_testkit::{
    Behavior, ControlPlane, Namespace, Node, Pods, RunningOperator, Scope, stand_in_crd,
};

use crate::support::*;

const RAY: &str = "ray.io/v1";

/// A namespace whose queues `main` and `other` have 2 GPUs and none.
struct Team {
    kueue: &'static Kueue,
    ns: Namespace,
    operator: RunningOperator,
    /// What all of its services have in their spec.
    common: Value,
}

impl Team {
    async fn new(common: Value) -> Self {
        let integrations = [
            Integration::Pod,
            Integration::Deployment,
            Integration::AppWrapper,
        ];
        Self::with_integrations(&integrations, common).await
    }

    async fn with_integrations(integrations: &[Integration], common: Value) -> Self {
        let nodes = ["a", "b"].map(|name| Node::new(name).capacity(GPU, "8").gpus(8));
        let ray = stand_in_crd(RAY, "RayService", Scope::Namespaced);
        let plane = ControlPlane::builder().nodes(nodes).crds([
            KaiwoService::crd().to_json(),
            AppWrapper::crd().to_json(),
            ray,
        ]);
        let kueue = Kueue::builder()
            .integrations(integrations.iter().copied())
            .shared(plane)
            .await
            .unwrap();
        let (ns, operator) = start(kueue.plane()).await;
        for (name, gpus) in [("main", "2"), ("other", "0")] {
            let flavor = Flavor::new(name)
                .quota("cpu", "32")
                .quota("memory", "256Gi")
                .quota(GPU, gpus);
            Queue::new(name).flavor(flavor).apply(&ns).await.unwrap();
        }
        let common = merged(
            common,
            json!({"clusterQueue": format!("{}-main", ns.name())}),
        );
        Self {
            kueue,
            ns,
            operator,
            common,
        }
    }

    fn other_queue(&self) -> Value {
        json!({"clusterQueue": format!("{}-other", self.ns.name())})
    }

    async fn submit(&self, name: &str, spec: Value) {
        self.ns
            .create(&service(name, merged(self.common.clone(), spec)))
            .await
            .unwrap();
    }

    async fn workloads(&self, accept: impl Fn(&[Value]) -> bool) -> Vec<Value> {
        self.ns
            .wait_for_list(kueue::API_VERSION, "Workload", "", accept)
            .await
            .unwrap()
    }

    /// Waits until `chat` runs, on two pods that have this image.
    async fn until_serving(&self, wanted: &str) -> Value {
        let serves =
            |pod: &Value| image(pod) == wanted && condition(pod, "Ready")["status"] == "True";
        let all_serve = |pods: &[Value]| pods.len() == 2 && pods.iter().all(serves);
        self.ns
            .wait_for_list("v1", "Pod", "kaiwo.silogen.ai/name=chat", all_serve)
            .await
            .unwrap();
        until(&self.ns, "chat", "RUNNING").await
    }

    /// Makes a service look as if it had waited for years.
    async fn age(&self, name: &str) {
        let mut service = until(&self.ns, name, "PENDING").await;
        for condition in service["status"]["conditions"].as_array_mut().unwrap() {
            condition["lastTransitionTime"] = "2020-01-01T00:00:00Z".into();
        }
        self.ns
            .patch_status(&service, &service["status"])
            .await
            .unwrap();
    }

    /// Has every service reconciled from fresh caches.
    async fn reconcile_all(&mut self, marker: &str) {
        self.operator.restart().await.unwrap();
        // It joins the queue after all the others, and stopping waits for passes under way.
        self.submit(marker, json!({"gpus": -1})).await;
        until(&self.ns, marker, "ERROR").await;
        self.operator.stop().await.unwrap();
    }

    /// The life of a service of two pods that takes the whole quota.
    async fn serve(&mut self) {
        let (kubelets, pods) = (
            self.kueue.plane().kubelets(),
            Pods::in_namespace(self.ns.name()),
        );
        kubelets.run(pods.clone(), Behavior::Creating);
        self.submit("chat", json!({"duration": "1s"})).await;
        until(&self.ns, "chat", "STARTING").await;
        kubelets.run(pods, Behavior::Ready);
        let first = self.until_serving("app:1").await;
        let events = |events: &[Value]| {
            ["WorkloadPending", "WorkloadStarting", "WorkloadRunning"]
                .iter()
                .all(|reason| events.iter().any(|event| event["reason"] == *reason))
        };
        self.ns
            .wait_for_list("v1", "Event", "", events)
            .await
            .unwrap();

        edit(&self.ns, "chat", json!({"image": "app:2"})).await;
        assert_eq!(
            self.until_serving("app:2").await["status"]["startTime"],
            first["status"]["startTime"]
        );
        let has_expired = |service: &Value| {
            has_status(service, "RUNNING")
                && verdict(service, "Preemptable") == "True/DurationExceeded"
        };
        self.ns
            .wait_for(SERVICE.api_version(), SERVICE.kind(), "chat", has_expired)
            .await
            .unwrap();

        self.yield_only_to_a_rival().await;
    }

    async fn yield_only_to_a_rival(&mut self) {
        let bystanders = [
            ("other-queue", self.other_queue()),
            ("other-vendor", json!({"gpuVendor": "nvidia"})),
            (
                "no-gpus",
                json!({"gpusPerReplica": 0, "resources": {"requests": {"cpu": 100}}}),
            ),
        ];
        for (name, spec) in bystanders {
            self.submit(name, merged(spec, json!({"replicas": 1})))
                .await;
            self.age(name).await;
        }
        self.submit("next", json!({"replicas": 1})).await;
        let is_denied =
            |workload: &&Value| condition(workload, "QuotaReserved")["status"] == "False";
        self.workloads(|all| all.iter().filter(is_denied).count() == 4)
            .await;
        until(&self.ns, "next", "PENDING").await;
        let waits = |told: &Explanation| matches!(told.reason, Reason::OverQuota { .. });
        let told = (self.ns)
            .wait_for_explanation(SERVICE.api_version(), SERVICE.kind(), "next", waits)
            .await;
        told.unwrap();

        self.reconcile_all("first-marker").await;
        let before = self.operator.writes().unwrap().len();
        self.reconcile_all("second-marker").await;
        let mut writes = self.operator.writes().unwrap().split_off(before);
        writes.retain(|write| write.resource != "events" && !write.name.ends_with("-marker"));
        assert_eq!(writes, [], "settled services cause no writes");
        until(&self.ns, "chat", "RUNNING").await;

        self.operator.restart().await.unwrap();
        self.age("next").await;
        let ended = until(&self.ns, "chat", "TERMINATED").await;
        assert!(message(&ended, "WorkloadTerminatedEarly").contains("/next waits"));
        until(&self.ns, "next", "RUNNING").await;
        self.ns
            .wait_for_list(
                "v1",
                "Pod",
                "kaiwo.silogen.ai/name=chat",
                <[Value]>::is_empty,
            )
            .await
            .unwrap();
    }
}

/// Makes each RayService's pods, and calls it ready once they are.
async fn play_kuberay(ns: &Namespace) -> Infallible {
    let mut seen = Vec::new();
    loop {
        for ray in ns.list(RAY, "RayService", "").await.unwrap() {
            let (uid, wanted) = (&ray["metadata"]["uid"], ray_pods(&ray));
            if !seen.contains(uid) {
                seen.push(uid.clone());
                for pod in &wanted {
                    ns.create(pod).await.unwrap();
                }
            } else if ray["status"].is_null() {
                let mut pods = ns.list("v1", "Pod", "").await.unwrap();
                pods.retain(|pod| {
                    pod["metadata"]["ownerReferences"][0]["uid"] == *uid
                        && condition(pod, "Ready")["status"] == "True"
                });
                if pods.len() == wanted.len() {
                    ns.patch_status(&ray, &ray_ready()).await.unwrap();
                }
            }
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_deployment_is_queued_rolled_out_at_full_quota_and_preempted() {
    let mut team = Team::new(json!({"gpusPerReplica": 1, "replicas": 2})).await;
    // Kueue's own pod integration frees a pod's quota while the pod still terminates.
    team.ns.skip_quota_audit();
    team.serve().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn so_is_a_deployment_whose_pods_our_integration_queues() {
    let mut team = Team::with_integrations(&[], json!({"gpusPerReplica": 1, "replicas": 2})).await;
    let name = team.ns.name().to_owned();
    let pods = move || {
        Operator::new()
            .namespace(&name)
            .reconciler(JobReconciler::new(PodIntegration::new(), Options::new()))
            .webhook(PodWebhook::defaulting(Options::new()))
            .webhook(PodWebhook::validating(Options::new()))
    };
    let _pods = team.kueue.plane().run_operator(pods).await.unwrap();
    team.serve().await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_ray_service_is_queued_replaced_at_full_quota_and_preempted() {
    // Were this label to reach the pods, Kueue would queue each a second time.
    let labels = json!({"kueue.x-k8s.io/queue-name": "other"});
    let mut team =
        Team::new(json!({"ray": true, "gpusPerReplica": 2, "podTemplateSpecLabels": labels})).await;
    let ns = team.ns.clone();
    let name = ns.name().to_owned();
    let wrappers = move || {
        Operator::new()
            .namespace(&name)
            .reconciler(LifecycleReconciler::default())
            .webhook(AppWrapperWebhook::defaulting(Config::new()))
            .webhook(AppWrapperWebhook::validating(Config::new()))
    };
    let _wrappers = team.kueue.plane().run_operator(wrappers).await.unwrap();
    tokio::select! {
        () = Box::pin(team.serve()) => {}
        never = play_kuberay(&ns) => match never {},
    }

    let workloads = team.workloads(|all| all.len() == 4).await;
    let admitted = workloads
        .iter()
        .map(|workload| &workload["status"]["admission"]["podSetAssignments"]);
    let usage = admitted
        .flat_map(items)
        .map(|pod_set| &pod_set["resourceUsage"]);
    assert_eq!(
        json!(usage.collect::<Vec<_>>()),
        json!([{"cpu": "2", "memory": "16Gi"}, {"cpu": "8", "memory": "64Gi", GPU: "2"}])
    );
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_edit_that_kueue_refuses_is_an_error_until_it_is_undone() {
    let team = Team::new(json!({"replicas": 2})).await;
    team.submit("chat", json!({})).await;
    team.until_serving("app:1").await;
    edit(&team.ns, "chat", team.other_queue()).await;
    let refused = until(&team.ns, "chat", "ERROR").await;
    assert!(
        message(&refused, "SpecAccepted").contains("kueue.x-k8s.io/queue-name"),
        "{refused}"
    );

    edit(&team.ns, "chat", team.common.clone()).await;
    team.until_serving("app:1").await;
    assert_eq!(
        team.ns
            .list("apps/v1", "ReplicaSet", "")
            .await
            .unwrap()
            .len(),
        1
    );
}
