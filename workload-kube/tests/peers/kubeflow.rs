use serde_json::{Map, Value, json};
use workload_core::kueue::JobDescription;
use workload_testkit::Behavior;
use workload_testkit::peers::Controller;

use crate::bench::{Bench, known, shipped};
use crate::objects::{queued, template};

fn job(kind: &str, specs: &str, container: &str, roles: &[(&str, u32)]) -> Value {
    let role = |(name, replicas): &(&str, u32)| {
        let spec = json!({"replicas": replicas, "restartPolicy": "Never", "template": template(container)});
        ((*name).to_owned(), spec)
    };
    let roles: Map<_, _> = roles.iter().map(role).collect();
    queued("kubeflow.org/v1", kind, &json!({specs: roles}))
}

fn tf_job() -> Value {
    let roles = [("Chief", 1), ("PS", 1), ("Worker", 2)];
    job("TFJob", "tfReplicaSpecs", "tensorflow", &roles)
}

/// The job ends with the pod set `leader`, whatever its other pods do.
async fn lives(description: JobDescription, job: &Value, pods: usize, leader: &str) {
    let bench = Bench::new(Controller::TrainingOperator).await;
    let mut operator = bench.operator(&[description]).await;
    bench.start(job, pods).await;
    bench.evict_and_resume(job, pods).await;
    bench.delete(job).await;

    for (fate, reason) in [
        (Behavior::Succeed, "Succeeded"),
        (Behavior::Fail(1), "Failed"),
    ] {
        bench.start(job, pods).await;
        bench.allow_pods_to_outlast_the_job().await;
        bench.set_pods(leader, fate).await;
        bench.ends(job, reason).await;
        bench.delete(job).await;
    }
    operator.stop().await.unwrap();
}

fn described(kind: &str) -> JobDescription {
    known("kubeflow.org/v1", kind)
}

#[tokio::test]
async fn a_pytorch_job_lives() {
    let job = job(
        "PyTorchJob",
        "pytorchReplicaSpecs",
        "pytorch",
        &[("Master", 1), ("Worker", 2)],
    );
    lives(shipped("PyTorchJob"), &job, 3, "master").await;
}

#[tokio::test]
async fn a_tf_job_lives() {
    lives(shipped("TFJob"), &tf_job(), 4, "chief").await;
}

#[tokio::test]
async fn an_xgboost_job_lives() {
    let job = job(
        "XGBoostJob",
        "xgbReplicaSpecs",
        "xgboost",
        &[("Master", 1), ("Worker", 1)],
    );
    lives(described("XGBoostJob"), &job, 2, "master").await;
}

#[tokio::test]
async fn a_jax_job_lives() {
    let job = job("JAXJob", "jaxReplicaSpecs", "jax", &[("Worker", 2)]);
    lives(described("JAXJob"), &job, 2, "worker").await;
}

#[tokio::test]
async fn a_role_in_lower_case_is_charged() {
    let bench = Bench::new(Controller::TrainingOperator).await;
    let mut operator = bench.operator(&[shipped("TFJob")]).await;
    let job = job(
        "TFJob",
        "tfReplicaSpecs",
        "tensorflow",
        &[("Chief", 1), ("worker", 2)],
    );
    bench.start(&job, 3).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_session_is_replaced() {
    let bench = Bench::new(Controller::TrainingOperator).await;
    bench.replaces_its_pods(&tf_job()).await;
}
