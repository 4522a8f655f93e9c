//! Tables of what is seen, and the writes that follow.

use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde_json::{Value, json};
use workload_core::object::{Gvk, ObjectRef};
use workload_core::reconcile::{
    ApiError, ApiErrorKind, FailedWrite, Observed, Plan, Verb, View, Write,
};

use super::decide;
use crate::api::{KaiwoConfigSpec, WorkloadStatus};
use crate::handler::{self, Observation};
use crate::reconciler::snapshot::{
    ChildReport, Children, DownloadObjects, Queues, Rival, Seen, Snapshot, StorageObjects,
    Surroundings,
};
use crate::reconciler::subject::Subject;
use crate::{ClusterContext, GpuNode, KaiwoService};

/// A change to what is seen, and the writes that it should lead to.
type Row = (fn(&mut Case), &'static [&'static str]);

const NOW: i64 = 10_000;

fn ago(seconds: i64) -> String {
    Timestamp::from_second(NOW - seconds).unwrap().to_string()
}

fn merged(mut object: Value, patch: &Value) -> Value {
    json_patch::merge(&mut object, patch);
    object
}

fn observed<T: View>(object: &Value) -> Observed<T> {
    Observed::from_json(object).unwrap()
}

/// An object whose UID is its name.
fn object(api_version: &str, kind: &str, name: &str, rest: &Value) -> Value {
    let metadata = json!({"name": name, "namespace": "team", "uid": name, "generation": 1});
    merged(
        json!({"apiVersion": api_version, "kind": kind, "metadata": metadata}),
        rest,
    )
}

fn service(name: &str, rest: &Value) -> Value {
    object("kaiwo.silogen.ai/v1alpha1", "KaiwoService", name, rest)
}

fn controlled_by(uid: &str) -> Value {
    json!({"metadata": {"ownerReferences": [{"apiVersion": "v1", "kind": "Owner", "name": "chat", "uid": uid, "controller": true}]}})
}

/// What is seen of the service `chat`. Absent objects are null.
#[derive(Clone, Default)]
struct Case {
    service: Value,
    child: Value,
    is_admitted: bool,
    lacks_cluster_queue: bool,
    lacks_local_queue: bool,
    unserved: Option<Gvk>,
    scheduler: Option<&'static str>,
    job: Value,
    download_pod: Value,
    /// Other services, with the GPUs that each holds.
    rivals: Vec<(Value, u32)>,
    failure: Option<ApiErrorKind>,
}

impl Case {
    fn new(spec: &Value) -> Self {
        Self {
            service: service(
                "chat",
                &json!({"spec": merged(json!({"image": "app:1", "gpus": 2}), spec)}),
            ),
            ..Self::default()
        }
    }

    fn running(spec: &Value) -> Self {
        let mut case = Self::new(spec);
        case.is_admitted = true;
        case.step();
        case.step();
        case
    }

    /// Stores what a pass writes to the status, and the child that it creates.
    fn step(&mut self) {
        for write in self.writes() {
            match write {
                Write::PatchStatus { status, .. } => self.patch(&json!({"status": status})),
                Write::Create { object, .. } if object["kind"] == "Deployment" => {
                    self.child = merged(object, &json!({"metadata": {"uid": "child"}}));
                }
                _ => {}
            }
        }
    }

    fn patch(&mut self, patch: &Value) {
        json_patch::merge(&mut self.service, patch);
    }

    fn edit(&mut self, spec: &Value) {
        self.patch(&json!({"metadata": {"generation": 2}, "spec": spec}));
    }

    fn rival(&mut self, name: &str, gpus: u32, status: &str, since: i64) {
        let conditions = ["Admitted", "WorkloadTerminatedEarly"]
            .map(|type_| json!({"type": type_, "lastTransitionTime": ago(since)}));
        let rest = json!({
            "spec": {"gpus": gpus, "duration": "1m"},
            "status": {"status": status, "startTime": ago(since), "conditions": conditions},
        });
        self.rivals.push((
            service(name, &rest),
            if status == "RUNNING" { gpus } else { 0 },
        ));
    }

    fn rivals(&self) -> Vec<Rival> {
        let rival = |(service, gpus): &(Value, u32)| {
            let spec =
                json!({"spec": {"containers": [{"resources": {"limits": {"amd.com/gpu": gpus}}}]}});
            let pod = (*gpus > 0).then(|| Arc::new(observed(&object("v1", "Pod", "pod", &spec))));
            Rival {
                workload: Arc::new(observed(service)),
                pods: Vec::from_iter(pod),
                kueue_workloads: Vec::new(),
            }
        };
        self.rivals
            .iter()
            .chain([&(self.service.clone(), 2)])
            .map(rival)
            .collect()
    }

    fn children(&self) -> Children {
        let status = if self.is_admitted { "True" } else { "False" };
        let status = json!({"spec": {"podSets": []}, "status": {"conditions": [{"type": "Admitted", "status": status}]}});
        let workload = object("kueue.x-k8s.io/v1beta2", "Workload", "pod", &status);
        Children {
            of_other_kinds: Vec::new(),
            unserved: self.unserved.clone(),
            report: self.child.is_object().then(|| ChildReport {
                kueue_workloads: vec![Arc::new(observed(&workload))],
                observation: Observation::new(WorkloadStatus::Running),
            }),
        }
    }

    fn subject(&self) -> Subject {
        let service: Observed<KaiwoService> = observed(&self.service);
        Subject {
            pinned: service.pinned().clone(),
            generation: service.metadata.generation,
            stored: service.status.clone(),
            handler: Ok(handler::for_service(KaiwoService::clone(&service))),
            actual: self
                .child
                .is_object()
                .then(|| Arc::new(observed(&self.child))),
        }
    }

    fn surroundings(&self) -> Surroundings {
        let mut config = KaiwoConfigSpec::unconfigured();
        if let Some(scheduler) = self.scheduler {
            config.scheduling.kube_scheduler_name = scheduler.to_owned();
        }
        let node = json!({"status": {"allocatable": {"amd.com/gpu": "8"}}});
        let node: Observed<GpuNode> = observed(&object("v1", "Node", "a", &node));
        let queue: Observed<Value> = observed(&object(
            "kueue.x-k8s.io/v1beta2",
            "ClusterQueue",
            "kaiwo",
            &json!({}),
        ));
        let child = ObjectRef::namespaced(Gvk::new("apps/v1", "Deployment"), "team", "chat");
        Surroundings {
            context: ClusterContext::new(&KaiwoService::default().spec.common, &config, [&*node]),
            config,
            queues: Queues {
                has_kueue: true,
                cluster_queue: (!self.lacks_cluster_queue).then(|| queue.pinned().clone()),
                has_local_queue: !self.lacks_local_queue,
            },
            children: self.children(),
            storage: StorageObjects {
                claims: [(
                    "chat-data".to_owned(),
                    Arc::new(observed(&object(
                        "v1",
                        "PersistentVolumeClaim",
                        "chat-data",
                        &json!({}),
                    ))),
                )]
                .into(),
                job: self.job.is_object().then(|| Arc::new(observed(&self.job))),
                download: Some(DownloadObjects {
                    config_map: self.job.is_object().then(|| {
                        observed(&object(
                            "v1",
                            "ConfigMap",
                            "chat-download",
                            &controlled_by("chat"),
                        ))
                    }),
                    pods: Vec::from_iter(
                        self.download_pod
                            .is_object()
                            .then(|| observed(&self.download_pod)),
                    ),
                }),
            },
            rivals: self.rivals(),
            failed_write: self
                .failure
                .map(|kind| FailedWrite::new(child, Verb::Create, ApiError::new(kind, "no"))),
        }
    }

    fn writes(&self) -> Vec<Write> {
        self.plan().writes().cloned().collect()
    }

    fn plan(&self) -> Plan {
        let subject = self.subject();
        let seen = match subject.stored.status {
            WorkloadStatus::Terminating => {
                let found = [&self.child, &self.job]
                    .into_iter()
                    .filter(|it| it.is_object());
                Seen::Terminating(found.map(|it| Arc::new(observed(it))).collect())
            }
            _ => Seen::Active(Box::new(self.surroundings())),
        };
        let now = Timestamp::from_second(NOW).unwrap();
        decide(&Snapshot(Some((subject, seen))), now).unwrap()
    }

    /// A write to the status shows as the new status, and the reasons of its false conditions.
    fn describe(&self, write: &Write) -> String {
        let body = write.body();
        if write.subresource().is_none() {
            let is_record = write.verb() == Verb::Patch && body.get("spec").is_none();
            let verb = if is_record {
                "mark"
            } else {
                write.verb().as_str()
            };
            return format!("{verb} {}", write.object().gvk.kind());
        }
        let status = merged(self.service["status"].clone(), &body["status"]);
        let conditions = status["conditions"].as_array().unwrap().iter();
        let reasons = conditions
            .filter(|it| it["status"] == "False")
            .map(|it| &it["reason"]);
        let words: Vec<_> = [&status["status"]]
            .into_iter()
            .chain(reasons)
            .filter_map(Value::as_str)
            .collect();
        words.join(" ")
    }

    fn check(&self, table: &[Row]) {
        for (row, (change, expected)) in table.iter().enumerate() {
            let mut case = self.clone();
            change(&mut case);
            let writes: Vec<_> = case.writes().iter().map(|it| case.describe(it)).collect();
            let is_final = writes
                .iter()
                .any(|it| it == "TERMINATED" || it.contains("DurationExceeded"));
            let rests_on_absence = writes
                .iter()
                .any(|it| it.starts_with("create") || it == "delete Job");
            if is_final || rests_on_absence {
                assert!(case.plan().confirm_live, "row {row}");
            } else if writes.is_empty() {
                assert!(!case.plan().confirm_live, "row {row}");
            }
            assert_eq!(writes, *expected, "row {row}");
        }
    }
}

#[test]
fn a_new_service() {
    Case::new(&json!({})).check(&[
        (|_| {}, &["PENDING Pending", "create Deployment"]),
        (
            |it| it.lacks_local_queue = true,
            &["PENDING Pending", "create LocalQueue", "create Deployment"],
        ),
        (
            |it| it.lacks_cluster_queue = true,
            &["ERROR ClusterQueueNotFound"],
        ),
        (
            |it| it.edit(&json!({"gpus": 9})),
            &["ERROR InsufficientGPUs"],
        ),
        (|it| it.edit(&json!({"gpus": -1})), &["ERROR InvalidSpec"]),
        (
            |it| it.unserved = Some(Gvk::new("a/v1", "B")),
            &["ERROR NotInstalled"],
        ),
        (
            |it| it.child = object("apps/v1", "Deployment", "chat", &controlled_by("earlier")),
            &["ERROR NameTaken"],
        ),
    ]);
}

#[test]
fn a_running_service() {
    Case::running(&json!({})).check(&[
        (|_| {}, &[]),
        (|it| it.scheduler = Some("other"), &[]),
        (|it| it.is_admitted = false, &["PENDING Pending"]),
        (
            |it| it.lacks_cluster_queue = true,
            &["RUNNING ClusterQueueNotFound"],
        ),
        (
            |it| it.edit(&json!({"image": "app:2"})),
            &["STARTING", "patch Deployment"],
        ),
        (
            |it| it.edit(&json!({"gpus": 9})),
            &["RUNNING InsufficientGPUs"],
        ),
        (|it| it.edit(&json!({"version": "2"})), &["RUNNING"]),
        (
            |it| it.patch(&json!({"metadata": {"annotations": {"a": "b"}}})),
            &["STARTING", "patch Deployment"],
        ),
        (
            |it| it.child["metadata"]["annotations"] = json!({}),
            &["mark Deployment"],
        ),
        (
            |it| it.child["metadata"]["labels"] = json!({}),
            &["mark Deployment"],
        ),
        (
            |it| {
                it.edit(&json!({"version": "2"}));
                it.step();
                it.scheduler = Some("other");
            },
            &[],
        ),
    ]);
}

#[test]
fn a_child_without_a_record_of_an_edited_service() {
    fn pod(case: &mut Case, patch: &Value) {
        json_patch::merge(&mut case.child["spec"]["template"], patch);
    }
    const KEPT: &[&str] = &["RUNNING", "mark Deployment"];
    const CHANGED: &[&str] = &["STARTING", "patch Deployment"];
    let mut case = Case::running(&json!({}));
    case.child["metadata"]["annotations"] = json!({});
    case.edit(&json!({}));
    case.check(&[
        (|_| {}, KEPT),
        (|it| pod(it, &json!({"spec": {"dnsPolicy": "ClusterFirst", "hostNetwork": false}})), KEPT),
        (|it| pod(it, &json!({"metadata": {"labels": {"kueue.x-k8s.io/managed": "true"}}})), KEPT),
        (|it| it.child["spec"]["template"]["spec"]["containers"][0]["resources"]["limits"]["cpu"] = json!("8000m"), KEPT),
        (|it| pod(it, &json!({"spec": {"serviceAccountName": "removed"}})), CHANGED),
        (|it| pod(it, &json!({"metadata": {"labels": {"kueue.x-k8s.io/priority-class": "removed"}}})), CHANGED),
        (|it| it.edit(&json!({"gpus": 1})), CHANGED),
        (|it| it.edit(&json!({"entrypoint": "serve"})), CHANGED),
        (|it| it.edit(&json!({"dangerous": true})), CHANGED),
    ]);
}

#[test]
fn a_refused_write() {
    let mut case = Case::new(&json!({}));
    case.step();
    case.child = Value::Null;
    case.failure = Some(ApiErrorKind::Forbidden);
    case.check(&[
        (|_| {}, &["ERROR Pending Refused"]),
        (Case::step, &["create Deployment", "PENDING Pending"]),
        (
            |it| it.failure = Some(ApiErrorKind::Unavailable),
            &["create Deployment"],
        ),
        (
            |it| it.edit(&json!({"image": "app:2"})),
            &["PENDING Pending", "create Deployment"],
        ),
    ]);
}

#[test]
fn a_completed_download_job() {
    const AGAIN: &[&str] = &["DOWNLOADING Pending JobPending", "delete Job"];
    let git = json!({"git": [{"repository": "r", "targetPath": "a"}]});
    let mut case = Case::new(
        &json!({"storage": {"storageEnabled": true, "data": {"storageSize": "1Gi", "download": git}}}),
    );
    let complete = json!({"status": {"conditions": [{"type": "Complete", "status": "True"}]}});
    case.job = object(
        "batch/v1",
        "Job",
        "job",
        &merged(controlled_by("chat"), &complete),
    );
    let succeeded = json!({"status": {"phase": "Succeeded"}});
    case.download_pod = object(
        "v1",
        "Pod",
        "pod",
        &merged(controlled_by("job"), &succeeded),
    );
    case.check(&[
        (|_| {}, &["PENDING Pending Pending", "create Deployment"]),
        (|it| it.job = Value::Null, &["DOWNLOADING Pending JobPending", "create ConfigMap", "create Job"]),
        (|it| it.job["status"] = json!({"failed": 1}), &["FAILED Pending JobFailed"]),
        (|it| it.download_pod = Value::Null, AGAIN),
        (|it| it.download_pod["metadata"]["deletionTimestamp"] = json!(ago(0)), AGAIN),
        (|it| json_patch::merge(&mut it.download_pod, &controlled_by("earlier")), AGAIN),
        (|it| json_patch::merge(&mut it.job, &controlled_by("earlier")), &["ERROR NameTaken"]),
        (
            |it| json_patch::merge(&mut it.job, &json!({"metadata": {"deletionTimestamp": ago(0)}, "status": {"conditions": null, "failed": 1}})),
            &["DOWNLOADING Pending JobPending"],
        ),
    ]);
}

#[test]
fn an_expired_service_of_two_gpus_while_another_waits_for_two() {
    const YIELDS: &[&str] = &["TERMINATING DurationExceededWithActiveGpuDemand"];
    let mut case = Case::running(&json!({"duration": "1m"}));
    case.patch(&json!({"status": {"startTime": ago(500)}}));
    case.step();
    case.rival("waiter", 2, "PENDING", 301);
    case.check(&[
        (|_| {}, YIELDS),
        (
            |it| it.rivals[0].0["status"]["conditions"][0]["lastTransitionTime"] = json!(ago(300)),
            &[],
        ),
        // Its pods run, although its status is still PENDING.
        (|it| it.rivals[0].1 = 2, &[]),
        (|it| it.rival("older", 2, "RUNNING", 600), &[]),
        (|it| it.rival("newer", 2, "RUNNING", 400), YIELDS),
        (|it| it.rival("too-small", 1, "RUNNING", 600), YIELDS),
        (|it| it.rival("too-large", 4, "RUNNING", 600), YIELDS),
        (|it| it.rival("leaving", 2, "TERMINATING", 599), &[]),
        (|it| it.rival("stuck", 2, "TERMINATING", 600), YIELDS),
        (|it| it.rival("just-gone", 2, "TERMINATED", 29), &[]),
        (|it| it.rival("long-gone", 2, "TERMINATED", 30), YIELDS),
    ]);
}

#[test]
fn a_terminating_service() {
    let mut case = Case::running(&json!({}));
    case.patch(&json!({"status": {"status": "TERMINATING"}}));
    case.check(&[
        (
            |_| {},
            &["delete Deployment", "TERMINATING EarlyTermination"],
        ),
        (
            |it| it.child["metadata"]["deletionTimestamp"] = json!(ago(0)),
            &["TERMINATING EarlyTermination"],
        ),
        (|it| it.child = Value::Null, &["TERMINATED"]),
        (
            |it| json_patch::merge(&mut it.child, &controlled_by("earlier")),
            &["TERMINATED"],
        ),
    ]);
}
