use serde_json::{Value, json};
use workload_core::kueue::{WorkloadName, keys};
use workload_core::object::Gvk;
use workload_testkit::kueue::{API_VERSION, Kueue, Release};
use workload_testkit::{Behavior, ControlPlane, Pods, Termination};

use super::support::{Elastic, assert_kept, elastic_job, is_replaced, name, queue, serving};
use crate::support::{Bench, holds, job};

async fn kueue() -> &'static Kueue {
    let kueue = Kueue::builder().release(Release::V0_19);
    kueue.shared(ControlPlane::builder()).await.unwrap()
}

/// With a queue of four CPUs.
async fn bench() -> Bench {
    let bench = Bench::on(kueue().await.plane(), serving).await;
    queue("4").apply(&bench.ns).await.unwrap();
    bench
}

fn annotation<'a>(object: &'a Value, key: &str) -> &'a Value {
    &object["metadata"]["annotations"][key]
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_grows_also_once_its_first_slice_is_deleted() {
    let mut bench = bench().await;
    let train = Elastic::create(&bench.ns, &elastic_job(2)).await;
    let (first, two) = (train.slices(&[2]).await.remove(0), train.pods(2, 0).await);
    let (kind, uid) = (Gvk::new("batch/v1", "Job"), &train.1["metadata"]["uid"]);
    let expected = WorkloadName::new(&kind, "train", uid.as_str().unwrap()).with_extra("1");
    assert_eq!(name(&first), expected.to_string());

    // Three and two would not fit, so only the difference is charged.
    train.scale(3).await;
    let (second, three) = (train.slices(&[3]).await.remove(0), train.pods(3, 0).await);
    assert_kept(&two, &three);
    assert_eq!(annotation(&second, keys::WORKLOAD_SLICE_NAME), name(&first));
    let key = format!("{}/{}", bench.ns.name(), name(&first));
    assert_eq!(*annotation(&second, keys::SLICE_REPLACEMENT_FOR), key);

    bench.until(&first, is_replaced).await;
    bench.ns.delete(&first).await.unwrap();
    let gone = bench
        .ns
        .wait_until_gone(API_VERSION, "Workload", name(&first));
    gone.await.unwrap();
    train.scale(4).await;
    assert_kept(&three, &train.pods(4, 0).await);
    train.slices(&[4]).await;
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_without_room_keeps_its_slice_and_grows_once_there_is_some() {
    let mut bench = bench().await;
    let other = bench.create(&job("other", 2)).await;
    let train = Elastic::create(&bench.ns, &elastic_job(2)).await;
    let two = train.pods(2, 0).await;
    bench.workload(&other, holds("Admitted")).await;

    train.scale(6).await;
    let pending = train.slices(&[2, -6]).await.remove(1);
    train.pods(2, 4).await;
    train.scale(4).await;
    let slices = train.slices(&[2, -4]).await;
    assert_eq!(name(&slices[1]), name(&pending));
    assert_kept(&two, &train.pods(2, 2).await);
    bench.until(&slices[0], holds("PodsReady")).await;

    bench.ns.delete(&other).await.unwrap();
    assert_kept(&two, &train.pods(4, 0).await);
    train.slices(&[4]).await;
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_that_shrinks_frees_quota_once_its_pods_have_ended() {
    let mut bench = bench().await;
    let (kubelets, ours) = (bench.plane.kubelets(), Pods::in_namespace(bench.ns.name()));
    kubelets.terminate(ours.clone(), Termination::Never);
    let mut manifest = elastic_job(4);
    manifest["spec"]["template"]["spec"]["terminationGracePeriodSeconds"] = json!(600);
    let train = Elastic::create(&bench.ns, &manifest).await;
    let four = train.pods(4, 0).await;

    train.scale(1).await;
    let is_shrinking = |job: &Value| job["status"]["terminating"] == 3;
    bench.until(&train.1, is_shrinking).await;
    let other = bench.create(&job("other", 3)).await;
    let is_refused = |it: &Value| it["status"]["resourceRequests"].is_array();
    bench.workload(&other, is_refused).await;
    let before = train.slices(&[4]).await.remove(0);

    kubelets.terminate(ours, Termination::Immediate);
    let after = train.slices(&[1]).await.remove(0);
    assert_eq!(name(&after), name(&before));
    assert_eq!(after["status"]["admission"], before["status"]["admission"]);
    bench.workload(&other, holds("Admitted")).await;
    assert_kept(&four, &train.pods(1, 0).await);
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_that_is_preempted_after_scaling_starts_again() {
    let mut bench = bench().await;
    let class = kueue().await.workload_priority_class("urgent", 100);
    class.await.unwrap();
    let train = Elastic::create(&bench.ns, &elastic_job(1)).await;
    train.pods(1, 0).await;
    train.scale(2).await;
    train.pods(2, 0).await;
    train.scale(5).await;
    let running = train.slices(&[2, -5]).await.remove(0);

    let mut urgent = job("urgent", 4);
    urgent["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("urgent");
    let urgent = bench.create(&urgent).await;
    bench.workload(&urgent, holds("Admitted")).await;
    assert_eq!(name(&train.slices(&[-5]).await[0]), name(&running));
    let stopped = bench.ns.refresh(&train.1).await.unwrap();
    assert!(stopped["spec"]["template"]["spec"]["nodeSelector"].is_null());

    train.scale(3).await;
    bench.ns.delete(&urgent).await.unwrap();
    let three = train.pods(3, 0).await;
    train.scale(4).await;
    assert_kept(&three, &train.pods(4, 0).await);
    bench.operator.stop().await.unwrap();
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_shrinks_below_its_succeeded_count_and_finishes() {
    let mut bench = bench().await;
    let mut manifest = elastic_job(4);
    let indexed = json!({"spec": {"completionMode": "Indexed", "completions": 4}});
    json_patch::merge(&mut manifest, &indexed);
    let train = Elastic::create(&bench.ns, &manifest).await;
    let pods = train.pods(4, 0).await;
    for pod in &pods[1..] {
        bench
            .ns
            .set_pod(name(pod), Behavior::Succeed)
            .await
            .unwrap();
    }
    let reclaims =
        |count: i32| move |it: &Value| it["status"]["reclaimablePods"][0]["count"] == count;
    bench.until(&train.slices(&[4]).await[0], reclaims(3)).await;

    let fewer = json!({"spec": {"parallelism": 2, "completions": 2}});
    bench.ns.patch(&train.1, &fewer).await.unwrap();
    let slice = train.slices(&[2]).await.remove(0);
    bench.until(&slice, reclaims(1)).await;
    assert_kept(&pods[..1], &train.pods(1, 0).await);

    let last = bench.ns.set_pod(name(&pods[0]), Behavior::Succeed);
    last.await.unwrap();
    train.slices(&[]).await;
    bench.operator.stop().await.unwrap();
    let mut writes = bench.operator.writes().unwrap();
    writes.retain(|write| [403, 422].contains(&write.code));
    assert_eq!(writes, []);
}
