//! What the real Kueue charges, where the real Job controller or garbage collector has a part in it.

use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_testkit::kueue::API_VERSION;
use workload_testkit::{Behavior, Pods, Termination, condition};

use crate::support::{Bench, batch, holds, is_running, job};

/// Waits until the queue is charged this many CPUs.
async fn charged(bench: &Bench, cpus: &str) {
    let usage =
        |queue: &Value| queue["status"]["flavorsReservation"][0]["resources"][0]["total"] == cpus;
    bench
        .ns
        .wait_for(API_VERSION, "LocalQueue", "main", usage)
        .await
        .unwrap();
}

async fn running(bench: &Bench, count: usize) -> Vec<String> {
    let all_run = |pods: &[Value]| {
        pods.len() == count && pods.iter().all(|pod| pod["status"]["phase"] == "Running")
    };
    let pods = bench
        .ns
        .wait_for_list("v1", "Pod", "", all_run)
        .await
        .unwrap();
    pods.iter()
        .map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_that_is_deleted_with_orphaning_while_the_operator_is_down_frees_its_quota() {
    let mut bench = Bench::with_kueue(batch()).await;
    let job = bench.create(&job("train", 2)).await;
    let pods = running(&bench, 2).await;
    charged(&bench, "2").await;

    // The garbage collector's removal of the Job's finalizer has to pass the webhooks.
    bench.operator.kill();
    let mut delete = bench.plane.kubectl().await.unwrap();
    delete.args([
        "delete",
        "job",
        "train",
        "--cascade=orphan",
        "--wait=false",
        "--namespace",
        bench.ns.name(),
    ]);
    assert!(delete.output().unwrap().status.success());
    bench
        .workload(&job, |workload| {
            workload["metadata"]["ownerReferences"].is_null()
        })
        .await;
    bench.operator.restart().await.unwrap();

    for pod in pods {
        bench.ns.set_pod(&pod, Behavior::Succeed).await.unwrap();
    }
    let released = bench
        .workload(&job, |workload| {
            workload["metadata"]["finalizers"].is_null()
        })
        .await;
    assert_eq!(condition(&released, "Finished")["reason"], "OwnerNotFound");
    charged(&bench, "0").await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn indexes_that_have_ended_are_not_charged_under_partial_admission() {
    let bench = Bench::with_kueue(batch()).await;
    let mut manifest = job("sweep", 6);
    let indexed = json!({
        "metadata": {"annotations": {keys::JOB_MIN_PARALLELISM: "2", keys::JOB_COMPLETIONS_EQUAL_PARALLELISM: "true"}},
        "spec": {"completionMode": "Indexed", "backoffLimitPerIndex": 0},
    });
    json_patch::merge(&mut manifest, &indexed);
    let job = bench.create(&manifest).await;
    let pods = running(&bench, 4).await;
    charged(&bench, "4").await;

    for (pod, end) in pods
        .iter()
        .zip([Behavior::Succeed, Behavior::Fail(1), Behavior::Fail(1)])
    {
        bench.ns.set_pod(pod, end).await.unwrap();
    }
    charged(&bench, "1").await;
    // An index that has failed for good is not waited for either.
    bench.workload(&job, holds("PodsReady")).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn an_evicted_job_holds_its_quota_while_its_pods_terminate() {
    let mut bench = Bench::with_kueue(batch()).await;
    let terminate = |bench: &Bench, how| {
        bench
            .plane
            .kubelets()
            .terminate(Pods::in_namespace(bench.ns.name()), how);
    };
    terminate(&bench, Termination::Never);
    let mut manifest = job("slow", 2);
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(3600);
    let job = bench.create(&manifest).await;
    running(&bench, 2).await;

    let workload = bench.workload(&job, holds("Admitted")).await;
    bench
        .ns
        .patch(&workload, &json!({"spec": {"active": false}}))
        .await
        .unwrap();
    bench
        .until(&job, |job| {
            job["status"]["terminating"] == 2 && job["status"]["active"].is_null()
        })
        .await;
    bench.operator.restart().await.unwrap();
    bench
        .workload(&job, |workload| !holds("PodsReady")(workload))
        .await;
    assert!(holds("QuotaReserved")(
        &bench.workload(&job, |_| true).await
    ));

    terminate(&bench, Termination::Immediate);
    charged(&bench, "0").await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_copy_of_a_job_that_has_run_starts_with_every_repeat_that_a_pod_may_have() {
    let bench = Bench::with_kueue(batch()).await;
    let mut manifest = job("again", 1);
    let template = &mut manifest["spec"]["template"];
    template["metadata"] = json!({"annotations": {keys::WORKLOAD: "job-first-00000"}, "labels": {keys::POD_SET: "old"}});
    template["spec"]["imagePullSecrets"] = json!([{"name": "registry"}, {"name": "registry"}]);
    template["spec"]["hostAliases"] =
        json!([{"ip": "127.0.0.1", "hostnames": ["a"]}, {"ip": "127.0.0.1", "hostnames": ["b"]}]);
    template["spec"]["containers"][0]["ports"] =
        json!([{"containerPort": 80, "name": "a"}, {"containerPort": 80, "name": "b"}]);
    let job = bench.create(&manifest).await;

    let started = bench.until(&job, is_running).await;
    let workload = bench.workload(&job, holds("Admitted")).await;
    let template = &started["spec"]["template"];
    assert_eq!(
        template["metadata"]["annotations"][keys::WORKLOAD],
        workload["metadata"]["name"]
    );
    assert_eq!(
        template["spec"]["hostAliases"],
        job["spec"]["template"]["spec"]["hostAliases"]
    );
}
