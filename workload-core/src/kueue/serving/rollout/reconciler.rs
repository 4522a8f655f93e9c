//! What is watched and read for a Deployment.

use k8s_openapi::api::apps::v1::{Deployment, ReplicaSet};
use k8s_openapi::api::core::v1::Pod;
use k8s_openapi::jiff::Timestamp;

use super::snapshot::{Evidence, RolloutSnapshot, Stall};
use super::views::{PodView, TEMPLATE_HASH};
use crate::kueue::pod::keys::MANAGED;
use crate::kueue::{KueueVersion, LocalQueue, Options, Workload, WorkloadName};
use crate::object::{ApiResource, Gvk, ObjectRef};
use crate::reconcile::{
    Declaration, Index, Key, Observed, Permission, Plan, ReadError, Reader, ReconcileError,
    Reconciler, Selector, Verb, Watch, async_trait,
};

const BY_DEPLOYMENT: Index<PodView> = Index::new("deployment", |pod| {
    pod.0.iter().map(|it| it.deployment.clone()).collect()
});

/// Keeps a queued Deployment's rollout from waiting for ever for the quota of its own old pods.
///
/// Below four replicas, the default `maxUnavailable` rounds down to 0, so no old pod stops before a
/// new one runs. In a full queue none can. This then deletes one old pod at a time, as a
/// `maxUnavailable` of 1 would, provided that the new pod is sure to take its place.
#[derive(Debug)]
pub struct RolloutReconciler {
    version: KueueVersion,
    pods: Watch<PodView>,
}

impl RolloutReconciler {
    /// A reconciler with these options, which should be those of the pod integration.
    pub fn new(options: &Options) -> Self {
        let queued = Selector::all().exists(MANAGED).exists(TEMPLATE_HASH);
        Self {
            version: options.version,
            pods: Watch::new(ApiResource::of::<Pod>()).selecting(queued),
        }
    }

    fn cluster_queues(&self) -> ApiResource {
        ApiResource::from_static(self.version.api_version(), "ClusterQueue", "clusterqueues")
    }

    /// `None` if one of the objects is gone.
    async fn evidence(
        &self,
        key: &Key,
        stall: &Stall<'_>,
        cluster: &Reader<'_>,
    ) -> Result<Option<Evidence>, ReadError> {
        let at = |gvk: &Gvk, name: &str| ObjectRef::namespaced(gvk.clone(), key.namespace(), name);
        let (pod, sets) = (stall.new.0, Gvk::of::<ReplicaSet>());
        let name = WorkloadName::new(&pod.object.gvk, &pod.object.name, &pod.uid).to_string();
        let workload = at(self.version.resource::<Workload>().gvk(), &name);
        let (Some(deployment), Some(new_set), Some(old_set), Some(workload)) = (
            cluster
                .get_live(&at(&Gvk::of::<Deployment>(), key.name()))
                .await?,
            cluster.get_live(&at(&sets, &stall.new.1.owner)).await?,
            cluster.get_live(&at(&sets, &stall.old.1.owner)).await?,
            cluster.get_live::<Workload>(&workload).await?,
        ) else {
            return Ok(None);
        };
        if workload.spec.queue_name.is_empty() {
            return Ok(None);
        }
        let local = at(
            self.version.resource::<LocalQueue>().gvk(),
            &workload.spec.queue_name,
        );
        let Some(local) = cluster.get_live::<LocalQueue>(&local).await? else {
            return Ok(None);
        };
        let queue = ObjectRef::cluster_scoped(
            self.cluster_queues().gvk().clone(),
            &local.spec.cluster_queue,
        );
        let queue = cluster.get_live(&queue).await?;
        Ok(queue.map(|queue| Evidence {
            deployment,
            new_set,
            old_set,
            workload,
            queue,
        }))
    }
}

fn key_of(pod: &Observed<PodView>) -> Option<Key> {
    Some(Key::new(pod.namespace(), &pod.0.as_ref()?.deployment))
}

#[async_trait]
impl Reconciler for RolloutReconciler {
    type Snapshot = RolloutSnapshot;

    fn declare(&self) -> Declaration {
        let read = [
            ApiResource::of::<Deployment>(),
            ApiResource::of::<ReplicaSet>(),
            self.version.resource::<Workload>(),
            self.version.resource::<LocalQueue>(),
            self.cluster_queues(),
        ];
        let declaration = Declaration::new("kueue-deployment")
            .watch_changes(&self.pods, |change, _| match (change.old, change.new) {
                (Some(old), Some(new)) if old.0 == new.0 => Vec::new(),
                _ => change.both().filter_map(key_of).collect(),
            })
            .index(&self.pods, &BY_DEPLOYMENT)
            .permit(Permission::new(self.pods.resource(), [Verb::Delete]));
        let gets = read.iter().map(|it| Permission::new(it, [Verb::Get]));
        gets.fold(declaration, Declaration::permit)
    }

    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError> {
        let pods = cluster.lookup(&self.pods, &BY_DEPLOYMENT, key.namespace(), key.name())?;
        let evidence = match Stall::among(&pods).filter(|_| cluster.is_confirming()) {
            Some(stall) => self.evidence(key, &stall, cluster).await?,
            None => None,
        };
        Ok(RolloutSnapshot { pods, evidence })
    }

    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError> {
        Ok(seen.decide(now))
    }
}
