//! The labels, annotations, gates and reasons of queued pods.

/// The integration's name in Kueue's `integrations.frameworks`. Leave it out there to run this one.
#[doc(alias = "FrameworkName")]
pub const FRAMEWORK: &str = "pod";

/// The scheduling gate behind which a pod waits for quota.
#[doc(alias = "SchedulingGateName")]
pub const ADMISSION_GATE: &str = "kueue.x-k8s.io/admission";
/// The label of a queued pod, and the finalizer that keeps it countable.
#[doc(alias = "ManagedLabelKey", alias = "PodFinalizer")]
pub const MANAGED: &str = "kueue.x-k8s.io/managed";
/// The value of [`MANAGED`], [`GROUP_SERVING`] and [`IS_GROUP_WORKLOAD`].
#[doc(alias = "ManagedLabelValue", alias = "IsGroupWorkloadAnnotationValue")]
pub const TRUE: &str = "true";

/// Pod annotation or label: its group, which is also the name of the group's Workload. The
/// annotation wins, and can hold a longer name.
#[doc(alias = "GroupNameLabel")]
pub const GROUP_NAME: &str = "kueue.x-k8s.io/pod-group-name";
/// Pod annotation: the size of its group.
#[doc(alias = "GroupTotalCountAnnotation")]
pub const GROUP_TOTAL_COUNT: &str = "kueue.x-k8s.io/pod-group-total-count";
/// Pod annotation: its role, which is also the name of its pod set.
#[doc(alias = "RoleHashAnnotation")]
pub const ROLE_HASH: &str = "kueue.x-k8s.io/role-hash";
/// Pod annotation: `"false"` finishes the group once all members have ended, however they did.
#[doc(alias = "RetriableInGroupAnnotation")]
pub const RETRIABLE_IN_GROUP: &str = "kueue.x-k8s.io/retriable-in-group";
/// Pod annotation: with `"true"`, the first member is enough to queue the group.
pub const GROUP_FAST_ADMISSION: &str = "kueue.x-k8s.io/pod-group-fast-admission";
/// Pod annotation: the group never finishes.
pub const GROUP_SERVING: &str = "kueue.x-k8s.io/pod-group-serving";
/// Pod label: its rank in the group, from 0.
pub const GROUP_POD_INDEX: &str = "kueue.x-k8s.io/pod-group-pod-index";
/// Pod annotation: the label to copy [`GROUP_POD_INDEX`] from.
pub const GROUP_POD_INDEX_LABEL: &str = "kueue.x-k8s.io/pod-group-pod-index-label";
/// Pod annotation: the integration of its parent wants it gated.
pub const SUSPENDING_PARENT: &str = "kueue.x-k8s.io/pod-suspending-parent";

/// Workload annotation: it belongs to a group.
#[doc(alias = "IsGroupWorkloadAnnotationKey")]
pub const IS_GROUP_WORKLOAD: &str = "kueue.x-k8s.io/is-group-workload";

/// Pod condition: it is about to be deleted, and why.
#[doc(alias = "ConditionTypeTerminationTarget")]
pub const TERMINATION_TARGET: &str = "TerminationTarget";
/// Workload condition: members of the group are missing.
pub const WAITING_FOR_REPLACEMENT_PODS: &str =
    crate::kueue::keys::condition::WAITING_FOR_REPLACEMENT_PODS;

/// Event on a pod: its role had more members than the Workload has room for.
#[doc(alias = "ReasonExcessPodDeleted")]
pub const EXCESS_POD_DELETED: &str = "ExcessPodDeleted";
/// Event on a Workload: new members became its owners.
#[doc(alias = "ReasonOwnerReferencesAdded")]
pub const OWNER_REFERENCES_ADDED: &str = "OwnerReferencesAdded";
