//! One test's namespace, with Kueue, a controller and our operator.

use std::future::ready;
use std::time::Duration;

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, TryStreamExt};
use serde_json::{Value, json};
use tokio::sync::OnceCell;
use tokio::time::timeout;
use workload_core::kueue::{JobDescription, JobKind, Options};
use workload_core::object::{Gvk, ObjectRef};
use workload_core::resources::ResourceList;
use workload_core::session::{Applied, Error, OnChange, RunClient, RunEvent, Runtime};
use workload_kube::SessionClient;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Flavor, Kueue, Queue};
use workload_testkit::peers::{Controller, Peer};
use workload_testkit::{Behavior, ControlPlane, Namespace, RunningOperator, condition, eventually};

use crate::objects::{has_ended, holds, merged, requests, session, text};

const CONTROLLERS: [Controller; 4] = [
    Controller::JobSet,
    Controller::KubeRay,
    Controller::KubeRayV1_6,
    Controller::TrainingOperator,
];
const POD_SET: &str = "kueue.x-k8s.io/podset";
/// Only a failing test waits this out.
const PATIENCE: Duration = Duration::from_mins(2);

pub(crate) struct Bench {
    pub(crate) plane: &'static ControlPlane,
    pub(crate) peer: &'static Peer,
    pub(crate) ns: Namespace,
    client: SessionClient,
}

/// The shared one, or for the second KubeRay another.
async fn plane(controller: Controller) -> &'static ControlPlane {
    static KUEUES: [OnceCell<&Kueue>; 2] = [const { OnceCell::const_new() }; 2];
    let is_apart = |it: Controller| it == Controller::KubeRayV1_6;
    let start = async || {
        let mut crds = Vec::new();
        for other in CONTROLLERS {
            if is_apart(other) == is_apart(controller) {
                crds.extend(other.crds().await.unwrap());
            }
        }
        let plane = ControlPlane::builder().crds(crds);
        Kueue::builder().shared(plane).await.unwrap()
    };
    let slot = &KUEUES[usize::from(is_apart(controller))];
    slot.get_or_init(start).await.plane()
}

pub(crate) fn known(api_version: &str, kind: &str) -> JobDescription {
    JobDescription::known(&Gvk::new(api_version, kind)).unwrap()
}

pub(crate) fn shipped(kind: &str) -> JobDescription {
    let mut shipped = JobDescription::shipped().into_iter();
    shipped
        .find(|found| found.resource().gvk().kind() == kind)
        .unwrap()
}

impl Bench {
    pub(crate) async fn new(controller: Controller) -> Self {
        static PEERS: [OnceCell<Peer>; 4] = [const { OnceCell::const_new() }; 4];
        let plane = plane(controller).await;
        let slot = CONTROLLERS.iter().position(|known| *known == controller);
        let start = async || controller.start(plane).await.unwrap();
        let peer = PEERS[slot.unwrap()].get_or_init(start).await;
        let ns = plane.namespace().await.unwrap();
        let flavor = Flavor::new("all")
            .quota("cpu", "100")
            .quota("memory", "100Gi");
        let flavor = flavor.node_label("kubernetes.io/os", "linux");
        Queue::new("main").flavor(flavor).apply(&ns).await.unwrap();
        let client = SessionClient::new(plane.client().unwrap());
        Self {
            plane,
            peer,
            ns,
            client,
        }
    }

    /// Queues these kinds and batch Jobs, which controllers make for them.
    pub(crate) async fn operator(&self, kinds: &[JobDescription]) -> RunningOperator {
        let (name, kinds) = (self.ns.name().to_owned(), kinds.to_vec());
        let operator = move || {
            let jobs = Operator::new()
                .namespace(&name)
                .queue_jobs(JobKind::batch(), Options::new());
            let kinds = kinds.iter().cloned().map(JobKind::declared);
            kinds.fold(jobs, |operator, kind| {
                operator.queue_jobs(kind, Options::new())
            })
        };
        self.plane.run_operator(operator).await.unwrap()
    }

    pub(crate) async fn until(&self, object: &Value, accept: impl FnMut(&Value) -> bool) -> Value {
        let (api_version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        let found = self
            .ns
            .wait_for(api_version, kind, text(object, "/metadata/name"), accept);
        found.await.unwrap()
    }

    /// Waits until there is exactly one Workload, and `accept` likes it.
    pub(crate) async fn workload(&self, mut accept: impl FnMut(&Value) -> bool) -> Value {
        let only = |found: &[Value]| matches!(found, [workload] if accept(workload));
        let found = self.ns.wait_for_list(API_VERSION, "Workload", "", only);
        found.await.unwrap().remove(0)
    }

    pub(crate) async fn pods(&self, accept: impl FnMut(&[Value]) -> bool) -> Vec<Value> {
        self.ns
            .wait_for_list("v1", "Pod", "", accept)
            .await
            .unwrap()
    }

    /// Gives each pod of a pod set its fate.
    pub(crate) async fn set_pods(&self, pod_set: &str, behavior: Behavior) {
        let selector = format!("{POD_SET}={pod_set}");
        let pods = self.ns.list("v1", "Pod", &selector).await.unwrap();
        assert!(!pods.is_empty(), "{pod_set} has no pods");
        for pod in pods {
            let name = text(&pod, "/metadata/name");
            self.ns.set_pod(name, behavior).await.unwrap();
        }
    }

    pub(crate) async fn wait_ready(&self, job: &Value, limit: Duration) -> Result<(), Error> {
        session(job)
            .wait_ready(&self.client, self.ns.name(), limit, &|_| {})
            .await
    }

    pub(crate) async fn apply(&self, job: &Value, on_change: OnChange) -> Result<Applied, Error> {
        let client = self.client.clone().on_change(on_change);
        session(job).apply(&client, self.ns.name()).await
    }

    /// Starts a job as a session.
    pub(crate) async fn start(&self, job: &Value, pods: usize) {
        self.apply(job, OnChange::Refuse).await.unwrap();
        self.runs_as_charged(job, pods).await;
    }

    /// Waits until the pods that run are just those that the Workload is charged for.
    pub(crate) async fn pods_are_as_charged(&self, workload: &Value, count: usize) {
        let mut charged = Vec::<(String, ResourceList)>::new();
        for set in workload["spec"]["podSets"].as_array().unwrap() {
            let each = (text(set, "/name").to_owned(), requests(&set["template"]));
            charged.extend((0..set["count"].as_u64().unwrap()).map(|_| each.clone()));
        }
        assert_eq!(charged.len(), count, "{charged:?}");
        charged.sort_by(|a, b| a.0.cmp(&b.0));

        let running = || async {
            let pods = self.ns.list("v1", "Pod", "").await?;
            let describe = |pod: &Value| {
                let set = pod["metadata"]["labels"][POD_SET]
                    .as_str()
                    .unwrap_or("none");
                (set.to_owned(), requests(pod))
            };
            let mut running: Vec<_> = pods
                .iter()
                .filter(|pod| !has_ended(pod))
                .map(describe)
                .collect();
            running.sort_by(|a, b| a.0.cmp(&b.0));
            workload_testkit::Result::<_>::Ok(running)
        };
        let what = format!("the pods {charged:?}");
        eventually(&what, running, |running| *running == charged)
            .await
            .unwrap();
    }

    /// As [`pods_are_as_charged`](Self::pods_are_as_charged), and until the session is ready.
    pub(crate) async fn runs_as_charged(&self, job: &Value, count: usize) {
        let workload = self.workload(holds("PodsReady")).await;
        self.pods_are_as_charged(&workload, count).await;
        self.wait_ready(job, PATIENCE).await.unwrap();
        let runtime = session(job);
        runtime
            .select_target(&self.client, self.ns.name())
            .await
            .unwrap();

        // A run finds the same pods, by the labels that the controller gives them.
        let starts = self
            .follow(job)
            .try_filter(|it| ready(matches!(it, RunEvent::Started { .. })));
        let starts = timeout(PATIENCE, starts.take(count).try_collect::<Vec<_>>()).await;
        assert_eq!(starts.unwrap().unwrap().len(), count);
    }

    fn follow(&self, job: &Value) -> BoxStream<'static, Result<RunEvent, Error>> {
        let ObjectRef { gvk, name, .. } = ObjectRef::of_json(job).unwrap();
        (self.client).follow(&ObjectRef::namespaced(gvk, self.ns.name(), name))
    }

    pub(crate) async fn set_active(&self, active: bool) {
        let (workload, patch) = (
            self.workload(|_| true).await,
            json!({"spec": {"active": active}}),
        );
        self.ns.patch(&workload, &patch).await.unwrap();
    }

    pub(crate) async fn set_queue(&self, stop_policy: &str) {
        let queue = self
            .ns
            .get(API_VERSION, "LocalQueue", "main")
            .await
            .unwrap();
        let patch = json!({"spec": {"stopPolicy": stop_policy}});
        self.ns.patch(&queue, &patch).await.unwrap();
    }

    pub(crate) async fn released(&self) {
        self.workload(|workload| workload["status"]["admission"].is_null())
            .await;
        self.pods(<[Value]>::is_empty).await;
    }

    pub(crate) async fn evict_and_resume(&self, job: &Value, pods: usize) {
        self.set_queue("HoldAndDrain").await;
        self.released().await;
        let report = || async {
            let outcome = self.wait_ready(job, Duration::from_secs(1)).await;
            outcome
                .err()
                .map(|error| error.to_string())
                .ok_or("it is ready")
        };
        let says_why = |report: &String| report.contains("is suspended");
        eventually("the session to say why it waits", report, says_why)
            .await
            .unwrap();

        self.set_queue("None").await;
        self.runs_as_charged(job, pods).await;
    }

    /// Ends the audit. A controller reports that a job has ended before it ends the job's other
    /// pods, so for a moment they run on a finished Workload.
    pub(crate) async fn allow_pods_to_outlast_the_job(&self) {
        self.ns.audit_quota().await.unwrap();
        self.ns.skip_quota_audit();
    }

    /// Waits until the Workload and the session have both ended so, and no pod runs.
    pub(crate) async fn ends(&self, job: &Value, reason: &str) {
        let workload = self.workload(holds("Finished")).await;
        assert_eq!(condition(&workload, "Finished")["reason"], reason);
        self.pods(|pods| pods.iter().all(has_ended)).await;
        match (reason, self.wait_ready(job, PATIENCE).await) {
            ("Succeeded", Err(Error::Completed(_)))
            | ("Failed", Err(Error::WorkloadFailed { .. } | Error::PodFailed { .. })) => {}
            other => panic!("{other:?}"),
        }
        let events = timeout(PATIENCE, self.follow(job).try_collect::<Vec<_>>()).await;
        let last = events.unwrap().unwrap().pop();
        let is_right = |code: i32| (code == 0) == (reason == "Succeeded");
        assert!(matches!(last, Some(RunEvent::Finished { exit_code, .. }) if is_right(exit_code)));
    }

    /// Deletes the job, and waits until nothing is left of it.
    pub(crate) async fn delete(&self, job: &Value) {
        self.ns.delete(job).await.unwrap();
        for (api_version, kind) in [
            (text(job, "/apiVersion"), text(job, "/kind")),
            (API_VERSION, "Workload"),
            ("batch/v1", "Job"),
            ("v1", "Pod"),
        ] {
            let gone = self
                .ns
                .wait_for_list(api_version, kind, "", <[Value]>::is_empty);
            gone.await.unwrap();
        }
    }

    /// Gives a session that is not queued another image.
    pub(crate) async fn replaces_its_pods(&self, job: &Value) {
        let old = merged(job.clone(), &json!({"metadata": {"labels": null}}));
        let new = serde_json::from_str(&old.to_string().replace("app:1", "app:2")).unwrap();
        self.apply(&old, OnChange::Refuse).await.unwrap();
        self.wait_ready(&old, PATIENCE).await.unwrap();

        let refused = self.apply(&new, OnChange::Refuse).await;
        assert!(matches!(refused, Err(Error::Changed(_))), "{refused:?}");
        let applied = self.apply(&new, OnChange::Replace).await.unwrap();
        assert_eq!(applied, Applied::Replaced);
        self.wait_ready(&new, PATIENCE).await.unwrap();
        let runtime = session(&new);
        let target = runtime
            .select_target(&self.client, self.ns.name())
            .await
            .unwrap();
        let pod = self.ns.get("v1", "Pod", &target.pod_name).await.unwrap();
        assert_eq!(pod["spec"]["containers"][0]["image"], "app:2");
        let is_new = |pod: &Value| pod["spec"]["containers"][0]["image"] == "app:2";
        self.pods(|pods| pods.iter().all(is_new)).await;
    }
}
