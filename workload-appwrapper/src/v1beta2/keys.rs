//! The labels, annotations and other names that AppWrappers use.
//!
//! The annotations from [`ADMISSION_GRACE_PERIOD`] to [`RETRYABLE_EXIT_CODES`] override an
//! operator's [`FaultTolerance`](super::FaultTolerance) for one wrapper. Periods are written as in
//! Go: `90s`, `1h30m`.
//!
//! ```
//! use workload_appwrapper::v1beta2::{AppWrapper, keys};
//!
//! let patient = AppWrapper::builder("train").annotation(keys::RETRY_LIMIT, "10");
//! ```

/// The label on a wrapper's objects and pods. Its value is the wrapper's name.
#[doc(alias = "AppWrapperLabel")]
pub const OWNER_LABEL: &str = "workload.codeflare.dev/appwrapper";

/// The label with the name of the user who created a wrapper.
pub const USER_LABEL: &str = "workload.codeflare.dev/user";

/// The label with the UID of the user who created a wrapper.
pub const USER_ID_LABEL: &str = "workload.codeflare.dev/userid";

/// The finalizer that holds a wrapper until its objects are gone.
pub const FINALIZER: &str = "workload.codeflare.dev/finalizer";

/// The `spec.managedBy` of wrappers that the lifecycle reconciler runs, besides none.
#[doc(alias = "AppWrapperControllerName")]
pub const CONTROLLER_NAME: &str = "workload.codeflare.dev/appwrapper-controller";

/// What Kueue's configuration calls its own AppWrapper integration.
pub const FRAMEWORK_NAME: &str = "workload.codeflare.dev/appwrapper";

/// The queue of wrapped objects whose Workloads are admitted on the strength of their wrapper's.
pub const ADMITTED_QUEUE: &str = "workload.codeflare.dev.admitted";

/// What the keys of all the annotations begin with.
pub const ANNOTATION_PREFIX: &str = "workload.codeflare.dev.appwrapper/";

/// How long objects and their pods may take to be created.
pub const ADMISSION_GRACE_PERIOD: &str =
    "workload.codeflare.dev.appwrapper/admissionGracePeriodDuration";

/// How long pods may take to start running.
pub const WARMUP_GRACE_PERIOD: &str = "workload.codeflare.dev.appwrapper/warmupGracePeriodDuration";

/// How long a failed pod is left for its own controller to deal with.
pub const FAILURE_GRACE_PERIOD: &str =
    "workload.codeflare.dev.appwrapper/failureGracePeriodDuration";

/// How long to wait between a failure and the next attempt.
pub const RETRY_PAUSE_PERIOD: &str = "workload.codeflare.dev.appwrapper/retryPausePeriodDuration";

/// How long deletion may take before it is forced.
pub const FORCEFUL_DELETION_GRACE_PERIOD: &str =
    "workload.codeflare.dev.appwrapper/forcefulDeletionGracePeriodDuration";

/// How long a failed wrapper keeps its objects and its quota, for debugging.
pub const DELETION_ON_FAILURE_GRACE_PERIOD: &str =
    "workload.codeflare.dev.appwrapper/deletionOnFailureGracePeriodDuration";

/// How long a wrapper that has succeeded keeps its objects. It can only shorten the default.
pub const SUCCESS_TTL: &str = "workload.codeflare.dev.appwrapper/successTTLDuration";

/// How many times to try again after a failure.
pub const RETRY_LIMIT: &str = "workload.codeflare.dev.appwrapper/retryLimit";

/// The exit codes after which there is no retry, separated by commas.
pub const TERMINAL_EXIT_CODES: &str = "workload.codeflare.dev.appwrapper/terminalExitCodes";

/// The only exit codes after which there is a retry, separated by commas.
pub const RETRYABLE_EXIT_CODES: &str = "workload.codeflare.dev.appwrapper/retryableExitCodes";

/// On a pod set: the pod label that holds a pod's rank, for topology-aware scheduling.
pub const POD_INDEX_LABEL: &str = "workload.codeflare.dev.appwrapper/tas-pod-index-label";

/// On a pod set: the pod label that holds the rank of a pod's sub-group.
pub const SUB_GROUP_INDEX_LABEL: &str =
    "workload.codeflare.dev.appwrapper/tas-sub-group-index-label";

/// On a pod set: the number of sub-groups.
pub const SUB_GROUP_COUNT: &str = "workload.codeflare.dev.appwrapper/tas-sub-group-count";
