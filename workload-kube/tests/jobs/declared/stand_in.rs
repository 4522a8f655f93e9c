//! Plays a project's controller, in the simulation and on a control plane.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::object::ApiResource;
use workload_core::reconcile::{
    Declaration, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError, Reconciler,
    Selector, Verb, Watch, Write, async_trait,
};
use workload_testkit::condition;

use super::projects::{Project, Role, Stage};

const PODS: ApiResource = ApiResource::from_static("v1", "Pod", "pods");
const JOB: &str = "example.com/job";

pub(super) struct StandIn(pub(super) Project);

impl StandIn {
    fn jobs(&self) -> Watch<Value> {
        Watch::new(self.0.kind().resource().clone())
    }
}

#[async_trait]
impl Reconciler for StandIn {
    type Snapshot = Option<(Arc<Observed<Value>>, Vec<Observed<Value>>)>;

    fn declare(&self) -> Declaration {
        let owner = |pod: &Observed<Value>| {
            let name = pod["metadata"]["labels"][JOB].as_str();
            Vec::from_iter(name.map(|name| Key::new(pod.namespace(), name)))
        };
        Declaration::new("stand-in")
            .watch(&self.jobs(), |job| vec![job.key()])
            .watch(&Watch::new(PODS), owner)
            .permit(Permission::new(&PODS, [Verb::Create, Verb::Delete]))
            .permit(Permission::status(self.jobs().resource()))
            .permit(Permission::finalizers(self.jobs().resource()))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let own = Selector::all().equals(JOB, key.name());
        let pods = cluster.list_live(PODS.gvk(), key.namespace(), &own).await?;
        let job = cluster.get(&self.jobs(), key.namespace(), key.name())?;
        Ok(job.map(|job| (job, pods)))
    }

    fn decide(&self, seen: &Self::Snapshot, _: Timestamp) -> Result<Plan, ReconcileError> {
        let Some((job, pods)) = seen else {
            return Ok(Plan::new());
        };
        let is_stopped = (self.0.is_stopped)(job);
        let roles = (self.0.roles)(job).into_iter().enumerate();
        let wanted =
            roles.flat_map(|(at, role)| (0..role.1).map(move |index| pod(job, role, at, index)));
        let missing: Vec<_> = wanted
            .filter(|new| {
                !is_stopped && pods.iter().all(|pod| new["metadata"]["name"] != pod.name())
            })
            .collect();
        let is_done =
            |pod: &&Observed<Value>| pod["status"]["phase"] == "Succeeded" && !pod.is_deleting();
        let is_up = |pod| is_done(&pod) || condition(pod, "Ready")["status"] == "True";
        let stage = match is_stopped {
            true if pods.is_empty() => Stage::Stopped,
            false if missing.is_empty() && pods.iter().all(is_up) => Stage::Ready,
            _ => Stage::Busy,
        };
        let status = (self.0.status)(stage, pods.iter().filter(is_done).count());
        let mut reported = job["status"].clone();
        json_patch::merge(&mut reported, &status);
        if reported != job["status"] {
            return Ok(Plan::new().then(Write::patch_status(job.pinned(), status)));
        }
        let unwanted = pods.iter().filter(|pod| is_stopped && !pod.is_deleting());
        let deletions = unwanted.map(|pod| Write::delete(pod.pinned()));
        Ok(missing
            .into_iter()
            .map(Write::create)
            .chain(deletions)
            .collect())
    }
}

fn pod(job: &Observed<Value>, (template, _, cpu, memory): Role, role: usize, index: u64) -> Value {
    let mut pod = job.pointer(template).cloned().unwrap_or_default();
    let requests = json!({"cpu": cpu, "memory": memory});
    let own = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": job.namespace(),
            "name": format!("{}-{role}-{index}", job.name()),
            "labels": {JOB: job.name()},
            "ownerReferences": [job.pinned().controller_reference()],
        },
        "spec": {"containers": [{"name": "main", "image": "app", "resources": {"requests": requests}}]},
    });
    json_patch::merge(&mut pod, &own);
    pod
}
