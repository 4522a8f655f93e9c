//! The built `session` example, driven as a script would.

use std::cell::Cell;
use std::path::Path;
use std::process::Output;

use futures_util::{StreamExt, stream};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufStream, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::process::Command;

use crate::support::{Bench, case_path};

/// The example, with a kubeconfig that does not exist unless there is a bench.
pub(crate) fn command(bench: Option<&Bench>, args: &[&str]) -> Command {
    let tests = std::env::current_exe().unwrap();
    let mut command = Command::new(tests.ancestors().nth(2).unwrap().join("examples/session"));
    let kubeconfig = bench.map_or(Path::new("no-such-kubeconfig"), |bench| {
        bench.user.kubeconfig()
    });
    command
        .args(args)
        .env("KUBECONFIG", kubeconfig)
        .env_remove("RUST_LOG")
        .env_remove("HTTPS_PROXY")
        .env_remove("https_proxy")
        .kill_on_drop(true);
    command.args(
        bench
            .into_iter()
            .flat_map(|bench| ["--namespace", bench.ns()]),
    );
    command
}

pub(crate) async fn session(bench: Option<&Bench>, args: &[&str]) -> Output {
    command(bench, args)
        .output()
        .await
        .expect("run `cargo build --example session` first")
}

#[track_caller]
fn printed(output: &Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
pub(crate) fn assert_fails(output: &Output, saying: &str) {
    assert_eq!(
        (output.status.code(), output.stdout.len()),
        (Some(1), 0),
        "{output:?}"
    );
    assert!(
        String::from_utf8_lossy(&output.stderr).contains(saying),
        "{output:?}"
    );
}

#[tokio::test]
async fn the_demo_needs_no_cluster() {
    // The proxy never answers, and the test kit's client must not ask it.
    let proxy = TcpListener::bind("127.0.0.1:0").await.unwrap();
    // This has downloaded the programs.
    workload_testkit::ControlPlane::shared().await.unwrap();
    let mut demo = command(None, &[]);
    demo.env(
        "HTTPS_PROXY",
        format!("http://{}", proxy.local_addr().unwrap()),
    );
    let output = demo.output().await.unwrap();
    assert_eq!(printed(&output)["container"], "trainer");
    let progress = String::from_utf8_lossy(&output.stderr);
    for step in [
        "unschedulable",
        "4/4 ready",
        "] epoch 2 of 2",
        "succeeded (exit code 0)",
        "Deleted",
    ] {
        assert!(progress.contains(step), "{progress}");
    }
}

#[tokio::test]
async fn render_follows_its_flags_and_explains_bad_input() {
    let file = case_path("06-job-templated.yaml");
    let args = [
        "render",
        &file,
        "--session",
        "s1",
        "--sidecar-image",
        "side",
    ];
    let job = printed(&session(None, &args).await);
    assert_eq!(job["metadata"]["name"], "okdev-s1");
    assert_eq!(job["metadata"]["labels"]["okdev.io/workload-type"], "job");
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][1]["image"],
        "side"
    );
    assert_eq!(printed(&session(None, &args).await), job);

    let cron = case_path("07-cronjob.json");
    assert_fails(&session(None, &["render", &cron]).await, "inject path");
    printed(
        &session(
            None,
            &[
                "render",
                &cron,
                "--inject",
                "spec.jobTemplate.spec.template",
            ],
        )
        .await,
    );
    assert_fails(
        &session(
            None,
            &["render", &case_path("10-bad-template-variable.yaml")],
        )
        .await,
        "line 5",
    );
}

#[tokio::test]
async fn up_and_down_take_a_workload_through_its_life() {
    let bench = Bench::new().await;
    let file = case_path("01-pod.yaml");
    let run = async |args: &[&str]| session(Some(&bench), args).await;
    let target = json!({"podName": "scratch", "container": "dev"});

    // The sample mounts a claim, and nothing here provisions volumes.
    assert_fails(
        &run(&["up", &file, "--timeout", "1"]).await,
        "was not ready within 1s",
    );
    let file = tempfile::NamedTempFile::new().unwrap();
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: scratch}, spec: {containers: [{name: dev, image: i}]}}";
    std::fs::write(&file, pod).unwrap();
    let file = file.path().to_str().unwrap();
    assert_fails(&run(&["up", file]).await, "cannot be updated");
    assert_eq!(printed(&run(&["up", file, "--replace"]).await), target);
    let writes = bench.writes();
    assert_eq!(printed(&run(&["up", file]).await), target);
    assert_fails(
        &run(&["down", file, "--session", "other"]).await,
        "left alone",
    );
    assert_eq!(bench.writes(), writes);

    assert!(run(&["down", file]).await.status.success());
    bench
        .objects
        .wait_until_gone("v1", "Pod", "scratch")
        .await
        .unwrap();
    assert!(run(&["down", file]).await.status.success());
}

#[tokio::test]
async fn the_manifests_namespace_holds_unless_a_flag_names_another() {
    let file = case_path("01-pod.yaml");
    let own = printed(&session(None, &["render", &file]).await);
    assert_eq!(own["metadata"]["namespace"], "elsewhere");
    let named = session(None, &["render", &file, "--namespace", "lab"]).await;
    assert_eq!(printed(&named)["metadata"]["namespace"], "lab");
    assert!(String::from_utf8_lossy(&named.stderr).contains("not the manifest's \"elsewhere\""));
}

#[tokio::test]
async fn the_cluster_is_reached_through_a_proxy() {
    let bench = Bench::new().await;
    let server = bench
        .user
        .config()
        .cluster_url
        .authority()
        .unwrap()
        .to_string();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let proxy = format!("http://{}", listener.local_addr().unwrap());
    let tunnel = async |client: TcpStream| {
        let mut client = BufStream::new(client);
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert_ne!(client.read_line(&mut head).await.unwrap(), 0);
        }
        assert!(head.starts_with(&format!("CONNECT {server} ")), "{head}");
        let mut client = client.into_inner();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        let mut server = TcpStream::connect(&server).await.unwrap();
        drop(copy_bidirectional(&mut client, &mut server).await);
    };
    let tunnels = Cell::new(0);
    let clients = stream::repeat(()).then(|()| listener.accept());
    let serve = clients.for_each_concurrent(None, |client| {
        tunnels.set(tunnels.get() + 1);
        tunnel(client.unwrap().0)
    });
    let mut down = command(Some(&bench), &["down", &case_path("02-job.yaml")]);
    down.env("HTTPS_PROXY", proxy)
        .env_remove("NO_PROXY")
        .env_remove("no_proxy");
    let output = tokio::select! {
        output = down.output() => output.unwrap(),
        () = serve => panic!("the proxy has ended"),
    };
    assert!(output.status.success() && tunnels.get() > 0, "{output:?}");
}
