use async_trait::async_trait;
use k8s_openapi::jiff::Timestamp;

use super::{Declaration, Event, FailedWrite, Key, Plan, ReadError, Reader, ReconcileError};

/// Brings the objects behind one [`Key`] to their wanted state. See the [module docs](crate::reconcile).
#[async_trait]
pub trait Reconciler: Send + Sync + 'static {
    /// Everything that a decision needs to know.
    type Snapshot: Send;

    /// What this reconciler watches and needs. Called once, before it starts.
    fn declare(&self) -> Declaration;

    /// Reads what [`decide`](Self::decide) needs, and decides nothing. To have a cached read checked
    /// against the API server, let `decide` ask for it with [`Plan::confirming_live`].
    ///
    /// # Errors
    ///
    /// If a read fails. The key is retried with back-off.
    async fn observe(&self, key: &Key, cluster: &Reader<'_>) -> Result<Self::Snapshot, ReadError>;

    /// Works out what to do. It does no I/O and reads no clock; `now` may have a fraction of a
    /// second, which Kubernetes drops from the times that it stores.
    ///
    /// # Errors
    ///
    /// If nothing can be done. The error says whether to retry.
    fn decide(&self, seen: &Self::Snapshot, now: Timestamp) -> Result<Plan, ReconcileError>;

    /// Tells the user that a write which was decided on `seen` is refused, or keeps failing. It is
    /// not asked about a lost race.
    ///
    /// By default the warning is on the object that was written to, or on the controller of one
    /// that was to be created. Use [`FailedWrite::warning_on`] where users look elsewhere.
    fn warning(&self, seen: &Self::Snapshot, failed: &FailedWrite) -> Option<Event> {
        let _ = seen;
        Some(failed.warning_on(failed.subject.as_ref()?))
    }
}
