//! The built `podsets` and `custom_job` examples, driven as a script would.

use std::io::Write;
use std::process::{Command, Output};

use serde_json::{Value, json};
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{ControlPlane, Scope, stand_in_crd};

use crate::support::{queued, template};

pub(crate) fn example(name: &str) -> Command {
    let tests = std::env::current_exe().unwrap();
    Command::new(
        tests
            .ancestors()
            .nth(2)
            .unwrap()
            .join("examples")
            .join(name),
    )
}

fn podsets(manifest: &str) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(manifest.as_bytes()).unwrap();
    example("podsets").arg(file.path()).output().unwrap()
}

const JOB: &str = "
apiVersion: v1
kind: Service
metadata: {name: first}
---
apiVersion: batch/v1
kind: Job
metadata: {name: second}
spec:
  parallelism: 3
  template:
    spec:
      initContainers: [{name: logs, restartPolicy: Always, resources: {requests: {cpu: 0.5}}}]
      containers: [{name: main, resources: {limits: {cpu: 1, memory: 1.5Gi}}}]
";

const WRAPPER: &str = "
apiVersion: workload.codeflare.dev/v1beta2
kind: AppWrapper
metadata: {name: film}
spec:
  components:
  - template: {apiVersion: v1, kind: Service, metadata: {name: film}}
  - template:
      apiVersion: v1
      kind: Pod
      metadata: {name: driver}
      spec: {containers: [{name: main, resources: {requests: {cpu: 0.25}}}]}
  - podSets: [{path: template.spec.worker, replicas: 8}]
    template:
      apiVersion: example.com/v1
      kind: Render
      metadata: {name: film}
      spec: {worker: {spec: {containers: [{name: main, resources: {limits: {memory: 2Gi}}}]}}}
";

const MCAD_WRAPPER: &str = "
apiVersion: workload.codeflare.dev/v1beta1
kind: AppWrapper
metadata: {name: film}
spec:
  resources:
    GenericItems:
    - custompodresources: [{replicas: 3, requests: {cpu: 1}}]
      generictemplate:
        apiVersion: example.com/v1
        kind: Render
        metadata: {name: film}
        spec: {worker: {spec: {containers: [{name: main, resources: {requests: {cpu: 2}}}]}}}
";

#[test]
fn podsets_prints_the_inferred_and_declared_sets_of_a_wrapper() {
    let printed: Value = serde_json::from_slice(&podsets(WRAPPER).stdout).unwrap();
    let expected = json!([
        {"name": "film-0", "count": 1, "requests": {"cpu": "250m"}},
        {"name": "film-1", "count": 8, "requests": {"memory": "2Gi"}},
    ]);
    assert_eq!(printed, expected);
}

#[test]
fn podsets_reads_the_templates_of_an_mcad_wrapper_and_says_what_it_guessed() {
    let output = podsets(MCAD_WRAPPER);
    let printed: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        printed,
        json!([{"name": "film-0", "count": 3, "requests": {"cpu": "2"}}])
    );
    let log = String::from_utf8_lossy(&output.stderr);
    assert_eq!(log.matches("warning: ").count(), 2, "{log}");
}

#[test]
fn podsets_prints_the_first_workload() {
    let printed: Value = serde_json::from_slice(&podsets(JOB).stdout).unwrap();
    assert_eq!(
        printed,
        json!([{"name": "main", "count": 3, "requests": {"cpu": "1500m", "memory": "1536Mi"}}])
    );
}

#[test]
fn podsets_names_what_is_wrong() {
    let table = [
        (
            JOB.replace("1.5Gi", "1.5GB"),
            "spec.containers[0].resources.limits.memory",
        ),
        (
            JOB.replace("parallelism: 3", "parallelism: -3"),
            "spec.parallelism is -3",
        ),
        (JOB.replace("kind: Job", "kind: Other"), "has no workload"),
        (
            WRAPPER.replace("spec.worker", "spec.wroker"),
            "spec.components[2].podSets[0].path",
        ),
        (
            WRAPPER.replace("replicas: 8", "replicas: -8"),
            "spec.components[2].podSets[0].replicas",
        ),
        (
            WRAPPER.replace("replicas: 8", "replicas: 2147483648"),
            "spec.components[2].podSets[0].replicas",
        ),
        (
            WRAPPER.replace("0.25", "lots"),
            "spec.components[1].template.spec.containers[0].resources.requests.cpu",
        ),
    ];
    for (manifest, expected) in table {
        let output = podsets(&manifest);
        assert_eq!((output.status.code(), output.stdout.len()), (Some(1), 0));
        assert!(
            String::from_utf8_lossy(&output.stderr).contains(expected),
            "{output:?}"
        );
    }
}

#[tokio::test]
async fn custom_job_queues_a_render_under_the_crd_that_it_prints() {
    let workloads = stand_in_crd(API_VERSION, "Workload", Scope::Namespaced);
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds([workloads])
        .start()
        .await
        .unwrap();
    let refused = example("custom_job")
        .env("KUBECONFIG", plane.kubeconfig())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("renders.example.com"),
        "{refused:?}"
    );

    let crd = example("custom_job").arg("--print-crd").output().unwrap();
    plane
        .install_crd(&serde_json::from_slice(&crd.stdout).unwrap())
        .await
        .unwrap();
    let mut command = tokio::process::Command::from(example("custom_job"));
    let _operator = command
        .env("KUBECONFIG", plane.kubeconfig())
        .env("RUST_LOG", "off")
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    let ns = plane.namespace().await.unwrap();
    ns.create(&queued(
        "example.com/v1",
        "Render",
        "a",
        &json!({"suspend": true, "workers": 2, "template": template("1")}),
    ))
    .await
    .unwrap();
    let found = ns
        .wait_for_list(API_VERSION, "Workload", "", |found| found.len() == 1)
        .await
        .unwrap();
    assert_eq!(found[0]["spec"]["podSets"][0]["count"], 2);
}
