//! The record that keeps a round from handing out capacity twice.
//!
//! A round's writes go to many wrappers. Any of them can be lost, land without an answer, or be
//! missing from a later cache. So a round first records its choice on the ClusterInfo, in a write
//! that fails if the capacity or the record has changed, and that write is what commits it. The
//! next round, in whichever process, trusts only a list of wrappers that shows the whole choice,
//! and finishes what is left of it before choosing more.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;
use workload_core::object::MetaExt;
use workload_core::reconcile::{Observed, Write};

use crate::v1beta1::ClusterInfo;
use crate::v1beta1::keys::LAST_DISPATCH_ANNOTATION;
use crate::v1beta1::wrapper::Wrapper;

#[derive(Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The highest resourceVersion among the wrappers that the round saw.
    pub(super) seen: u64,
    /// The UIDs of those that it chose.
    pub(super) chosen: BTreeSet<String>,
}

impl Ledger {
    /// `None` before the first dispatch.
    pub(super) fn of(info: &ClusterInfo) -> serde_json::Result<Option<Self>> {
        let text = info.metadata.annotation(LAST_DISPATCH_ANNOTATION);
        text.map(serde_json::from_str).transpose()
    }

    pub(super) fn write_to(&self, info: &Observed<ClusterInfo>) -> Write {
        let annotations = json!({LAST_DISPATCH_ANNOTATION: json!(self).to_string()});
        Write::patch(
            info.pinned(),
            json!({"metadata": {"annotations": annotations}}),
        )
    }

    /// Whether the wrapper was chosen and has not changed since.
    pub(super) fn awaits(&self, wrapper: &Observed<Wrapper>) -> bool {
        wrapper.version <= self.seen && self.chosen.contains(wrapper.uid())
    }

    /// Whether `wrappers` is newer than what the round saw, and shows the outcome of each choice.
    /// A chosen wrapper that is missing from such a list has been deleted.
    pub(super) fn is_shown_by(&self, wrappers: &[Arc<Observed<Wrapper>>]) -> bool {
        newest_version(wrappers) > self.seen && !wrappers.iter().any(|wrapper| self.awaits(wrapper))
    }
}

pub(super) fn newest_version(wrappers: &[Arc<Observed<Wrapper>>]) -> u64 {
    wrappers
        .iter()
        .map(|wrapper| wrapper.version)
        .max()
        .unwrap_or(0)
}
