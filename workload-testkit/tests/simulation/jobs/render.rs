//! A custom job, with the controller that makes its pods.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use workload_core::kueue::{Completion, GenericJob, JobError, PodSet, PodSetInfo};
use workload_core::object::ApiResource;
use workload_testkit::simulation::{Actor, ActorError, Change, Cluster};

use crate::POD;

pub(crate) const RENDERS: ApiResource =
    ApiResource::from_static("example.com/v1", "Render", "renders");

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Render {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Serialize, Deserialize)]
struct Spec {
    #[serde(default)]
    suspend: bool,
    parallelism: i32,
    template: Value,
}

#[derive(Clone, Default, Serialize, Deserialize)]
struct Status {
    pods: i32,
    done: bool,
}

impl GenericJob for Render {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        Ok(vec![PodSet::new(
            "workers",
            self.spec.parallelism,
            &self.spec.template,
        )?])
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.merge_into(&mut self.spec.template)?;
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.restore(&mut self.spec.template)
    }

    fn finished(&self) -> Option<Completion> {
        self.status
            .done
            .then(|| Completion::Succeeded("Rendered".into()))
    }

    fn is_active(&self) -> bool {
        self.status.pods > 0
    }

    fn pods_ready(&self) -> bool {
        self.status.pods == self.spec.parallelism
    }
}

/// Counts a pod until it is gone, and calls a Render done when all of its pods have succeeded.
#[derive(Clone)]
pub(super) struct RenderController;

impl Actor for RenderController {
    fn name(&self) -> &'static str {
        "render-controller"
    }

    fn act(&mut self, cluster: &mut Cluster) -> Result<(), ActorError> {
        for render in cluster.list(RENDERS.gvk()) {
            if render.is_deleting() || render["status"]["done"] == true {
                continue;
            }
            let (spec, mut pods) = (&render["spec"], cluster.owned_by(&render, &POD));
            let done =
                !pods.is_empty() && pods.iter().all(|pod| pod["status"]["phase"] == "Succeeded");
            if spec["suspend"] == true {
                if let Some(pod) = pods.iter().find(|pod| !pod.is_deleting()) {
                    cluster.delete(pod)?;
                }
            } else if spec["parallelism"].as_u64() > Some(pods.len() as u64) {
                let metadata = json!({
                    "namespace": render.namespace(),
                    "generateName": format!("{}-", render.name()),
                    "ownerReferences": [render.pinned().controller_reference()],
                });
                let spec = &spec["template"]["spec"];
                let pod =
                    json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec});
                pods.push(cluster.create(pod)?);
            }
            let status = json!({"pods": pods.len(), "done": done});
            if render["status"] != status {
                cluster.patch_status(&render, status)?;
            }
        }
        Ok(())
    }

    fn is_concerned(&self, change: &Change) -> bool {
        [RENDERS.gvk(), &POD].contains(&change.object().gvk())
    }
}
