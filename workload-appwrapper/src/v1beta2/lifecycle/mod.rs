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
use workload_core::object::{Gvk, MetaExt, MetadataOnly};
use workload_core::reconcile::{
    Declaration, FailedWrite, Index, Key, Observed, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, Verb, Watch, async_trait,
};

use self::progress::Progress;
pub(super) use self::views::Cached;
use self::views::Pod;
use super::{AppWrapper, ComponentStatus, ConditionType, Config, Phase, keys};
use crate::cluster::{NODES, PODS};
use crate::components::{Components, Presence};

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
    components: Components,
    /// One for each rule of node health.
    nodes: Vec<Watch<MetadataOnly>>,
}

/// One wrapper, and as much of the cluster as its phase calls for.
#[derive(Debug)]
pub struct Snapshot {
    wrapper: Arc<Observed<Cached>>,
    /// Who has the name of each entry of `status.componentStatus`.
    components: Vec<Presence>,
    /// While objects are being created, why each one's kind cannot be.
    obstacles: Vec<Option<String>>,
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
            components: Components::new(config.kinds.clone(), keys::OWNER_LABEL),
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
        for status in &wrapper.status.component_status {
            seen.components
                .push(self.find(wrapper, status, cluster).await?);
        }
        seen.pods = cluster.lookup(
            &self.pods,
            &PODS_BY_WRAPPER,
            wrapper.namespace(),
            wrapper.name(),
        )?;
        seen.unhealthy_node = self.unhealthy_node(&seen.pods, cluster)?;
        Ok(())
    }

    /// Reads again from the API server what may have come from a cache.
    async fn confirm(&self, seen: &mut Snapshot, cluster: &Reader<'_>) -> Result<(), ReadError> {
        let wrapper = &seen.wrapper;
        for presence in &mut seen.components {
            if let Some(cached) = presence.owned() {
                *presence =
                    Presence::read_live(&cached.pinned().object, wrapper.uid(), cluster).await?;
            }
        }
        let selector = Selector::all().equals(keys::OWNER_LABEL, wrapper.name());
        let pods = cluster
            .list_live(PODS.gvk(), wrapper.namespace(), &selector)
            .await?;
        seen.pods = pods.into_iter().map(Arc::new).collect();
        seen.unhealthy_node = self.unhealthy_node(&seen.pods, cluster)?;
        seen.live = true;
        Ok(())
    }

    async fn find(
        &self,
        wrapper: &Observed<Cached>,
        status: &ComponentStatus,
        cluster: &Reader<'_>,
    ) -> Result<Presence, ReadError> {
        let Some(object) = creation::attempted(status, wrapper.namespace()) else {
            return Ok(Presence::Absent);
        };
        match self.components.find(&object, wrapper.uid(), cluster).await {
            Err(error)
                if self.components.is_out_of_reach(&object.gvk, &error)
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
            .index(&self.pods, &PODS_BY_WRAPPER);
        self.watch_nodes(self.components.declare(declaration, &AppWrapper::RESOURCE))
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
                seen.obstacles
                    .push(match Gvk::of_json(&component.template) {
                        Some(gvk) => self.components.obstacle(&gvk, cluster).await?,
                        None => None,
                    });
            }
        } else if self.step(&seen, cluster.now()).is_err() {
            self.confirm(&mut seen, cluster).await?;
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
            obstacles: Vec::new(),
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
