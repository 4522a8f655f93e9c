//! A control plane with one controller of wrappers, and what all its processes have used.

use std::collections::HashSet;
use std::fs;
use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::{StreamExt, TryStreamExt, stream};
use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::watcher::{self, Event};
use kube::{Api, ResourceExt};
use serde_json::{Value, json};
use tokio::time::sleep;
use workload_benches::jobs::pod_spec;
use workload_benches::operator::{Deployment, Replica};
use workload_benches::usage::{cpu_seconds, server_cpu_seconds};
use workload_testkit::{
    Behavior, Component, ControlPlane, Namespace, Node, Pods, eventually, free_address,
};

const IN_FLIGHT: usize = 8;
const PATIENCE: Duration = Duration::from_mins(30);
/// For the writes that trail a step, such as Events.
const AFTERMATH: Duration = Duration::from_secs(2);

/// Starts a control plane whose audit log has the reads of these controllers too.
pub(crate) async fn plane(crds: Vec<Value>) -> Result<ControlPlane> {
    let writes = ["create", "update", "patch", "delete", "deletecollection"];
    let rules = json!([
        {"level": "None", "users": ["system:apiserver"]},
        {"level": "Metadata", "verbs": writes},
        {"level": "Metadata", "verbs": ["get", "list"], "users": ["appwrapper"]},
        {"level": "Metadata", "verbs": ["get", "list"], "userGroups": ["system:serviceaccounts"]},
    ]);
    let policy = json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, policy.to_string())?;
    let node = Node::new("large")
        .capacity("cpu", "2000")
        .capacity("pods", "2000");
    let builder = ControlPlane::builder()
        .crds(crds)
        .nodes([node])
        .without_quota_audit();
    let flag = format!("--audit-policy-file={}", file.path().display());
    Ok(builder.arg(Component::ApiServer, flag).start().await?)
}

/// Runs the operator under the RBAC and the webhook configurations that it prints for itself.
pub(crate) async fn start_operator(
    plane: &ControlPlane,
    program: &Path,
    integration: &str,
) -> Result<(Deployment, Replica)> {
    let flags = vec![format!("--integrations={integration}").into()];
    let (deployment, webhooks) = (
        Deployment::new(plane, program.into(), flags)?,
        free_address()?,
    );
    deployment.install(webhooks).await?;
    let replica = deployment.start(webhooks).await?;
    Ok((deployment, replica))
}

/// What each wrapper holds.
pub(crate) fn job(name: &str, pods: u16) -> Value {
    let spec = json!({"parallelism": pods, "completions": pods, "template": {"spec": pod_spec()}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name}, "spec": spec})
}

/// Wrappers in one namespace, and the controller that runs them.
pub(crate) struct Site {
    plane: ControlPlane,
    namespace: Namespace,
    wrappers: Api<DynamicObject>,
    pid: u32,
    user: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Usage {
    pub(crate) controller_seconds: f64,
    /// Of the API server and etcd, whoever asked.
    pub(crate) server_seconds: f64,
    pub(crate) gets: usize,
    pub(crate) lists: usize,
    /// The GETs that ask which kinds are served, rather than for an object.
    pub(crate) discoveries: usize,
    pub(crate) writes: usize,
}

impl Site {
    /// `pid` and `user` are the controller's, and `version` that of the wrappers' API.
    pub(crate) async fn new(
        plane: &ControlPlane,
        version: &str,
        pid: u32,
        user: &str,
    ) -> Result<Self> {
        let namespace = plane.namespace().await?;
        let kind = GroupVersionKind::gvk("workload.codeflare.dev", version, "AppWrapper");
        let resource = ApiResource::from_gvk(&kind);
        Ok(Self {
            plane: plane.clone(),
            wrappers: Api::namespaced_with(plane.client()?, namespace.name(), &resource),
            namespace,
            pid,
            user: user.to_owned(),
        })
    }

    /// Waits until the webhooks accept `sample`, without storing it.
    pub(crate) async fn warm_up(&self, sample: &Value) -> Result<()> {
        eventually("the webhooks", || self.namespace.dry_run(sample), |_| true).await?;
        Ok(())
    }

    pub(crate) async fn create(&self, objects: impl Iterator<Item = Value>) -> Result<()> {
        let create = async |object| self.namespace.create(&object).await.map(drop);
        let creations = stream::iter(objects).map(create);
        Ok(creations.buffer_unordered(IN_FLIGHT).try_collect().await?)
    }

    pub(crate) fn pods_will(&self, behavior: Behavior) {
        let pods = Pods::in_namespace(self.namespace.name());
        self.plane.kubelets().run(pods, behavior);
    }

    /// Waits until `count` pods run.
    pub(crate) async fn until_pods_run(&self, count: usize) -> Result<()> {
        let resource = ApiResource::erase::<k8s_openapi::api::core::v1::Pod>(&());
        let pods = Api::namespaced_with(self.plane.client()?, self.namespace.name(), &resource);
        until(pods, count, |pod| pod["status"]["phase"] == "Running").await
    }

    /// Waits until `count` wrappers have been seen to be like this.
    pub(crate) async fn until_wrappers(
        &self,
        count: usize,
        holds: impl Fn(&Value) -> bool,
    ) -> Result<()> {
        until(self.wrappers.clone(), count, holds).await
    }

    /// Deletes all wrappers, and waits until they are gone.
    pub(crate) async fn delete_all(&self) -> Result<()> {
        let listed = self.wrappers.list_metadata(&ListParams::default()).await?;
        let params = DeleteParams::default();
        let delete = async |name: String| self.wrappers.delete(&name, &params).await.map(drop);
        let deletions = stream::iter(listed.iter().map(ResourceExt::name_any)).map(delete);
        deletions
            .buffer_unordered(IN_FLIGHT)
            .try_collect::<()>()
            .await?;

        let events = watcher::watcher(self.wrappers.clone(), watcher::Config::default());
        let mut events = pin!(events.take_until(sleep(PATIENCE)));
        let mut left = HashSet::new();
        loop {
            match events.try_next().await?.context("the wrappers stay")? {
                Event::InitApply(wrapper) => {
                    left.insert(wrapper.name_any());
                    continue;
                }
                Event::Delete(wrapper) => drop(left.remove(&wrapper.name_any())),
                Event::InitDone => {}
                Event::Init | Event::Apply(_) => continue,
            }
            if left.is_empty() {
                return Ok(());
            }
        }
    }

    /// What has been used so far.
    pub(crate) async fn usage(&self) -> Result<Usage> {
        sleep(AFTERMATH).await;
        let server_seconds = server_cpu_seconds(&self.plane)?;
        let controller_seconds = cpu_seconds(self.pid)?;
        let requests = self.plane.writes_by(&self.user)?;
        let count = |verb| requests.iter().filter(|it| it.verb == verb).count();
        let (gets, lists) = (count("get"), count("list"));
        Ok(Usage {
            controller_seconds,
            server_seconds,
            gets,
            lists,
            discoveries: requests.iter().filter(|it| it.resource.is_empty()).count(),
            writes: requests.len() - gets - lists,
        })
    }
}

impl Usage {
    pub(crate) const HEADER: &str = "Controller CPU | API server and etcd CPU | GETs (of which discovery) | Lists | Writes |\n|---|--:|--:|--:|--:|--:|";

    pub(crate) fn since(self, earlier: Self) -> Self {
        Self {
            controller_seconds: self.controller_seconds - earlier.controller_seconds,
            server_seconds: self.server_seconds - earlier.server_seconds,
            gets: self.gets - earlier.gets,
            lists: self.lists - earlier.lists,
            discoveries: self.discoveries - earlier.discoveries,
            writes: self.writes - earlier.writes,
        }
    }

    /// A row under [`HEADER`](Self::HEADER).
    pub(crate) fn row(self, title: &str) -> String {
        let Self {
            controller_seconds,
            server_seconds,
            gets,
            lists,
            discoveries,
            writes,
        } = self;
        format!(
            "| {title} | {controller_seconds:.2} s | {server_seconds:.2} s | {gets} ({discoveries}) | {lists} | {writes} |"
        )
    }
}

/// By a watch, since polling would cost the API server more for more objects.
async fn until(
    objects: Api<DynamicObject>,
    count: usize,
    holds: impl Fn(&Value) -> bool,
) -> Result<()> {
    let events = watcher::watcher(objects, watcher::Config::default());
    let mut events = pin!(events.take_until(sleep(PATIENCE)));
    let mut seen = HashSet::new();
    while seen.len() < count {
        let event = events.try_next().await?;
        let event =
            event.with_context(|| format!("only {} of {count} got that far", seen.len()))?;
        if let Event::Apply(object) | Event::InitApply(object) = event
            && holds(&object.data)
        {
            seen.insert(object.name_any());
        }
    }
    Ok(())
}
