mod keys;
mod projects;

use serde_json::{Value, json};

use super::*;
use crate::kueue::{Completion, GenericJob, JobError, JobKind, PodSet, PodSetInfo, Workload};
use crate::object::Gvk;

fn render() -> Value {
    json!({
        "apiVersion": "example.com/v1", "kind": "Render", "plural": "renders", "suspend": "spec.policy.hold",
        "podSets": [{"template": "spec.roles.*.shards[*].template", "count": [{"path": "spec.roles.*.size"}]}],
        "active": {"field": "status.running"},
    })
}

fn shipped(kind: &str, object: &Value) -> DeclaredJob {
    from_file(kind).decode(object).unwrap()
}

fn from_file(kind: &str) -> JobKind<DeclaredJob> {
    let (root, name) = (env!("CARGO_MANIFEST_DIR"), kind.to_lowercase());
    let documents = crate::manifest::read(format!("{root}/descriptions/{name}.yaml")).unwrap();
    JobKind::declared(JobDescription::from_json(&documents[0]).unwrap())
}

/// Each pod set's name, count and requests, or what is wrong.
fn charges(kind: &JobKind<DeclaredJob>, object: &Value) -> String {
    let charge = |set: &PodSet| {
        let requests = set.requests_per_pod().unwrap();
        let amounts: Vec<_> = requests
            .iter()
            .map(|(name, amount)| format!("{name}={amount}"))
            .collect();
        format!("{} x{} {}", set.name, set.count, amounts.join(" "))
    };
    match kind.decode(object).and_then(|job| job.pod_sets()) {
        Ok(sets) => sets.iter().map(charge).collect::<Vec<_>>().join("; "),
        Err(error) => error.to_string(),
    }
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn infos(job: &DeclaredJob) -> Vec<PodSetInfo> {
    let sets = job.pod_sets().unwrap();
    sets.iter()
        .map(|set| PodSetInfo::of(set).unwrap())
        .collect()
}

fn template() -> Value {
    json!({"spec": {"containers": [{"name": "a", "image": "ray:2"}]}})
}

fn sizes(job: &DeclaredJob) -> Vec<(String, i32)> {
    job.pod_sets()
        .unwrap()
        .into_iter()
        .map(|set| (set.name, set.count))
        .collect()
}

#[test]
fn every_shipped_description_loads() {
    let kinds: Vec<_> = JobDescription::shipped()
        .iter()
        .map(|description| description.resource().to_string())
        .collect();
    let expected = [
        "jobsets.jobset.x-k8s.io",
        "mpijobs.kubeflow.org",
        "pytorchjobs.kubeflow.org",
        "rayclusters.ray.io",
        "rayjobs.ray.io",
        "tfjobs.kubeflow.org",
    ];
    assert_eq!(kinds, expected);
}

#[test]
fn a_wrong_description_is_refused_with_the_field_named() {
    let table = [
        (json!({"suspnd": "spec.suspend"}), "suspnd: unknown field"),
        (json!({"suspend": null}), "missing field `suspend`"),
        (json!({"suspend": "status.suspend"}), "suspend: "),
        (json!({"suspend": "spec.*.suspend"}), "suspend: "),
        (
            json!({"suspend": "spec..suspend"}),
            "suspend: \"spec..suspend\" is not a field path",
        ),
        (json!({"apiVersion": "v1"}), "apiVersion: "),
        (json!({"kind": "a/b"}), "kind: "),
        (json!({"plural": null}), "plural: "),
        (json!({"plural": "../secrets"}), "plural: "),
        (json!({"podSets": []}), "podSets: "),
        (
            json!({"podSets": [{"template": "template"}]}),
            "podSets[0].template: ",
        ),
        (
            json!({"podSets": [{"template": "spec.a", "name": "a_b"}]}),
            "podSets[0].name: ",
        ),
        (
            json!({"podSets": [{"template": "spec.a"}, {"template": "spec.b"}]}),
            "podSets[0].name: ",
        ),
        (
            json!({"podSets": [{"template": "spec.a[*].t", "count": [{"path": "spec.*.n"}]}]}),
            "podSets[0].count[0].path: ",
        ),
        (
            json!({"active": {"condition": "A"}}),
            "active: write one of",
        ),
        (json!({"ready": "status.ready"}), "ready: invalid type"),
        (
            json!({"failed": {"any": [{"field": "status.a", "equals": 1}]}}),
            "failed.any[0].equals: unknown field",
        ),
        (json!({"failed": {"all": []}}), "failed: write one of"),
        (json!({"message": "status.*"}), "message: "),
    ];
    for (change, expected) in table {
        let mut description = render();
        json_patch::merge(&mut description, &change);
        let error = JobDescription::from_json(&description)
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{change} gave: {error}");
    }
}

#[test]
fn wildcards_give_one_pod_set_for_each_match() {
    let shard = json!({"template": template(), "newer": 1});
    let object = json!({"spec": {"roles": {"Web": {"size": 3, "shards": [shard, shard]}, "Db": {"shards": [shard]}}}});
    let kind = JobKind::declared(JobDescription::from_json(&render()).unwrap());
    assert_eq!(*kind.resource().gvk(), Gvk::new("example.com/v1", "Render"));
    let mut job = kind.decode(&object).unwrap();
    assert_eq!(
        sizes(&job),
        [("db-0".into(), 1), ("web-0".into(), 3), ("web-1".into(), 3)]
    );

    let original: Vec<_> = job
        .pod_sets()
        .unwrap()
        .iter()
        .map(|set| PodSetInfo::of(set).unwrap())
        .collect();
    let mut granted = original.clone();
    granted[2].node_selector.insert("pool".into(), "gpu".into());
    job.run(&granted).unwrap();
    assert_eq!(
        json!(job)["spec"]["roles"]["Web"]["shards"][1]["template"]["spec"]["nodeSelector"],
        json!({"pool": "gpu"})
    );
    assert_eq!(json!(job)["spec"]["policy"], json!({"hold": false}));
    assert!(job.restore(&original).unwrap());
    assert_eq!(json!(job)["spec"]["roles"], object["spec"]["roles"]);
    assert_eq!(
        job.run(&original[1..]),
        Err(JobError::InfoCount {
            expected: 3,
            found: 2
        })
    );
}

#[test]
fn a_suspend_field_that_is_no_boolean_is_refused() {
    let kind = JobKind::declared(JobDescription::from_json(&render()).unwrap());
    let error = kind
        .decode(&json!({"spec": {"policy": {"hold": "true"}}}))
        .unwrap_err();
    assert_eq!(error.to_string(), "spec.policy.hold is not true or false");
}

#[test]
fn a_ray_job_is_charged_for_its_submitter() {
    let mut object =
        json!({"spec": {"rayClusterSpec": {"headGroupSpec": {"template": template()}}}});
    let job = shipped("RayJob", &object);
    let submitter = job.pod_sets().unwrap().pop().unwrap();
    assert_eq!(
        (
            submitter.name.as_str(),
            submitter
                .requests_per_pod()
                .unwrap()
                .amount("cpu")
                .to_string()
        ),
        ("submitter", "500m".into())
    );
    assert_eq!(
        submitter.template["spec"]["containers"][0]["image"],
        "ray:2"
    );
    assert!(
        job.validate(None)[0]
            .message
            .contains("shutdownAfterJobFinishes")
    );

    object["spec"]["submissionMode"] = json!("HTTPMode");
    assert_eq!(sizes(&shipped("RayJob", &object)), [("head".into(), 1)]);
    object["spec"]["clusterSelector"] = json!({"ray.io/cluster": "shared"});
    assert!(shipped("RayJob", &object).skip());
}

#[test]
fn shipped_kinds_read_their_status() {
    let condition =
        |type_| json!({"conditions": [{"type": type_, "status": "True", "message": "m"}]});
    let (succeeded, failed) = (
        Some(Completion::Succeeded("m".into())),
        Some(Completion::Failed("m".into())),
    );
    // kind, status, then: active, ready, finished
    let table = [
        ("JobSet", json!({}), false, false, None),
        (
            "JobSet",
            json!({"replicatedJobsStatus": [{"active": 1, "ready": 1}]}),
            true,
            false,
            None,
        ),
        (
            "JobSet",
            json!({"replicatedJobsStatus": [{"active": 1, "ready": 1, "succeeded": 1}]}),
            true,
            true,
            None,
        ),
        (
            "JobSet",
            condition("Completed"),
            false,
            false,
            succeeded.clone(),
        ),
        (
            "PyTorchJob",
            json!({"replicaStatuses": {"Master": {"active": 0}, "Worker": {"active": 2}}}),
            true,
            false,
            None,
        ),
        ("TFJob", condition("Running"), false, true, None),
        ("MPIJob", condition("Failed"), false, false, failed.clone()),
        ("RayCluster", json!({"state": "ready"}), true, true, None),
        (
            "RayCluster",
            json!({"state": "suspended"}),
            false,
            false,
            None,
        ),
        ("RayJob", json!({}), false, false, None),
        (
            "RayJob",
            json!({"jobDeploymentStatus": "Suspending"}),
            true,
            false,
            None,
        ),
        (
            "RayJob",
            json!({"jobDeploymentStatus": "Complete", "jobStatus": "SUCCEEDED", "message": "m"}),
            true,
            false,
            succeeded,
        ),
        (
            "RayJob",
            json!({"jobDeploymentStatus": "Complete", "jobStatus": "STOPPED", "message": "m"}),
            true,
            false,
            failed,
        ),
    ];
    for (kind, status, active, ready, finished) in table {
        let job = shipped(
            kind,
            &json!({"spec": {"replicatedJobs": [{"replicas": 2}]}, "status": status}),
        );
        assert_eq!(
            (job.is_active(), job.pods_ready(), job.finished()),
            (active, ready, finished),
            "{kind} {status}"
        );
    }
}

#[test]
fn a_description_with_its_own_active_takes_only_the_pods_from_the_table() {
    let description = json!({
        "apiVersion": "ray.io/v1", "kind": "RayJob", "suspend": "spec.suspend",
        "active": {"field": "status.jobId"},
    });
    let object = json!({
        "spec": {"rayClusterSpec": {"headGroupSpec": {"template": template()}}},
        "status": {"jobId": "1", "jobDeploymentStatus": "Failed"},
    });
    let kind = JobKind::declared(JobDescription::from_json(&description).unwrap());
    let job = kind.decode(&object).unwrap();
    assert_eq!(sizes(&job), [("head".into(), 1)]);
    assert_eq!((job.finished(), job.pods_ready()), (None, true));
    assert!(job.validate(None).is_empty());
}

#[test]
fn a_kubeflow_job_is_asked_to_end_its_pods_unless_it_says_otherwise() {
    for (written, expected) in [(json!(null), "Running"), (json!("None"), "None")] {
        let roles = json!({"PS": {"template": template()}});
        let spec = json!({"runPolicy": {"cleanPodPolicy": written}, "tfReplicaSpecs": roles});
        let mut job = shipped("TFJob", &json!({"spec": spec}));
        job.run(&[PodSetInfo::default()]).unwrap();
        assert_eq!(json!(job)["spec"]["runPolicy"]["cleanPodPolicy"], expected);
    }
}

fn ray_cluster(replicas: i32, least: i32) -> DeclaredJob {
    let group = json!({"groupName": "w", "replicas": replicas, "minReplicas": least, "template": template()});
    let spec = json!({"headGroupSpec": {"template": template()}, "workerGroupSpecs": [group]});
    shipped("RayCluster", &json!({"spec": spec}))
}

#[test]
fn a_job_that_was_charged_as_written_cannot_grow_unnoticed() {
    let old = ray_cluster(1, 2);
    assert_eq!(ray_cluster(1, 50).validate(Some(&old)).len(), 1);
    // The first changes no count, and the second makes the job queue again.
    assert!(ray_cluster(1, 2).validate(Some(&old)).is_empty());
    assert!(ray_cluster(50, 2).validate(Some(&old)).is_empty());

    let mut started = ray_cluster(1, 50);
    started
        .run(&[PodSetInfo::default(), PodSetInfo::default()])
        .unwrap();
    assert!(started.validate(Some(&old)).is_empty());
}

#[test]
fn only_a_job_that_was_started_elsewhere_keeps_a_workload_that_is_too_small() {
    let workload = |workers| {
        let mut workload = Workload::default();
        workload.spec.pod_sets = ray_cluster(workers, 0).pod_sets().unwrap();
        workload
    };
    let mut job = ray_cluster(1, 2);
    assert!(job.accepts_running(&workload(1)));
    assert!(!job.accepts_running(&workload(3)));
    job.run(&[PodSetInfo::default(), PodSetInfo::default()])
        .unwrap();
    assert!(!job.accepts_running(&workload(1)));
}

#[test]
fn only_a_job_that_has_run_waits_for_terminating_pods() {
    let suspended = json!({"type": "Suspended", "status": "True", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    let spec = json!({"tfReplicaSpecs": {"PS": {"template": template()}}});
    let mut job = shipped(
        "TFJob",
        &json!({"spec": spec, "status": {"conditions": [suspended]}}),
    );
    assert_eq!(job.terminating_until(), None);
    job.restore(&[PodSetInfo::default()]).unwrap();
    assert!(job.terminating_until().is_some());
}
