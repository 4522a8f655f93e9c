//! Switching between Go's AppWrapper controller and ours, with a wrapper in each phase.

use serde_json::{Value, json};
use workload_appwrapper::v1beta2::{Config, keys};
use workload_testkit::peers::{Controller, Peer};
use workload_testkit::{
    Behavior, ControlPlane, Namespace, Pods, RunningOperator, Termination, eventually,
};

use crate::fixtures::*;

/// Each wrapper is named after the phase in which it is handed over.
const PHASES: [&str; 8] = [
    "Suspended",
    "Resuming",
    "Running",
    "Resetting",
    "Suspending",
    "Succeeded",
    "Failed",
    "Terminating",
];

struct Site {
    plane: ControlPlane,
    ns: Namespace,
    go: Peer,
}

impl Site {
    /// With Go's CRD, and its controller running.
    async fn start() -> Self {
        let crds = Controller::AppWrapper.crds().await.unwrap();
        let plane = ControlPlane::builder().crds(crds).start().await.unwrap();
        let go = Controller::AppWrapper.start(&plane).await.unwrap();
        let ns = plane.namespace().await.unwrap();
        Self { plane, ns, go }
    }

    async fn start_ours(&self) -> RunningOperator {
        let namespace = self.ns.name().to_owned();
        let build = move || operator(&namespace, &Config::new());
        self.plane.run_operator(build).await.unwrap()
    }

    async fn remove_webhooks(&self) {
        for kind in [
            "MutatingWebhookConfiguration",
            "ValidatingWebhookConfiguration",
        ] {
            let all = self.ns.list("admissionregistration.k8s.io/v1", kind, "");
            for configuration in all.await.unwrap() {
                self.ns.delete(&configuration).await.unwrap();
            }
        }
        let probe = manifest(training("probe"));
        eventually("the webhooks to go", || self.ns.dry_run(&probe), |_| true)
            .await
            .unwrap();
    }

    fn pods_of(&self, wrapper: &str) -> Pods {
        Pods::in_namespace(self.ns.name()).labeled(keys::OWNER_LABEL, wrapper)
    }

    async fn patch(&self, name: &str, patch: Value) {
        let wrapper = until(&self.ns, name, |_| true).await;
        self.ns.patch(&wrapper, &patch).await.unwrap();
    }

    async fn job_uid(&self, name: &str) -> Option<Value> {
        let job = self.ns.find("batch/v1", "Job", name).await.unwrap();
        job.map(|job| job["metadata"]["uid"].clone())
    }

    /// Has the running controller bring a wrapper to each phase, where something holds it.
    async fn reach_each_phase(&self) {
        let (ns, kubelets) = (&self.ns, self.plane.kubelets());
        for name in PHASES.map(str::to_lowercase) {
            let wrapper = training(&name)
                .annotation(keys::ADMISSION_GRACE_PERIOD, "1h")
                .annotation(keys::WARMUP_GRACE_PERIOD, "1h")
                .annotation(keys::FAILURE_GRACE_PERIOD, "0s")
                .annotation(keys::RETRY_PAUSE_PERIOD, "0s")
                .annotation(keys::RETRY_LIMIT, if name == "failed" { "0" } else { "3" });
            let mut wrapper = manifest(wrapper);
            wrapper["spec"]["suspend"] = json!(name == "suspended" || name == "resuming");
            ns.create(&wrapper).await.unwrap();
        }
        for name in ["resetting", "suspending", "failed", "terminating"] {
            kubelets.terminate(self.pods_of(name), Termination::Never);
        }
        for name in [
            "running",
            "resetting",
            "suspending",
            "succeeded",
            "failed",
            "terminating",
        ] {
            until_ready(ns, name).await;
        }

        // Without a quota controller, a quota with no room refuses each new Service.
        let hard = json!({"services": "0"});
        let quota = ns
            .create(&object(
                "v1",
                "ResourceQuota",
                "full",
                &json!({"hard": hard}),
            ))
            .await
            .unwrap();
        ns.patch_status(&quota, &json!({"hard": hard, "used": hard}))
            .await
            .unwrap();
        let probe = service("probe");
        let refusal = || async { Ok::<_, ()>(ns.dry_run(&probe).await.is_err()) };
        eventually("the quota", refusal, |refused| *refused)
            .await
            .unwrap();
        self.patch("resuming", json!({"spec": {"suspend": false}}))
            .await;
        ns.wait_for("batch/v1", "Job", "resuming", |_| true)
            .await
            .unwrap();

        kubelets.run(self.pods_of("succeeded"), Behavior::Succeed);
        for name in ["resetting", "failed"] {
            let selector = format!("{}={name}", keys::OWNER_LABEL);
            let pods = ns.list("v1", "Pod", &selector).await.unwrap();
            let first = pods[0]["metadata"]["name"].as_str().unwrap();
            ns.set_pod(first, Behavior::Fail(1)).await.unwrap();
        }
        self.patch("suspending", json!({"spec": {"suspend": true}}))
            .await;
        ns.delete(&until(ns, "terminating", |_| true).await)
            .await
            .unwrap();
        for phase in PHASES {
            until_phase(ns, &phase.to_lowercase(), phase).await;
        }
    }

    /// Lets go of the wrappers, has `next` start the other controller, and follows each to its end.
    async fn finish_each_phase<T>(&self, next: impl Future<Output = T>) {
        let (ns, kubelets) = (&self.ns, self.plane.kubelets());
        let mut kept = Vec::new();
        for name in ["resuming", "running", "succeeded"] {
            kept.push((name, self.job_uid(name).await.unwrap()));
        }
        ns.create(&manifest(training("new"))).await.unwrap();
        ns.delete(&object("v1", "ResourceQuota", "full", &json!({})))
            .await
            .unwrap();
        let _controller = next.await;

        kubelets.terminate(Pods::in_namespace(ns.name()), Termination::Immediate);
        until_phase(ns, "suspending", "Suspended").await;
        for name in ["suspended", "suspending"] {
            assert_eq!(self.job_uid(name).await, None);
            self.patch(name, json!({"spec": {"suspend": false}})).await;
        }
        until_failed(ns, "failed").await;
        assert_eq!(self.job_uid("failed").await, None);
        ns.wait_until_gone(API_VERSION, "AppWrapper", "terminating")
            .await
            .unwrap();

        let to_run = [
            "new",
            "suspended",
            "resuming",
            "running",
            "resetting",
            "suspending",
        ];
        for name in to_run {
            until_ready(ns, name).await;
            kubelets.run(self.pods_of(name), Behavior::Succeed);
        }
        for name in to_run.into_iter().chain(["succeeded"]) {
            let retries =
                until_phase(ns, name, "Succeeded").await["status"]["resettingCount"].as_i64();
            assert_eq!(retries, (name == "resetting").then_some(1), "{name}");
        }
        for (name, uid) in kept {
            assert_eq!(self.job_uid(name).await, Some(uid), "{name}");
        }

        for wrapper in ns.list(API_VERSION, "AppWrapper", "").await.unwrap() {
            ns.delete(&wrapper).await.unwrap();
        }
        for (api_version, kind) in [
            (API_VERSION, "AppWrapper"),
            ("batch/v1", "Job"),
            ("v1", "Pod"),
        ] {
            ns.wait_for_list(api_version, kind, "", <[Value]>::is_empty)
                .await
                .unwrap();
        }
    }
}

#[tokio::test]
async fn we_take_over_from_go_in_every_phase() {
    let site = Site::start().await;
    Box::pin(site.reach_each_phase()).await;
    site.go.stop().await.unwrap();
    Box::pin(site.finish_each_phase(site.start_ours())).await;
}

#[tokio::test]
async fn go_takes_over_from_us_in_every_phase() {
    let site = Site::start().await;
    site.go.stop().await.unwrap();
    let mut ours = site.start_ours().await;
    Box::pin(site.reach_each_phase()).await;
    ours.stop().await.unwrap();
    site.remove_webhooks().await;
    Box::pin(site.finish_each_phase(async { site.go.restart().await.unwrap() })).await;
}
