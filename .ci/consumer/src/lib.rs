//! The operator of a render farm. It starts the farm's asset cache, and has Kueue queue `Render`s.
//! Making their pods is left to another controller.

pub mod sweep;

use std::time::Duration;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use workload_core::crd::{AnyObject, Crd};
use workload_core::kueue::{
    Completion, GenericJob, JobError, JobKind, Options, PodSet, PodSetInfo,
};
use workload_core::object::ApiResource;
use workload_core::reconcile::Scope;
use workload_core::session::{
    self, ApplyClient, GenericRuntime, Keys, Runtime, Session, WaitClient,
};
use workload_kube::operator::Operator;

pub const RENDERS: ApiResource = ApiResource::from_static("example.com/v1", "Render", "renders");

/// Applies the asset cache, and waits until its pods are ready.
pub async fn start_cache(
    client: &(impl ApplyClient + WaitClient),
    namespace: &str,
) -> Result<(), session::Error> {
    let keys = Keys::with_prefix("farm.example.com")?;
    let session = Session::new("assets").discoverable().keys(keys);
    let cache = GenericRuntime::from_text(session, include_str!("cache.yaml")).infer()?;
    cache.apply(client, namespace).await?;
    let timeout = Duration::from_mins(2);
    cache
        .wait_ready(client, namespace, timeout, &|now| eprintln!("{now}"))
        .await
}

/// The reconciler and webhooks that queue the renders of one namespace.
pub fn operator(namespace: &str) -> Operator {
    Operator::new()
        .namespace(namespace)
        .queue_jobs(JobKind::<Render>::new(RENDERS), Options::new())
}

/// The definition of [`Render`].
pub fn crd() -> Value {
    Crd::new::<Render>(RENDERS, Scope::Namespaced).to_json()
}

/// Frames to be rendered by identical workers.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Render {
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
struct Spec {
    #[serde(default)]
    suspend: bool,
    workers: i32,
    #[schemars(with = "AnyObject")]
    template: PodTemplateSpec,
}

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
struct Status {
    active: i32,
    ready: i32,
    outcome: Option<Outcome>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
enum Outcome {
    Rendered,
    Abandoned,
}

impl GenericJob for Render {
    fn is_suspended(&self) -> bool {
        self.spec.suspend
    }

    fn suspend(&mut self) {
        self.spec.suspend = true;
    }

    fn pod_sets(&self) -> Result<Vec<PodSet>, JobError> {
        let workers = PodSet::new("workers", self.spec.workers, &self.spec.template)?;
        Ok(vec![workers])
    }

    fn run(&mut self, infos: &[PodSetInfo]) -> Result<(), JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.merge_into(&mut self.spec.template)?;
        self.spec.suspend = false;
        Ok(())
    }

    fn restore(&mut self, infos: &[PodSetInfo]) -> Result<bool, JobError> {
        let [workers] = PodSetInfo::exactly(infos)?;
        workers.restore(&mut self.spec.template)
    }

    fn finished(&self) -> Option<Completion> {
        self.status.outcome.map(|outcome| match outcome {
            Outcome::Rendered => Completion::Succeeded("All frames are rendered".into()),
            Outcome::Abandoned => Completion::Failed("A frame cannot be rendered".into()),
        })
    }

    fn is_active(&self) -> bool {
        self.status.active > 0
    }

    fn pods_ready(&self) -> bool {
        self.status.ready == self.spec.workers
    }
}
