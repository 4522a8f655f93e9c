//! What the reconciler caches, and what it keeps of each kind.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::api::core::v1::Node;
use kube_core::Resource;
use serde::de::{self, DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use workload_core::kueue::LocalQueue;
use workload_core::object::ApiResource;
use workload_core::reconcile::{Index, View, Watch};

use super::contender::Contender;
use super::kinds::{CLUSTER_QUEUES, KAIWO_JOBS};
use crate::api::{CommonStatus, KaiwoConfig, KaiwoService, decode_workload};
use crate::error::{InvalidSpec, decode};
use crate::{GpuNode, QueueConfig};

/// The value under which an index files all that it holds.
pub(super) const ANY: &str = "any";
pub(super) const WITH_GPUS: Index<GpuNode> = Index::new("kaiwo/gpus", |node| {
    Vec::from_iter(node.may_have_gpus().then(|| ANY.to_owned()))
});
pub(super) const CONTENDING: Index<Contender> = Index::new("kaiwo/contending", |workload| {
    Vec::from_iter(workload.gpu_use().map(|_| ANY.to_owned()))
});

/// A workload as it is cached. One whose spec does not decode can still be told so in its status.
pub(super) struct Stored<W> {
    pub(super) generation: Option<i64>,
    pub(super) status: CommonStatus,
    pub(super) workload: Result<Arc<W>, InvalidSpec>,
}

impl<'de, W: DeserializeOwned> Deserialize<'de> for Stored<W> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut object = Value::deserialize(deserializer)?;
        if let Some(managers) = object.pointer_mut("/metadata/managedFields") {
            managers.take();
        }
        let status = object.get("status").unwrap_or(&Value::Null);
        let status: Option<_> = decode(status, "status").map_err(de::Error::custom)?;
        Ok(Self {
            generation: object
                .pointer("/metadata/generation")
                .and_then(Value::as_i64),
            status: status.unwrap_or_default(),
            workload: decode_workload(&object).map(Arc::new),
        })
    }
}

pub(super) fn own<W: Resource<DynamicType = ()> + View>() -> Watch<Stored<W>> {
    Watch::new(ApiResource::of_kube::<W>())
}

pub(super) fn configs() -> Watch<KaiwoConfig> {
    Watch::of().optional()
}

pub(super) fn queue_configs() -> Watch<QueueConfig> {
    Watch::new(QueueConfig::RESOURCE).optional()
}

pub(super) fn nodes() -> Watch<GpuNode> {
    Watch::new(ApiResource::of::<Node>())
}

pub(super) fn cluster_queues() -> Watch<IgnoredAny> {
    Watch::new(CLUSTER_QUEUES).optional()
}

pub(super) fn local_queues() -> Watch<IgnoredAny> {
    Watch::new(ApiResource::of::<LocalQueue>()).optional()
}

/// The kinds whose workloads compete for GPUs with those of `own`, whoever serves them.
pub(super) fn contenders(own: &ApiResource) -> Vec<Watch<Contender>> {
    let kinds = BTreeSet::from([own.clone(), ApiResource::of::<KaiwoService>(), KAIWO_JOBS]);
    let watches = kinds.into_iter().map(|kind| Watch::new(kind).optional());
    watches.collect()
}
