//! What one namespace can cost the others, on the real API server.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use tokio::time::sleep;
use workload_benches::jobs;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{ControlPlane, eventually_within};

const PATIENCE: Duration = Duration::from_mins(3);
const IN_FLIGHT: usize = 8;

/// The longest that a Job waits for its Workload, of one in each second for 25 seconds, while the
/// Workloads of 100 other Jobs go to a webhook that never answers.
pub(crate) async fn wait_beside_a_hanging_webhook(plane: &ControlPlane) -> Result<Duration> {
    let (healthy, stuck) = (plane.namespace().await?, plane.namespace().await?);
    let silent = std::net::TcpListener::bind("127.0.0.1:0")?;
    let webhook = json!({
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "ValidatingWebhookConfiguration",
        "metadata": {"name": "hanging"},
        "webhooks": [{
            "name": "hanging.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("https://{}", silent.local_addr()?)},
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": stuck.name()}},
            "rules": [{"apiGroups": ["kueue.x-k8s.io"], "apiVersions": ["*"], "resources": ["workloads"], "operations": ["CREATE"]}],
        }],
    });
    stuck.create(&webhook).await?;
    sleep(Duration::from_secs(2)).await;
    for n in 0..100 {
        stuck.create(&jobs::job(&format!("stuck-{n}"), 1)).await?;
    }

    let mut longest = Duration::ZERO;
    for n in 0..25 {
        let created = Instant::now();
        healthy
            .create(&jobs::job(&format!("healthy-{n}"), 1))
            .await?;
        let count = || async { anyhow::Ok(healthy.list(API_VERSION, "Workload", "").await?.len()) };
        eventually_within(PATIENCE, "a Workload", count, |count| *count > n).await?;
        longest = longest.max(created.elapsed());
        sleep(Duration::from_secs(1)).await;
    }
    ensure!(
        stuck.list(API_VERSION, "Workload", "").await?.is_empty(),
        "the webhook did not hang"
    );
    Ok(longest)
}

/// How often the operator writes the Workload of a running group while all but one of its 1,000
/// members succeed, one every 20 ms.
pub(crate) async fn writes_as_members_succeed(
    plane: &ControlPlane,
    operator: &str,
) -> Result<usize> {
    const SIZE: u16 = 1000;
    let namespace = plane.namespace().await?;
    let create = async |rank| {
        namespace
            .create(&jobs::member(&format!("big-{rank}"), "big", SIZE))
            .await
    };
    let pods: Vec<_> = stream::iter(0..SIZE)
        .map(create)
        .buffered(IN_FLIGHT)
        .try_collect()
        .await?;
    let workload = namespace
        .wait_for(API_VERSION, "Workload", "big", |_| true)
        .await?;
    namespace.admit(&workload).await?;
    let is_started = |pod: &Value| pod["spec"]["schedulingGates"].is_null();
    namespace
        .wait_for_list("v1", "Pod", "", |pods| pods.iter().all(is_started))
        .await?;

    let writes = || {
        anyhow::Ok(
            plane
                .writes_by(operator)?
                .iter()
                .filter(|write| write.name == "big")
                .count(),
        )
    };
    let before = writes()?;
    for pod in pods.iter().skip(1) {
        let now = Timestamp::now().strftime("%FT%TZ").to_string();
        let stopped = json!({"type": "ContainersReady", "status": "False", "reason": "PodCompleted", "lastTransitionTime": now});
        let status = json!({"phase": "Succeeded", "conditions": [stopped]});
        tokio::join!(
            namespace.patch_status(pod, &status),
            sleep(Duration::from_millis(20))
        )
        .0?;
    }
    let is_reported =
        |workload: &Value| workload["status"]["reclaimablePods"][0]["count"] == SIZE - 1;
    namespace
        .wait_for(API_VERSION, "Workload", "big", is_reported)
        .await?;
    Ok(writes()? - before)
}
