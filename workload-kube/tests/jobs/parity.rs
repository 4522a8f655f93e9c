//! Our Workloads beside those of Kueue's own integrations, for the very same objects.

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, JobReconciler, Options, keys};
use workload_core::object::Gvk;
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Kueue};
use workload_testkit::{ControlPlane, Namespace, Scope, stand_in_crd};

use crate::support::{HOSTNAME, job, queued, template};

const FRAMEWORKS: [&str; 9] = [
    "batch/job",
    "jobset.x-k8s.io/jobset",
    "kubeflow.org/pytorchjob",
    "kubeflow.org/tfjob",
    "kubeflow.org/mpijob",
    "ray.io/raycluster",
    "ray.io/rayjob",
    "ray.io/rayservice",
    "kubeflow.org/jaxjob",
];

fn batch_jobs() -> Vec<Value> {
    let sidecar = json!({"name": "logs", "image": "logs", "restartPolicy": "Always", "resources": {"limits": {"memory": "1.5Gi"}}});
    let container = json!({
        "name": "main", "image": "app", "ports": [{"containerPort": 80}], "resources": {"limits": {"cpu": 0.5, "nvidia.com/gpu": 1}},
        "env": [{"name": "A", "value": "1"}, {"name": "B"}, {"name": "A", "value": "2"}],
    });
    let changes = [
        json!({}),
        json!({"spec": {"parallelism": 7, "completions": 3}}),
        json!({"spec": {"parallelism": 0}}),
        json!({"metadata": {"annotations": {keys::JOB_MIN_PARALLELISM: "2", "provreq.kueue.x-k8s.io/size": "1", "other": "x"}}}),
        json!({"metadata": {"labels": {keys::PRIORITY_CLASS: "urgent", keys::MAX_EXECUTION_TIME: "60", "team": "a", "other": "x"}}}),
        json!({"spec": {"template": {"spec": {"priorityClassName": "pods-first"}}}}),
        json!({"spec": {"template": {"spec": {"containers": [container], "initContainers": [sidecar]}}}}),
        json!({"spec": {"template": {"spec": {"tolerations": [{"key": "a", "operator": "Exists"}], "nodeSelector": {"b": "c"}}}}}),
        json!({"spec": {"template": {"metadata": {"annotations": {keys::PREFERRED_TOPOLOGY: HOSTNAME, keys::POD_SET_GROUP: "g"}}}}}),
        json!({"spec": {"template": {"metadata": {"annotations": {keys::SLICE_TOPOLOGY: HOSTNAME, keys::SLICE_SIZE: "2"}}}}}),
    ];
    let variant = |(index, change)| {
        let mut job = job(&format!("job-{index}"), 4);
        job["spec"]["suspend"] = json!(true);
        json_patch::merge(&mut job, change);
        job
    };
    changes.iter().enumerate().map(variant).collect()
}

fn declared_jobs() -> Vec<Value> {
    let replicas = |count: i32| json!({"replicas": count, "template": template("250m")});
    let policy = json!({"suspend": true, "schedulingPolicy": {"priorityClass": "pods-first"}});
    let entry = |name, count| json!({"name": name, "replicas": count, "template": {"spec": job("", 3)["spec"]}});
    let workers =
        json!({"groupName": "GPU", "replicas": 2, "numOfHosts": 2, "template": template("1")});
    let cluster = json!({"suspend": true, "headGroupSpec": {"template": template("2")}, "workerGroupSpecs": [workers]});
    let roles = json!({"Evaluator": replicas(1), "Worker": replicas(3), "PS": replicas(2), "Chief": replicas(1)});
    [
        ("jobset.x-k8s.io/v1alpha2", "JobSet", json!({"suspend": true, "replicatedJobs": [entry("b", 2), entry("a", 1)]})),
        ("kubeflow.org/v1", "PyTorchJob", json!({"runPolicy": policy, "pytorchReplicaSpecs": {"Master": replicas(1), "Worker": replicas(3)}})),
        ("kubeflow.org/v1", "TFJob", json!({"runPolicy": {"suspend": true}, "tfReplicaSpecs": roles})),
        ("kubeflow.org/v2beta1", "MPIJob", json!({"runPolicy": policy, "mpiReplicaSpecs": {"Launcher": replicas(1), "Worker": replicas(2)}})),
        ("ray.io/v1", "RayJob", json!({"suspend": true, "submissionMode": "K8sJobMode", "rayClusterSpec": cluster})),
        ("kubeflow.org/v1", "JAXJob", json!({"runPolicy": policy, "jaxReplicaSpecs": {"Worker": replicas(2)}})),
        ("ray.io/v1", "RayService", json!({"rayClusterConfig": cluster})),
        ("ray.io/v1", "RayCluster", cluster),
    ]
    .map(|(api_version, kind, spec)| queued(api_version, kind, "declared", &spec))
    .into()
}

/// Everything that an integration writes.
async fn workloads(ns: &Namespace, count: usize) -> Vec<Value> {
    let live = |found: &[Value]| {
        found.len() == count
            && found
                .iter()
                .all(|workload| workload["metadata"]["deletionTimestamp"].is_null())
    };
    let written = |workload: &Value| {
        let metadata = [
            "name",
            "labels",
            "annotations",
            "finalizers",
            "ownerReferences",
        ]
        .map(|field| &workload["metadata"][field]);
        json!({"metadata": metadata, "spec": workload["spec"]})
    };
    ns.wait_for_list(API_VERSION, "Workload", "", live)
        .await
        .unwrap()
        .iter()
        .map(written)
        .collect()
}

fn operator() -> Operator {
    let options = Options::new().copy_label("team");
    let declared = declared_jobs()
        .into_iter()
        .map(|job| JobDescription::known(&Gvk::of_json(&job).unwrap()).unwrap())
        .map(|description| JobReconciler::new(JobKind::declared(description), options.clone()));
    declared
        .fold(Operator::new(), Operator::reconciler)
        .reconciler(JobReconciler::new(JobKind::batch(), options))
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn our_workloads_equal_those_of_kueue() {
    let stand_in = |job: &Value| {
        stand_in_crd(
            job["apiVersion"].as_str().unwrap(),
            job["kind"].as_str().unwrap(),
            Scope::Namespaced,
        )
    };
    let plane = ControlPlane::builder()
        .api_server_only()
        .crds(declared_jobs().iter().map(stand_in))
        .start()
        .await
        .unwrap();
    let integrations =
        json!({"integrations": {"frameworks": FRAMEWORKS, "labelKeysToCopy": ["team"]}});
    let kueue = Kueue::builder()
        .configure(integrations)
        .start(&plane)
        .await
        .unwrap();
    kueue.workload_priority_class("urgent", 100).await.unwrap();
    kueue.pod_priority_class("pods-first", 50).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    let jobs = [batch_jobs(), declared_jobs()].concat();
    for job in &jobs {
        ns.create(job).await.unwrap();
    }
    let theirs = workloads(&ns, jobs.len()).await;

    // Ours takes them over as they are: the only write is for a job that comes after them all.
    kueue.restart(Kueue::builder()).await.unwrap();
    let mut ours = plane.run_operator(operator).await.unwrap();
    let mut last = batch_jobs().remove(0);
    last["metadata"]["name"] = json!("last");
    ns.create(&last).await.unwrap();
    let mut with_last = workloads(&ns, jobs.len() + 1).await;
    ours.stop().await.unwrap();
    let writes = ours.writes().unwrap();
    assert_eq!(
        writes
            .iter()
            .filter(|write| write.resource == "workloads")
            .count(),
        1,
        "{writes:?}"
    );
    with_last.retain(|workload| !theirs.contains(workload));

    for workload in ns.list(API_VERSION, "Workload", "").await.unwrap() {
        ns.patch(&workload, &json!({"metadata": {"finalizers": null}}))
            .await
            .unwrap();
        ns.delete(&workload).await.unwrap();
    }
    ours.restart().await.unwrap();
    let mut remade = workloads(&ns, jobs.len() + 1).await;
    remade.retain(|workload| !with_last.contains(workload));
    assert_eq!(remade.len(), theirs.len());
    for (ours, theirs) in remade.iter().zip(&theirs) {
        assert_eq!(ours, theirs);
    }
}
