use std::sync::Arc;

use k8s_openapi::jiff::Timestamp;

use super::view::{CachedPod, Stage};
use crate::kinds::Scaling;
use crate::reconcile::{Observed, Pinned};

/// The pods of an elastic job that have yet to end.
#[derive(Clone, Debug)]
#[doc(hidden)]
pub struct Census {
    pub(super) scaling: Scaling,
    /// In the order of their names.
    pub(super) pods: Vec<Arc<Observed<CachedPod>>>,
}

impl Census {
    pub(super) fn members<'a>(
        &'a self,
        pod_set: &'a str,
    ) -> impl Iterator<Item = (&'a Pinned, &'a Stage)> {
        self.pods.iter().filter_map(move |pod| {
            let member = pod.0.as_ref().filter(|member| member.pod_set == pod_set)?;
            Some((pod.pinned(), &member.stage))
        })
    }

    /// When the next terminating pod stops counting.
    pub(in crate::kueue) fn next_expiry(&self, now: Timestamp) -> Option<Timestamp> {
        let ends = (self.pods.iter()).filter_map(|pod| match pod.0.as_ref()?.stage {
            Stage::Terminating(end) if now < end => Some(end),
            _ => None,
        });
        ends.min()
    }
}
