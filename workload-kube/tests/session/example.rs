//! The built `session` example, driven as a script would.

use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};
use tokio::process::Command;

use crate::support::{Bench, case_path};

/// Runs the example, with a kubeconfig that does not exist unless there is a bench.
async fn session(bench: Option<&Bench>, args: &[&str]) -> Output {
    let tests = std::env::current_exe().unwrap();
    let mut command = Command::new(tests.ancestors().nth(2).unwrap().join("examples/session"));
    let kubeconfig = bench.map_or(Path::new("no-such-kubeconfig"), |bench| {
        bench.user.kubeconfig()
    });
    command
        .args(args)
        .env("KUBECONFIG", kubeconfig)
        .env_remove("RUST_LOG")
        .kill_on_drop(true);
    command.args(
        bench
            .into_iter()
            .flat_map(|bench| ["--namespace", bench.ns()]),
    );
    command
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
fn assert_fails(output: &Output, saying: &str) {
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
    let output = session(None, &[]).await;
    assert_eq!(printed(&output)["container"], "trainer");
    let progress = String::from_utf8_lossy(&output.stderr);
    assert!(
        progress.contains("4/4 ready") && progress.contains("Deleted"),
        "{progress}"
    );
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
