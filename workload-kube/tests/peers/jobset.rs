use serde_json::{Value, json};
use workload_testkit::Behavior;
use workload_testkit::peers::Controller;

use crate::bench::{Bench, shipped};
use crate::objects::{merged, queued, template};

const PODS: usize = 5;

fn job_set() -> Value {
    let jobs = |name, replicas: u32, pods: u32| {
        let spec = json!({"parallelism": pods, "completions": pods, "backoffLimit": 0, "template": template("main")});
        json!({"name": name, "replicas": replicas, "template": {"spec": spec}})
    };
    let spec = json!({"replicatedJobs": [jobs("driver", 1, 1), jobs("workers", 2, 2)]});
    queued("jobset.x-k8s.io/v1alpha2", "JobSet", &spec)
}

#[tokio::test]
async fn a_set_is_evicted_resumed_completed_and_deleted() {
    let (bench, set) = (Bench::new(Controller::JobSet).await, job_set());
    let mut operator = bench.operator(&[shipped("JobSet")]).await;
    bench.start(&set, PODS).await;
    bench.evict_and_resume(&set, PODS).await;
    bench.set_pods("workers", Behavior::Succeed).await;
    let reclaimed = json!([{"name": "workers", "count": 4}]);
    bench
        .workload(|workload| workload["status"]["reclaimablePods"] == reclaimed)
        .await;
    bench.set_pods("driver", Behavior::Succeed).await;
    bench.ends(&set, "Succeeded").await;
    bench.delete(&set).await;

    bench.start(&set, PODS).await;
    bench.delete(&set).await;
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_set_ends_with_its_driver() {
    let bench = Bench::new(Controller::JobSet).await;
    let mut operator = bench.operator(&[shipped("JobSet")]).await;
    let policy = json!({"operator": "Any", "targetReplicatedJobs": ["driver"]});
    let set = merged(job_set(), &json!({"spec": {"successPolicy": policy}}));
    for (fate, reason) in [
        (Behavior::Succeed, "Succeeded"),
        (Behavior::Fail(1), "Failed"),
    ] {
        bench.start(&set, PODS).await;
        bench.allow_pods_to_outlast_the_job().await;
        bench.set_pods("driver", fate).await;
        bench.ends(&set, reason).await;
        bench.delete(&set).await;
    }
    operator.stop().await.unwrap();
}

#[tokio::test]
async fn a_session_is_replaced() {
    Bench::new(Controller::JobSet)
        .await
        .replaces_its_pods(&job_set())
        .await;
}
