//! Either integration takes over the other's elastic Job, while that waits to grow.

use serde_json::{Value, json};
use workload_core::kueue::keys;
use workload_kube::operator::Operator;
use workload_testkit::ControlPlane;
use workload_testkit::kueue::{Integration, Kueue, Release};

use super::support::{Elastic, assert_kept, elastic_job, name, queue, serving, uids};

/// What makes a Workload the slice after `previous`.
#[track_caller]
fn assert_follows(slice: &Value, previous: &Value, first: &Value) {
    let namespace = previous["metadata"]["namespace"].as_str().unwrap();
    let expected = json!({
        keys::ELASTIC_JOB: "true",
        keys::WORKLOAD_SLICE_NAME: name(first),
        keys::SLICE_REPLACEMENT_FOR: format!("{namespace}/{}", name(previous)),
    });
    assert_eq!(slice["metadata"]["annotations"], expected);
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_job_passes_from_kueue_to_us_and_back_in_the_middle_of_scaling() {
    let plane = ControlPlane::start().await.unwrap();
    let without_jobs = || Kueue::builder().release(Release::V0_19);
    let with_jobs = || without_jobs().integrations([Integration::Job]);
    let kueue = with_jobs().start(&plane).await.unwrap();
    let ns = plane.namespace().await.unwrap();
    queue("2").apply(&ns).await.unwrap();
    let train = Elastic::create(&ns, &elastic_job(2)).await;
    let two = train.pods(2, 0).await;
    train.scale(3).await;
    let theirs = train.slices(&[2, -3]).await;
    assert_follows(&theirs[1], &theirs[0], &theirs[0]);
    train.pods(2, 1).await;

    kueue.restart(without_jobs()).await.unwrap();
    let operator = plane.run_operator(|| serving(Operator::new()));
    let mut operator = operator.await.unwrap();
    queue("3").apply(&ns).await.unwrap();
    let three = train.pods(3, 0).await;
    assert_kept(&two, &three);
    assert_eq!(uids(&train.slices(&[3]).await), uids(&theirs[1..]));
    train.scale(5).await;
    let ours = train.slices(&[3, -5]).await;
    assert_follows(&ours[1], &theirs[1], &theirs[0]);
    train.pods(3, 2).await;

    operator.stop().await.unwrap();
    drop(operator);
    kueue.restart(with_jobs()).await.unwrap();
    queue("5").apply(&ns).await.unwrap();
    assert_kept(&three, &train.pods(5, 0).await);
    assert_eq!(uids(&train.slices(&[5]).await), uids(&ours[1..]));

    let mut deletions = plane.writes().unwrap();
    deletions.retain(|write| write.verb == "delete" && write.namespace == ns.name());
    assert_eq!(deletions, []);
}
