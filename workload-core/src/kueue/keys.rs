//! The labels, annotations, finalizers and conditions that Kueue and its integrations agree on.

/// Job label: the LocalQueue.
pub const QUEUE_NAME: &str = "kueue.x-k8s.io/queue-name";
/// Job label: the WorkloadPriorityClass.
pub const PRIORITY_CLASS: &str = "kueue.x-k8s.io/priority-class";
/// Job annotation or label: a Workload to adopt instead of creating one. The annotation wins.
pub const PREBUILT_WORKLOAD: &str = "kueue.x-k8s.io/prebuilt-workload-name";
/// Job label: the seconds that the job may run for.
pub const MAX_EXECUTION_TIME: &str = "kueue.x-k8s.io/max-exec-time-seconds";
/// Job annotation: the controllers, separated by commas, that each keep the job out of its queue
/// until they remove their name.
pub const ADMISSION_GATED_BY: &str = "kueue.x-k8s.io/admission-gated-by";
/// The prefix of job annotations that are copied to the Workload for provisioning requests.
#[doc(hidden)]
pub const PROVISIONING_PREFIX: &str = "provreq.kueue.x-k8s.io/";

/// Workload label: the UID of its job.
pub const JOB_UID: &str = "kueue.x-k8s.io/job-uid";
/// Annotation of an adopted Workload: the kind of its job, for when the owner reference is gone.
pub(super) const JOB_OWNER_GVK: &str = "kueue.x-k8s.io/job-owner-gvk";
/// Annotation of an adopted Workload: the name of its job.
pub(super) const JOB_OWNER_NAME: &str = "kueue.x-k8s.io/job-owner-name";
/// The finalizer that keeps a Workload until its job has been dealt with.
#[doc(hidden)]
pub const RESOURCE_IN_USE: &str = "kueue.x-k8s.io/resource-in-use";
/// The name of a job's only pod set.
pub const MAIN_POD_SET: &str = "main";

/// Label of a started pod: its pod set.
pub const POD_SET: &str = "kueue.x-k8s.io/podset";
/// Label of a started pod: its LocalQueue.
pub const LOCAL_QUEUE_NAME: &str = "kueue.x-k8s.io/local-queue-name";
/// Label of a started pod: its ClusterQueue.
pub const CLUSTER_QUEUE_NAME: &str = "kueue.x-k8s.io/cluster-queue-name";
/// Annotation of a started pod: its Workload.
pub const WORKLOAD: &str = "kueue.x-k8s.io/workload";
/// What only an admission writes to a template. A copy of a job that has run has stale values.
pub(super) const OF_ADMISSION: [&str; 6] = [
    WORKLOAD,
    WORKLOAD_SLICE_NAME,
    POD_SET,
    LOCAL_QUEUE_NAME,
    CLUSTER_QUEUE_NAME,
    MULTIKUEUE_WORKER_POD,
];
/// The scheduling gate that Kueue removes once it has placed a pod.
#[doc(hidden)]
pub const TOPOLOGY_GATE: &str = "kueue.x-k8s.io/topology";

/// Job annotation: with `"true"`, the job is resized without being stopped. Its Workloads have it too.
pub const ELASTIC_JOB: &str = "kueue.x-k8s.io/elastic-job";
/// The scheduling gate that holds a pod of an elastic job until there is quota for it.
pub const ELASTIC_GATE: &str = "kueue.x-k8s.io/elastic-job";
/// Annotation of an elastic job's Workloads and pods: the first of its Workloads.
pub const WORKLOAD_SLICE_NAME: &str = "kueue.x-k8s.io/workload-slice-name";
/// Annotation of an elastic job's Workload: the one that it replaces, as `NAMESPACE/NAME`.
pub const SLICE_REPLACEMENT_FOR: &str = "kueue.x-k8s.io/workload-slice-replacement-for";

/// Template annotation: the topology level that all pods must share.
pub const REQUIRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-required-topology";
/// Template annotation: the topology level that all pods should share.
pub const PREFERRED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-preferred-topology";
/// Template annotation: whether pods may be placed anywhere.
pub const UNCONSTRAINED_TOPOLOGY: &str = "kueue.x-k8s.io/podset-unconstrained-topology";
/// Template annotation: the topology level that the pods of each slice must share.
pub const SLICE_TOPOLOGY: &str = "kueue.x-k8s.io/podset-slice-required-topology";
/// Template annotation: the number of pods in a slice.
pub const SLICE_SIZE: &str = "kueue.x-k8s.io/podset-slice-size";
/// Template annotation: slices within slices, as a JSON list of 1 to 3 `{"topology", "size"}`.
pub const SLICE_CONSTRAINTS: &str = "kueue.x-k8s.io/podset-slice-required-topology-constraints";
/// Template annotation: names the pod sets that are placed together.
pub const POD_SET_GROUP: &str = "kueue.x-k8s.io/podset-group-name";

/// Job annotation: the least parallelism that the Job accepts.
pub const JOB_MIN_PARALLELISM: &str = "kueue.x-k8s.io/job-min-parallelism";
/// Job annotation: whether `completions` follows `parallelism` under partial admission.
pub const JOB_COMPLETIONS_EQUAL_PARALLELISM: &str =
    "kueue.x-k8s.io/job-completions-equal-parallelism";
/// Job annotation: set while a stop is under way.
#[doc(hidden)]
pub const STOPPING: &str = "kueue.x-k8s.io/stopping";

/// The controller name of a MultiKueue check, and the `spec.managedBy` of a job that it dispatches.
pub const MULTIKUEUE: &str = "kueue.x-k8s.io/multikueue";
/// Label of the copies of a job and its Workload in a worker cluster: the manager that made them.
pub const MULTIKUEUE_ORIGIN: &str = "kueue.x-k8s.io/multikueue-origin";
/// Label of a pod that was started for such a copy: `true`.
pub const MULTIKUEUE_WORKER_POD: &str = "kueue.x-k8s.io/multikueue-worker-workload-pod";

/// The types of a Workload's conditions.
pub mod condition {
    /// Quota is held for it.
    pub const QUOTA_RESERVED: &str = "QuotaReserved";
    /// It has quota and has passed all checks, so its job may start.
    pub const ADMITTED: &str = "Admitted";
    /// Its job must stop.
    pub const EVICTED: &str = "Evicted";
    /// After an eviction, whether it is back in its queue.
    pub const REQUEUED: &str = "Requeued";
    /// Its job is done.
    pub const FINISHED: &str = "Finished";
    /// All of its pods are ready or have succeeded.
    pub const PODS_READY: &str = "PodsReady";
    /// Members of its pod group are missing. Kueue does not admit it meanwhile.
    pub const WAITING_FOR_REPLACEMENT_PODS: &str = "WaitingForReplacementPods";
}
