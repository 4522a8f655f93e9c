//! The labels, annotations, finalizers and condition types that MCAD uses.

/// The label that holds the name of a pod's wrapper.
pub const NAME_LABEL: &str = "appwrapper.mcad.ibm.com";
/// The label that holds the namespace of a pod's wrapper.
pub const NAMESPACE_LABEL: &str = "appwrapper.mcad.ibm.com/namespace";

/// The dispatcher's finalizer, which keeps a wrapper's reservation until its objects are gone.
pub const DISPATCHER_FINALIZER: &str = "workload.codeflare.dev/finalizer_dispatcher";
/// The runner's finalizer, which holds a wrapper while its objects are deleted.
pub const RUNNER_FINALIZER: &str = "workload.codeflare.dev/finalizer_runner";
/// The one finalizer of MCAD up to 2.2. The dispatcher replaces it with the other two.
pub const LEGACY_FINALIZER: &str = "workload.codeflare.dev/finalizer";

/// The type of a wrapper's one condition. Its reasons are the [`QueuedReason`](super::QueuedReason)s.
pub const QUEUED_CONDITION: &str = "Pending";

/// The label with which multi-cluster MCAD names a wrapper's cluster. Nothing here acts on it.
pub const ASSIGNED_CLUSTER_LABEL: &str = "appwrapper.mcad.ibm.com/assignedCluster";
/// The annotation in which multi-cluster MCAD passes a status on. Nothing here acts on it.
pub const SERIALIZED_STATUS_ANNOTATION: &str = "appwrapper.mcad.ibm.com/serializedStatus";

/// The annotation of the ClusterInfo in which the dispatcher records its last choice.
pub const LAST_DISPATCH_ANNOTATION: &str = "workload.codeflare.dev/last-dispatch";

/// The annotation in which the runner names the attempt whose objects it gives owner references.
pub(crate) const OWNED_ATTEMPT_ANNOTATION: &str = "workload.codeflare.dev/owned-attempt";
