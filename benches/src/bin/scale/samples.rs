//! Real objects, as the API server and the operator make them, and numbered copies of their JSON.

use anyhow::{Context, Result};
use serde_json::{Value, json};
use workload_benches::jobs;
use workload_core::kueue::keys;
use workload_testkit::Namespace;
use workload_testkit::kueue::API_VERSION;

/// Part of every sample's name. A copy has its number instead.
const MARK: &str = "sample";
pub(crate) const GROUP_SIZE: u16 = 50;

/// Objects that belong together, and are copied together.
#[derive(Clone)]
pub(crate) struct Sample {
    /// The plural and the JSON of each.
    objects: Vec<(&'static str, String)>,
    uids: Vec<String>,
    /// The length of all of them without `managedFields`.
    pub(crate) lean_bytes: usize,
}

pub(crate) struct Samples {
    pub(crate) other_job: Sample,
    pub(crate) other_workload: Sample,
    /// A waiting Job and its Workload.
    pub(crate) own_job: Sample,
    /// The gated pods of a group, and its Workload.
    pub(crate) group: Sample,
}

impl Sample {
    fn of(objects: impl IntoIterator<Item = (&'static str, Value)>) -> Result<Self> {
        let mut sample = Self {
            objects: Vec::new(),
            uids: Vec::new(),
            lean_bytes: 0,
        };
        for (plural, mut object) in objects {
            sample.objects.push((plural, object.to_string()));
            let metadata = object["metadata"].as_object_mut().context("no metadata")?;
            metadata.remove("managedFields");
            sample
                .uids
                .extend(metadata["uid"].as_str().map(str::to_owned));
            sample.lean_bytes += object.to_string().len();
        }
        Ok(sample)
    }

    /// The JSON of its objects of one kind.
    pub(crate) fn of_kind(&self, plural: &str) -> Vec<&str> {
        let objects = self.objects.iter().filter(|(its, _)| *its == plural);
        objects.map(|(_, json)| json.as_str()).collect()
    }

    /// One of its objects with the names and UIDs of the copy with this number.
    pub(crate) fn copy(&self, json: &str, number: usize) -> String {
        let mut copy = json.replace(MARK, &format!("{number:06}"));
        for uid in self.uids.iter().filter(|uid| json.contains(*uid)) {
            copy = copy.replace(uid, &format!("{number:08x}{}", &uid[8..]));
        }
        copy
    }
}

impl Samples {
    /// Creates them in a namespace that an operator with `job` and `pod` serves.
    pub(crate) async fn create(namespace: &Namespace) -> Result<Self> {
        let mut other_job = large_job(&format!("report-{MARK}"));
        other_job["metadata"]["labels"] = json!({"team": "analytics"});
        other_job["metadata"]["ownerReferences"] = controller("batch/v1", "CronJob", "report");
        let other_workload = json!({
            "apiVersion": API_VERSION,
            "kind": "Workload",
            "metadata": {
                "name": format!("pytorchjob-tune-{MARK}-1a2b3"),
                "labels": {keys::JOB_UID: OWNER_UID},
                "ownerReferences": controller("kubeflow.org/v1", "PyTorchJob", &format!("tune-{MARK}")),
            },
            "spec": {"queueName": jobs::QUEUE, "podSets": [{"name": "main", "count": 4, "template": {"spec": pod_spec(64)}}]},
        });
        let own_job = namespace
            .create(&large_job(&format!("train-{MARK}")))
            .await?;
        let (group, mut members) = (format!("group-{MARK}"), Vec::new());
        for rank in 0..GROUP_SIZE {
            members.push(("pods", namespace.create(&member(&group, rank)).await?));
        }

        let uid = own_job["metadata"]["uid"].as_str().context("no UID")?;
        let of_job = format!("{}={uid}", keys::JOB_UID);
        let is_settled = |workload: &Value| workload["status"]["conditions"].is_array();
        let found = namespace.wait_for_list(API_VERSION, "Workload", &of_job, |found| {
            found.iter().any(is_settled)
        });
        let of_job = found.await?.pop().context("no Workload")?;
        members.push((
            "workloads",
            namespace
                .wait_for(API_VERSION, "Workload", &group, is_settled)
                .await?,
        ));
        Ok(Self {
            other_job: Sample::of([("jobs", namespace.create(&other_job).await?)])?,
            other_workload: Sample::of([("workloads", namespace.create(&other_workload).await?)])?,
            own_job: Sample::of([("jobs", own_job), ("workloads", of_job)])?,
            group: Sample::of(members)?,
        })
    }
}

const OWNER_UID: &str = "7f0c5a52-3b1e-4c57-9d0a-6e2f8b4d1c93";

fn controller(api_version: &str, kind: &str, name: &str) -> Value {
    json!([{"apiVersion": api_version, "kind": kind, "name": name, "uid": OWNER_UID, "controller": true}])
}

/// A spec that grows by 60 bytes with each variable.
fn pod_spec(variables: u16) -> Value {
    let variable = |n| json!({"name": format!("SETTING_{n:03}"), "value": format!("{:026x}", fastrand::u64(..))});
    let mut spec = jobs::pod_spec();
    spec["containers"][0]["env"] = (0..variables).map(variable).collect();
    spec
}

/// A queued Job with 4 KB of spec, which kubectl's annotation repeats.
fn large_job(name: &str) -> Value {
    let mut job = jobs::job(name, 4);
    job["spec"]["template"]["spec"] = pod_spec(64);
    job["metadata"]["annotations"] =
        json!({"kubectl.kubernetes.io/last-applied-configuration": job.to_string()});
    job
}

/// No two members have the same spec: each has its rank, and the volume that a cluster adds for its
/// service account's token.
fn member(group: &str, rank: u16) -> Value {
    let volume = format!("kube-api-access-{:05x}", fastrand::u32(..1 << 20));
    let mut pod = jobs::member(&format!("{group}-{rank}"), group, GROUP_SIZE);
    let mut spec = pod_spec(16);
    spec["containers"][0]["command"] = json!(["train", "--rank", rank.to_string()]);
    spec["containers"][0]["volumeMounts"] = json!([{"name": volume, "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}]);
    spec["volumes"] = json!([{"name": volume, "projected": {"sources": [
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"fieldPath": "metadata.namespace"}}]}},
    ]}}]);
    spec["serviceAccountName"] = json!("default");
    pod["spec"] = spec;
    pod
}
