//! Reading all that a decision about one workload needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Pod;
use workload_core::object::{ApiResource, Gvk, MetaExt, ObjectRef};
use workload_core::reconcile::{Observed, ReadError, Reader, Selector};

use super::conditions::PREEMPTABLE;
use super::contender::Contender;
use super::kinds::{CLAIMS, CLUSTER_QUEUES, CONFIG_MAPS, JOBS, OwnedKinds};
use super::snapshot::{
    ChildReport, Children, DownloadObjects, Queues, Rival, Seen, Snapshot, StorageObjects,
    Surroundings,
};
use super::subject::Subject;
use super::watches::{self, ANY, CONTENDING, WITH_GPUS};
use crate::api::{CommonSpec, KaiwoConfig, KaiwoConfigSpec, WorkloadStatus};
use crate::handler::{Child, ObserveError, WorkloadHandler, admission};
use crate::storage::names;
use crate::{ClusterContext, QueueConfig};

/// The label that Kubernetes gives the pods of a Job.
const JOB_UID: &str = "batch.kubernetes.io/controller-uid";

/// Reads what concerns one workload.
pub(super) struct Observer<'a> {
    pub(super) cluster: &'a Reader<'a>,
    pub(super) subject: Subject,
    /// The workload's own kind.
    pub(super) resource: ApiResource,
    pub(super) owned: &'a OwnedKinds,
}

impl Observer<'_> {
    pub(super) async fn snapshot(mut self) -> Result<Snapshot, ReadError> {
        let seen = match self.read().await {
            Ok(seen) => seen,
            Err(ObserveError::Read(error)) => return Err(error),
            Err(error) => Seen::Unobservable(error),
        };
        Ok(Snapshot(Some((self.subject, seen))))
    }

    async fn read(&mut self) -> Result<Seen, ObserveError> {
        if let Ok(handler) = &self.subject.handler {
            self.subject.actual = handler.actual(self.cluster).await?;
        }
        match &self.subject.handler {
            _ if self.subject.stored.status == WorkloadStatus::Terminating => {
                Ok(self.terminating().await?)
            }
            Ok(handler) => self.active(&**handler).await,
            Err(error) => Ok(Seen::Undecodable(error.clone())),
        }
    }

    async fn terminating(&self) -> Result<Seen, ReadError> {
        let (cluster, namespace) = (self.cluster, self.subject.namespace());
        let mut found = Vec::new();
        if cluster.is_confirming() {
            for kind in self.owned.deleted_on_termination() {
                let live = cluster
                    .list_live(kind.gvk(), namespace, &Selector::all())
                    .await?;
                found.extend(live.into_iter().map(Arc::new));
            }
        } else {
            for kind in &self.owned.children {
                found.extend(cluster.list(&Child::watch(kind), namespace)?);
            }
        }
        Ok(Seen::Terminating(found))
    }

    async fn active(&self, handler: &dyn WorkloadHandler) -> Result<Seen, ObserveError> {
        let config = self
            .cluster
            .get(&watches::configs(), "", KaiwoConfig::NAME)?;
        let config = config.map_or_else(KaiwoConfigSpec::unconfigured, |it| it.spec.clone());
        let spec = handler.common_spec();
        Ok(Seen::Active(Box::new(Surroundings {
            context: self.context(spec, &config)?,
            queues: self.queues(spec.queue(&config)).await?,
            children: self.children(handler).await?,
            storage: self.storage(spec).await?,
            rivals: self.rivals(spec, &config).await?,
            failed_write: self.cluster.failed_write().cloned(),
            config,
        })))
    }

    fn context(
        &self,
        spec: &CommonSpec,
        config: &KaiwoConfigSpec,
    ) -> Result<ClusterContext, ReadError> {
        let cluster = self.cluster;
        let nodes = cluster.lookup(&watches::nodes(), &WITH_GPUS, "", ANY)?;
        let queue_config = cluster.get(&watches::queue_configs(), "", QueueConfig::NAME)?;
        Ok(ClusterContext {
            queue_config: queue_config.map(|queues| QueueConfig::clone(&queues)),
            ..ClusterContext::new(spec, config, nodes.iter().map(|node| &***node))
        })
    }

    async fn queues(&self, name: &str) -> Result<Queues, ReadError> {
        let cluster = self.cluster;
        let queue = cluster.get(&watches::cluster_queues(), "", name)?;
        let local = cluster.get(&watches::local_queues(), self.subject.namespace(), name)?;
        Ok(Queues {
            has_kueue: queue.is_some() || cluster.discover(CLUSTER_QUEUES.gvk()).await?.is_some(),
            cluster_queue: queue.map(|queue| queue.pinned().clone()),
            has_local_queue: local.is_some(),
        })
    }

    async fn children(&self, handler: &dyn WorkloadHandler) -> Result<Children, ObserveError> {
        let (subject, resource) = (&self.subject, handler.child_resource());
        let mut seen = Children::default();
        for other in self.owned.children.iter().filter(|it| **it != resource) {
            let found =
                self.cluster
                    .get(&Child::watch(other), subject.namespace(), subject.name())?;
            seen.of_other_kinds.extend(found);
        }
        match subject.child() {
            None if subject.actual.is_none() => seen.unserved = self.unserved(handler).await?,
            Some(child) if !child.is_deleting() => {
                seen.report = Some(self.report(handler, child).await?);
            }
            _ => {}
        }
        Ok(seen)
    }

    async fn unserved(&self, handler: &dyn WorkloadHandler) -> Result<Option<Gvk>, ReadError> {
        let child = handler.child_resource().gvk().clone();
        for kind in [child].into_iter().chain(handler.required_kinds()) {
            if self.cluster.discover(&kind).await?.is_none() {
                return Ok(Some(kind));
            }
        }
        Ok(None)
    }

    async fn report(
        &self,
        handler: &dyn WorkloadHandler,
        child: &Observed<Child>,
    ) -> Result<ChildReport, ObserveError> {
        let previous = &self.subject.stored.status;
        Ok(ChildReport {
            kueue_workloads: handler.kueue_workloads(self.cluster, child).await?,
            observation: handler
                .observe_status(self.cluster, child, previous)
                .await?,
        })
    }

    async fn storage(&self, spec: &CommonSpec) -> Result<StorageObjects, ReadError> {
        let (cluster, subject) = (self.cluster, &self.subject);
        let address = |kind: &ApiResource, name: &str| {
            ObjectRef::namespaced(kind.gvk().clone(), subject.namespace(), name)
        };
        let mut seen = StorageObjects::default();
        let Some(storage) = spec.storage.as_ref().filter(|it| it.storage_enabled) else {
            return Ok(seen);
        };
        for name in names::claims(subject.name(), storage) {
            let claim = Child::find(cluster, &CLAIMS, &address(&CLAIMS, &name)).await?;
            seen.claims.extend(claim.map(|claim| (name, claim)));
        }
        if !storage.has_downloads() {
            return Ok(seen);
        }
        let name = names::download(subject.name());
        seen.job = Child::find(cluster, &JOBS, &address(&JOBS, &name)).await?;
        if !cluster.is_confirming() {
            return Ok(seen);
        }
        // Neither ConfigMaps nor the Job's pods are watched.
        let mut download = DownloadObjects {
            config_map: cluster.get_live(&address(&CONFIG_MAPS, &name)).await?,
            pods: Vec::new(),
        };
        if let Some(job) = &seen.job {
            let own = Selector::all().equals(JOB_UID, job.uid());
            download.pods = cluster
                .list_live(&Gvk::of::<Pod>(), job.namespace(), &own)
                .await?;
        }
        seen.download = Some(download);
        Ok(seen)
    }

    async fn rivals(
        &self,
        spec: &CommonSpec,
        config: &KaiwoConfigSpec,
    ) -> Result<Vec<Rival>, ReadError> {
        if !self.subject.stored.conditions.is_true(PREEMPTABLE) {
            return Ok(Vec::new());
        }
        let (queue, vendor) = (spec.queue(config), spec.vendor());
        let competes = |other: &Arc<Observed<Contender>>| {
            other
                .spec()
                .is_some_and(|it| it.queue(config) == queue && it.vendor() == vendor)
        };
        let mut found = Vec::new();
        for watch in watches::contenders(&self.resource) {
            found.extend(self.cluster.lookup(&watch, &CONTENDING, "", ANY)?);
        }
        found.retain(competes);
        // With nobody waiting there is nothing more to read.
        if !found.iter().any(|other| other.is_waiting()) {
            return Ok(Vec::new());
        }
        if self.cluster.is_confirming() {
            found = self.listed_again(&found).await?;
            found.retain(competes);
        }
        found.into_iter().map(|other| self.rival(other)).collect()
    }

    /// The workloads of the kinds and namespaces of `cached`, as they are now.
    async fn listed_again(
        &self,
        cached: &[Arc<Observed<Contender>>],
    ) -> Result<Vec<Arc<Observed<Contender>>>, ReadError> {
        let lists: BTreeSet<_> = cached
            .iter()
            .map(|it| (&it.pinned().object.gvk, it.namespace()))
            .collect();
        let mut found = Vec::new();
        for (kind, namespace) in lists {
            let live = self
                .cluster
                .list_live(kind, namespace, &Selector::all())
                .await?;
            found.extend(live.into_iter().map(Arc::new));
        }
        Ok(found)
    }

    fn rival(&self, workload: Arc<Observed<Contender>>) -> Result<Rival, ReadError> {
        let (cluster, namespace, uid) = (self.cluster, workload.namespace(), workload.uid());
        let mut kueue_workloads = Vec::new();
        if workload.is_waiting() {
            for kind in &self.owned.children {
                let child = cluster.get(&Child::watch(kind), namespace, workload.name())?;
                if let Some(child) = child.filter(|it| it.metadata.is_controlled_by(uid)) {
                    kueue_workloads.extend(admission::workloads_of(cluster, child.pinned())?);
                }
            }
        }
        Ok(Rival {
            pods: admission::live_pods(cluster, namespace, uid)?,
            kueue_workloads,
            workload,
        })
    }
}
