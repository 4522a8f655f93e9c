//! Jobs that are never admitted, and the webhooks. None of this needs a running Kueue.

use serde_json::{Value, json};
use workload_core::kueue::{JobKind, JobReconciler, Options, keys};
use workload_testkit::kueue::API_VERSION;

use crate::support::{Bench, batch, is_running, job};

fn unqueued(name: &str) -> Value {
    let mut job = job(name, 1);
    job["metadata"]["labels"] = json!({});
    job
}

fn owned_by(mut child: Value, owner: &Value) -> Value {
    let (name, uid) = (&owner["metadata"]["name"], &owner["metadata"]["uid"]);
    child["metadata"]["ownerReferences"] = json!([{"apiVersion": owner["apiVersion"], "kind": owner["kind"], "name": name, "uid": uid, "controller": true}]);
    child
}

fn labels(labels: &Value) -> Value {
    json!({"metadata": {"labels": labels}})
}

#[tokio::test]
async fn a_job_created_again_gets_a_new_workload_and_the_old_one_goes() {
    let mut bench = Bench::without_kueue(batch()).await;
    let first = bench.create(&job("again", 1)).await;
    let old = bench.workload(&first, |_| true).await;
    assert_eq!(
        old["metadata"]["finalizers"],
        json!([keys::RESOURCE_IN_USE])
    );

    let mut manifest = job("again", 1);
    manifest["spec"]["suspend"] = json!(true);
    bench.ns.delete(&first).await.unwrap();
    let second = bench.create(&manifest).await;
    bench.operator.kill();
    bench.operator.restart().await.unwrap();
    assert_ne!(
        bench.workload(&second, |_| true).await["metadata"]["name"],
        old["metadata"]["name"]
    );
    bench
        .ns
        .wait_until_gone(
            API_VERSION,
            "Workload",
            old["metadata"]["name"].as_str().unwrap(),
        )
        .await
        .unwrap();
}

#[tokio::test]
async fn edits_reach_a_waiting_workload_and_leave_it_inactive() {
    let bench = Bench::without_kueue(batch()).await;
    let class = json!({"apiVersion": API_VERSION, "kind": "WorkloadPriorityClass", "metadata": {"name": "high"}, "value": 7});
    bench.ns.apply(&class).await.unwrap();
    let job = bench.create(&job("edited", 4)).await;
    let workload = bench.workload(&job, |_| true).await;
    bench
        .ns
        .patch(&workload, &json!({"spec": {"active": false, "newer": 1}}))
        .await
        .unwrap();

    bench
        .ns
        .patch(&job, &json!({"spec": {"parallelism": 2}}))
        .await
        .unwrap();
    bench
        .workload(&job, |workload| {
            workload["spec"]["podSets"][0]["count"] == 2
        })
        .await;
    bench
        .ns
        .patch(
            &job,
            &labels(&json!({keys::PRIORITY_CLASS: "high", keys::QUEUE_NAME: "other"})),
        )
        .await
        .unwrap();
    let updated = bench
        .workload(&job, |workload| {
            workload["spec"]["priority"] == 7 && workload["spec"]["queueName"] == "other"
        })
        .await;
    assert_eq!(updated["metadata"]["uid"], workload["metadata"]["uid"]);
    assert_eq!(updated["spec"]["priorityClassRef"]["name"], "high");
    assert_eq!(
        (&updated["spec"]["active"], &updated["spec"]["newer"]),
        (&json!(false), &json!(1))
    );
}

#[tokio::test]
async fn without_the_webhook_a_running_job_is_stopped() {
    let bench = Bench::without_kueue(|operator| {
        operator.reconciler(JobReconciler::new(JobKind::batch(), Options::new()))
    })
    .await;
    let free = bench.create(&unqueued("free")).await;
    let job = bench.create(&job("eager", 1)).await;
    assert!(is_running(&job));
    bench.workload(&job, |_| true).await;
    assert!(!is_running(&bench.ns.refresh(&job).await.unwrap()));
    assert!(is_running(&bench.ns.refresh(&free).await.unwrap()));
}

#[tokio::test]
async fn a_missing_priority_class_is_named() {
    let bench = Bench::without_kueue(batch()).await;
    let mut manifest = job("classless", 1);
    manifest["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("nonesuch");
    bench.create(&manifest).await;
    assert!(
        bench.event("ErrWorkloadCompose").await["message"]
            .as_str()
            .unwrap()
            .contains("\"nonesuch\" does not exist")
    );
}

#[tokio::test]
async fn a_child_of_a_queued_job_is_held_back_without_a_workload() {
    let bench = Bench::without_kueue(batch()).await;
    let parent = bench.create(&job("parent", 1)).await;
    let child = bench.create(&owned_by(job("child", 1), &parent)).await;
    assert!(
        is_running(&child),
        "the webhook leaves a child to its parent"
    );
    bench.until(&child, |child| !is_running(child)).await;

    // The operator has no permission to read ConfigMaps, so reading this owner would fail.
    let stranger = bench
        .create(&json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "stranger"}}))
        .await;
    let adopted = bench.create(&owned_by(job("adopted", 1), &stranger)).await;
    bench.workload(&adopted, |_| true).await;
    bench.workload(&parent, |_| true).await;
    assert_eq!(
        bench
            .ns
            .list(API_VERSION, "Workload", "")
            .await
            .unwrap()
            .len(),
        2
    );
}

#[tokio::test]
async fn the_default_queue_takes_jobs_that_name_none() {
    let bench = Bench::without_kueue(batch()).await;
    assert!(is_running(&bench.ns.dry_run(&unqueued("a")).await.unwrap()));
    bench.create(&json!({"apiVersion": API_VERSION, "kind": "LocalQueue", "metadata": {"name": "default"}})).await;
    let manifest = unqueued("a");
    let defaulted = workload_testkit::eventually(
        "the default queue",
        || bench.ns.dry_run(&manifest),
        |job| !is_running(job),
    );
    assert_eq!(
        defaulted.await.unwrap()["metadata"]["labels"][keys::QUEUE_NAME],
        "default"
    );
}

#[tokio::test]
async fn bad_labels_and_annotations_are_refused_by_name() {
    let bench = Bench::without_kueue(batch()).await;
    let table = [
        ("/metadata/labels", keys::QUEUE_NAME, "Not_A_Name"),
        ("/metadata/labels", keys::MAX_EXECUTION_TIME, "0"),
        ("/metadata/annotations", keys::JOB_MIN_PARALLELISM, "2"),
        (
            "/metadata/annotations",
            keys::JOB_COMPLETIONS_EQUAL_PARALLELISM,
            "true",
        ),
        ("/spec/template/metadata/annotations", keys::SLICE_SIZE, "1"),
    ];
    for (place, key, value) in table {
        let mut manifest = job("bad", 2);
        place
            .split('/')
            .skip(1)
            .fold(&mut manifest, |parent, step| &mut parent[step])[key] = json!(value);
        let error = bench
            .ns
            .dry_run(&manifest)
            .await
            .unwrap_err()
            .status()
            .unwrap()
            .message
            .clone();
        assert!(error.contains(key) && error.contains("denied"), "{error}");
    }

    let running = bench.create(&unqueued("running")).await;
    let error = bench
        .ns
        .patch(&running, &labels(&json!({keys::QUEUE_NAME: "main"})))
        .await
        .unwrap_err()
        .status()
        .unwrap()
        .message
        .clone();
    assert!(error.contains("only while the job is suspended"), "{error}");
}

#[tokio::test]
async fn a_namespace_with_a_running_and_a_waiting_job_goes_although_the_operators_role_is_in_it() {
    let bench = Bench::without_kueue(batch()).await;
    let (ns, running) = (&bench.ns, bench.create(&job("runs", 1)).await);
    ns.admit(&bench.workload(&running, |_| true).await)
        .await
        .unwrap();
    bench
        .until(&running, |job| job["status"]["ready"] == 1)
        .await;
    let waiting = bench.create(&job("waits", 1)).await;
    bench.workload(&waiting, |_| true).await;

    ns.delete(&ns.get("v1", "Namespace", ns.name()).await.unwrap())
        .await
        .unwrap();
    ns.wait_until_gone("v1", "Namespace", ns.name())
        .await
        .unwrap();
}
