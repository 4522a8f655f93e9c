//! For each kind: a job, the pods that its controller makes of it, and the statuses that it writes.

use serde_json::{Value, json};
use workload_core::kueue::{DeclaredJob, JobDescription, JobKind};

use crate::support::{queued, template};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It has pods, and they are not all ready or are being stopped.
    Busy,
    Ready,
    Stopped,
}

/// Where some pods' template is, their number, and the CPU and memory of each.
pub(super) type Role = (&'static str, u64, &'static str, &'static str);

#[derive(Clone)]
pub(super) struct Project {
    pub(super) description: Value,
    pub(super) job: Value,
    pub(super) is_stopped: fn(&Value) -> bool,
    pub(super) roles: fn(&Value) -> Vec<Role>,
    /// With the number of pods that have succeeded.
    pub(super) status: fn(Stage, usize) -> Value,
}

impl Project {
    pub(super) fn kind(&self) -> JobKind<DeclaredJob> {
        JobKind::declared(JobDescription::from_json(&self.description).unwrap())
    }

    pub(super) fn pod_count(&self) -> usize {
        let roles = (self.roles)(&self.job).into_iter();
        usize::try_from(roles.map(|role| role.1).sum::<u64>()).unwrap()
    }
}

fn known(job: &Value) -> Value {
    json!({"apiVersion": job["apiVersion"], "kind": job["kind"]})
}

pub(super) fn spark() -> Project {
    let role = |more: Value| {
        let mut role =
            json!({"memory": "512m", "terminationGracePeriodSeconds": 1, "labels": {"team": "a"}});
        json_patch::merge(&mut role, &more);
        role
    };
    let spec = json!({
        "suspend": true, "type": "Scala", "sparkVersion": "4.0.0", "mainApplicationFile": "local:///app.jar",
        "driver": role(json!({})),
        "executor": role(json!({"instances": 2, "coreRequest": "500m", "tolerations": [{"key": "spot", "operator": "Exists"}]})),
    });
    let job = queued(
        "sparkoperator.k8s.io/v1beta2",
        "SparkApplication",
        "work",
        &spec,
    );
    Project {
        description: known(&job),
        job,
        is_stopped: |app| app["spec"]["suspend"] == true,
        roles: |_| {
            vec![
                ("/spec/driver/template", 1, "1", "896Mi"),
                ("/spec/executor/template", 2, "500m", "896Mi"),
            ]
        },
        status: |stage, _| {
            let (state, executors) = match stage {
                Stage::Busy => ("SUBMITTED", json!(null)),
                Stage::Ready => ("RUNNING", json!({"a": "RUNNING", "b": "RUNNING"})),
                Stage::Stopped => ("SUSPENDED", json!(null)),
            };
            json!({"applicationState": {"state": state}, "executorState": executors, "driverInfo": {}})
        },
    }
}

pub(super) fn flink() -> Project {
    let sized = json!({"resource": {"cpu": 0.5, "memory": "1024m"}});
    let spec = json!({
        "job": {"state": "suspended", "parallelism": 3},
        "flinkConfiguration": {"taskmanager.numberOfTaskSlots": "2"},
        "podTemplate": {"spec": {"terminationGracePeriodSeconds": 1, "tolerations": [{"key": "spot", "operator": "Exists"}]}},
        "jobManager": sized, "taskManager": sized,
    });
    let job = queued("flink.apache.org/v1beta1", "FlinkDeployment", "work", &spec);
    Project {
        description: known(&job),
        job,
        is_stopped: |flink| flink["spec"]["job"]["state"] == "suspended",
        roles: |_| {
            vec![
                ("/spec/jobManager/podTemplate", 1, "500m", "1Gi"),
                ("/spec/taskManager/podTemplate", 2, "500m", "1Gi"),
            ]
        },
        status: |stage, _| {
            let (manager, lifecycle, job) = match stage {
                Stage::Busy => ("DEPLOYING", "DEPLOYED", "RECONCILING"),
                Stage::Ready => ("READY", "STABLE", "RUNNING"),
                Stage::Stopped => ("MISSING", "SUSPENDED", "FINISHED"),
            };
            json!({"jobManagerDeploymentStatus": manager, "lifecycleState": lifecycle, "jobStatus": {"state": job}})
        },
    }
}

pub(super) const STOP: &str = "kubeflow-resource-stopped";

pub(super) fn notebook() -> Project {
    let mut job = queued(
        "kubeflow.org/v1",
        "Notebook",
        "work",
        &json!({"template": template("1")}),
    );
    job["metadata"]["annotations"] = json!({STOP: "true"});
    Project {
        description: known(&job),
        job,
        is_stopped: |notebook| !notebook["metadata"]["annotations"][STOP].is_null(),
        roles: |_| vec![("/spec/template", 1, "1", "0")],
        status: |stage, _| {
            let conditions = (stage != Stage::Stopped)
                .then(|| json!({"type": "PodScheduled", "status": "True"}));
            let ready = u8::from(stage == Stage::Ready);
            json!({"conditions": Vec::from_iter(conditions), "readyReplicas": ready, "containerState": {}})
        },
    }
}

/// A kind with every key of a description that the others get from the table. It wants six CPUs.
pub(super) fn sweep() -> Project {
    let workers = json!({
        "template": "spec.template", "count": [{"path": "spec.trials"}], "minCount": "spec.least",
        "requests": {"cpu": "spec.cores"}, "reclaimable": "status.done",
    });
    let spec = json!({"state": "paused", "trials": 6, "least": 2, "cores": 1});
    Project {
        description: json!({
            "apiVersion": "example.com/v1", "kind": "Sweep", "plural": "sweeps",
            "suspend": {"field": "spec.state", "suspended": "paused", "running": "on"},
            "podSets": [workers],
            "active": {"field": "status.stage", "in": ["Busy", "Ready"]},
            "ready": {"field": "status.stage", "in": ["Ready"]},
        }),
        job: queued("example.com/v1", "Sweep", "work", &spec),
        is_stopped: |sweep| sweep["spec"]["state"] == "paused",
        roles: |sweep| {
            vec![(
                "/spec/template",
                sweep["spec"]["trials"].as_u64().unwrap(),
                "1",
                "0",
            )]
        },
        status: |stage, done| json!({"stage": format!("{stage:?}"), "done": done}),
    }
}
