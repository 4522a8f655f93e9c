//! Following a job to its end, with logs that come through the real API server.

use std::process::Stdio;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use http_body_util::BodyExt;
use kube::client::Body;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::time::timeout;
use workload_core::object::{Gvk, ObjectRef};
use workload_core::session::{Error, RunClient, RunEvent};
use workload_kube::SessionClient;
use workload_testkit::{Behavior, ControlPlane, Pods};

use crate::example::{assert_fails, command, session};
use crate::network::{Fate, through};
use crate::support::{Bench, PATIENCE, job, yaml};

pub(crate) struct Events(pub(crate) BoxStream<'static, Result<RunEvent, Error>>);

impl Events {
    pub(crate) async fn next(&mut self) -> RunEvent {
        let next = timeout(PATIENCE, self.0.next())
            .await
            .expect("no event came");
        next.expect("the run is over").unwrap()
    }

    pub(crate) async fn until(&mut self, accept: impl Fn(&RunEvent) -> bool) -> RunEvent {
        loop {
            match self.next().await {
                event if accept(&event) => return event,
                event => println!("{event}"),
            }
        }
    }

    async fn line(&mut self) -> String {
        match self.until(|it| matches!(it, RunEvent::Log(_))).await {
            RunEvent::Log(line) => line.text,
            _ => unreachable!(),
        }
    }

    /// The lines that are left, and the exit code.
    pub(crate) async fn rest(mut self) -> (Vec<String>, i32) {
        let mut lines = Vec::new();
        loop {
            match self.next().await {
                RunEvent::Log(line) => lines.push(line.to_string()),
                RunEvent::Finished { exit_code, .. } => {
                    assert!(self.0.next().await.is_none());
                    return (lines, exit_code);
                }
                lost @ RunEvent::LogLost { .. } => panic!("{lost}"),
                _ => {}
            }
        }
    }
}

const POD_SPEC: &str = "{restartPolicy: Never, containers: [{name: main, image: i}]}";

fn lone_job(metadata: &str, spec: &str) -> String {
    format!(
        "{{apiVersion: batch/v1, kind: Job, metadata: {{{metadata}}}, spec: {{template: {{spec: {POD_SPEC}}}, {spec}}}}}"
    )
}

impl Bench {
    fn log(&self, lines: &str) {
        (self.cluster.kubelets()).log(Pods::in_namespace(self.ns()), "main", lines);
    }

    fn follow(&self) -> Events {
        let work = ObjectRef::namespaced(Gvk::new("batch/v1", "Job"), self.ns(), "work");
        Events(self.client.follow(&work))
    }

    async fn start(&self, spec: &str) -> Value {
        self.objects
            .create(&yaml(&lone_job("name: work", spec)))
            .await
            .unwrap()
    }
}

#[tokio::test]
async fn every_pods_log_comes_before_the_end_and_again_afterwards() {
    let bench = Bench::new().await;
    bench.apply(&job("")).await.unwrap();
    let mut events = bench.follow();
    for _ in 0..2 {
        events
            .until(|it| matches!(it, RunEvent::Started { .. }))
            .await;
    }
    bench.log("same\nsame");
    bench.pods_will(Behavior::Succeed);
    let (mut lines, exit_code) = events.rest().await;
    lines.sort();
    let pods = bench.objects.list("v1", "Pod", "").await.unwrap();
    let line = |pod: &Value| format!("[{}] same", pod["metadata"]["name"].as_str().unwrap());
    assert_eq!(
        (&lines, exit_code),
        (&[0, 0, 1, 1].map(|at| line(&pods[at])).into(), 0)
    );

    let (mut again, _) = bench.follow().rest().await;
    again.sort();
    assert_eq!(again, lines);
}

#[tokio::test]
async fn a_failed_pod_ends_the_run_only_once_the_backoff_limit_is_spent() {
    for (last, expected) in [(Behavior::Fail(7), 7), (Behavior::Succeed, 0)] {
        let bench = Bench::new().await;
        bench.start("backoffLimit: 1").await;
        let mut events = bench.follow();
        let RunEvent::Started { pod } = events
            .until(|it| matches!(it, RunEvent::Started { .. }))
            .await
        else {
            unreachable!()
        };
        bench
            .objects
            .set_pod(&pod, Behavior::Fail(3))
            .await
            .unwrap();
        events
            .until(|it| matches!(it, RunEvent::Exited { exit_code: 3, .. }))
            .await;
        events
            .until(|it| matches!(it, RunEvent::Started { .. }))
            .await;
        bench.pods_will(last);
        assert_eq!(events.rest().await.1, expected);
    }
}

#[tokio::test]
async fn a_run_outlasts_a_restart_of_the_api_server_and_repeats_no_line() {
    let bench = Bench::on(ControlPlane::start().await.unwrap()).await;
    bench.start("").await;
    bench.log("one\none");
    let mut events = bench.follow();
    assert_eq!([events.line().await, events.line().await], ["one", "one"]);
    bench.cluster.stop_api_server();
    bench.log("two");
    let (line, restarted) = tokio::join!(events.line(), bench.cluster.compact());
    restarted.unwrap();
    assert_eq!(line, "two");
    bench.log("three");
    bench.pods_will(Behavior::Succeed);
    assert_eq!(events.rest().await, (vec!["three".to_owned()], 0));
}

#[tokio::test]
async fn a_log_that_cannot_be_read_is_reported_and_does_not_hold_up_the_end() {
    let mut bench = Bench::new().await;
    let fate = |request: &str| {
        if request.contains("/log?") {
            Fate::Refused
        } else {
            Fate::Passes
        }
    };
    bench.client = through(bench.user.client().unwrap(), fate);
    bench.start("").await;
    let mut events = bench.follow();
    events
        .until(|it| matches!(it, RunEvent::LogLost { .. }))
        .await;
    bench.pods_will(Behavior::Succeed);
    assert_eq!(events.rest().await, (vec![], 0));
}

#[tokio::test]
async fn a_slow_reader_leaves_the_log_unread() {
    let mut bench = Bench::new().await;
    let (real, received) = (bench.user.client().unwrap(), Arc::new(AtomicUsize::new(0)));
    let counter = Arc::clone(&received);
    let counting = tower::service_fn(move |request: http::Request<Body>| {
        let (real, counter) = (real.clone(), Arc::clone(&counter));
        async move {
            let count = move |frame: &http_body::Frame<bytes::Bytes>| {
                counter.fetch_add(
                    frame.data_ref().map_or(0, bytes::Bytes::len),
                    Ordering::Relaxed,
                );
            };
            let answer = real.send(request).await;
            answer.map(|answer| answer.map(|body| body.inspect_frame(count)))
        }
    });
    bench.client = SessionClient::new(kube::Client::new(counting, "default"));
    bench.start("").await;
    bench.log(&format!("{}\n", "x".repeat(999)).repeat(20_000));
    let mut events = bench.follow();
    events.line().await;
    bench.pods_will(Behavior::Succeed);
    let is_done = |job: &Value| job["status"]["succeeded"] == 1;
    bench
        .objects
        .wait_for("batch/v1", "Job", "work", is_done)
        .await
        .unwrap();
    assert!(received.load(Ordering::Relaxed) < 1_000_000);
    assert_eq!(events.rest().await.0.len(), 19_999);
}

#[tokio::test]
async fn a_job_that_is_deleted_or_absent_is_an_error() {
    let bench = Bench::new().await;
    assert!(matches!(
        bench.follow().0.next().await,
        Some(Err(Error::NotFound(_)))
    ));
    let job = bench.start("").await;
    let mut events = bench.follow();
    events.next().await;
    bench.objects.delete(&job).await.unwrap();
    let last = timeout(PATIENCE, events.0.collect::<Vec<_>>())
        .await
        .unwrap()
        .pop();
    assert!(matches!(last, Some(Err(Error::Deleted(_)))), "{last:?}");
}

fn file(text: &str) -> tempfile::TempPath {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    file.into_temp_path()
}

#[tokio::test]
async fn the_example_prints_the_log_and_exits_with_the_jobs_code() {
    let bench = Bench::new().await;
    let settings = "{apiVersion: v1, kind: ConfigMap, metadata: {name: settings}}";
    let both = file(&format!(
        "{settings}\n---\n{}",
        lone_job("name: work", "backoffLimit: 0")
    ));
    let run = async |flags: &[&str]| {
        session(
            Some(&bench),
            &[&["run", both.to_str().unwrap()], flags].concat(),
        )
        .await
    };
    bench.log("\u{1b}[2Jout of memory");
    bench.pods_will(Behavior::Fail(42));
    let output = run(&[]).await;
    assert_eq!(output.status.code(), Some(42), "{output:?}");
    assert_eq!(output.stdout, b"\\u{1b}[2Jout of memory\n");

    assert_fails(&run(&[]).await, "has already failed: BackoffLimitExceeded");
    bench.pods_will(Behavior::Succeed);
    let output = run(&["--replace"]).await;
    assert!(output.status.success(), "{output:?}");
    assert_eq!(output.stdout, b"\\u{1b}[2Jout of memory\n");

    let writes = bench.writes();
    let none = file(settings);
    assert_fails(
        &session(Some(&bench), &["run", none.to_str().unwrap()]).await,
        "no job of a known kind",
    );
    assert_eq!(bench.writes(), writes);
}

#[tokio::test]
async fn several_pods_of_a_file_are_told_apart_and_the_failure_wins() {
    let bench = Bench::new().await;
    let pod = |name| {
        format!("{{apiVersion: v1, kind: Pod, metadata: {{name: {name}}}, spec: {POD_SPEC}}}")
    };
    let pods = file(&format!("{}\n---\n{}", pod("a"), pod("b")));
    bench.log("hi");
    bench.pods_will(Behavior::Succeed);
    (bench.cluster.kubelets()).run(Pods::in_namespace(bench.ns()).named("a"), Behavior::Fail(5));
    let output = session(Some(&bench), &["run", pods.to_str().unwrap()]).await;
    let printed = String::from_utf8_lossy(&output.stdout);
    let mut lines = printed.lines().collect::<Vec<_>>();
    lines.sort_unstable();
    assert_eq!(
        (lines, output.status.code()),
        (vec!["[a] hi", "[b] hi"], Some(5))
    );
}

#[tokio::test]
async fn an_interrupt_detaches_and_says_how_to_attach_again() {
    let bench = Bench::new().await;
    let manifest = file(&lone_job("generateName: work-", ""));
    bench.log("hello");
    let mut run = command(Some(&bench), &["run", manifest.to_str().unwrap()]);
    let mut run = run
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(run.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().unwrap(), "hello");
    let mut kill = std::process::Command::new("sh");
    kill.args(["-c", &format!("kill -INT {}", run.id().unwrap())]);
    assert!(kill.status().unwrap().success());
    let output = run.wait_with_output().await.unwrap();
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(
        output.status.code() == Some(130) && said.contains("session down"),
        "{output:?}"
    );

    bench.pods_will(Behavior::Succeed);
    let advice = said
        .lines()
        .find_map(|line| line.strip_prefix("To attach again: session "));
    let attach = advice.unwrap().split(' ').take(2).collect::<Vec<_>>();
    let output = session(Some(&bench), &attach).await;
    assert_eq!(
        (output.status.code(), &*output.stdout),
        (Some(0), &b"hello\n"[..])
    );
}

#[tokio::test]
async fn a_timeout_leaves_the_job_and_has_said_why_it_waits() {
    let bench = Bench::new().await;
    let manifest = file(&lone_job("name: work", "suspend: true"));
    let output = session(
        Some(&bench),
        &["run", manifest.to_str().unwrap(), "--timeout=5"],
    )
    .await;
    assert_fails(&output, "no pod has started in time");
    assert_fails(&output, "it is suspended");
    let job = bench.objects.get("batch/v1", "Job", "work").await.unwrap();
    assert_eq!(job["spec"]["suspend"], json!(true));
}
