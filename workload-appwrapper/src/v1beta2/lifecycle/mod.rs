//! The reconciler that creates, watches, retries and removes a wrapper's objects.

mod creation;
mod health;
mod phases;
mod progress;
mod removal;
#[cfg(test)]
mod tests;
mod views;

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::{ApiResource, Gvk, MetaExt, MetadataOnly};
use workload_core::reconcile::{
    ApiErrorKind, Declaration, FailedWrite, Index, Key, Observed, Permission, Plan, ReadError,
    Reader, ReconcileError, Reconciler, Scope, Selector, Verb, Watch, async_trait,
};

use self::progress::Progress;
pub(super) use self::views::Cached;
use self::views::Pod;
use super::{AppWrapper, ComponentStatus, ConditionType, Config, Phase, keys};
use crate::components::{ComponentWatches, Presence};
use crate::teardown::{self, PODS};

const NODES: ApiResource = ApiResource::from_static("v1", "Node", "nodes");
/// The pods of a large job change together, and one pass can judge them all.
const POD_BURST: Duration = Duration::from_millis(50);

const PODS_BY_WRAPPER: Index<Pod> = Index::new("wrapper", |pod| {
    pod.wrapper().map(str::to_owned).into_iter().collect()
});
const PODS_BY_NODE: Index<Pod> =
    Index::new("node", |pod| pod.spec.node_name.iter().cloned().collect());

/// Takes each AppWrapper through its [`Phase`]s: creates its objects when it is not suspended,
/// judges their health, retries after a failure and removes them, by force if need be.
///
/// It works with or without Kueue, whose part is only to set and clear `spec.suspend`. It never
/// adopts or deletes an object that the wrapper does not control.
#[derive(Debug)]
#[doc(alias = "AppWrapperReconciler")]
pub struct LifecycleReconciler {
    config: Config,
    wrappers: Watch<Cached>,
    pods: Watch<Pod>,
    components: ComponentWatches,
    /// One for each rule of node health.
    nodes: Vec<Watch<MetadataOnly>>,
}

/// One wrapper, and as much of the cluster as its phase calls for.
#[derive(Debug)]
pub struct Snapshot {
    wrapper: Arc<Observed<Cached>>,
    /// Who has the name of each entry of `status.componentStatus`.
    components: Vec<Presence>,
    /// While objects are being created, the scope of each one's kind if that is served.
    scopes: Vec<Option<Scope>>,
    failed_creation: Option<FailedWrite>,
    pods: Vec<Arc<Observed<Pod>>>,
    /// A node that a running pod has to leave.
    unhealthy_node: Option<String>,
    /// Whether pods and components were read from the API server rather than the caches.
    live: bool,
}

/// A step that cannot be undone was about to be taken on the word of a cache.
#[derive(Debug)]
struct Unconfirmed;

impl LifecycleReconciler {
    /// A reconciler with these options.
    pub fn new(config: Config) -> Self {
        let labelled = |label: &str| Selector::all().exists(label);
        let nodes = config.node_health.iter();
        Self {
            wrappers: Watch::new(AppWrapper::RESOURCE),
            pods: Watch::new(PODS)
                .selecting(labelled(keys::OWNER_LABEL))
                .coalescing(POD_BURST),
            components: ComponentWatches::new(&config.kinds, keys::OWNER_LABEL),
            nodes: nodes
                .map(|rule| Watch::new(NODES).selecting(labelled(&rule.label)))
                .collect(),
            config,
        }
    }

    fn step(&self, seen: &Snapshot, now: Timestamp) -> Result<Plan, Unconfirmed> {
        Progress::new(self, seen, now).advance()
    }

    /// Reads the objects and pods of a wrapper that may have some.
    async fn read_deployed(
        &self,
        seen: &mut Snapshot,
        cluster: &Reader<'_>,
    ) -> Result<(), ReadError> {
        let wrapper = &seen.wrapper;
        seen.components.clear();
        for status in &wrapper.status.component_status {
            seen.components
                .push(self.find(wrapper, status, seen.live, cluster).await?);
        }
        seen.pods = if seen.live {
            let selector = Selector::all().equals(keys::OWNER_LABEL, wrapper.name());
            let pods = cluster
                .list_live(PODS.gvk(), wrapper.namespace(), &selector)
                .await?;
            pods.into_iter().map(Arc::new).collect()
        } else {
            cluster.lookup(
                &self.pods,
                &PODS_BY_WRAPPER,
                wrapper.namespace(),
                wrapper.name(),
            )?
        };
        seen.unhealthy_node = self.unhealthy_node(&seen.pods, cluster)?;
        Ok(())
    }

    async fn find(
        &self,
        wrapper: &Observed<Cached>,
        status: &ComponentStatus,
        live: bool,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        let Some(object) = creation::attempted(status, wrapper.namespace()) else {
            return Ok(Presence::Absent);
        };
        let found = if live {
            Presence::read_live(&object, wrapper.uid(), cluster).await
        } else {
            self.components.find(&object, wrapper.uid(), cluster).await
        };
        match found {
            // An unlisted kind that the operator has no right to must not hold the wrapper for ever.
            Err(ReadError::Api(error))
                if error.kind == ApiErrorKind::Forbidden
                    && !self.components.covers(&object.gvk)
                    && !creation::is_created(status) =>
            {
                Ok(Presence::Absent)
            }
            found => found,
        }
    }

    fn unhealthy_node(
        &self,
        pods: &[Arc<Observed<Pod>>],
        cluster: &Reader<'_>,
    ) -> Result<Option<String>, ReadError> {
        for (rule, nodes) in self.config.node_health.iter().zip(&self.nodes) {
            let users = pods
                .iter()
                .filter(|pod| pod.is_running() && pod.uses(&rule.resource));
            for name in users.filter_map(|pod| pod.spec.node_name.as_ref()) {
                let node = cluster.get(nodes, "", name)?;
                let health = node
                    .as_ref()
                    .and_then(|node| node.metadata.label(&rule.label));
                if rule
                    .evicted
                    .iter()
                    .any(|value| Some(value.as_str()) == health)
                {
                    return Ok(Some(name.clone()));
                }
            }
        }
        Ok(None)
    }

    /// Wakes the wrappers that have pods on a node whose health label changes.
    fn watch_nodes(&self, mut declaration: Declaration) -> Declaration {
        for (rule, nodes) in self.config.node_health.iter().zip(&self.nodes) {
            let (pods, label) = (self.pods.clone(), rule.label.clone());
            declaration = declaration.index(&self.pods, &PODS_BY_NODE).watch_changes(
                nodes,
                move |change, cache| {
                    let before = change.old.and_then(|node| node.metadata.label(&label));
                    let node = change
                        .new
                        .filter(|node| node.metadata.label(&label) != before);
                    let pods = node
                        .and_then(|node| cache.lookup(&pods, &PODS_BY_NODE, "", node.name()).ok());
                    pods.iter()
                        .flatten()
                        .flat_map(|pod| wrapper_key(pod))
                        .collect()
                },
            );
        }
        declaration
    }
}

impl Default for LifecycleReconciler {
    fn default() -> Self {
        Self::new(Config::default())
    }
}

#[async_trait]
impl Reconciler for LifecycleReconciler {
    type Snapshot = Option<Snapshot>;

    fn declare(&self) -> Declaration {
        let declaration = Declaration::new("appwrapper")
            .watch(&self.wrappers, |wrapper| vec![wrapper.key()])
            .watch(&self.pods, wrapper_key)
            .index(&self.pods, &PODS_BY_WRAPPER)
            .permit(Permission::new(&AppWrapper::RESOURCE, [Verb::Patch]))
            .permit(Permission::status(&AppWrapper::RESOURCE))
            .permit(Permission::finalizers(&AppWrapper::RESOURCE))
            .permit(teardown::permission());
        self.watch_nodes(self.components.declare(declaration))
    }

    async fn observe(
        &self,
        key: &Key,
        cluster: &Reader<'_>,
    ) -> Result<Option<Snapshot>, ReadError> {
        let wrapper = cluster.get(&self.wrappers, key.namespace(), key.name())?;
        let Some(wrapper) = wrapper.filter(|wrapper| wrapper.is_ours()) else {
            return Ok(None);
        };
        let mut seen = Snapshot::of(wrapper.clone());
        if !wrapper.status.is(ConditionType::ResourcesDeployed) {
            return Ok(Some(seen));
        }
        self.read_deployed(&mut seen, cluster).await?;

        if wrapper.status.phase == Phase::Resuming
            && !wrapper.is_deleting()
            && !wrapper.spec.suspend
        {
            let failed = cluster
                .failed_write()
                .filter(|failed| failed.verb == Verb::Create);
            seen.failed_creation = failed.cloned();
            for component in &wrapper.spec.components {
                let gvk = Gvk::of_json(&component.template);
                let served = match gvk.filter(|gvk| self.config.kinds.objection(gvk).is_none()) {
                    Some(gvk) => cluster.discover(&gvk).await?,
                    None => None,
                };
                seen.scopes.push(served.map(|served| served.scope));
            }
        } else if self.step(&seen, cluster.now()).is_err() {
            seen.live = true;
            self.read_deployed(&mut seen, cluster).await?;
        }
        Ok(Some(seen))
    }

    fn decide(&self, seen: &Option<Snapshot>, now: Timestamp) -> Result<Plan, ReconcileError> {
        let Some(seen) = seen else {
            return Ok(Plan::new());
        };
        // A deadline has passed since the snapshot was taken. The next one will be live.
        Ok(self
            .step(seen, now)
            .unwrap_or_else(|Unconfirmed| Plan::new().waking_at(now)))
    }
}

impl Snapshot {
    fn of(wrapper: Arc<Observed<Cached>>) -> Self {
        Self {
            wrapper,
            components: Vec::new(),
            scopes: Vec::new(),
            failed_creation: None,
            pods: Vec::new(),
            unhealthy_node: None,
            live: false,
        }
    }

    fn confirmed(&self) -> Result<(), Unconfirmed> {
        self.live.then_some(()).ok_or(Unconfirmed)
    }
}

fn wrapper_key(pod: &Observed<Pod>) -> Vec<Key> {
    pod.wrapper()
        .map(|name| Key::new(pod.namespace(), name))
        .into_iter()
        .collect()
}
