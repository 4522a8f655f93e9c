use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch};
use kube::runtime::controller::{Action, Controller};
use kube::{Api, Client, CustomResource, Resource, ResourceExt};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const LABEL: &str = "example.com/sweep";

/// One pod for each learning rate.
#[derive(Clone, Debug, CustomResource, Serialize, Deserialize, JsonSchema)]
#[kube(group = "example.com", version = "v1", kind = "Sweep")]
#[kube(namespaced, status = "Progress")]
pub struct SweepSpec {
    pub image: String,
    pub rates: Vec<String>,
    #[serde(default)] // glue
    pub suspend: bool, // glue
    #[serde(default)] // glue
    pub placement: Vec<workload_core::kueue::PodSetInfo>, // glue
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Progress {
    pub active: usize,
    pub running: usize,
    pub ended: usize,
}

impl Sweep {
    pub fn progress(&self) -> Progress {
        self.status.clone().unwrap_or_default()
    }

    pub fn template(&self, rate: &str) -> Value {
        let container = json!({
            "name": "trial",
            "image": self.spec.image,
            "args": ["--rate", rate],
            "resources": {"requests": {"cpu": "1"}},
        });
        json!({"spec": {"restartPolicy": "Never", "containers": [container]}})
    }
}

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
enum Error {
    Api(#[from] kube::Error),
    Json(#[from] serde_json::Error),
    Placement(#[from] workload_core::kueue::JobError), // glue
}

pub async fn run(client: Client, namespace: String) {
    let sweeps = Api::<Sweep>::namespaced(client.clone(), &namespace);
    let pods = Api::<Pod>::namespaced(client, &namespace);
    let retry = |_, _: &Error, _| Action::requeue(Duration::from_secs(1));
    Controller::new(sweeps.clone(), Default::default())
        .owns(pods.clone(), Default::default())
        .run(reconcile, retry, Arc::new((sweeps, pods)))
        .for_each(async |_| {})
        .await;
}

async fn reconcile(sweep: Arc<Sweep>, apis: Arc<(Api<Sweep>, Api<Pod>)>) -> Result<Action, Error> {
    let ((sweeps, pods), name) = (&*apis, sweep.name_any());
    let own = ListParams::default().labels(&format!("{LABEL}={name}"));
    let existing = pods.list(&own).await?.items;
    let count = |phases: &[&str]| {
        let staying = |pod: &&Pod| pod.metadata.deletion_timestamp.is_none();
        let all = existing.iter().filter(staying);
        let all = all.filter_map(|pod| pod.status.as_ref());
        let all = all.filter_map(|status| status.phase.as_deref());
        all.filter(|phase| phases.contains(phase)).count()
    };

    let mut missing = Vec::new();
    for (index, rate) in sweep.spec.rates.iter().enumerate() {
        let mut pod = sweep.template(rate);
        if let Some(placement) = sweep.spec.placement.first() {
            placement.merge_into(&mut pod)?; // glue, and the test around it
        }
        let mut pod: Pod = serde_json::from_value(pod)?;
        pod.metadata.name = Some(format!("{name}-{index}"));
        pod.labels_mut().insert(LABEL.into(), name.clone());
        let owner = sweep.controller_owner_ref(&());
        pod.owner_references_mut().extend(owner);
        missing.push(pod);
    }
    missing.retain(|new| existing.iter().all(|old| old.name_any() != new.name_any()));
    missing.retain(|_| !sweep.spec.suspend); // glue

    let ended = count(&["Succeeded", "Failed"]);
    let progress = Progress {
        active: existing.len() + missing.len() - ended,
        running: count(&["Running"]),
        ended,
    };
    if progress != sweep.progress() {
        let version = json!({"resourceVersion": sweep.resource_version()});
        let patch = Patch::Merge(json!({"metadata": version, "status": progress}));
        let params = Default::default();
        sweeps.patch_status(&name, &params, &patch).await?;
    }
    for pod in &missing {
        pods.create(&Default::default(), pod).await?;
    }
    for pod in existing.iter().filter(|_| sweep.spec.suspend) {
        pods.delete(&pod.name_any(), &Default::default()).await?; // glue, and the loop around it
    }
    Ok(Action::await_change())
}
