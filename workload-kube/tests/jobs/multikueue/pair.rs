//! One test's namespace and operators, in the two clusters that all tests share.

use std::time::Duration;

use serde_json::Value;
use tokio::sync::RwLock;
use workload_appwrapper::v1beta2::AppWrapper;
use workload_core::crd::Crd;
use workload_core::kueue::{JobKind, Options, keys};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Flavor, Kueue, MultiKueue, Queue, Release};
use workload_testkit::{ControlPlane, Namespace, Scope};

use super::kinds::typed;
use crate::render::{RENDERS, Render};
use crate::support::{Bench, HOSTNAME, holds};

/// The test that cuts the connection has it to itself.
pub(super) static CONNECTION: RwLock<()> = RwLock::const_new(());

pub(super) struct Pair {
    pub(super) clusters: &'static MultiKueue,
    pub(super) manager: Bench,
    pub(super) worker: Bench,
}

impl Pair {
    /// With a queue `main` of 4 CPUs: on `node-1` in the manager, and on `node-2` in the worker.
    pub(super) async fn new(
        add: impl Fn(Operator, Options) -> Operator + Clone + Send + Sync + 'static,
    ) -> Self {
        let crds = [
            Crd::new::<Render>(RENDERS, Scope::Namespaced).to_json(),
            AppWrapper::crd().to_json(),
        ];
        let clusters = MultiKueue::builder()
            .release(Release::V0_19)
            .kind(typed())
            .kind(JobKind::<AppWrapper>::of())
            .worker_lost_timeout(Duration::from_secs(2));
        let clusters = clusters.shared(ControlPlane::builder().crds(crds));
        let clusters = clusters.await.unwrap();
        let side = async |kueue: &'static Kueue, ns, queue: Queue, options: Options| {
            queue.apply(&ns).await.unwrap();
            let add = add.clone();
            Bench::within(kueue.plane(), ns, move |it| add(it, options.clone())).await
        };
        let [here, there] = clusters.namespace().await.unwrap();
        let dispatching = queue("main", "node-1").dispatching();
        let options = Options::new().multikueue_manager();
        let (manager, worker) = tokio::join!(
            side(clusters.manager(), here, dispatching, options),
            side(
                clusters.worker(),
                there,
                queue("main", "node-2"),
                Options::new()
            ),
        );
        Self {
            clusters,
            manager,
            worker,
        }
    }

    /// Waits until the worker runs these pods for `job` and the manager knows, and returns the
    /// manager's Workload and its copy.
    pub(super) async fn runs(&self, job: &Value, count: usize) -> [Value; 2] {
        let is_up = |it: &Value| {
            let sizes = it["spec"]["podSets"].as_array().unwrap().iter();
            let pods: u64 = sizes.map(|set| set["count"].as_u64().unwrap()).sum();
            holds("PodsReady")(it) && !holds("Evicted")(it) && usize::try_from(pods) == Ok(count)
        };
        let own = self.manager.workload(job, is_up).await;
        assert_eq!(own["status"]["clusterName"], MultiKueue::WORKER);
        let marked = format!("{}=true", keys::MULTIKUEUE_WORKER_POD);
        let is_placed = |pod: &Value| {
            pod["spec"]["nodeSelector"][HOSTNAME] == "node-2"
                && pod["metadata"]["deletionTimestamp"].is_null()
                && holds("Ready")(pod)
        };
        let all = |pods: &[Value]| pods.len() == count && pods.iter().all(is_placed);
        let pods = self.worker.ns.wait_for_list("v1", "Pod", &marked, all);
        pods.await.unwrap();
        let remote = self.worker.until(job, |_| true).await;
        let copy = self.worker.workload(&remote, is_up).await;
        assert_eq!(copy["metadata"]["name"], own["metadata"]["name"]);
        assert_eq!(copy["spec"], own["spec"]);
        let started = |it: &Value| it["spec"]["suspend"] != true;
        self.manager.until(job, started).await;
        [own, copy]
    }

    /// Waits until no copy is left, checks that the manager never had a pod, and has both audited.
    pub(super) async fn end(mut self) {
        let kinds = [(API_VERSION, "Workload"), ("example.com/v1", "Render")];
        for (version, kind) in kinds {
            let ns = &self.worker.ns;
            let gone = ns.wait_for_list(version, kind, keys::MULTIKUEUE_ORIGIN, <[_]>::is_empty);
            gone.await.unwrap();
        }
        let writes = self.manager.plane.writes().unwrap().into_iter();
        let mut own = writes.filter(|write| write.namespace == self.manager.ns.name());
        assert_eq!(own.find(|write| write.resource == "pods"), None);
        self.stop().await;
    }

    pub(super) async fn stop(&mut self) {
        self.manager.operator.stop().await.unwrap();
        self.worker.operator.stop().await.unwrap();
    }
}

pub(super) fn queue(name: &str, node: &str) -> Queue {
    let flavor = Flavor::new("cpu").quota("cpu", "4");
    Queue::new(name)
        .flavor(flavor.node_label(HOSTNAME, node))
        .preempt_lower_priority()
}

pub(super) async fn pods(ns: &Namespace) -> Vec<Value> {
    ns.list("v1", "Pod", "").await.unwrap()
}
