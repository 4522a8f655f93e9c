//! Spark, Flink, Notebook, RayService and JobSet's reclaimable pods.

use serde_json::{Value, json};

use super::{charges, from_file, infos, merged, shipped, template};
use crate::kueue::{Completion, GenericJob, ReclaimablePods};

fn spark(spec: &Value) -> Value {
    json!({"spec": merged(json!({"type": "Scala", "driver": {}, "executor": {"instances": 3}}), spec)})
}

#[test]
fn spark_is_charged_what_its_pods_request() {
    let executor = |fields: Value| json!({"executor": fields});
    let conf = |settings: Value| json!({"sparkConf": settings});
    let sidecar = json!({"name": "logs", "resources": {"requests": {"cpu": "100m"}}});
    let own = json!({"name": "spark-kubernetes-executor", "resources": {"limits": {"cpu": 9, "a.io/b": 1}}});
    let table = [
        (json!({}), "executor x3 cpu=1 memory=1408Mi"),
        (
            executor(json!({"instances": null})),
            "executor x2 cpu=1 memory=1408Mi",
        ),
        (
            executor(json!({"cores": 4, "memory": "8g"})),
            "executor x3 cpu=4 memory=9011Mi",
        ),
        (
            executor(
                json!({"cores": 4, "coreRequest": "500m", "memory": "512m", "memoryOverhead": "128"}),
            ),
            "executor x3 cpu=500m memory=640Mi",
        ),
        (
            executor(json!({"instances": 50, "gpu": {"name": "nvidia.com/gpu", "quantity": 1}})),
            "executor x50 cpu=1 memory=1408Mi nvidia.com/gpu=1",
        ),
        (
            executor(
                json!({"sidecars": [sidecar], "template": {"spec": {"containers": [{"name": "first"}, own]}}}),
            ),
            "executor x3 a.io/b=1 cpu=1100m memory=1408Mi",
        ),
        (json!({"type": "Python"}), "executor x3 cpu=1 memory=1433Mi"),
        (
            json!({"memoryOverheadFactor": "0.5"}),
            "executor x3 cpu=1 memory=1536Mi",
        ),
        (
            json!({"type": "Python", "sparkConf": {
                "spark.executor.pyspark.memory": "100",
                "spark.memory.offHeap.enabled": "true", "spark.memory.offHeap.size": "1048576",
            }}),
            "executor x3 cpu=1 memory=1534Mi",
        ),
        (
            conf(json!({
                "spark.executor.instances": "9", "spark.executor.cores": "2", "spark.executor.memory": "2G",
                "spark.executor.resource.gpu.amount": "2", "spark.executor.resource.gpu.vendor": "amd.com",
            })),
            "executor x3 amd.com/gpu=2 cpu=2 memory=2432Mi",
        ),
        (
            json!({"dynamicAllocation": {"enabled": true, "maxExecutors": 20}}),
            "executor x20 cpu=1 memory=1408Mi",
        ),
        (
            conf(json!({"spark.dynamicAllocation.enabled": "true"})),
            "spec.dynamicAllocation.maxExecutors is missing: dynamic allocation is charged for the most executors that it may start",
        ),
        (
            executor(json!({"memory": "1.5g"})),
            "spec.executor.memory is \"1.5g\", but it must be a size such as 512m or 4g",
        ),
        (
            executor(json!({"memory": "99999999p"})),
            "but it must be a size such as 512m or 4g",
        ),
        (
            json!({"memoryOverheadFactor": "NaN"}),
            "but it must be a number such as 0.1",
        ),
    ];
    let kind = from_file("SparkApplication");
    for (spec, expected) in table {
        let found = charges(&kind, &spark(&spec));
        assert!(found.ends_with(expected), "{spec} gave: {found}");
    }
    let found = charges(
        &kind,
        &spark(&json!({"driver": {"cores": 2, "memory": "512m"}})),
    );
    assert!(
        found.starts_with("driver x1 cpu=2 memory=896Mi;"),
        "{found}"
    );
}

fn flink(spec: &Value) -> Value {
    let sized = json!({"resource": {"memory": "2048m"}});
    let usual = json!({"job": {"parallelism": 5}, "jobManager": sized, "taskManager": sized});
    json!({"spec": merged(usual, spec)})
}

#[test]
fn flink_is_charged_what_its_pods_request() {
    let conf = |settings: Value| json!({"flinkConfiguration": settings});
    let containers = |name: &str| json!({"spec": {"containers": [{"name": name, "resources": {"limits": {"a.io/b": 1}}}]}});
    let two = json!({"podTemplate": containers("logs"), "taskManager": {"podTemplate": containers("flink-main-container")}});
    let by_name = conf(json!({"kubernetes.operator.pod-template.merge-arrays-by-name": "true"}));
    let table = [
        (
            json!({}),
            "jobmanager x1 cpu=1 memory=2Gi; taskmanager x5 cpu=1 memory=2Gi",
        ),
        (
            conf(json!({"taskmanager.numberOfTaskSlots": "2"})),
            "taskmanager x3 cpu=2 memory=2Gi",
        ),
        (
            conf(json!({"taskmanager": {"numberOfTaskSlots": 5}})),
            "taskmanager x1 cpu=5 memory=2Gi",
        ),
        (
            conf(json!({"pipeline.jobvertex-parallelism-overrides": "a:2,b:8"})),
            "taskmanager x8 cpu=1 memory=2Gi",
        ),
        (
            json!({"jobManager": {"replicas": 2}, "taskManager": {"replicas": 7, "resource": {"cpu": 0.5, "memory": "1.5Gi"}}}),
            "jobmanager x2 cpu=1 memory=2Gi; taskmanager x7 cpu=500m memory=1536Mi",
        ),
        (
            json!({"taskManager": {"resources": {"limits": {"memory": "4G", "nvidia.com/gpu": "1"}}}}),
            "taskmanager x5 cpu=1 memory=4Gi nvidia.com/gpu=1",
        ),
        (
            json!({"taskManager": null, "flinkConfiguration": {
                "taskmanager.memory.process.size": "1 gb", "external-resources": "gpu",
                "external-resource.gpu.amount": "2", "external-resource.gpu.kubernetes.config-key": "nvidia.com/gpu",
            }}),
            "taskmanager x5 cpu=1 memory=1Gi nvidia.com/gpu=2",
        ),
        (two.clone(), "taskmanager x5 a.io/b=1 cpu=1 memory=2Gi"),
        (
            merged(two, &by_name),
            "taskmanager x5 a.io/b=2 cpu=1 memory=2Gi",
        ),
        (
            json!({"taskManager": null}),
            "spec.taskManager.resource.memory is missing: it is what the pods are charged",
        ),
        (
            json!({"job": null}),
            "spec.job is missing: a session cluster cannot be suspended, so it cannot be queued",
        ),
    ];
    let kind = from_file("FlinkDeployment");
    for (spec, expected) in table {
        let found = charges(&kind, &flink(&spec));
        assert!(found.ends_with(expected), "{spec} gave: {found}");
    }
}

#[test]
fn an_admission_adds_to_placement_that_is_written_elsewhere_and_copies_none_for_good() {
    let (theirs, ours) = (
        json!({"key": "theirs", "value": "a"}),
        json!({"key": "ours", "operator": "Exists"}),
    );
    let placed = json!({"nodeSelector": {"zone": "a"}, "tolerations": [theirs]});
    // What the workers' own template has once they are admitted. Flink pairs list items by position.
    let table = [
        (
            "SparkApplication",
            spark(&json!({"executor": placed})),
            "/spec/executor/template/spec",
            json!([ours]),
        ),
        (
            "FlinkDeployment",
            flink(&json!({"podTemplate": {"spec": placed}})),
            "/spec/taskManager/podTemplate/spec",
            json!([theirs, ours]),
        ),
    ];
    for (kind, object, template, tolerations) in table {
        let mut job = shipped(kind, &object);
        let original = infos(&job);
        let mut granted = vec![crate::kueue::PodSetInfo::default(); 2];
        granted[1].node_selector.insert("zone".into(), "b".into());
        assert!(job.run(&granted).is_err(), "{kind}");

        granted[1].node_selector = [("pool".into(), "gpu".into())].into();
        granted[1]
            .tolerations
            .push(serde_json::from_value(ours.clone()).unwrap());
        job.run(&granted).unwrap();
        let written = json!(job).pointer(template).unwrap().clone();
        assert_eq!(written["nodeSelector"], json!({"pool": "gpu"}), "{kind}");
        assert_eq!(written["tolerations"], tolerations, "{kind}");
        assert_eq!(
            json!(infos(&job)[1].tolerations),
            json!([theirs, ours]),
            "{kind}"
        );

        assert!(job.restore(&original).unwrap());
        assert_eq!(infos(&job), original, "{kind}");
        let written = json!(job).pointer(template).unwrap().clone();
        assert!(
            written["nodeSelector"].is_null() && written["tolerations"].is_null(),
            "{kind}"
        );
    }
}

#[test]
fn a_stop_or_a_retry_is_not_taken_for_the_end() {
    let flink = |job, lifecycle, manager| {
        let status = json!({"jobStatus": {"state": job}, "lifecycleState": lifecycle, "jobManagerDeploymentStatus": manager});
        shipped(
            "FlinkDeployment",
            &merged(flink(&json!({})), &json!({"status": status})),
        )
    };
    let spark = |state| {
        shipped(
            "SparkApplication",
            &json!({"status": {"applicationState": {"state": state}}}),
        )
    };
    let table = [
        (flink("FINISHED", "SUSPENDED", "READY"), true, None),
        (flink("FINISHED", "SUSPENDED", "MISSING"), false, None),
        (flink("FINISHED", "UPGRADING", "MISSING"), true, None),
        (
            flink("FINISHED", "STABLE", "READY"),
            true,
            Some(Completion::Succeeded(String::new())),
        ),
        (spark("SUBMISSION_FAILED"), true, None),
        (spark("SUSPENDING"), true, None),
        (
            spark("FAILED"),
            true,
            Some(Completion::Failed(String::new())),
        ),
    ];
    for (job, active, finished) in table {
        assert_eq!(
            (job.is_active(), job.finished()),
            (active, finished),
            "{}",
            json!(job)
        );
    }
}

#[test]
fn what_would_outgrow_its_quota_is_refused() {
    let service = |suspend: bool, version: &str| {
        let config = json!({"suspend": suspend, "rayVersion": version, "headGroupSpec": {"template": template()}});
        shipped("RayService", &json!({"spec": {"rayClusterConfig": config}}))
    };
    let scaling = flink(&json!({"flinkConfiguration": {"job.autoscaler.enabled": "true"}}));
    let table = [
        (
            shipped("FlinkDeployment", &scaling),
            None,
            Some("job.autoscaler.enabled off"),
        ),
        (
            shipped("SparkApplication", &spark(&json!({"mode": "client"}))),
            None,
            Some("spec.mode to cluster"),
        ),
        (
            service(false, "3"),
            Some(service(false, "2")),
            Some("set spec.rayClusterConfig.suspend in the edit"),
        ),
        (service(true, "3"), Some(service(false, "2")), None),
        (service(false, "2"), Some(service(false, "2")), None),
    ];
    for (job, old, expected) in table {
        let refusals = job.validate(old.as_ref());
        assert_eq!(
            refusals.len(),
            usize::from(expected.is_some()),
            "{refusals:?}"
        );
        assert!(
            refusals
                .iter()
                .zip(expected)
                .all(|(found, text)| found.message.contains(text)),
            "{refusals:?}"
        );
    }
}

#[test]
fn a_job_set_gives_back_the_pods_of_jobs_that_cannot_run_again() {
    let job = json!({"spec": {"parallelism": 4, "completions": 2, "template": template()}});
    let unlimited = json!({"rules": [{"action": "RestartJobSetAndIgnoreMaxRestarts"}]});
    let table = [
        (json!(null), vec![ReclaimablePods::new("workers", 4)]),
        (
            json!({"maxRestarts": 0}),
            vec![ReclaimablePods::new("workers", 4)],
        ),
        (json!({"maxRestarts": 1}), vec![]),
        (unlimited, vec![]),
    ];
    for (policy, expected) in table {
        let jobs = json!([{"name": "driver", "template": job}, {"name": "workers", "replicas": 3, "template": job}]);
        let status = json!({"replicatedJobsStatus": [{"name": "workers", "succeeded": 2}, {"name": "driver"}]});
        let set =
            json!({"spec": {"failurePolicy": policy, "replicatedJobs": jobs}, "status": status});
        assert_eq!(shipped("JobSet", &set).reclaimable_pods(), expected);
    }
}
