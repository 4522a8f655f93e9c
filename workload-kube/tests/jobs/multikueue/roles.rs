//! What is granted for MultiKueue, and to whom.

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, Options};
use workload_core::object::Gvk;
use workload_kube::operator::{Installation, Operator, OperatorError};

use super::kinds::typed;

fn installation() -> Installation {
    Installation::new("ops", "mine").kueue_account("kueue")
}

fn manifests(options: Options, installation: &Installation) -> Vec<Value> {
    let operator = Operator::new()
        .namespace("team")
        .queue_jobs(JobKind::batch(), options.clone())
        .queue_jobs(typed(), options);
    operator.manifests(installation).unwrap()
}

/// A line for each subject and rule that `manifests` have beyond those of an ordinary operator.
fn added(manifests: &[Value]) -> Vec<String> {
    let lines = |objects: &[Value]| {
        let mut lines = Vec::new();
        for object in objects {
            let items = ["rules", "subjects"].map(|list| object[list].as_array());
            for item in items.into_iter().flatten().flatten() {
                let account = json!([item["namespace"], item["name"]]);
                let what = item.get("verbs").unwrap_or(&account);
                let (kind, name) = (&object["kind"], &object["metadata"]["name"]);
                let on = item.pointer("/resources/0").unwrap_or(&item["kind"]);
                lines.push(format!("{kind} {name} {on} {what}").replace('"', ""));
            }
        }
        lines
    };
    let ordinary = lines(&self::manifests(Options::new(), &installation()));
    let mut added = lines(manifests);
    added.retain(|line| !ordinary.contains(line));
    added
}

#[test]
fn a_manager_reads_the_queues_and_its_kueue_reports_on_the_jobs() {
    let manifests = manifests(Options::new().multikueue_manager(), &installation());
    let expected = [
        "ClusterRole mine admissionchecks [get]",
        "ClusterRole mine clusterqueues [get]",
        "Role mine localqueues [get,list,watch]",
        "ClusterRole mine-multikueue-manager renders [get,list,watch]",
        "ClusterRole mine-multikueue-manager renders/status [patch]",
        "ClusterRoleBinding mine-multikueue-manager ServiceAccount [kueue-system,kueue]",
    ];
    assert_eq!(added(&manifests), expected);
}

#[test]
fn a_worker_has_an_account_for_the_manager() {
    let manifests = manifests(Options::new(), &installation().multikueue_worker());
    let expected = [
        "ClusterRole mine-multikueue-worker renders [get,list,watch,create,delete]",
        "ClusterRole mine-multikueue-worker workloads [get,list,watch,create,update,delete]",
        "ClusterRole mine-multikueue-worker workloads/status [update,patch]",
        "ClusterRoleBinding mine-multikueue-worker ServiceAccount [ops,mine-multikueue]",
    ];
    assert_eq!(added(&manifests), expected);
}

#[test]
fn only_kinds_with_managed_by_in_their_spec_can_be_dispatched() {
    for (api_version, kind, can) in [
        ("jobset.x-k8s.io/v1alpha2", "JobSet", true),
        ("ray.io/v1", "RayCluster", true),
        ("ray.io/v1", "RayJob", true),
        ("ray.io/v1", "RayService", true),
        ("kubeflow.org/v1", "PyTorchJob", false),
        ("kubeflow.org/v2beta1", "MPIJob", false),
        ("sparkoperator.k8s.io/v1beta2", "SparkApplication", false),
    ] {
        let description = JobDescription::known(&Gvk::new(api_version, kind)).unwrap();
        let operator = Operator::new().queue_jobs(JobKind::declared(description), Options::new());
        match operator.manifests(&installation().multikueue_worker()) {
            Ok(_) => assert!(can, "{kind}"),
            Err(error) => assert!(!can && matches!(error, OperatorError::NothingToDispatch)),
        }
    }
}
