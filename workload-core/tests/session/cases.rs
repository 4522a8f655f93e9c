//! The sample manifests in `cases/`.

use serde_json::{Value, json};
use workload_core::manifest;
use workload_core::session::{GenericRuntime, MockApplyClient, Runtime, Sidecar};

use crate::support::{IMAGE, assert_says, case, inject, names, okdev, plain, yaml};
use crate::wait::stall;

fn original(file: &str) -> Value {
    let path = format!("{}/tests/session/cases/{file}", env!("CARGO_MANIFEST_DIR"));
    manifest::read(path).unwrap().remove(0)
}

/// Prepares the case, and checks its pod count and that preparing again changes nothing.
async fn prepared(runtime: GenericRuntime, pods: u32) -> Value {
    assert_eq!(stall(&runtime, vec![]).await.expected, pods);
    let object = runtime.prepare("work").unwrap();
    assert_eq!(runtime.prepare("work").unwrap(), object);
    object
}

fn marks(template: &Value) -> [Option<&str>; 3] {
    ["workload-role", "attachable", "mesh-role"]
        .map(|key| template["metadata"]["labels"][format!("okdev.io/{key}")].as_str())
}

#[tokio::test]
async fn a_bare_pod_is_its_own_template() {
    let session = okdev().sidecar(Sidecar::new(IMAGE).tmux());
    let pod = prepared(case("01-pod.yaml", "pod", session), 1).await;
    assert_eq!(pod["metadata"]["name"], "scratch");
    assert_eq!(pod["metadata"]["namespace"], "work");
    assert_eq!(pod["metadata"]["labels"]["team"], "vision");
    assert_eq!(pod["metadata"]["labels"]["okdev.io/session"], "demo");
    let expected = yaml(
        "
  shareProcessNamespace: true
  volumes:
  - {name: workspace, persistentVolumeClaim: {claimName: home}}
  - {name: syncthing-home, emptyDir: {}}
  - {name: okdev-runtime, emptyDir: {}}
  containers:
  - {name: proxy, image: 'example.test/proxy:2'}
  - name: dev
    image: example.test/shell:1
    env:
    - {name: OKDEV_TMUX, value: '0'}
    - {name: OKDEV_CONTAINER_ROLE, value: dev}
    - {name: OKDEV_WORKSPACE, value: /workspace}
    volumeMounts:
    - {name: workspace, mountPath: /workspace, subPath: alpha}
    - {name: okdev-runtime, mountPath: /var/okdev}
  - name: okdev-sidecar
    image: example.test/side:v1.2.3
    imagePullPolicy: IfNotPresent
    resources: {}
    securityContext: {privileged: true}
    ports: [{name: st-gui, containerPort: 8384}, {name: st-sync, containerPort: 22000}]
    env:
    - {name: OKDEV_WORKSPACE, value: /workspace}
    - {name: OKDEV_CONTAINER_ROLE, value: sidecar}
    - {name: OKDEV_TMUX, value: '1'}
    volumeMounts:
    - {name: workspace, mountPath: /workspace, subPath: alpha}
    - {name: syncthing-home, mountPath: /var/syncthing}
    - {name: okdev-runtime, mountPath: /var/okdev}",
    );
    assert_eq!(pod["spec"], expected);
}

#[tokio::test]
async fn a_job_keeps_what_no_rule_names() {
    let job = prepared(case("02-job.yaml", "job", okdev().pre_stop("echo bye")), 2).await;
    let (before, template) = (original("02-job.yaml"), &job["spec"]["template"]);
    for field in ["fieldFromTheFuture", "initContainers"] {
        assert_eq!(
            template["spec"][field],
            before["spec"]["template"]["spec"][field]
        );
    }
    let trainer = &template["spec"]["containers"][0];
    let hooks = "{postStart: {exec: {command: [echo, started]}}, \
                 preStop: {exec: {command: [sh, -c, echo bye]}}}";
    assert_eq!(trainer["lifecycle"], yaml(hooks));
    let resources = json!({
        "requests": {"cpu": 0.5, "memory": 1_073_741_824},
        "limits": {"cpu": 2, "nvidia.com/gpu": 1},
    });
    assert_eq!(trainer["resources"], resources);
    assert_eq!(marks(template), [None, Some("true"), Some("hub")]);

    let absent = case("02-job.yaml", "job", okdev().target_container("main"));
    assert_says(
        absent.prepare("work"),
        &["02-job.yaml", "\"main\"", "trainer"],
    );
}

#[tokio::test]
async fn merged_replicas_get_templates_of_their_own() {
    let runtime = case("03-pytorchjob-anchors.yaml", "pytorchjob", okdev());
    let job = prepared(runtime.clone(), 4).await;
    let specs = &job["spec"]["pytorchReplicaSpecs"];
    assert_eq!(specs["Worker"]["replicas"], 3);
    assert_eq!(specs["Worker"]["restartPolicy"], "OnFailure");
    assert!(!job.to_string().contains("<<"));
    assert_eq!(
        marks(&specs["Master"]["template"]),
        ["Master", "true", "hub"].map(Some)
    );
    assert_eq!(
        marks(&specs["Worker"]["template"]),
        ["Worker", "false", "receiver"].map(Some)
    );
    for role in ["Master", "Worker"] {
        let containers = &specs[role]["template"]["spec"]["containers"];
        assert_eq!(names(containers), ["pytorch", "okdev-sidecar"]);
        assert_eq!(
            names(&containers[0]["volumeMounts"]),
            ["workspace", "okdev-runtime"]
        );
    }

    let listed = runtime
        .inject(inject("spec.pytorchReplicaSpecs.Master.template"))
        .inject(inject("spec.pytorchReplicaSpecs.Worker.template").sidecar(false));
    let job = listed.prepare("work").unwrap();
    let worker = &job["spec"]["pytorchReplicaSpecs"]["Worker"]["template"];
    assert_eq!(
        worker["spec"],
        yaml("{containers: [{name: pytorch, image: 'example.test/torch:2'}]}")
    );
    assert_eq!(marks(worker), [Some("Worker"), Some("false"), None]);
}

#[tokio::test]
async fn scalars_keep_the_values_that_kubectl_gives_them() {
    let runtime = case("04-deployment-scalars.yaml", "generic", okdev());
    assert_says(runtime.prepare("work"), &["inject path", "generic"]);
    let web = prepared(runtime.inject(inject("spec.template")), 1).await;
    assert_eq!(
        manifest::parse("again", web.to_string()).unwrap(),
        std::slice::from_ref(&web)
    );
    for (pointer, expected) in [
        ("/metadata/annotations/reviewed", json!("2025-03-09")),
        ("/metadata/annotations/window", json!("12:30")),
        ("/metadata/annotations/approved", json!("yes")),
        ("/spec/paused", json!(false)),
        ("/spec/selector", json!({"matchLabels": {"app": "web"}})),
        ("/spec/template/spec/enableServiceLinks", json!(false)),
        ("/spec/template/spec/containers/0/stdin", json!(true)),
        ("/spec/template/spec/containers/0/tty", json!(true)),
        (
            "/spec/template/spec/containers/0/env/0/value",
            json!("0022"),
        ),
        (
            "/spec/template/spec/volumes/0/configMap/defaultMode",
            json!(420),
        ),
        (
            "/spec/template/spec/volumes/1/secret/defaultMode",
            json!(256),
        ),
        (
            "/spec/template/spec/volumes/2/configMap/defaultMode",
            json!(493),
        ),
    ] {
        assert_eq!(web.pointer(pointer), Some(&expected), "{pointer}");
    }
    assert_eq!(web["spec"].get("replicas"), None);
}

#[tokio::test]
async fn an_existing_workspace_mount_decides_the_path() {
    let runtime = case("05-statefulset.yaml", "generic", okdev());
    let set = prepared(runtime.clone().inject(inject("spec.template")), 2).await;
    let spec = &set["spec"]["template"]["spec"];
    for container in spec["containers"].as_array().unwrap() {
        assert_eq!(
            container["volumeMounts"][0],
            yaml("{name: workspace, mountPath: /home/work}")
        );
        let path = yaml("{name: OKDEV_WORKSPACE, value: /home/work}");
        assert!(container["env"].as_array().unwrap().contains(&path));
    }
    assert!(!spec.to_string().contains("/workspace"));
    assert_eq!(
        names(&spec["volumes"]),
        ["workspace", "syncthing-home", "okdev-runtime"]
    );
    let claims = &original("05-statefulset.yaml")["spec"]["volumeClaimTemplates"];
    assert_eq!(set["spec"]["volumeClaimTemplates"], *claims);
    assert_says(
        runtime.inject(inject("spec.tmpl")).prepare("work"),
        &["spec.tmpl is missing"],
    );
}

#[tokio::test]
async fn a_manifest_is_rendered_before_it_is_parsed() {
    let job = prepared(case("06-job-templated.yaml", "job", okdev()), 1).await;
    assert_eq!(job["metadata"]["name"], "okdev-demo-1a2b3c4d");
    assert_eq!(job["metadata"]["labels"]["example.test/run"], "1a2b3c4d");
    assert_eq!(
        job["metadata"]["labels"]["example.test/origin"],
        "proj-job-x"
    );
    let args = json!(["demo", "{{ .Later }}", "{{ raw }}", "${HOME}"]);
    assert_eq!(
        job["spec"]["template"]["spec"]["containers"][0]["args"],
        args
    );
    assert_eq!(
        case("06-job-templated.yaml", "job", plain())
            .workload_name()
            .unwrap(),
        "okdev-demo"
    );
}

#[tokio::test]
async fn json_loads_and_null_metadata_becomes_a_mapping() {
    let runtime = case("07-cronjob.json", "generic", okdev());
    let cron = prepared(runtime.inject(inject("spec.jobTemplate.spec.template")), 1).await;
    let template = &cron["spec"]["jobTemplate"]["spec"]["template"];
    assert_eq!(marks(template), ["jobTemplate", "true", "hub"].map(Some));
    let annotations = json!({
        "okdev.io/workload-name": "nightly",
        "okdev.io/workload-api-version": "batch/v1",
        "okdev.io/workload-resource-kind": "CronJob",
    });
    assert_eq!(template["metadata"]["annotations"], annotations);
}

#[tokio::test]
async fn bad_manifests_are_explained_and_never_sent() {
    for (file, parts) in [
        ("08-bad-two-objects.yaml", ["2 objects", "exactly one"]),
        ("09-bad-label-type.yaml", ["labels[\"gpu\"]", "boolean"]),
        ("10-bad-template-variable.yaml", [".Namespace", "line 5"]),
    ] {
        let outcome = case(file, "pod", okdev())
            .apply(&MockApplyClient::new(), "work")
            .await;
        assert_says(outcome, &[file, parts[0], parts[1]]);
    }
}
