//! What is cached of a job.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use serde::Deserialize;

use crate::kueue::metadata::{prebuilt_workload, queue_name};
use crate::object::{MetaExt, MetadataOnly};

/// A stub of a job. Its watch adds the JSON of one that is queued.
#[derive(Debug, Deserialize)]
#[serde(from = "MetadataOnly")]
pub(super) struct CachedJob {
    pub(super) names_queue: bool,
    pub(super) is_deleting: bool,
    pub(super) controller: Option<Box<OwnerReference>>,
    pub(super) prebuilt: Option<Box<str>>,
    /// For a stub: whether it runs, and has a controller of a kind that may be queued.
    pub(super) runs_as_child: bool,
    pub(super) json: Option<Box<str>>,
}

impl CachedJob {
    /// The controller of a job that may have to be held back with it.
    pub(super) fn parent(&self) -> Option<&OwnerReference> {
        (self.controller.as_deref()).filter(|_| self.json.is_some() || self.runs_as_child)
    }
}

impl From<MetadataOnly> for CachedJob {
    fn from(MetadataOnly { metadata }: MetadataOnly) -> Self {
        Self {
            names_queue: !queue_name(&metadata).is_empty(),
            is_deleting: metadata.deletion_timestamp.is_some(),
            controller: metadata.controller().cloned().map(Box::new),
            prebuilt: prebuilt_workload(&metadata).map(Box::from),
            runs_as_child: false,
            json: None,
        }
    }
}
