//! The cluster that jobs are queued in, and what users do to them.

use serde_json::{Value, json};
use workload_core::kueue::{GenericJob, JobKind, JobWebhook, Options};
use workload_core::object::Gvk;
use workload_core::reconcile::ApiError;
use workload_core::resources::Quantity;
use workload_testkit::simulation::{
    Change, Cluster, JobController, Kubelet, Kueue, Object, Script, Simulation,
};

use super::render::RenderController;
use crate::{NAMESPACE, POD, ensure};

/// There is quota for one job of two pods at a time.
pub(super) fn kueue() -> Kueue {
    Kueue::new()
        .quota("cpu", Quantity::from_units(3))
        .node_label("pool", "gpu")
}

/// Everything but the reconciler and the user.
pub(super) fn cluster<J: GenericJob>(kind: &JobKind<J>, kueue: Kueue) -> Simulation {
    let class = |name, value| json!({"apiVersion": "kueue.x-k8s.io/v1beta2", "kind": "WorkloadPriorityClass", "metadata": {"name": name}, "value": value});
    let gvk = kind.resource().gvk().clone();
    let simulation = Simulation::new()
        .object(class("low", 1))
        .object(class("high", 2))
        .webhook(JobWebhook::defaulting(kind.clone(), Options::new()))
        .job_invariants(kind.clone())
        .invariant("a job without quota is restored", is_restored_on_release)
        .actor(kueue)
        .actor(Kubelet::new());
    match gvk.kind() {
        "Job" => simulation.actor(JobController::new()),
        _ => simulation.actor(RenderController),
    }
    .end_state(move |cluster| end_state(cluster, &gvk))
}

fn is_restored_on_release(cluster: &Cluster, change: &Change) -> Result<(), String> {
    let workload = change.object();
    let released =
        change.ceased(|object| object.is_true("QuotaReserved")) && !workload.is_deleting();
    let is_placed = |job: &Object| {
        workload.is_owned_by(job) && !job["spec"]["template"]["spec"]["nodeSelector"].is_null()
    };
    let unfinished = released && !workload.is_true("Finished");
    ensure(
        !unfinished || !cluster.objects().any(is_placed),
        "it keeps the flavor's nodes",
    )
}

/// Which conditions an object has gathered on its way depends on who won each race.
fn end_state(cluster: &Cluster, gvk: &Gvk) -> Value {
    let jobs = cluster.list(gvk).into_iter().map(|job| {
        json!({"name": job.name(), "annotations": job["metadata"]["annotations"], "spec": job["spec"]})
    });
    let workloads = cluster.list(&Kueue::WORKLOAD).into_iter().map(|workload| {
        json!({
            "name": workload.name(),
            "finalizers": workload["metadata"]["finalizers"],
            "spec": workload["spec"],
            "conditions": (["Admitted", "Evicted", "Finished"].map(|type_| workload.is_true(type_))),
        })
    });
    jobs.chain(workloads).collect()
}

/// A job of either kind, with the priority class of its name.
#[derive(Clone)]
pub(super) struct Job(pub(super) Gvk, pub(super) &'static str);

impl Job {
    pub(super) fn manifest(&self) -> Value {
        let labels =
            json!({"kueue.x-k8s.io/queue-name": "q", "kueue.x-k8s.io/priority-class": self.1});
        let container = json!({"name": "c", "image": "i", "resources": {"requests": {"cpu": "1"}}});
        json!({
            "apiVersion": self.0.api_version(),
            "kind": self.0.kind(),
            "metadata": {"namespace": NAMESPACE, "name": self.1, "labels": labels},
            "spec": {"parallelism": 2, "template": {"spec": {"containers": [container]}}},
        })
    }

    pub(super) fn get(&self, cluster: &Cluster) -> Result<Object, ApiError> {
        cluster.require(&self.0, NAMESPACE, self.1)
    }

    fn dependents(&self, cluster: &Cluster, gvk: &Gvk) -> Vec<Object> {
        let mut all = self
            .get(cluster)
            .map_or(Vec::new(), |job| cluster.owned_by(&job, gvk));
        all.retain(|object| !object.is_deleting());
        all
    }

    pub(super) fn workload(&self, cluster: &Cluster) -> Option<Object> {
        self.dependents(cluster, &Kueue::WORKLOAD).pop()
    }

    /// Whether the condition holds for its Workload.
    pub(super) fn is(&self, type_: &'static str) -> impl Fn(&Cluster) -> bool + use<> {
        let job = self.clone();
        move |cluster| {
            job.workload(cluster)
                .is_some_and(|workload| workload.is_true(type_))
        }
    }

    /// Whether it has this many pods running on the flavor's nodes, and is not about to lose them.
    pub(super) fn runs(&self, count: usize) -> impl Fn(&Cluster) -> bool + use<> {
        let job = self.clone();
        move |cluster| {
            let pods = job.dependents(cluster, &POD);
            pods.len() == count
                && (pods.iter())
                    .all(|pod| pod.is_true("Ready") && pod["spec"]["nodeSelector"]["pool"] == "gpu")
                && job.is("Admitted")(cluster)
                && !job.is("Evicted")(cluster)
                && job
                    .get(cluster)
                    .is_ok_and(|job| job["spec"]["suspend"] == false)
        }
    }

    pub(super) fn run_to_its_end(&self, script: Script) -> Script {
        let job = self.clone();
        script
            .until("it runs", self.runs(2))
            .then("its pods succeed", move |cluster| {
                let pods = job.dependents(cluster, &POD);
                pods.iter()
                    .try_for_each(|pod| Kubelet::exit(cluster, pod, 0).map(drop))
            })
            .until("it has finished", self.is("Finished"))
    }

    pub(super) fn delete(&self) -> impl Fn(&mut Cluster) -> Result<Object, ApiError> + use<> {
        let job = self.clone();
        move |cluster| cluster.delete(&job.get(cluster)?)
    }
}

/// A job is queued, admitted, preempted, readmitted and finished, and the other one is deleted.
///
/// The second job comes as soon as the first is admitted, so that the eviction may land anywhere
/// from before the start to after it.
pub(super) fn preemption(gvk: &Gvk) -> Script {
    let (low, high) = (Job(gvk.clone(), "low"), Job(gvk.clone(), "high"));
    let script = Script::new()
        .create(low.manifest())
        .until("the first is admitted", low.is("Admitted"))
        .create(high.manifest());
    let script = high.run_to_its_end(script).then("delete", high.delete());
    low.run_to_its_end(script)
}
