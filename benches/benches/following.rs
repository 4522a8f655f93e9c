//! Follows the logs of 100 pods on a real control plane, beside reading the same streams raw.
//!
//! The nodes are served from the test kit's thread, so the time of this thread is the reader's alone.

use std::hint::black_box;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures_util::future::try_join_all;
use futures_util::{AsyncBufReadExt, TryStreamExt};
use k8s_openapi::api::core::v1::Pod;
use kube::Api;
use kube::api::{ListParams, LogParams};
use serde_json::{Value, json};
use workload_benches::timing::median;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{RunClient, RunEvent};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane, Pods};

const PODS: usize = 100;
const ROUNDS: usize = 3;
const LINE: &str =
    "step 000123 loss 0.123456 accuracy 0.987654 learning rate 0.000100 tokens/s 123456\n";

#[derive(Clone, Copy)]
enum Reader {
    /// Takes the bytes, and looks at none.
    Bytes,
    /// Splits them into lines, as a program that prints them with a prefix has to.
    Lines,
    Ours,
}

/// What each pod writes: this often, this many lines, with this pause before them.
struct Script(&'static str, usize, usize, Duration);

fn thread_time() -> Result<Duration> {
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat")?;
    let nanoseconds = stat.split(' ').next().context("no time")?.parse()?;
    Ok(Duration::from_nanos(nanoseconds))
}

async fn raw(client: kube::Client, namespace: &str, reader: Reader) -> Result<usize> {
    let pods = Api::<Pod>::namespaced(client, namespace);
    let params = LogParams {
        follow: true,
        ..LogParams::default()
    };
    let read = async |name: Option<String>| {
        let mut log = Box::pin(pods.log_stream(&name.context("no name")?, &params).await?);
        let mut bytes = 0;
        if matches!(reader, Reader::Lines) {
            let mut lines = log.lines();
            while let Some(line) = lines.try_next().await? {
                bytes += black_box(line).len() + 1;
            }
        } else {
            while let read @ 1.. = log.fill_buf().await?.len() {
                log.consume_unpin(read);
                bytes += read;
            }
        }
        Ok::<_, anyhow::Error>(bytes)
    };
    let listed = pods.list_metadata(&ListParams::default()).await?;
    let sizes = try_join_all(listed.into_iter().map(|pod| read(pod.metadata.name))).await?;
    Ok(sizes.into_iter().sum())
}

async fn ours(client: kube::Client, namespace: &str) -> Result<usize> {
    let job = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), namespace, "bench");
    let (mut events, mut bytes) = (SessionClient::new(client).follow(&job), 0);
    while let Some(event) = events.try_next().await? {
        if let RunEvent::Log(line) = black_box(event) {
            bytes += line.text.len() + 1;
        }
    }
    Ok(bytes)
}

async fn measure(plane: &ControlPlane, script: &Script, reader: Reader) -> Result<Duration> {
    let (ns, &Script(_, writes, lines, pause)) = (plane.namespace().await?, script);
    let spec = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": "app"}]});
    let spec = json!({"parallelism": PODS, "completions": PODS, "template": {"spec": spec}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "bench"}, "spec": spec});
    ns.create(&job).await?;
    let runs = |job: &Value| job["status"]["ready"] == PODS;
    ns.wait_for("batch/v1", "Job", "bench", runs).await?;

    let (kubelets, pods) = (plane.kubelets().clone(), Pods::in_namespace(ns.name()));
    let script = std::thread::spawn(move || {
        std::thread::sleep(Duration::from_secs(2));
        for _ in 0..writes {
            std::thread::sleep(pause);
            kubelets.log(pods.clone(), "main", &LINE.repeat(lines));
        }
        kubelets.run(pods, Behavior::Succeed);
    });
    let (client, before) = (plane.client()?, thread_time()?);
    let bytes = match reader {
        Reader::Ours => ours(client, ns.name()).await?,
        _ => raw(client, ns.name(), reader).await?,
    };
    let time = thread_time()?.saturating_sub(before);
    let expected = PODS * writes * lines * LINE.len();
    ensure!(
        script.join().is_ok() && bytes == expected,
        "read {bytes} of {expected} bytes"
    );
    Ok(time)
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let plane = ControlPlane::builder()
        .without_quota_audit()
        .start()
        .await?;
    for script in [
        Script("Line by line", 1000, 1, Duration::from_millis(20)),
        Script("In bursts", 50, 200, Duration::from_millis(200)),
    ] {
        let mut times = [const { Vec::new() }; 3];
        for _ in 0..ROUNDS {
            for (reader, times) in [Reader::Bytes, Reader::Lines, Reader::Ours]
                .into_iter()
                .zip(&mut times)
            {
                times.push(measure(&plane, &script, reader).await?);
            }
        }
        let [bytes, lines, ours] = times.map(|times| median(times).unwrap_or_default());
        println!(
            "{}: raw bytes {bytes:.2?}, raw lines {lines:.2?}, ours {ours:.2?}; ratios {:.2}x and {:.2}x (target: at most 1.5x)",
            script.0,
            ours.div_duration_f64(bytes),
            ours.div_duration_f64(lines),
        );
    }
    Ok(())
}
