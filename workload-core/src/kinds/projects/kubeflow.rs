use serde_json::Value;

use super::batch::JOB_GVK;
use crate::kinds::entry::{KnownKind, Outcome, OwnerRole, TemplateChange};
use crate::kinds::fields::{holds, holds_since, items, name, number, path};
use crate::kinds::layout::TemplateLayout;
use crate::kinds::pods::ExpectedPods;

const V1: &str = "kubeflow.org/v1";

pub(in crate::kinds) fn pytorch_job() -> KnownKind {
    let kind = KnownKind::new(V1, "PyTorchJob", "pytorchjobs");
    KnownKind {
        wrapped_by_default: true,
        complete_pods: add_wait_for_master,
        ..training_job(kind, "pytorchReplicaSpecs", &["Master", "Worker"])
    }
}

pub(in crate::kinds) fn tf_job() -> KnownKind {
    let kind = KnownKind::new(V1, "TFJob", "tfjobs");
    let roles = ["Chief", "Master", "PS", "Worker", "Evaluator"];
    KnownKind {
        wrapped_by_default: true,
        ..training_job(kind, "tfReplicaSpecs", &roles)
    }
}

pub(in crate::kinds) fn mpi_job() -> KnownKind {
    let kind = KnownKind::new("kubeflow.org/v2beta1", "MPIJob", "mpijobs");
    KnownKind {
        wrapped_by_default: true,
        // Its controller runs these two roles only.
        other_roles: None,
        // The launcher is a Job.
        pod_owners: vec![JOB_GVK],
        ..training_job(kind, "mpiReplicaSpecs", &["Launcher", "Worker"])
    }
}

pub(in crate::kinds) fn jax_job() -> KnownKind {
    let kind = KnownKind::new(V1, "JAXJob", "jaxjobs");
    training_job(kind, "jaxReplicaSpecs", &["Worker"])
}

pub(in crate::kinds) fn paddle_job() -> KnownKind {
    let kind = KnownKind::new(V1, "PaddleJob", "paddlejobs");
    training_job(kind, "paddleReplicaSpecs", &["Master", "Worker"])
}

pub(in crate::kinds) fn xgboost_job() -> KnownKind {
    let kind = KnownKind::new(V1, "XGBoostJob", "xgboostjobs");
    training_job(kind, "xgbReplicaSpecs", &["Master", "Worker"])
}

/// Its templates are in the runtime that it names.
pub(in crate::kinds) fn train_job() -> KnownKind {
    fn jobs(job: &Value) -> &[Value] {
        items(&job["status"]["jobsStatus"])
    }
    KnownKind {
        owner_role: OwnerRole::Queued,
        template_change: TemplateChange::IgnoredByChildren,
        pod_labels: |it| vec![("jobset.sigs.k8s.io/jobset-name", name(it))],
        pod_owners: vec![JOB_GVK],
        suspend: Some(path("spec.suspend")),
        active: |job| jobs(job).iter().any(|jobs| number(&jobs["active"]) != 0),
        ready: |job| {
            let is_up = |jobs: &Value| number(&jobs["ready"]) + number(&jobs["succeeded"]) != 0;
            !jobs(job).is_empty() && jobs(job).iter().all(is_up)
        },
        outcome: Some(|job| Outcome::of_conditions(job, "Complete")),
        ..KnownKind::new("trainer.kubeflow.org/v1alpha1", "TrainJob", "trainjobs")
    }
}

fn training_job(kind: KnownKind, specs: &str, roles: &[&str]) -> KnownKind {
    let layout = |role: &str| TemplateLayout {
        pod_index_label: Some("training.kubeflow.org/replica-index".to_owned()),
        ..TemplateLayout::replicated(&format!("spec.{specs}.{role}"))
    };
    let named = |role: &&str| TemplateLayout {
        name: Some((*role).to_owned()),
        ..layout(role)
    };
    KnownKind {
        owner_role: OwnerRole::Queued,
        layouts: roles.iter().map(named).collect(),
        // The controller takes `worker` for `Worker`.
        other_roles: Some(layout("*")),
        pod_labels: |it| vec![("training.kubeflow.org/job-name", name(it))],
        suspend: Some(path("spec.runPolicy.suspend")),
        priority_class: Some(path("spec.runPolicy.schedulingPolicy.priorityClass")),
        clean_up: Some((path("spec.runPolicy.cleanPodPolicy"), "Running")),
        time_to_live: Some(path("spec.runPolicy.ttlSecondsAfterFinished")),
        active: is_active,
        suspended_since: |object| holds_since(object, "Suspended"),
        ready: |job| holds(job, "Running"),
        outcome: Some(outcome),
        ..kind
    }
}

fn outcome(job: &Value) -> Option<Outcome> {
    Outcome::of_conditions(job, "Succeeded")
}

/// The counts leave out pods that are still pending.
fn is_active(job: &Value) -> bool {
    let roles = job["status"]["replicaStatuses"].as_object();
    let mut roles = roles.into_iter().flat_map(|roles| roles.values());
    roles.any(|role| number(&role["active"]) != 0)
        || (holds(job, "Created") && !holds(job, "Suspended") && outcome(job).is_none())
}

fn add_wait_for_master(_: &Value, pods: &mut [ExpectedPods]) {
    if !pods.iter().any(|pods| pods.located.name == "master") {
        return;
    }
    for workers in pods.iter_mut().filter(|pods| pods.located.name == "worker") {
        workers.add_waiting_container("init-pytorch", "50m", "10Mi");
    }
}
