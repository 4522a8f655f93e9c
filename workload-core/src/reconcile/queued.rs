use crate::object::ApiResource;

/// The kind that a reconciler has Kueue queue, for an operator's manifests, warnings and metrics.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[doc(hidden)]
pub struct QueuedKind {
    /// The jobs.
    pub resource: ApiResource,
    /// The kinds that may own them. All are namespaced, as the jobs are.
    pub owners: Vec<ApiResource>,
    /// Where Kueue runs, if its configuration is known.
    pub kueue_namespace: Option<String>,
    /// The integration of Kueue's own that queues the kind too.
    pub kueue_framework: Option<String>,
    /// Whether the kind is in Kueue's `externalFrameworks`.
    pub is_external: bool,
    /// Whether MultiKueue can run the jobs in a worker cluster.
    pub can_be_dispatched: bool,
    /// Whether they are queued in a MultiKueue manager.
    pub is_on_manager: bool,
}
