//! Waits for 100 pods on a real control plane, beside a raw list, a bare watch and kubectl.

use std::pin::pin;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use futures_util::{AsyncBufReadExt, StreamExt};
use kube::core::Request;
use kube::core::params::{ListParams, WatchParams};
use serde_json::{Value, json};
use workload_benches::timing::median;
use workload_core::session::{GenericRuntime, Runtime, Session, Sidecar};
use workload_kube::SessionClient;
use workload_testkit::{ControlPlane, Namespace};

const ROUNDS: usize = 31;
const SELECTOR: &str = "okdev.io/managed=true,okdev.io/session=bench,okdev.io/workload-type=job";
const JOB: &str = "
apiVersion: batch/v1
kind: Job
metadata: {name: bench}
spec:
  parallelism: 100
  completions: 100
  template:
    spec:
      restartPolicy: Never
      containers: [{name: dev, image: example.test/shell:1}]
";

struct Bench {
    objects: Namespace,
    raw: kube::Client,
    pods: Request,
    client: SessionClient,
    job: GenericRuntime,
}

impl Bench {
    async fn wait(&self) -> Result<Instant> {
        self.job
            .wait_ready(&self.client, "default", Duration::from_mins(2), &|_| {})
            .await?;
        Ok(Instant::now())
    }

    /// The times of a list whose body is read but not decoded, and of a wait.
    async fn all_ready(&self) -> Result<[Duration; 2]> {
        let started = Instant::now();
        self.raw
            .request_text(self.pods.list(&ListParams::default().labels(SELECTOR))?)
            .await?;
        let listed = Instant::now();
        Ok([listed - started, self.wait().await? - listed])
    }

    /// The times from sending the write that makes `pod` ready until a bare watch has the event's
    /// bytes, and until a wait returns.
    async fn last_pod(&self, pod: &Value) -> Result<[Duration; 2]> {
        let ready = |status| json!({"conditions": [{"type": "Ready", "status": status}]});
        let unready = self.objects.patch_status(pod, &ready("False")).await?;
        let version = unready["metadata"]["resourceVersion"]
            .as_str()
            .context("no version")?;
        let watch = self
            .pods
            .watch(&WatchParams::default().labels(SELECTOR), version)?;
        let mut lines = pin!(self.raw.request_stream(watch).await?.lines());
        let bare = async {
            lines.next().await.context("the watch ended")??;
            Ok(Instant::now())
        };
        let write = async {
            // Time for the wait to list and to open its watch.
            tokio::time::sleep(Duration::from_millis(200)).await;
            let sent = Instant::now();
            self.objects.patch_status(pod, &ready("True")).await?;
            Ok(sent)
        };
        let (seen, returned, sent) = tokio::try_join!(biased; bare, self.wait(), write)?;
        ensure!(
            sent < seen && sent < returned,
            "something else changed a pod"
        );
        Ok([seen - sent, returned - sent])
    }
}

/// Prints the medians of both columns and their ratio, and returns the second in seconds.
fn report(rounds: &[[Duration; 2]], baseline: &str, target: u8) -> Result<f64> {
    let column = |index: usize| median(rounds.iter().map(|round| round[index]).collect());
    let (theirs, ours) = column(0).zip(column(1)).context("no rounds")?;
    let ratio = ours.div_duration_f64(theirs);
    println!(
        "{baseline}: {theirs:.1?}; wait: {ours:.1?}; ratio {ratio:.2}x (target: at most {target}x)"
    );
    Ok(ours.as_secs_f64())
}

#[tokio::main]
async fn main() -> Result<()> {
    let cluster = ControlPlane::builder()
        .without_quota_audit()
        .start()
        .await?;
    let session = Session::new("bench")
        .discoverable()
        .sidecar(Sidecar::new("example.test/side:v1.2.3"));
    let bench = Bench {
        objects: cluster.in_namespace("default")?,
        raw: cluster.client()?,
        pods: Request::new("/api/v1/namespaces/default/pods"),
        client: SessionClient::new(cluster.client()?),
        job: GenericRuntime::from_text(session, JOB).infer()?,
    };
    bench.job.apply(&bench.client, "default").await?;
    bench.wait().await?;
    let pods = bench.objects.list("v1", "Pod", SELECTOR).await?;
    ensure!(
        pods.len() == 100,
        "the selector matches {} pods",
        pods.len()
    );

    let (mut all_ready, mut last_pod) = (Vec::new(), Vec::new());
    for _ in 0..ROUNDS {
        all_ready.push(bench.all_ready().await?);
    }
    for pod in pods.iter().take(ROUNDS) {
        last_pod.push(bench.last_pod(pod).await?);
    }
    let ours = report(&all_ready, "100 ready pods, one raw list", 3)?;
    report(&last_pod, "Last pod turns ready, bare watch", 2)?;

    let mut kubectl = tokio::process::Command::from(cluster.kubectl().await?);
    kubectl.args([
        "wait",
        "pod",
        "--for=condition=Ready",
        "--timeout=120s",
        "-l",
        SELECTOR,
    ]);
    let started = Instant::now();
    let output = kubectl.output().await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let theirs = started.elapsed();
    println!(
        "100 ready pods, kubectl wait: {theirs:.1?}, or {:.0}x our wait",
        theirs.as_secs_f64() / ours
    );
    Ok(())
}
