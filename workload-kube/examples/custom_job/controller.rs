//! Runs the pods of a Render. It knows nothing of Kueue; it only obeys `spec.suspend` and
//! `spec.managedBy`.

use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;
use serde_json::json;
use workload_core::object::MetaExt;
use workload_core::reconcile::{
    Declaration, Index, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, Verb, Watch, Write, async_trait,
};

use super::render::{CONTROLLER, RENDERS, Render, Status};

const WORKER: &str = "example.com/render-worker";
const BY_OWNER: Index<Pod> = Index::new("owner", |pod| {
    pod.metadata
        .controller()
        .map(|owner| owner.uid.clone())
        .into_iter()
        .collect()
});

pub(crate) struct Controller {
    renders: Watch<Render>,
    pods: Watch<Pod>,
}

impl Controller {
    pub(crate) fn new() -> Self {
        Self {
            renders: Watch::new(RENDERS),
            pods: Watch::of().selecting(Selector::all().exists(WORKER)),
        }
    }
}

#[async_trait]
impl Reconciler for Controller {
    type Snapshot = Option<(Arc<Observed<Render>>, Vec<Arc<Observed<Pod>>>)>;

    fn declare(&self) -> Declaration {
        let owner = |pod: &Observed<Pod>| {
            pod.metadata
                .controller()
                .map(|owner| Key::new(pod.namespace(), &owner.name))
        };
        Declaration::new("render")
            .watch(&self.renders, |render| vec![render.key()])
            .watch(&self.pods, move |pod| owner(pod).into_iter().collect())
            .index(&self.pods, &BY_OWNER)
            .permit(Permission::status(&RENDERS))
            .permit(Permission::finalizers(&RENDERS))
            .permit(Permission::new(
                self.pods.resource(),
                [Verb::Create, Verb::Delete],
            ))
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let Some(render) = cluster.get(&self.renders, key.namespace(), key.name())? else {
            return Ok(None);
        };
        let pods = cluster.lookup(&self.pods, &BY_OWNER, key.namespace(), render.uid())?;
        Ok(Some((render, pods)))
    }

    fn decide(&self, seen: &Self::Snapshot, _: Timestamp) -> Result<Plan, ReconcileError> {
        let Some((render, pods)) = seen.as_ref().filter(|(render, _)| !render.is_deleting()) else {
            return Ok(Plan::new());
        };
        if (render.spec.managed_by.as_ref()).is_some_and(|name| name != CONTROLLER) {
            return Ok(Plan::new());
        }
        let mut status = Status::default();
        let mut changes = Plan::new();
        for pod in pods {
            match pod
                .status
                .as_ref()
                .and_then(|status| status.phase.as_deref())
            {
                _ if pod.is_deleting() => status.active += 1,
                Some("Succeeded") => status.succeeded += 1,
                Some("Failed") => status.failed += 1,
                phase => {
                    status.active += 1;
                    status.running += i32::from(phase == Some("Running"));
                    changes.extend(render.spec.suspend.then(|| Write::delete(pod.pinned())));
                }
            }
        }
        let ended = render.status.failed > 0 || render.status.succeeded >= render.spec.workers;
        for index in (0..render.spec.workers).filter(|_| !render.spec.suspend && !ended) {
            let name = format!("{}-{index}", render.name());
            if !pods.iter().any(|pod| pod.name() == name) {
                status.active += 1;
                changes.push(create_worker(render, &name));
            }
        }
        // Pods are counted before they are created, so that a Render never looks idle while it has any.
        let report =
            (status != render.status).then(|| Write::patch_status(render.pinned(), json!(status)));
        Ok(report.into_iter().collect::<Plan>().and(changes))
    }
}

fn create_worker(render: &Observed<Render>, name: &str) -> Write {
    let mut metadata = render.spec.template.metadata.clone().unwrap_or_default();
    metadata.name = Some(name.to_owned());
    metadata.namespace = Some(render.namespace().to_owned());
    metadata.owner_references = Some(vec![render.pinned().controller_reference()]);
    metadata
        .labels
        .get_or_insert_default()
        .insert(WORKER.to_owned(), "true".to_owned());
    Write::create(
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": render.spec.template.spec}),
    )
}
