//! One wave: equally many Jobs and pod groups, which start and are then deleted.

use std::fmt::Debug;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use k8s_openapi::NamespaceResourceScope;
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{DeleteParams, ListParams};
use kube::{Api, Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;
use tokio::time::sleep;
use workload_benches::jobs;
use workload_core::kueue::Workload;
use workload_core::kueue::keys::POD_SET;
use workload_testkit::Namespace;

const REQUESTS: usize = 8;
/// A list of a whole wave costs the API server as much as many writes.
const POLL: Duration = Duration::from_secs(1);
const PATIENCE: Duration = Duration::from_mins(10);

pub(crate) struct Wave<'a> {
    client: Client,
    namespace: &'a Namespace,
    groups: u32,
    size: u16,
}

impl<'a> Wave<'a> {
    pub(crate) fn new(client: Client, namespace: &'a Namespace, objects: u32, size: u16) -> Self {
        Self {
            client,
            namespace,
            groups: objects.div_ceil(u32::from(size) + 1),
            size,
        }
    }

    pub(crate) fn objects(&self) -> u32 {
        self.groups * (u32::from(self.size) + 1)
    }

    /// Creates the objects, and waits until the operator has started them all.
    pub(crate) async fn rise(&self, number: u32) -> Result<()> {
        let objects = (0..self.groups).flat_map(|group| {
            let name = format!("wave-{number}-{group}");
            let job = jobs::job(&name, 1);
            let member = move |rank| jobs::member(&format!("{name}-{rank}"), &name, self.size);
            (0..self.size).map(member).chain([job])
        });
        let create = async |object| self.namespace.create(&object).await.map(drop);
        let creations = stream::iter(objects).map(create).buffer_unordered(REQUESTS);
        creations.try_collect::<()>().await?;

        // Only a started pod has this label.
        let (pods, unstarted) = (self.api::<Pod>(), format!("!{POD_SET}"));
        let unstarted = ListParams::default().labels(&unstarted).limit(1);
        let waiting = async || Ok(pods.list_metadata(&unstarted).await?.items.len());
        until_none("pods have not started", waiting).await?;

        let is_waiting = |job: &Job| job.spec.iter().any(|spec| spec.suspend == Some(true));
        let waiting = async || {
            let all = self.api::<Job>().list(&ListParams::default()).await?;
            Ok(all.into_iter().filter(is_waiting).count())
        };
        until_none("Jobs have not started", waiting).await
    }

    /// Deletes everything, and waits until the operator has let go of it.
    pub(crate) async fn fall(&self) -> Result<()> {
        // No garbage collector runs, so the Workloads are deleted here too.
        let remaining = async || {
            let owners = self.delete_all::<Job>().await? + self.delete_all::<Pod>().await?;
            Ok(owners + self.delete_all::<Workload>().await?)
        };
        until_none("objects have not gone", remaining).await
    }

    /// Returns how many there were.
    async fn delete_all<K>(&self) -> Result<usize>
    where
        K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>,
        K: Clone + DeserializeOwned + Debug,
    {
        let (api, params) = (self.api::<K>(), DeleteParams::background());
        let all = api.list_metadata(&ListParams::default()).await?.items;
        let live = (all.iter()).filter(|object| object.metadata.deletion_timestamp.is_none());
        let delete = async |name: String| match api.delete(&name, &params).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => Ok(()),
            result => result.map(drop),
        };
        let deletions = stream::iter(live.map(ResourceExt::name_any)).map(delete);
        (deletions.buffer_unordered(REQUESTS).try_collect::<()>()).await?;
        Ok(all.len())
    }

    fn api<K: Resource<Scope = NamespaceResourceScope, DynamicType = ()>>(&self) -> Api<K> {
        Api::namespaced(self.client.clone(), self.namespace.name())
    }
}

async fn until_none(complaint: &str, count: impl AsyncFn() -> Result<usize>) -> Result<()> {
    let started = Instant::now();
    while count().await? > 0 {
        ensure!(started.elapsed() < PATIENCE, "some {complaint}");
        sleep(POLL).await;
    }
    Ok(())
}
