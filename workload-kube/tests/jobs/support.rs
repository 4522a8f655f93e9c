use serde_json::{Value, json};
use workload_core::crd::Crd;
use workload_core::kueue::{GenericJob, JobKind, Options, keys};
use workload_core::reconcile::Scope;
use workload_kube::operator::Operator;
pub(crate) use workload_testkit::condition;
use workload_testkit::kueue::{API_VERSION, Flavor, Kueue, Queue, stand_in_crds};
use workload_testkit::{ControlPlane, Namespace, RunningOperator, stand_in_crd};

use crate::render::{RENDERS, Render};

/// One test's namespace and operator.
pub(crate) struct Bench {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) ns: Namespace,
    pub(crate) operator: RunningOperator,
}

pub(crate) async fn kueue() -> &'static Kueue {
    let crds = [
        Crd::new::<Render>(RENDERS, Scope::Namespaced).to_json(),
        stand_in_crd("kubeflow.org/v1", "PyTorchJob", Scope::Namespaced),
    ];
    Kueue::builder()
        .serve_v1beta1()
        .shared(ControlPlane::builder().crds(crds))
        .await
        .unwrap()
}

impl Bench {
    /// With the real Kueue, and a queue `main` of 4 CPUs on `node-1` in which priority preempts.
    pub(crate) async fn with_kueue(
        add: impl Fn(Operator) -> Operator + Send + Sync + 'static,
    ) -> Self {
        let kueue = kueue().await;
        kueue.workload_priority_class("urgent", 100).await.unwrap();
        let bench = Self::on(kueue.plane(), add).await;
        let flavor = Flavor::new("cpu")
            .quota("cpu", "4")
            .node_label(HOSTNAME, "node-1")
            .toleration("pool", "batch");
        Queue::new("main")
            .flavor(flavor)
            .preempt_lower_priority()
            .apply(&bench.ns)
            .await
            .unwrap();
        bench
    }

    /// With stand-ins for Kueue's CRDs and nothing that admits.
    pub(crate) async fn without_kueue(
        add: impl Fn(Operator) -> Operator + Send + Sync + 'static,
    ) -> Self {
        Self::on(
            ControlPlane::builder()
                .crds(stand_in_crds())
                .shared()
                .await
                .unwrap(),
            add,
        )
        .await
    }

    pub(crate) async fn on(
        plane: &'static ControlPlane,
        add: impl Fn(Operator) -> Operator + Send + Sync + 'static,
    ) -> Self {
        Self::within(plane, plane.namespace().await.unwrap(), add).await
    }

    pub(crate) async fn within(
        plane: &'static ControlPlane,
        ns: Namespace,
        add: impl Fn(Operator) -> Operator + Send + Sync + 'static,
    ) -> Self {
        let _ = tracing_subscriber::fmt()
            .with_ansi(false)
            .with_test_writer()
            .with_env_filter("workload_kube=debug")
            .try_init();
        let name = ns.name().to_owned();
        let operator = plane
            .run_operator(move || add(Operator::new().namespace(&name)))
            .await
            .unwrap();
        Self {
            plane,
            ns,
            operator,
        }
    }

    pub(crate) async fn create(&self, object: &Value) -> Value {
        self.ns.create(object).await.unwrap()
    }

    /// Waits for a condition on the present state of `object`.
    pub(crate) async fn until(&self, object: &Value, accept: impl FnMut(&Value) -> bool) -> Value {
        let text = |pointer| object.pointer(pointer).unwrap().as_str().unwrap();
        self.ns
            .wait_for(
                text("/apiVersion"),
                text("/kind"),
                text("/metadata/name"),
                accept,
            )
            .await
            .unwrap()
    }

    /// Waits until `job` has exactly one Workload, and `accept` likes it.
    pub(crate) async fn workload(
        &self,
        job: &Value,
        mut accept: impl FnMut(&Value) -> bool,
    ) -> Value {
        let selector = format!(
            "{}={}",
            keys::JOB_UID,
            job["metadata"]["uid"].as_str().unwrap()
        );
        let only = |found: &[Value]| matches!(found, [workload] if accept(workload));
        self.ns
            .wait_for_list(API_VERSION, "Workload", &selector, only)
            .await
            .unwrap()
            .remove(0)
    }

    pub(crate) async fn event(&self, reason: &str) -> Value {
        let has_reason = |event: &Value| event["reason"] == reason;
        let events = self
            .ns
            .wait_for_list("v1", "Event", "", |events| events.iter().any(has_reason))
            .await;
        events.unwrap().into_iter().find(has_reason).unwrap()
    }
}

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";

/// Adds the reconciler and both webhooks of a kind.
pub(crate) fn queueing<J: GenericJob>(
    kind: JobKind<J>,
    options: Options,
) -> impl Fn(Operator) -> Operator + Send + Sync + 'static {
    move |operator| operator.queue_jobs(kind.clone(), options.clone())
}

pub(crate) fn batch() -> impl Fn(Operator) -> Operator + Send + Sync + 'static {
    queueing(JobKind::batch(), Options::new())
}

pub(crate) fn template(cpu: &str) -> Value {
    let container =
        json!({"name": "main", "image": "app", "resources": {"requests": {"cpu": cpu}}});
    json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
}

pub(crate) fn queued(api_version: &str, kind: &str, name: &str, spec: &Value) -> Value {
    let metadata = json!({"name": name, "labels": {keys::QUEUE_NAME: "main"}});
    json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})
}

/// A queued Job of `pods` pods of one CPU.
pub(crate) fn job(name: &str, pods: i32) -> Value {
    queued(
        "batch/v1",
        "Job",
        name,
        &json!({"parallelism": pods, "completions": pods, "template": template("1")}),
    )
}

pub(crate) fn holds(type_: &'static str) -> impl Fn(&Value) -> bool {
    move |object| condition(object, type_)["status"] == "True"
}

pub(crate) fn is_running(job: &Value) -> bool {
    job["spec"]["suspend"] == false
}
