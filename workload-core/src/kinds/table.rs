use std::sync::LazyLock;

use super::{CountFactor, KnownKind, TemplateLayout};
use crate::object::ApiResource;
use crate::path::FieldPath;

pub(crate) const JOB_INDEX_LABEL: &str = "batch.kubernetes.io/job-completion-index";

pub(super) static KINDS: LazyLock<Vec<KnownKind>> = LazyLock::new(|| {
    let kind = |api_version, kind, plural, layouts| KnownKind {
        resource: ApiResource::from_static(api_version, kind, plural),
        layouts,
    };
    let pytorch = kubeflow("pytorchReplicaSpecs", &["Master", "Worker"]);
    let tensorflow = kubeflow(
        "tfReplicaSpecs",
        &["Chief", "Master", "PS", "Worker", "Evaluator"],
    );
    let mpi = kubeflow("mpiReplicaSpecs", &["Launcher", "Worker"]);
    vec![
        kind(
            "v1",
            "Pod",
            "pods",
            vec![TemplateLayout {
                required: true,
                ..TemplateLayout::default()
            }],
        ),
        kind(
            "batch/v1",
            "Job",
            "jobs",
            vec![TemplateLayout {
                required: true,
                ..job("spec")
            }],
        ),
        kind(
            "apps/v1",
            "Deployment",
            "deployments",
            vec![replicated("spec")],
        ),
        kind(
            "apps/v1",
            "StatefulSet",
            "statefulsets",
            vec![replicated("spec")],
        ),
        kind(
            "jobset.x-k8s.io/v1alpha2",
            "JobSet",
            "jobsets",
            vec![job_set()],
        ),
        kind("kubeflow.org/v1", "PyTorchJob", "pytorchjobs", pytorch),
        kind("kubeflow.org/v1", "TFJob", "tfjobs", tensorflow),
        kind("kubeflow.org/v2beta1", "MPIJob", "mpijobs", mpi),
        kind(
            "ray.io/v1",
            "RayCluster",
            "rayclusters",
            ray_cluster("spec"),
        ),
        kind(
            "ray.io/v1",
            "RayJob",
            "rayjobs",
            ray_cluster("spec.rayClusterSpec"),
        ),
    ]
});

/// The paths here are constants, and the tests locate a template through each of them.
fn path(parent: &str, field: &str) -> FieldPath {
    format!("{parent}.{field}").parse().unwrap_or_default()
}

fn replicas(parent: &str) -> CountFactor {
    CountFactor {
        path: path(parent, "replicas"),
        at_most: None,
    }
}

fn replicated(parent: &str) -> TemplateLayout {
    TemplateLayout {
        template: path(parent, "template"),
        count: vec![replicas(parent)],
        ..TemplateLayout::default()
    }
}

fn job(spec: &str) -> TemplateLayout {
    TemplateLayout {
        template: path(spec, "template"),
        count: vec![CountFactor {
            path: path(spec, "parallelism"),
            at_most: Some(path(spec, "completions")),
        }],
        pod_index_label: Some(JOB_INDEX_LABEL.to_owned()),
        ..TemplateLayout::default()
    }
}

fn job_set() -> TemplateLayout {
    let entry = "spec.replicatedJobs[*]";
    let mut layout = job(&format!("{entry}.template.spec"));
    layout.count.push(replicas(entry));
    layout.name_from = Some(path(entry, "name"));
    layout.sub_group_index_label = Some("jobset.sigs.k8s.io/job-index".to_owned());
    layout.sub_group_count = Some(path(entry, "replicas"));
    layout
}

fn kubeflow(specs: &str, roles: &[&str]) -> Vec<TemplateLayout> {
    let layout = |role: &&str| TemplateLayout {
        name: Some((*role).to_owned()),
        pod_index_label: Some("training.kubeflow.org/replica-index".to_owned()),
        ..replicated(&format!("spec.{specs}.{role}"))
    };
    roles.iter().map(layout).collect()
}

fn ray_cluster(spec: &str) -> Vec<TemplateLayout> {
    let group = format!("{spec}.workerGroupSpecs[*]");
    let head = TemplateLayout {
        template: path(spec, "headGroupSpec.template"),
        required: true,
        name: Some("head".to_owned()),
        ..TemplateLayout::default()
    };
    let workers = TemplateLayout {
        name_from: Some(path(&group, "groupName")),
        hosts: Some(path(&group, "numOfHosts")),
        ..replicated(&group)
    };
    vec![head, workers]
}
