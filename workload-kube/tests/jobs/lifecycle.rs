//! Queued, admitted, preempted, readmitted and finished, with the operator killed at every stage.

use serde_json::{Value, json};
use workload_core::kueue::{JobDescription, JobKind, KueueVersion, Options, keys};
use workload_testkit::{Behavior, Pods, Termination};

use crate::support::{
    Bench, HOSTNAME, batch, condition, holds, job, kueue, queued, queueing, template,
};
use crate::{controller, queueing as render_queueing};

/// What differs between kinds.
struct Kind {
    /// A job that takes the whole quota.
    manifest: fn(&str) -> Value,
    suspend: &'static str,
    template: &'static str,
    /// The status for a number of active pods, where the test has to play the controller.
    played_status: Option<fn(i32) -> Value>,
}

impl Kind {
    async fn until_suspended(&self, bench: &Bench, job: &Value, suspended: bool) -> Value {
        let selector = format!("{}/spec/nodeSelector", self.template);
        bench
            .until(job, |job| {
                job.pointer(self.suspend) == Some(&json!(suspended))
                    && job.pointer(&selector).is_none() == suspended
            })
            .await
    }

    async fn until_started(&self, bench: &Bench, job: &Value) -> Value {
        let started = self.until_suspended(bench, job, false).await;
        if let Some(status) = self.played_status {
            bench.ns.patch_status(job, &status(2)).await.unwrap();
        } else {
            let running = |pods: &[Value]| {
                pods.iter()
                    .filter(|pod| pod["status"]["phase"] == "Running")
                    .count()
                    == 2
            };
            bench
                .ns
                .wait_for_list("v1", "Pod", "", running)
                .await
                .unwrap();
        }
        started
    }

    async fn succeed(&self, bench: &Bench, job: &Value) {
        if self.played_status.is_some() {
            let done = json!({"replicaStatuses": null, "conditions": [{"type": "Succeeded", "status": "True", "message": "done"}]});
            bench.ns.patch_status(job, &done).await.unwrap();
            return;
        }
        for pod in bench.ns.list("v1", "Pod", "").await.unwrap() {
            if pod["metadata"]["ownerReferences"][0]["uid"] == job["metadata"]["uid"] {
                bench
                    .ns
                    .set_pod(pod["metadata"]["name"].as_str().unwrap(), Behavior::Succeed)
                    .await
                    .unwrap();
            }
        }
    }
}

async fn crash(bench: &mut Bench) {
    bench.operator.kill();
    bench.operator.restart().await.unwrap();
}

async fn live_through_a_preemption(mut bench: Bench, kind: Kind) {
    let low = bench.create(&(kind.manifest)("low")).await;
    crash(&mut bench).await;
    let started = kind.until_started(&bench, &low).await;
    let template = started.pointer(kind.template).unwrap();
    assert_eq!(
        template["spec"]["nodeSelector"],
        json!({HOSTNAME: "node-1"})
    );
    assert_eq!(template["spec"]["tolerations"][0]["key"], "pool");
    assert_eq!(
        template["metadata"]["labels"][keys::LOCAL_QUEUE_NAME],
        "main"
    );
    let first = bench.workload(&low, holds("Admitted")).await;
    crash(&mut bench).await;

    let ours = Pods::in_namespace(bench.ns.name());
    bench
        .plane
        .kubelets()
        .terminate(ours.clone(), Termination::Never);
    let mut urgent = (kind.manifest)("urgent");
    urgent["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("urgent");
    let urgent = bench.create(&urgent).await;
    bench.workload(&low, holds("Evicted")).await;
    crash(&mut bench).await;
    let stopped = kind.until_suspended(&bench, &low, true).await;
    assert_eq!(
        stopped.pointer(kind.template).unwrap()["spec"],
        low.pointer(kind.template).unwrap()["spec"]
    );
    crash(&mut bench).await;
    // As in Kueue, a batch Job counts as inactive once its pods are terminating.
    if low["kind"] != "Job" {
        assert!(
            holds("QuotaReserved")(&bench.workload(&low, |_| true).await),
            "quota was released under running pods"
        );
    }

    bench
        .plane
        .kubelets()
        .terminate(ours, Termination::Immediate);
    if let Some(status) = kind.played_status {
        bench.ns.patch_status(&low, &status(0)).await.unwrap();
    }
    let released = bench
        .workload(&low, |workload| workload["status"]["admission"].is_null())
        .await;
    assert_eq!(condition(&released, "Requeued")["reason"], "Preempted");
    assert_eq!(condition(&released, "Admitted")["reason"], "NoReservation");
    assert!(
        released["status"]["accumulatedPastExecutionTimeSeconds"].is_i64(),
        "{released}"
    );
    assert_eq!(
        released["status"]["schedulingStats"]["evictions"][0]["count"],
        1
    );

    bench
        .ns
        .wait_for_list("v1", "Pod", "", |pods| {
            pods.iter()
                .all(|pod| pod["metadata"]["ownerReferences"][0]["name"] != "low")
        })
        .await
        .unwrap();
    kind.until_started(&bench, &urgent).await;
    kind.succeed(&bench, &urgent).await;
    crash(&mut bench).await;
    kind.until_started(&bench, &low).await;
    bench.operator.kill();
    kind.succeed(&bench, &low).await;
    bench.operator.restart().await.unwrap();

    let finished = bench
        .workload(&low, |workload| {
            holds("Finished")(workload) && workload["metadata"]["finalizers"].is_null()
        })
        .await;
    assert_eq!(condition(&finished, "Finished")["reason"], "Succeeded");
    assert_eq!(finished["metadata"]["uid"], first["metadata"]["uid"]);
}

const BATCH: Kind = Kind {
    manifest: |name| {
        let mut job = job(name, 2);
        job["spec"]["template"] = template("2");
        job
    },
    suspend: "/spec/suspend",
    template: "/spec/template",
    played_status: None,
};

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn a_batch_job_survives_preemption_and_crashes() {
    live_through_a_preemption(Bench::with_kueue(batch()).await, BATCH).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn so_does_one_queued_through_v1beta1() {
    let options = Options::new().kueue_version(KueueVersion::V1Beta1);
    let bench = Bench::with_kueue(queueing(JobKind::batch(), options)).await;
    // Through conversion, Kueue's CRD refuses every write to a reserved Workload without a class.
    kueue()
        .await
        .workload_priority_class("usual", 1)
        .await
        .unwrap();
    let manifest = |name: &str| {
        let mut job = (BATCH.manifest)(name);
        job["metadata"]["labels"][keys::PRIORITY_CLASS] = json!("usual");
        job
    };
    live_through_a_preemption(bench, Kind { manifest, ..BATCH }).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn so_does_a_custom_job() {
    let bench = Bench::with_kueue(|operator| {
        operator
            .reconciler(controller::Controller::new())
            .reconciler(render_queueing::reconciler())
    });
    let manifest = |name: &str| {
        queued(
            "example.com/v1",
            "Render",
            name,
            &json!({"suspend": true, "workers": 2, "template": template("2")}),
        )
    };
    live_through_a_preemption(bench.await, Kind { manifest, ..BATCH }).await;
}

#[tokio::test]
#[ignore = "needs Go to build Kueue"]
async fn so_does_a_declared_job() {
    let description = JobDescription::shipped()
        .into_iter()
        .find(|description| description.resource().plural() == "pytorchjobs");
    let kind = Kind {
        manifest: |name| {
            let mut replica = json!({"replicas": 1, "template": template("2")});
            let container = &mut replica["template"]["spec"]["containers"][0];
            // The Workload CRD would refuse the first, default the second and prune the third.
            container["resources"]["limits"] = json!({"cpu": 2.5});
            container["ports"] = json!([{"containerPort": 23456}]);
            container["fieldFromTheFuture"] = json!("kept");
            queued(
                "kubeflow.org/v1",
                "PyTorchJob",
                name,
                &json!({"pytorchReplicaSpecs": {"Master": replica, "Worker": replica}}),
            )
        },
        suspend: "/spec/runPolicy/suspend",
        template: "/spec/pytorchReplicaSpecs/Worker/template",
        played_status: Some(|active| json!({"replicaStatuses": {"Worker": {"active": active}}})),
    };
    live_through_a_preemption(
        Bench::with_kueue(queueing(
            JobKind::declared(description.unwrap()),
            Options::new(),
        ))
        .await,
        kind,
    )
    .await;
}
