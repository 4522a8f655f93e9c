use serde_json::{Value, json};
use workload_core::kueue::{JobKind, Options, keys};
use workload_kube::operator::Operator;
use workload_testkit::kueue::{API_VERSION, Flavor, Queue};
use workload_testkit::{Namespace, condition};

use crate::support::{HOSTNAME, holds, job};

pub(super) fn serving(operator: Operator) -> Operator {
    operator.queue_jobs(JobKind::batch(), Options::new().elastic_jobs())
}

/// The queue `main`, on `node-1`.
pub(super) fn queue(cpus: &str) -> Queue {
    let flavor = Flavor::new("cpu").quota("cpu", cpus);
    let flavor = flavor.node_label(HOSTNAME, "node-1");
    Queue::new("main").flavor(flavor).preempt_lower_priority()
}

/// A Job with more work than any test lets it do.
pub(super) fn elastic_job(pods: i32) -> Value {
    let mut job = job("train", pods);
    job["metadata"]["annotations"] = json!({keys::ELASTIC_JOB: "true"});
    job["spec"]["completions"] = json!(50);
    job["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(3);
    job
}

pub(super) fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap()
}

pub(super) fn uids(objects: &[Value]) -> Vec<&Value> {
    objects.iter().map(|it| &it["metadata"]["uid"]).collect()
}

pub(super) fn is_replaced(slice: &Value) -> bool {
    condition(slice, "Finished")["reason"] == "WorkloadSliceReplaced"
}

/// A Job and its namespace.
pub(super) struct Elastic<'a>(pub(super) &'a Namespace, pub(super) Value);

impl<'a> Elastic<'a> {
    pub(super) async fn create(ns: &'a Namespace, job: &Value) -> Self {
        Self(ns, ns.create(job).await.unwrap())
    }

    pub(super) async fn scale(&self, pods: i32) {
        let patch = json!({"spec": {"parallelism": pods}});
        self.0.patch(&self.1, &patch).await.unwrap();
    }

    /// Waits until its unfinished slices have these counts, negative for one that is not admitted.
    pub(super) async fn slices(&self, expected: &[i64]) -> Vec<Value> {
        let count = |slice: &Value| {
            let sign = if holds("Admitted")(slice) { 1 } else { -1 };
            slice["spec"]["podSets"][0]["count"].as_i64().unwrap() * sign
        };
        let open = |all: &[Value]| {
            let mut open = all.to_vec();
            open.retain(|slice| !holds("Finished")(slice));
            open.sort_by_key(|slice| -count(slice));
            open
        };
        let uid = self.1["metadata"]["uid"].as_str().unwrap();
        let selector = format!("{}={uid}", keys::JOB_UID);
        let fits = |all: &[Value]| open(all).iter().map(count).eq(expected.iter().copied());
        let all = self
            .0
            .wait_for_list(API_VERSION, "Workload", &selector, fits);
        open(&all.await.unwrap())
    }

    /// Waits until so many of its pods run on the flavor's node, so many are gated, and all others
    /// have succeeded. Gives those that run.
    pub(super) async fn pods(&self, running: usize, gated: usize) -> Vec<Value> {
        let runs = |pod: &Value| {
            holds("Ready")(pod)
                && pod["metadata"]["deletionTimestamp"].is_null()
                && pod["spec"]["nodeSelector"][HOSTNAME] == "node-1"
        };
        let is_gated =
            |pod: &&Value| pod["spec"]["schedulingGates"][0]["name"] == keys::ELASTIC_GATE;
        let fits = |pods: &[Value]| {
            let live = pods
                .iter()
                .filter(|pod| pod["status"]["phase"] != "Succeeded");
            pods.iter().filter(|pod| runs(pod)).count() == running
                && pods.iter().filter(is_gated).count() == gated
                && live.count() == running + gated
        };
        let selector = format!("job-name={}", name(&self.1));
        let pods = self.0.wait_for_list("v1", "Pod", &selector, fits).await;
        pods.unwrap().into_iter().filter(runs).collect()
    }
}

#[track_caller]
pub(super) fn assert_kept(before: &[Value], after: &[Value]) {
    let (before, after) = (uids(before), uids(after));
    let kept = before.iter().filter(|uid| after.contains(uid)).count();
    assert_eq!(kept, before.len().min(after.len()), "a pod was restarted");
}
