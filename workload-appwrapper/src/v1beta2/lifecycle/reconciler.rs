//! What the lifecycle reconciler watches and reads.

use std::sync::Arc;
use std::time::Duration;

use k8s_openapi::jiff::Timestamp;
use workload_core::object::{Gvk, MetaExt, MetadataOnly};
use workload_core::reconcile::{
    Declaration, Event, FailedWrite, Index, Key, Observed, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, Verb, Watch, async_trait,
};

use super::progress::Progress;
use super::snapshot::{Snapshot, address, is_attempted, is_created};
use super::views::{CachedWrapper, Pod, Wrapper};
use crate::cluster::{NODES, PODS};
use crate::components::{Components, Presence, Trust};
use crate::lineage::{self, Wrapped};
use crate::teardown::Teardown;
use crate::v1beta2::{AppWrapper, ComponentStatus, ConditionType, Config, Phase, keys};

/// The pods of a large job change together, and one pass can judge them all.
const POD_BURST: Duration = Duration::from_millis(50);

const PODS_BY_WRAPPER: Index<Pod> =
    Index::new("wrapper", |pod| pod.wrapper.iter().cloned().collect());
const PODS_BY_NODE: Index<Pod> = Index::new("node", |pod| pod.node_name.iter().cloned().collect());

/// Takes each AppWrapper through its [`Phase`]s: creates its objects when it is not suspended,
/// judges their health, retries after a failure and removes them, by force if need be.
///
/// It works with or without Kueue, whose part is only to set and clear `spec.suspend`. It never
/// adopts or deletes an object that the wrapper does not control.
#[derive(Debug)]
#[doc(alias = "AppWrapperReconciler")]
pub struct LifecycleReconciler {
    config: Config,
    wrappers: Watch<CachedWrapper>,
    pods: Watch<Pod>,
    components: Components,
    /// One for each rule of node health.
    nodes: Vec<Watch<MetadataOnly>>,
}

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
            components: Components::new(config.kinds.clone(), keys::OWNER_LABEL).without_pods(),
            nodes: nodes
                .map(|rule| Watch::new(NODES).selecting(labelled(&rule.label)))
                .collect(),
            config,
        }
    }

    /// Reads the objects and pods of a wrapper that may have some.
    async fn read_deployed(
        &self,
        seen: &mut Snapshot,
        cluster: &Reader<'_>,
    ) -> Result<(), ReadError> {
        let wrapper = &seen.wrapper;
        for status in &wrapper.status.component_status {
            let object = self.find(wrapper, status, cluster).await?;
            seen.needs_polling |= !self.components.covers(&object.address.gvk);
            seen.components.push(object);
        }
        let (namespace, name) = (wrapper.namespace(), wrapper.name());
        seen.pods = cluster.lookup(&self.pods, &PODS_BY_WRAPPER, namespace, name)?;
        if cluster.is_confirming() && needs_live_pods(seen) {
            let labelled = Selector::all().equals(keys::OWNER_LABEL, name);
            let pods = cluster.list_live(PODS.gvk(), namespace, &labelled).await?;
            seen.pods = pods.into_iter().map(Arc::new).collect();
        }
        seen.evicted_pods = self.evicted_pods(&seen.pods, cluster)?;
        Ok(())
    }

    async fn find(
        &self,
        wrapper: &Wrapper,
        status: &ComponentStatus,
        cluster: &Reader<'_>,
    ) -> Result<Wrapped, ReadError> {
        let address = address(status, wrapper.namespace());
        let trust = if is_created(status) && !is_under_way(wrapper) {
            Trust::Absence
        } else {
            Trust::Presence
        };
        let presence = if is_attempted(status) {
            let found = if address.gvk == *PODS.gvk() {
                let cached = || {
                    let pod = cluster.get(&self.pods, &address.namespace, &address.name)?;
                    pod.map(|pod| Pod::component(&pod).map(Arc::new))
                        .transpose()
                };
                Presence::read(&address, wrapper.uid(), trust, cluster, cached).await
            } else {
                self.components
                    .find(&address, wrapper.uid(), trust, cluster)
                    .await
            };
            match found {
                Err(error)
                    if self.components.is_forbidden_kind(&address.gvk, &error)
                        && !is_created(status) =>
                {
                    Presence::Absent
                }
                found => found?,
            }
        } else {
            Presence::Absent
        };
        Ok(Wrapped {
            makes_pods: !status.pod_sets.is_empty() && !status.name.is_empty(),
            address,
            presence,
        })
    }

    fn evicted_pods(
        &self,
        pods: &[Arc<Observed<Pod>>],
        cluster: &Reader<'_>,
    ) -> Result<Vec<String>, ReadError> {
        let mut evicted = Vec::new();
        for (rule, nodes) in self.config.node_health.iter().zip(&self.nodes) {
            let users = pods
                .iter()
                .filter(|pod| pod.is_running() && pod.uses(&rule.resource));
            for pod in users {
                let Some(name) = &pod.node_name else {
                    continue;
                };
                let node = cluster.get(nodes, "", name)?;
                let health = node.as_ref().and_then(|it| it.metadata.label(&rule.label));
                if rule
                    .evicted
                    .iter()
                    .any(|value| Some(value.as_str()) == health)
                {
                    evicted.push(pod.uid().to_owned());
                }
            }
        }
        Ok(evicted)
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
            .watch_namespace_deletion(&self.wrappers, |wrapper| vec![wrapper.key()])
            .watch_changes(&self.pods, |change, _| {
                let [old, new] =
                    [change.old, change.new].map(|pod| pod.map(|pod| (pod.uid(), &**pod)));
                change
                    .both()
                    .filter(|_| old != new)
                    .flat_map(wrapper_key)
                    .collect()
            })
            .index(&self.pods, &PODS_BY_WRAPPER);
        self.watch_nodes(self.components.declare(declaration, &AppWrapper::RESOURCE))
    }

    async fn observe(
        &self,
        key: &Key,
        cluster: &Reader<'_>,
    ) -> Result<Option<Snapshot>, ReadError> {
        let wrapper = cluster.get(&self.wrappers, key.namespace(), key.name())?;
        let Some(wrapper) = wrapper.map(Wrapper::decode).transpose()?.flatten() else {
            return Ok(None);
        };
        let mut seen = Snapshot::of(wrapper);
        seen.is_doomed = cluster.is_namespace_deleting(key.namespace())?;
        if !seen.wrapper.status.is(ConditionType::ResourcesDeployed) {
            return Ok(Some(seen));
        }
        self.read_deployed(&mut seen, cluster).await?;

        if seen.wrapper.status.phase == Phase::Resuming && is_under_way(&seen.wrapper) {
            let failed = cluster
                .failed_write()
                .filter(|failed| failed.verb == Verb::Create);
            seen.failed_creation = failed.cloned();
            for component in &seen.wrapper.spec.components {
                seen.obstacles
                    .push(match Gvk::of_json(&component.template) {
                        Some(gvk) => self.components.obstacle(&gvk, cluster).await?,
                        None => None,
                    });
            }
        }
        Ok(Some(seen))
    }

    fn decide(&self, seen: &Option<Snapshot>, now: Timestamp) -> Result<Plan, ReconcileError> {
        let advance = |seen| Progress::new(&self.config, seen, now).advance();
        Ok(seen.as_ref().map(advance).unwrap_or_default())
    }

    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        Some(failed.warning_on(seen.as_ref()?.wrapper.pinned()))
    }
}

/// Whether its objects are being created or judged, rather than kept or removed.
fn is_under_way(wrapper: &Wrapper) -> bool {
    matches!(wrapper.status.phase, Phase::Resuming | Phase::Running)
        && !wrapper.is_deleting()
        && !wrapper.spec.suspend
}

/// A list costs the API server a look at every pod of the namespace. So it is made only where quota
/// or an attempt would be given up for pods that the cache may not show.
fn needs_live_pods(seen: &Snapshot) -> bool {
    let (wrapper, pods) = (&seen.wrapper, seen.labelled_pods());
    if is_under_way(wrapper) {
        return !lineage::is_accounted_for(&seen.components, &pods);
    }
    wrapper.status.is(ConditionType::QuotaReserved)
        && Teardown::new(wrapper.uid(), &seen.components, &pods).is_over()
}

fn wrapper_key(pod: &Observed<Pod>) -> Vec<Key> {
    (pod.wrapper.as_ref())
        .map(|name| Key::new(pod.namespace(), name))
        .into_iter()
        .collect()
}
