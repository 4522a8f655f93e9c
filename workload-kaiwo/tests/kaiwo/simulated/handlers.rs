//! What the author of an operator can add: a handler, a kind, and a mock in their tests.

use std::sync::{Arc, LazyLock};

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::{Deserialize, Serialize};
use workload_core::object::Condition;
use workload_core::reconcile::{
    Effect, Event, Observed, Permission, Reader, Verb, Write, async_trait,
};
use workload_kaiwo::api::{
    CommonSpec, CommonStatus, KaiwoConfigSpec, KaiwoWorkload, WorkloadStatus,
};
use workload_kaiwo::handler::{self, Child, MockWorkloadHandler, Observation, ObserveError};
use workload_kaiwo::{ClusterContext, InvalidSpec, KaiwoService, PodBuilder, WorkloadHandler};

use super::*;

const REPORTS: ApiResource = ApiResource::from_static("example.com/v1", "Report", "reports");

/// Runs any workload as a Job, and files a report when that is complete.
struct JobHandler(Arc<dyn KaiwoWorkload>);

#[async_trait]
impl WorkloadHandler for JobHandler {
    fn workload(&self) -> &dyn KaiwoWorkload {
        &*self.0
    }

    fn child_resource(&self) -> ApiResource {
        ApiResource::of::<Job>()
    }

    fn build_desired(
        &self,
        config: &KaiwoConfigSpec,
        cluster: &ClusterContext,
    ) -> Result<Value, InvalidSpec> {
        let pods = PodBuilder::new(self.workload(), config, cluster)?;
        let start =
            PodBuilder::default_template(config, "main", Quantity::from_bytes(1 << 30), false);
        let spec = json!({"suspend": true, "parallelism": pods.shape().replicas, "template": pods.build(&start, "spec")?});
        Ok(json!({"metadata": {"labels": pods.child_labels()}, "spec": spec}))
    }

    async fn observe_status(
        &self,
        _: &Reader<'_>,
        job: &Observed<Child>,
        _: &WorkloadStatus,
    ) -> Result<Observation, ObserveError> {
        Ok(if job.status["succeeded"] == 1 {
            Observation::new(WorkloadStatus::Complete).even_without_admission()
        } else if job.status["ready"] == 1 {
            Observation::new(WorkloadStatus::Running)
        } else {
            Observation::new(WorkloadStatus::Starting)
        })
    }

    fn handle_status_change(
        &self,
        job: Option<Arc<Observed<Child>>>,
        new: &WorkloadStatus,
    ) -> Vec<Effect> {
        let done = job.filter(|_| *new == WorkloadStatus::Complete);
        Vec::from_iter(
            done.map(|job| Write::create(in_team(named(REPORTS.gvk(), job.name()))).into()),
        )
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, kube::CustomResource)]
#[kube(group = "kaiwo.silogen.ai", version = "v1alpha1", kind = "KaiwoJob")]
#[kube(namespaced, status = "CommonStatus", schema = "disabled")]
struct KaiwoJobSpec {
    #[serde(flatten)]
    common: CommonSpec,
}

impl KaiwoWorkload for KaiwoJob {
    fn type_label(&self) -> &'static str {
        "job"
    }

    fn object_meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn common_spec(&self) -> &CommonSpec {
        &self.spec.common
    }

    fn common_status(&self) -> &CommonStatus {
        static NONE: LazyLock<CommonStatus> = LazyLock::new(CommonStatus::default);
        self.status.as_ref().unwrap_or(&NONE)
    }
}

fn queueing_jobs(simulation: Simulation) -> Simulation {
    simulation.reconciler(|| JobReconciler::new(JobKind::batch(), Options::new()))
}

#[test]
fn a_handler_of_ones_own_serves_beside_the_built_in_ones() {
    let reconciler = || {
        KaiwoReconciler::with_handlers(|service: Arc<KaiwoService>| {
            match service.spec.common.version.as_str() {
                "batch" => Box::new(JobHandler(service)),
                _ => handler::for_service(service),
            }
        })
    };
    let user = running(json!({"gpus": 4}))
        .edit("chat", json!({"version": "batch"}))
        .until_status("chat", "RUNNING")
        .edit("chat", json!({"image": "app:2"}));
    let end = settle(&queueing_jobs(cluster_with(reconciler, Kubelet::new())).actor(user));
    assert!(has_status(&chat(&end), "RUNNING"));
    assert_eq!(
        (end.list(&DEPLOYMENT).len(), created(&end, &JOB).len()),
        (0, 2)
    );
    assert_eq!(image(&end.list(&POD)[0]), "app:2");
}

#[test]
fn a_kind_of_ones_own_runs_to_completion() {
    let reconciler = || {
        KaiwoReconciler::<KaiwoJob>::with_handlers(|job| Box::new(JobHandler(job)))
            .declaring(|declaration| declaration.permit(Permission::new(&REPORTS, [Verb::Create])))
    };
    let kind = ApiResource::of_kube::<KaiwoJob>().gvk().clone();
    let kubelet = Kubelet::new().fates(|_, _| PodFate::Succeeds(MINUTE));
    let job = merged(
        in_team(service("train", json!({"gpus": 2}))),
        named(&kind, "train"),
    );
    // A crash may lose the report.
    let simulation = queueing_jobs(cluster_with(reconciler, kubelet))
        .actor(Script::new().create(job))
        .end_state(|cluster| {
            get(cluster, ApiResource::of_kube::<KaiwoJob>().gvk(), "train")["status"]["status"]
                .clone()
        });
    let end = settle(&simulation);
    let status = &get(&end, &kind, "train")["status"];
    assert_eq!(
        json!([status["status"], status["duration"]]),
        json!(["COMPLETE", 60])
    );
    assert_eq!(
        get(&end, &JOB, "train").label("kaiwo.silogen.ai/type"),
        Some("job")
    );
    assert_eq!(created(&end, REPORTS.gvk()).len(), 1);
}

#[test]
fn the_mock_stands_in_for_a_handler() {
    let mock = |service: Arc<KaiwoService>| -> Box<dyn WorkloadHandler> {
        let mut mock = MockWorkloadHandler::new();
        mock.expect_workload()
            .return_const(Box::new(KaiwoService::clone(&service)));
        mock.expect_child_resource().return_const(REPORTS);
        mock.expect_build_desired()
            .returning(|_, _| Ok(in_team(named(REPORTS.gvk(), "chat"))));
        let owner = json!({"uid": service.metadata.uid, "controller": true});
        let child = merged(
            in_team(named(REPORTS.gvk(), "chat")),
            json!({"metadata": {
                "ownerReferences": [owner],
                "labels": {"kaiwo.silogen.ai/metadata-hash": "d827049039f82a8b"},
                "annotations": {"kaiwo.silogen.ai/owner-generation": "1", "kaiwo.silogen.ai/spec-hash": "a"},
            }}),
        );
        mock.expect_actual()
            .returning(move |_| Ok(Some(Arc::new(Observed::from_json(&child)?))));
        mock.expect_kueue_workloads()
            .returning(|_, _| Ok(Vec::new()));
        mock.expect_observe_status().returning(|_, _, _| {
            let warm = Condition::new("Warm", true, "Loaded", "");
            Ok(Observation::new(WorkloadStatus::Running)
                .even_without_admission()
                .with_condition(warm))
        });
        mock.expect_handle_status_change().returning(|child, new| {
            vec![Event::normal(child.unwrap().pinned(), "Mocked", new.as_str()).into()]
        });
        Box::new(mock)
    };
    let reconciler = move || KaiwoReconciler::with_handlers(mock).owning(REPORTS);
    let end = cluster_with(reconciler, Kubelet::new())
        .actor(running(json!({})))
        .run()
        .unwrap();
    assert_eq!(verdict(&chat(&end), "Warm"), "True/Loaded");
    let hooks = end.events().iter().filter(|event| event.reason == "Mocked");
    assert_eq!(
        hooks.map(|event| &event.message).collect::<Vec<_>>(),
        ["RUNNING"]
    );
}
