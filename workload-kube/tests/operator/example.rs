//! The built `operator` example, driven as a script would.

use std::path::Path;
use std::process::Output;

use serde_json::{Value, json};
use tokio::process::Command;
use workload_core::kueue::KueueVersion;
use workload_core::manifest;
use workload_kube::operator::served_kueue_version;
use workload_testkit::kueue::{API_VERSION as KUEUE, stand_in_crds};
use workload_testkit::{ControlPlane, Scope, eventually, free_address, stand_in_crd};

use crate::support::{API, get, install, widget};

const APPWRAPPER: &str = "workload.codeflare.dev/v1beta2";
pub(crate) const DESCRIPTION: &str = "
apiVersion: test.example.com/v1
kind: Widget
plural: widgets
suspend: spec.suspend
podSets:
  - template: spec.template
    count: [{path: spec.size}]
active: {field: status.running}
";

pub(crate) fn operator(kubeconfig: impl AsRef<Path>, args: &[&str]) -> Command {
    let tests = std::env::current_exe().unwrap();
    let program = tests.ancestors().nth(2).unwrap().join("examples/operator");
    assert!(
        program.exists(),
        "run `cargo build --example operator` first"
    );
    let mut command = Command::new(program);
    command
        .args(args)
        .env("KUBECONFIG", kubeconfig.as_ref())
        .env_remove("RUST_LOG")
        // Without a kubeconfig, kube would fall back on the cluster that these tests run in.
        .env_remove("KUBERNETES_SERVICE_HOST")
        .kill_on_drop(true);
    command
}

pub(crate) async fn offline(args: &[&str]) -> Output {
    operator("no-such-kubeconfig", args).output().await.unwrap()
}

pub(crate) async fn manifests(args: &[&str]) -> Vec<Value> {
    let output = offline(&[args, &["--print-manifests"]].concat()).await;
    assert!(output.status.success(), "{output:?}");
    manifest::parse("stdout", output.stdout).unwrap()
}

async fn install_kueue_crds(plane: &ControlPlane, api_version: &str) {
    let (_, version) = api_version.split_once('/').unwrap();
    for mut crd in stand_in_crds() {
        crd["spec"]["versions"][0]["name"] = json!(version);
        plane.install_crd(&crd).await.unwrap();
    }
}

/// Has the stand-in for a namespaced kind serve `another` version too.
async fn add_version(plane: &ControlPlane, api_version: &str, kind: &str, another: &str) {
    let mut crd = stand_in_crd(api_version, kind, Scope::Namespaced);
    let mut added = crd["spec"]["versions"][0].clone();
    (added["name"], added["storage"]) = (json!(another), json!(false));
    crd["spec"]["versions"].as_array_mut().unwrap().push(added);
    plane.install_crd(&crd).await.unwrap();
}

async fn install_rbac(plane: &ControlPlane, args: &[&str]) {
    let printed = manifests(args).await;
    plane.install_operator(&printed).await.unwrap();
}

/// How many TCP sockets a process listens on.
#[cfg(target_os = "linux")]
fn listeners(pid: u32) -> usize {
    let open = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap();
    let open: Vec<_> = open
        .flatten()
        .flat_map(|fd| fd.path().read_link())
        .collect();
    let tables = ["tcp", "tcp6"].map(|name| std::fs::read_to_string(format!("/proc/net/{name}")));
    let is_its_listener = |row: &&str| {
        let fields: Vec<_> = row.split_whitespace().collect();
        fields[3] == "0A" && open.contains(&format!("socket:[{}]", fields[9]).into())
    };
    let rows = tables.iter().flatten().flat_map(|table| table.lines());
    rows.filter(is_its_listener).count()
}

#[track_caller]
pub(crate) fn assert_fails(output: &Output, cause: &str) {
    let said = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{output:?}");
    assert!(said.contains(cause) && output.stdout.is_empty(), "{said}");
}

#[tokio::test]
async fn manifests_need_no_cluster() {
    let args = ["--integrations", "job,job", "--leader-elect", "ops/lock"];
    let webhooks = ["--webhook-addr=0.0.0.0:9443", "--cert-dir=tls"];
    let printed = manifests(&[&args[..], &webhooks].concat()).await;
    assert_eq!(manifests(&args).await, printed[..5]);
    let kinds: Vec<_> = printed.iter().map(|object| &object["kind"]).collect();
    let expected = [
        "ServiceAccount",
        "ClusterRole",
        "ClusterRoleBinding",
        "Role",
        "RoleBinding",
        "MutatingWebhookConfiguration",
        "ValidatingWebhookConfiguration",
    ];
    assert_eq!(kinds, expected);
    let [webhook] = &printed[5]["webhooks"].as_array().unwrap()[..] else {
        panic!("{printed:?}")
    };
    assert_eq!(webhook["clientConfig"]["service"]["namespace"], "ops");
}

#[tokio::test]
async fn each_role_in_multikueue_gets_its_grant_and_reaches_the_pod() {
    for role in ["manager", "worker"] {
        let flag = format!("--multikueue={role}");
        let printed = manifests(&["--integrations=appwrapper-queue", &flag, "--image=a"]).await;
        let roles = printed.iter().filter(|it| it["kind"] == "ClusterRole");
        let names: Vec<_> = roles.map(|it| &it["metadata"]["name"]).collect();
        let granted = format!("workload-operator-multikueue-{role}");
        assert_eq!(names, ["workload-operator", &granted]);
        let deployment = printed.iter().find(|it| it["kind"] == "Deployment");
        assert!(deployment.unwrap().to_string().contains(&flag));
        let refused = offline(&["--integrations=job", &flag, "--print-manifests"]).await;
        assert_fails(&refused, "spec.managedBy");
    }
}

#[tokio::test]
async fn bad_input_is_named_and_exits_without_a_panic() {
    let dir = tempfile::tempdir().unwrap();
    let file = |name: &str, text: &str| {
        std::fs::write(dir.path().join(name), text).unwrap();
        dir.path().join(name).to_str().unwrap().to_owned()
    };
    let (good, empty) = (file("good.yaml", DESCRIPTION), file("empty.yaml", ""));
    let wrong = file("wrong.yaml", &DESCRIPTION.replace("suspend:", "pause:"));
    let table: &[(&[&str], &str)] = &[
        (&[], "--integrations"),
        (&["--integrations", "jobs"], "jobs"),
        (&["--integrations", "job"], "no-such-kubeconfig"),
        (
            &["--integrations", "job", "--webhook-addr", "127.0.0.1:0"],
            "--cert-dir",
        ),
        (
            &["--integrations", "job", "--leader-elect", "lock"],
            "NAMESPACE/NAME",
        ),
        (
            &[
                "--integrations",
                "job",
                "--leader-elect",
                "a/b/c",
                "--print-manifests",
            ],
            "b/c",
        ),
        (&["--integrations", "mcad,appwrapper-queue"], "same name"),
        (&["--declare", "absent.yaml"], "absent.yaml"),
        (&["--declare", &empty], "is empty"),
        (&["--declare", &wrong], "pause"),
        (&["--declare", &good, "--declare", &good], "queued twice"),
    ];
    for (args, cause) in table {
        assert_fails(&offline(args).await, cause);
    }
}

#[tokio::test]
async fn it_runs_under_the_manifests_that_it_prints_until_sigterm() {
    let builder = ControlPlane::builder().api_server_only();
    let plane = builder.start().await.unwrap();
    let pair = plane.serving_certificate().unwrap();
    let description = pair.dir().join("widget.yaml");
    std::fs::write(&description, DESCRIPTION).unwrap();
    let (https, http) = (free_address().unwrap(), free_address().unwrap());
    let args = [
        ["--integrations", "job"],
        ["--declare", description.to_str().unwrap()],
        ["--webhook-addr", &https.to_string()],
        ["--cert-dir", pair.dir().to_str().unwrap()],
        ["--http-addr", &http.to_string()],
        ["--leader-elect", "ops/lock"],
    ]
    .map(|flag| flag.join("="));
    let args = args.each_ref().map(String::as_str);
    let account = plane.service_account("ops", "workload-operator").unwrap();
    let command = || operator(account.kubeconfig(), &args);

    assert_fails(
        &command().output().await.unwrap(),
        "workloads.kueue.x-k8s.io",
    );
    install(&plane, "Widget").await;
    install_kueue_crds(&plane, KUEUE).await;
    assert_fails(&command().output().await.unwrap(), "patch jobs.batch");
    plane
        .install_operator(&manifests(&args).await)
        .await
        .unwrap();
    let mut running = command().spawn().unwrap();
    let ready = eventually(
        "readiness",
        || get(http, "/readyz"),
        |(code, _)| *code == 200,
    );
    ready.await.unwrap();

    let ns = plane.namespace().await.unwrap();
    let pod =
        json!({"spec": {"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]}});
    let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "j"}});
    for mut object in [job, widget("w", 2)] {
        object["metadata"]["labels"] = json!({"kueue.x-k8s.io/queue-name": "main"});
        object["spec"]["template"] = pod.clone();
        assert_eq!(ns.create(&object).await.unwrap()["spec"]["suspend"], true);
    }
    let both = ns.wait_for_list(KUEUE, "Workload", "", |workloads| workloads.len() == 2);
    assert_eq!(
        both.await.unwrap()[1]["metadata"]["ownerReferences"][0]["apiVersion"],
        API
    );
    let (_, metrics) = get(http, "/metrics").await.unwrap();
    assert!(metrics.contains(r#"leader_election_master_status{name="lock"} 1"#));

    #[cfg(target_os = "linux")]
    assert_eq!(listeners(running.id().unwrap()), 2);

    let terminate = format!("kill -TERM {}", running.id().unwrap());
    Command::new("sh")
        .args(["-c", &terminate])
        .status()
        .await
        .unwrap();
    assert!(running.wait().await.unwrap().success());
    let ops = plane.in_namespace("ops").unwrap();
    let lease = ops
        .get("coordination.k8s.io/v1", "Lease", "lock")
        .await
        .unwrap();
    assert!(lease["spec"]["holderIdentity"].is_null());
}

#[tokio::test]
async fn it_speaks_the_newest_version_of_kueue_that_is_served() {
    let old = KueueVersion::V1Beta1.api_version();
    let builder = ControlPlane::builder().api_server_only();
    let plane = builder.start().await.unwrap();
    let account = plane.service_account("workload-system", "workload-operator");
    let account = account.unwrap();
    let served = async || served_kueue_version(&account.client().unwrap()).await;
    assert_eq!(served().await.unwrap(), None);

    // Another kind in a newer version is no reason to think that Workloads have it too.
    let cohorts = stand_in_crd(KUEUE, "Cohort", Scope::Cluster);
    plane.install_crd(&cohorts).await.unwrap();
    install_kueue_crds(&plane, old).await;
    assert_eq!(served().await.unwrap(), Some(KueueVersion::V1Beta1));

    let args = ["--integrations", "job,pod,appwrapper-children"];
    let wrappers = stand_in_crd(APPWRAPPER, "AppWrapper", Scope::Namespaced);
    plane.install_crd(&wrappers).await.unwrap();
    install_rbac(&plane, &args).await;
    let running = operator(account.kubeconfig(), &args).spawn().unwrap();

    let ns = plane.namespace().await.unwrap();
    let flavor = json!({"apiVersion": old, "kind": "ResourceFlavor", "metadata": {"name": "spot"}, "spec": {"nodeLabels": {"pool": "spot"}}});
    ns.create(&flavor).await.unwrap();
    let job = json!({
        "apiVersion": "batch/v1",
        "kind": "Job",
        "metadata": {"name": "j", "labels": {"kueue.x-k8s.io/queue-name": "main"}},
        "spec": {"suspend": true, "template": {"spec": {
            "restartPolicy": "Never",
            "containers": [{"name": "c", "image": "i"}],
        }}},
    });
    ns.create(&job).await.unwrap();
    let made = ns.wait_for_list(old, "Workload", "", |workloads| workloads.len() == 1);
    let holds = |type_| json!({"type": type_, "status": "True", "reason": type_, "message": ""});
    let admitted = json!({
        "admission": {"clusterQueue": "main", "podSetAssignments": [{"name": "main", "count": 1, "flavors": {"cpu": "spot"}}]},
        "conditions": [holds("QuotaReserved"), holds("Admitted")],
    });
    ns.patch_status(&made.await.unwrap()[0], &admitted)
        .await
        .unwrap();
    let started = ns.wait_for("batch/v1", "Job", "j", |job| {
        job["spec"]["suspend"] == false
    });
    let pod = &started.await.unwrap()["spec"]["template"]["spec"];
    assert_eq!(pod["nodeSelector"], json!({"pool": "spot"}));
    // It was given no address.
    #[cfg(target_os = "linux")]
    assert_eq!(listeners(running.id().unwrap()), 0);

    add_version(&plane, old, "Workload", "v1beta2").await;
    assert_eq!(served().await.unwrap(), Some(KueueVersion::V1Beta2));
}

#[tokio::test]
async fn each_integration_starts_under_its_own_rbac_with_only_the_crds_that_it_runs() {
    let builder = ControlPlane::builder().api_server_only();
    let plane = builder.start().await.unwrap();
    let account = plane.service_account("workload-system", "workload-operator");
    let (account, pair) = (account.unwrap(), plane.serving_certificate().unwrap());
    let install = async |api_version: &str, kind: &str| {
        let crd = stand_in_crd(api_version, kind, Scope::Namespaced);
        plane.install_crd(&crd).await.unwrap();
    };
    let starts = async |integration: &str| {
        let (https, http) = (free_address().unwrap(), free_address().unwrap());
        let args = ["--integrations", integration];
        install_rbac(&plane, &args).await;
        let mut command = operator(account.kubeconfig(), &args);
        command.args([
            format!("--http-addr={http}"),
            format!("--webhook-addr={https}"),
        ]);
        let mut running = command.arg("--cert-dir").arg(pair.dir()).spawn().unwrap();
        let ready = eventually(
            integration,
            || get(http, "/readyz"),
            |(code, _)| *code == 200,
        );
        tokio::select! {
            ready = ready => drop(ready.unwrap()),
            status = running.wait() => panic!("{integration} ended with {status:?}"),
        }
    };

    install("kaiwo.silogen.ai/v1alpha1", "KaiwoService").await;
    starts("kaiwo").await;
    install(APPWRAPPER, "AppWrapper").await;
    starts("appwrapper").await;
    add_version(&plane, APPWRAPPER, "AppWrapper", "v1beta1").await;
    let mut info = stand_in_crd(
        "workload.codeflare.dev/v1beta1",
        "ClusterInfo",
        Scope::Namespaced,
    );
    info["metadata"]["name"] = json!("clusterinfo.workload.codeflare.dev");
    info["spec"]["names"]["plural"] = json!("clusterinfo");
    plane.install_crd(&info).await.unwrap();
    starts("mcad").await;
    install(KUEUE, "Workload").await;
    for integration in ["job", "pod", "appwrapper-queue", "appwrapper-children"] {
        starts(integration).await;
    }
}

#[tokio::test]
async fn a_serving_kind_brings_the_pod_integration_with_it() {
    for kind in ["deployment", "statefulset", "leaderworkerset"] {
        let args = [
            "--integrations",
            kind,
            "--webhook-addr=127.0.0.1:9443",
            "--cert-dir=/certs",
        ];
        let printed = json!(manifests(&args).await).to_string();
        for path in ["/mutate--v1-pod".to_owned(), format!("-v1-{kind}")] {
            assert!(printed.contains(&path), "{kind} lacks {path}");
        }
    }
}
