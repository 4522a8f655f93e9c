//! Creating pods, and following them until they may run.

use std::collections::HashSet;
use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::core::v1::Pod;
use kube::api::{Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use workload_core::kueue::pod::keys::{ROLE_HASH, SUSPENDING_PARENT};
use workload_core::kueue::{Workload, keys};

use crate::load::{Load, QUEUE};

/// As many as both integrations have in flight for one group.
const IN_FLIGHT: usize = 8;
const PATIENCE: Duration = Duration::from_mins(30);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timing {
    /// From the first request to create a pod until the last is ungated.
    pub(crate) whole: Duration,
    /// From the first admission until the last pod is ungated.
    pub(crate) after_admission: Duration,
}

pub(crate) async fn run(client: &Client, namespace: &str, load: Load) -> Result<Timing> {
    let pods = Api::namespaced(client.clone(), namespace);
    let started = Instant::now();
    let (_, admitted, ungated) = tokio::try_join!(
        create(&pods, load.manifests()),
        first_admission(Api::namespaced(client.clone(), namespace)),
        last_ungating(&pods, load),
    )?;
    Ok(Timing {
        whole: ungated - started,
        after_admission: ungated.saturating_duration_since(admitted),
    })
}

/// How long it takes to send the patches that start `load`, with no integration to decide on them.
pub(crate) async fn ungate_by_hand(
    client: &Client,
    namespace: &str,
    load: Load,
) -> Result<Duration> {
    // The webhooks gate and validate such pods as they do others, but no reconciler takes them on.
    let unmanaged = load.manifests().map(|mut pod| {
        if let Some(Value::Object(annotations)) = pod.pointer_mut("/metadata/annotations") {
            annotations.insert(SUSPENDING_PARENT.to_owned(), "benchmark".into());
        }
        pod
    });
    let pods = Api::namespaced(client.clone(), namespace);
    let created = create(&pods, unmanaged).await?;

    let (params, started) = (PatchParams::default(), Instant::now());
    let ungate = async |pod: &Pod| {
        let patch = Patch::Merge(json!({
            "metadata": {
                "uid": pod.uid(),
                "resourceVersion": pod.resource_version(),
                "labels": {
                    keys::POD_SET: pod.annotations().get(ROLE_HASH),
                    keys::LOCAL_QUEUE_NAME: QUEUE,
                    keys::CLUSTER_QUEUE_NAME: format!("{namespace}-{QUEUE}"),
                },
                "annotations": {keys::WORKLOAD: "group-0"},
            },
            "spec": {"schedulingGates": null},
        }));
        let patched = pods.patch_metadata(&pod.name_any(), &params, &patch).await;
        anyhow::Ok(patched.map(drop)?)
    };
    let patches = stream::iter(&created)
        .map(ungate)
        .buffer_unordered(IN_FLIGHT);
    let ((), ungated) = tokio::try_join!(patches.try_collect(), last_ungating(&pods, load))?;
    Ok(ungated - started)
}

async fn create(pods: &Api<Pod>, manifests: impl Iterator<Item = Value>) -> Result<Vec<Pod>> {
    let create = async |manifest| {
        let pod = pods
            .create(&PostParams::default(), &serde_json::from_value(manifest)?)
            .await?;
        anyhow::ensure!(is_gated(&pod), "no webhook gated {}", pod.name_any());
        Ok(pod)
    };
    stream::iter(manifests)
        .map(create)
        .buffer_unordered(IN_FLIGHT)
        .try_collect()
        .await
}

fn is_gated(pod: &Pod) -> bool {
    let gates = pod.spec.iter().flat_map(|spec| &spec.scheduling_gates);
    gates.flatten().next().is_some()
}

async fn first_admission(workloads: Api<Workload>) -> Result<Instant> {
    let seen = watcher(workloads, watcher::Config::default()).applied_objects();
    let mut seen = pin!(seen.take_until(tokio::time::sleep(PATIENCE)));
    while let Some(workload) = seen.try_next().await? {
        if workload.is_admitted() {
            return Ok(Instant::now());
        }
    }
    bail!("no Workload was admitted")
}

async fn last_ungating(pods: &Api<Pod>, load: Load) -> Result<Instant> {
    // Only a started pod has this label, so that following costs one event for each.
    let started = watcher::Config::default().labels(keys::POD_SET);
    let seen = watcher(pods.clone(), started).applied_objects();
    let mut seen = pin!(seen.take_until(tokio::time::sleep(PATIENCE)));
    let mut ungated = HashSet::new();
    while ungated.len() < usize::try_from(load.pods())? {
        let pod = seen.try_next().await?;
        let pod = pod.with_context(|| format!("only {} pods were ungated", ungated.len()))?;
        ungated.extend((!is_gated(&pod)).then(|| pod.name_any()));
    }
    Ok(Instant::now())
}
