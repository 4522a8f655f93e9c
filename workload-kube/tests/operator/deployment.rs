//! What the `operator` example prints to deploy itself, and how it agrees with Kueue's configuration.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use workload_testkit::kueue::{API_VERSION as KUEUE, stand_in_crds};
use workload_testkit::{ControlPlane, Scope, eventually, free_address, stand_in_crd};

use crate::example::{DESCRIPTION, assert_fails, manifests, offline, operator};
use crate::support::get;

const IMAGE: &str = "--image=example.com/operator:1";
/// Only ever printed.
const WEBHOOKS: [&str; 2] = ["--webhook-addr=0.0.0.0:9443", "--cert-dir=/certs"];
const CONFIGURATION: &str = "
apiVersion: config.kueue.x-k8s.io/v1beta2
kind: Configuration
namespace: queues
integrations:
  frameworks: [batch/job]
  externalFrameworks: [Job.v1.test.example.com]
  labelKeysToCopy: [team]
";

/// The flags for a kind that is called Job too, and for a Kueue that knows of it.
fn files(dir: &Path) -> [String; 2] {
    let description = DESCRIPTION
        .replace("Widget", "Job")
        .replace("widgets", "jobs");
    [("declare", &*description), ("kueue-config", CONFIGURATION)].map(|(flag, text)| {
        std::fs::write(dir.join(flag), text).unwrap();
        format!("--{flag}={}", dir.join(flag).display())
    })
}

fn find<'a>(objects: &'a [Value], kind: &str) -> &'a Value {
    objects.iter().find(|it| it["kind"] == kind).expect(kind)
}

fn kinds(objects: &[Value]) -> Vec<&str> {
    objects
        .iter()
        .filter_map(|it| it["kind"].as_str())
        .collect()
}

fn resources(role: &Value) -> BTreeSet<&str> {
    let rules = role["rules"].as_array().unwrap().iter();
    rules.filter_map(|it| it["resources"][0].as_str()).collect()
}

#[tokio::test]
async fn the_api_server_accepts_all_of_it_under_the_restricted_level() {
    let dir = tempfile::tempdir().unwrap();
    let [declare, config] = files(dir.path());
    let args = ["--integrations=job,pod", IMAGE, &declare, &config];
    let printed = manifests(&[&args[..], &WEBHOOKS].concat()).await;

    let crds = ["Certificate", "Issuer"]
        .map(|kind| stand_in_crd("cert-manager.io/v1", kind, Scope::Namespaced));
    let plane = ControlPlane::builder().api_server_only().crds(crds);
    let plane = plane.start().await.unwrap();
    let home = plane.in_namespace("workload-system").unwrap();
    let labels = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    let metadata = json!({"name": home.name(), "labels": labels});
    let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata});
    home.create(&namespace).await.unwrap();
    plane.install_operator(&printed).await.unwrap();

    // The level is enforced on pods. No replica answers the pod webhook yet, and none has to.
    let deployment = home.refresh(find(&printed, "Deployment")).await.unwrap();
    let template = &deployment["spec"]["template"];
    let metadata = json!({"name": "replica", "labels": template["metadata"]["labels"]});
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]});
    home.create(&pod).await.unwrap();
    let selector = &find(&printed, "Service")["spec"]["selector"];
    assert_eq!(*selector, pod["metadata"]["labels"]);
    pod["spec"]["securityContext"] = Value::Null;
    let refusal = home.dry_run(&pod).await.unwrap_err().to_string();
    assert!(refusal.contains("violates PodSecurity"), "{refusal}");
}

#[tokio::test]
async fn the_parts_make_up_the_whole_and_refer_to_each_other() {
    let args = [&["--integrations=job", IMAGE][..], &WEBHOOKS].concat();
    let (whole, mut parts) = (manifests(&args).await, Vec::new());
    for part in ["rbac", "certificate", "workload", "webhooks"] {
        parts.push(manifests(&[&args[..], &["--only", part]].concat()).await);
    }
    assert_eq!(parts.concat(), whole);
    assert_eq!(
        kinds(&parts[2]),
        ["Deployment", "Service", "PodDisruptionBudget"]
    );

    let deployment = &find(&whole, "Deployment")["spec"];
    let (pod, certificate) = (&deployment["template"]["spec"], find(&whole, "Certificate"));
    let container = &pod["containers"][0];
    assert_eq!(deployment["replicas"], 2);
    assert_eq!(
        pod["volumes"][0]["secret"]["secretName"],
        certificate["spec"]["secretName"]
    );
    assert_eq!(container["volumeMounts"][0]["mountPath"], "/certs");
    assert_eq!(
        container["ports"][0],
        json!({"name": "webhooks", "containerPort": 9443})
    );
    let port = &find(&whole, "Service")["spec"]["ports"][0];
    assert_eq!(
        *port,
        json!({"name": "webhooks", "port": 443, "targetPort": "webhooks"})
    );
    assert_eq!(
        certificate["spec"]["dnsNames"],
        json!(["workload-operator.workload-system.svc"])
    );
    assert_eq!(certificate["metadata"]["name"], "workload-operator");
    for configuration in &parts[3] {
        let source = &configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"];
        assert_eq!(source, "workload-system/workload-operator");
    }

    let plain = manifests(&["--integrations=job,pod", IMAGE]).await;
    let is_for_webhooks = |kind: &&str| kind.contains("Webhook") || *kind == "Certificate";
    assert_eq!(kinds(&plain).into_iter().find(is_for_webhooks), None);
}

#[tokio::test]
async fn the_containers_arguments_and_files_describe_the_same_operator() {
    let (here, there) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let [declare, config] = files(here.path());
    let args = [
        "--integrations=job,pod",
        "--namespace=team",
        IMAGE,
        &declare,
        &config,
    ];
    let printed = manifests(&[&args[..], &WEBHOOKS].concat()).await;

    for (name, text) in find(&printed, "ConfigMap")["data"].as_object().unwrap() {
        std::fs::write(there.path().join(name), text.as_str().unwrap()).unwrap();
    }
    let container = &find(&printed, "Deployment")["spec"]["template"]["spec"]["containers"][0];
    let mount = container["volumeMounts"][1]["mountPath"].as_str().unwrap();
    let local = |arg: &Value| {
        arg.as_str()
            .unwrap()
            .replace(mount, there.path().to_str().unwrap())
    };
    let args: Vec<_> = container["args"]
        .as_array()
        .unwrap()
        .iter()
        .map(local)
        .collect();
    let args: Vec<_> = args.iter().map(String::as_str).chain([IMAGE]).collect();
    assert_eq!(manifests(&args).await, printed);
}

#[tokio::test]
async fn a_confined_operator_has_a_cluster_role_only_for_what_has_no_namespace() {
    let printed = manifests(&["--integrations=job,pod", "--namespace=team"]).await;
    let expected = [
        "namespaces",
        "priorityclasses",
        "resourceflavors",
        "workloadpriorityclasses",
    ];
    assert_eq!(resources(find(&printed, "ClusterRole")), expected.into());
    let role = find(&printed, "Role");
    assert_eq!(role["metadata"]["namespace"], "team");
    assert!(resources(role).is_superset(&["jobs", "pods", "workloads/status"].into()));
}

#[tokio::test]
async fn webhooks_apply_in_the_namespace_that_a_confined_operator_shares_with_its_jobs() {
    let args = [
        "--integrations=pod",
        "--namespace=team",
        "--leader-elect=team/lock",
        IMAGE,
    ];
    let printed = manifests(&[&args[..], &WEBHOOKS].concat()).await;
    let webhook = &find(&printed, "MutatingWebhookConfiguration")["webhooks"][0];
    let excluded = &webhook["namespaceSelector"]["matchExpressions"][0]["values"];
    assert_eq!(*excluded, json!(["kube-system", "kueue-system"]));
    let own = &webhook["objectSelector"]["matchExpressions"][0];
    let labels = &find(&printed, "Deployment")["spec"]["template"]["metadata"]["labels"];
    assert_eq!(own["operator"], "NotIn");
    assert_eq!(labels[own["key"].as_str().unwrap()], own["values"][0]);
    assert_eq!(
        kinds(&printed).iter().filter(|it| **it == "Role").count(),
        1
    );
}

#[tokio::test]
async fn what_could_not_be_deployed_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let [declare, _] = files(dir.path());
    let mistaken = declare.replace("--declare", "--kueue-config");
    let table: &[(&[&str], &str)] = &[
        (&["--only=workload"], "needs --image"),
        (&["--only=all"], "rbac"),
        (&["--image="], "image"),
        (&[IMAGE, "--http-addr=127.0.0.1:8080"], "0.0.0.0"),
        (
            &[IMAGE, "--webhook-addr=[::]:8080", "--cert-dir=tls"],
            "same port",
        ),
        (&["--namespace=Team"], "namespace"),
        (&[&mistaken], "expected a Configuration"),
    ];
    for (args, cause) in table {
        let args = [&["--integrations=job", "--print-manifests"], *args].concat();
        assert_fails(&offline(&args).await, cause);
    }
    let version = String::from_utf8(offline(&["--version"]).await.stdout).unwrap();
    assert_eq!(version, format!("operator {}\n", env!("CARGO_PKG_VERSION")));
}

#[tokio::test]
async fn it_agrees_with_kueue_waits_for_a_declared_crd_and_counts_the_jobs_of_each_kind() {
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds(stand_in_crds());
    let (plane, dir) = (plane.start().await.unwrap(), tempfile::tempdir().unwrap());
    let (ns, http) = (plane.namespace().await.unwrap(), free_address().unwrap());
    let [declare, config] = files(dir.path());
    let (confined, probes) = (
        format!("--namespace={}", ns.name()),
        format!("--http-addr={http}"),
    );
    let args = ["--integrations=job", &declare, &config, &confined, &probes];
    plane
        .install_operator(&manifests(&args).await)
        .await
        .unwrap();
    let account = plane.service_account("workload-system", "workload-operator");
    let log = dir.path().join("log");
    let mut command = operator(account.as_ref().unwrap().kubeconfig(), &args);
    let _running = command
        .stderr(std::fs::File::create(&log).unwrap())
        .spawn()
        .unwrap();
    let shows = async |lines: &[&str]| {
        let has_all = |(_, page): &(u16, String)| lines.iter().all(|line| page.contains(line));
        eventually(lines[0], || get(http, "/metrics"), has_all)
            .await
            .unwrap();
    };
    let job = |api_version: &str| {
        let pod = json!({"restartPolicy": "Never", "containers": [{"name": "c", "image": "i"}]});
        let labels = json!({"kueue.x-k8s.io/queue-name": "main", "team": "a"});
        let spec = json!({"suspend": true, "template": {"spec": pod}});
        json!({"apiVersion": api_version, "kind": "Job", "metadata": {"name": "j", "labels": labels}, "spec": spec})
    };

    ns.create(&job("batch/v1")).await.unwrap();
    let workloads = ns.wait_for_list(KUEUE, "Workload", "team=a", |all| all.len() == 1);
    let workload = workloads.await.unwrap().remove(0);
    shows(&[
        r#"workload_kind_missing{resource="jobs.test.example.com"} 1"#,
        r#"workload_jobs_waiting{controller="kueue-job"} 1"#,
        r#"workload_jobs_started_total{controller="kueue-job"} 0"#,
    ])
    .await;
    let said = std::fs::read_to_string(log).unwrap();
    assert!(
        said.contains("waiting for its CRD") && said.contains("batch/job"),
        "{said}"
    );

    ns.admit(&workload).await.unwrap();
    shows(&[r#"workload_jobs_started_total{controller="kueue-job"} 1"#]).await;
    let crd = stand_in_crd("test.example.com/v1", "Job", Scope::Namespaced);
    plane.install_crd(&crd).await.unwrap();
    ns.create(&job("test.example.com/v1")).await.unwrap();
    shows(&[
        r#"workload_kind_missing{resource="jobs.test.example.com"} 0"#,
        r#"workload_jobs_waiting{controller="kueue-job.test.example.com"} 1"#,
        r#"workload_jobs_waiting{controller="kueue-job"} 0"#,
    ])
    .await;
    ns.evict(&workload).await.unwrap();
    shows(&[
        r#"workload_jobs_stopped_total{controller="kueue-job"} 1"#,
        r#"workload_jobs_stopped_total{controller="kueue-job.test.example.com"} 0"#,
    ])
    .await;

    let kueue = plane.service_account("queues", "kueue-controller-manager");
    let client = kueue.unwrap().client().unwrap();
    let list = |path: &str| client.request_text(http::Request::get(path).body(Vec::new()).unwrap());
    list("/apis/test.example.com/v1/jobs").await.unwrap();
    list("/apis/batch/v1/jobs").await.unwrap_err();
}
