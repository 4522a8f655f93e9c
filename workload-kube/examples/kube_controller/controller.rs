//! An ordinary kube-rs controller. For queueing, it obeys `spec.suspend` and `spec.placement`.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::runtime::controller::{Action, Controller};
use kube::runtime::watcher::Config;
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use workload_core::kueue::JobError;

use super::training::{Status, Training};

/// Holds the UID of the Training.
const OWNER: &str = "example.com/training";

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error(transparent)]
    Api(#[from] kube::Error),
    #[error(transparent)]
    Placement(#[from] JobError),
}

pub(crate) async fn run(client: Client, namespace: Option<String>) {
    let (trainings, pods): (Api<Training>, Api<Pod>) = match &namespace {
        Some(name) => (
            Api::namespaced(client.clone(), name),
            Api::namespaced(client.clone(), name),
        ),
        None => (Api::all(client.clone()), Api::all(client.clone())),
    };
    let retry = |_, _: &Error, _| Action::requeue(Duration::from_secs(1));
    Controller::new(trainings, Config::default())
        .owns(pods, Config::default().labels(OWNER))
        .run(reconcile, retry, Arc::new(client))
        .for_each(async |result| {
            if let Err(error) = result {
                tracing::warn!(?error, "reconcile failed");
            }
        })
        .await;
}

async fn reconcile(training: Arc<Training>, client: Arc<Client>) -> Result<Action, Error> {
    let namespace = training.namespace().unwrap_or_default();
    let trainings = Api::<Training>::namespaced((*client).clone(), &namespace);
    let pods = Api::<Pod>::namespaced((*client).clone(), &namespace);
    let owned = format!("{OWNER}={}", training.uid().unwrap_or_default());
    let existing = pods
        .list(&ListParams::default().labels(&owned))
        .await?
        .items;

    let mut status = observe(&training, &existing);
    let has_ended = status.succeeded.is_some();
    let runs = !training.spec.suspend && !has_ended && training.meta().deletion_timestamp.is_none();
    let mut missing = if runs { wanted(&training)? } else { Vec::new() };
    missing.retain(|pod| existing.iter().all(|old| old.name_any() != pod.name_any()));

    // Pods are counted before they are created, and only for this version of the Training. Else
    // it could look idle, and lose its quota, while it has some.
    status.active += i32::try_from(missing.len()).unwrap_or_default();
    if training.status.as_ref() != Some(&status) {
        let version = json!({"resourceVersion": training.resource_version()});
        let patch = Patch::Merge(json!({"metadata": version, "status": status}));
        let (name, params) = (training.name_any(), PatchParams::default());
        trainings.patch_status(&name, &params, &patch).await?;
    }
    for pod in &missing {
        pods.create(&PostParams::default(), pod).await?;
    }
    // The pods that ended a Training are kept for their logs.
    let is_surplus = |pod: &&Pod| match phase(pod) {
        "Terminating" => false,
        "Succeeded" | "Failed" if has_ended => false,
        _ => !runs,
    };
    for pod in existing.iter().filter(is_surplus) {
        pods.delete(&pod.name_any(), &DeleteParams::default())
            .await?;
    }
    Ok(Action::await_change())
}

fn phase(pod: &Pod) -> &str {
    let phase = pod.status.as_ref().and_then(|it| it.phase.as_deref());
    let terminating = pod
        .meta()
        .deletion_timestamp
        .as_ref()
        .map(|_| "Terminating");
    terminating.or(phase).unwrap_or("Pending")
}

fn observe(training: &Training, pods: &[Pod]) -> Status {
    let mut status = Status {
        succeeded: training.status.as_ref().and_then(|it| it.succeeded),
        ..Status::default()
    };
    for pod in pods {
        match phase(pod) {
            "Failed" => status.succeeded = status.succeeded.or(Some(false)),
            "Succeeded" if pod.name_any().ends_with("-launcher-0") => {
                status.succeeded = status.succeeded.or(Some(true));
            }
            "Succeeded" => {}
            phase => {
                status.active += 1;
                status.running += i32::from(phase == "Running");
            }
        }
    }
    status
}

fn wanted(training: &Training) -> Result<Vec<Pod>, JobError> {
    let mut pods = Vec::new();
    for (position, (role, count, mut template)) in training.roles().into_iter().enumerate() {
        if let Some(placement) = training.spec.placement.get(position) {
            placement.merge_into(&mut template)?;
        }
        for index in 0..count {
            let mut metadata = template.metadata.clone().unwrap_or_default();
            metadata.name = Some(format!("{}-{role}-{index}", training.name_any()));
            metadata.owner_references = training.controller_owner_ref(&()).map(|it| vec![it]);
            let labels = metadata.labels.get_or_insert_default();
            labels.insert(OWNER.to_owned(), training.uid().unwrap_or_default());
            pods.push(Pod {
                metadata,
                spec: template.spec.clone(),
                status: None,
            });
        }
    }
    Ok(pods)
}
