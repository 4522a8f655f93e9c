//! The record that keeps a round from handing out capacity twice.
//!
//! A round makes one write: its choice, on the ClusterInfo, which fails if the capacity or the record
//! has changed. Each chosen wrapper is then dispatched by a pass of its own, so one that is stuck
//! holds up no other. Until a later round sees that, it counts the wrapper as dispatched and repeats
//! it in its own record. That round, in whichever process, trusts only a list of wrappers that is as
//! new as the one that the last round saw.

use std::collections::BTreeSet;
use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use workload_core::object::MetaExt;
use workload_core::reconcile::{Cache, Observed, ReadError, Watch, Write};
use workload_core::resources::ResourceList;

use crate::v1beta1::ClusterInfo;
use crate::v1beta1::keys::LAST_DISPATCH_ANNOTATION;
use crate::v1beta1::wrapper::Wrapper;

pub(super) fn watch() -> Watch<Info> {
    Watch::new(ClusterInfo::RESOURCE)
}

/// A ClusterInfo, with its ledger read.
#[derive(Debug, Deserialize)]
#[serde(from = "ClusterInfo")]
pub(super) struct Info {
    created: Option<Timestamp>,
    pub(super) capacity: ResourceList,
    /// `None` before the first dispatch, and an error if someone has edited it.
    ledger: Option<serde_json::Result<Ledger>>,
}

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The highest resourceVersion among the wrappers that the round saw.
    pub(super) seen: u64,
    /// The UIDs of those that it chose, and of those that were still awaited.
    pub(super) chosen: BTreeSet<String>,
}

impl From<ClusterInfo> for Info {
    fn from(
        ClusterInfo {
            metadata, status, ..
        }: ClusterInfo,
    ) -> Self {
        Self {
            ledger: (metadata.annotation(LAST_DISPATCH_ANNOTATION)).map(serde_json::from_str),
            created: metadata.creation_timestamp.map(|time| time.0),
            capacity: status.capacity,
        }
    }
}

impl Info {
    /// The oldest, so that a newcomer never takes the ledger's place.
    pub(super) fn in_force(cache: &Cache) -> Result<Option<Arc<Observed<Self>>>, ReadError> {
        let infos = cache.list(&watch(), "")?;
        Ok(infos.into_iter().min_by_key(|info| info.created))
    }

    fn ledger(&self) -> Option<&Ledger> {
        self.ledger.as_ref()?.as_ref().ok()
    }

    pub(super) fn chosen(&self) -> impl Iterator<Item = &String> {
        self.ledger().into_iter().flat_map(|ledger| &ledger.chosen)
    }

    /// Whether the wrapper was chosen and has not changed since.
    pub(super) fn awaits(&self, wrapper: &Observed<Wrapper>) -> bool {
        wrapper.is_queued()
            && self.ledger().is_some_and(|ledger| {
                wrapper.version <= ledger.seen && ledger.chosen.contains(wrapper.uid())
            })
    }

    /// Whether a list of wrappers that reaches to this version shows all that the last round saw. A
    /// chosen wrapper that is missing from such a list has been deleted.
    pub(super) fn is_reached_by(&self, newest_version: u64) -> bool {
        match &self.ledger {
            None => true,
            Some(Ok(ledger)) => newest_version >= ledger.seen.max(1),
            // The next choice is confirmed, and replaces it.
            Some(Err(_)) => false,
        }
    }
}

impl Ledger {
    pub(super) fn write_to(&self, info: &Observed<Info>) -> Write {
        let annotations = json!({LAST_DISPATCH_ANNOTATION: json!(self).to_string()});
        Write::patch(
            info.pinned(),
            json!({"metadata": {"annotations": annotations}}),
        )
    }
}
