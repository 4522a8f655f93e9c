//! Applies any workload, waits for its pods, picks one to attach to, and deletes it.
//!
//! A [`Session`] holds the labels and the optional [`Sidecar`] that a workload gets. A [`Runtime`]
//! joins it to the workload: [`GenericRuntime`] for a manifest of any kind, [`PodRuntime`] for a
//! pod spec. Runtimes reach the cluster only through [`ApplyClient`], [`WaitClient`],
//! [`TargetClient`] and [`DeleteClient`], which `workload-kube` implements and the `mock` feature
//! mocks. What a client has to decide is pure and lives here too: see [`Desired`] and [`Wait`].
//!
//! A [`Submission`] takes a whole file: a job, and the objects that it needs. A [`RunClient`]
//! follows a job to its exit code, and an [`ExplainClient`] says why one waits.
//!
//! ```
//! use workload_core::session::{GenericRuntime, Session};
//!
//! let manifest = "
//! apiVersion: batch/v1
//! kind: Job
//! metadata:
//!   name: train-{{ .SessionName }}
//! spec:
//!   template:
//!     spec:
//!       restartPolicy: Never
//!       containers: [{name: trainer, image: example.test/train:1}]
//! ";
//! let session = Session::new("demo").discoverable();
//! let job = GenericRuntime::from_text(session, manifest).infer()?.prepare("team-a")?;
//! assert_eq!(job["metadata"]["name"], "train-demo");
//! assert_eq!(job["spec"]["template"]["metadata"]["labels"]["okdev.io/session"], "demo");
//! # Ok::<(), workload_core::session::Error>(())
//! ```

mod apply;
mod clients;
mod error;
mod explain;
mod keys;
mod manifest_path;
mod pod;
mod prepare;
mod run;
mod runtime;
mod settings;
mod submission;
mod text;
mod wait;

pub use apply::{Applied, ApplyStep, DIGEST_ANNOTATION, Desired, OnChange};
pub use clients::{
    ApplyClient, DeleteClient, DeleteOptions, ExplainClient, IfMissing, ReadClient, RunClient,
    TargetClient, WaitClient,
};
#[cfg(feature = "mock")]
pub use clients::{
    MockApplyClient, MockClient, MockDeleteClient, MockExplainClient, MockReadClient,
    MockRunClient, MockTargetClient, MockWaitClient,
};
pub use error::Error;
pub use explain::{Answer, Eviction, Explanation, Finding, Inquiry, Lookup, Reason, Target};
pub use keys::{Key, Keys};
pub use manifest_path::resolve_manifest_path;
pub use pod::{
    Obstacle, ObstacleKind, PodQuery, PodSummary, Progress, Ranking, ReadyCount, WaitReason,
};
pub use prepare::{DEFAULT_TARGET_CONTAINER, Inject, TemplateVars};
pub use run::{LogLine, LogSource, RunEvent};
pub use runtime::{GenericRuntime, PodRuntime, RefProvider, Runtime, TargetRef, WorkloadType};
#[cfg(feature = "mock")]
pub use runtime::{MockRefProvider, MockRuntime};
pub use settings::{Session, Sidecar};
pub use submission::{Claims, Removal, Standing, Submission, Submitted};
pub use text::printable;
use text::{Strings, non_blank};
pub use wait::{Next, Observation, OnProgress, Stall, Wait};

/// What a [`RunClient`] is built from.
#[doc(hidden)]
pub mod driver {
    pub use super::explain::Link;
    pub use super::pod::{ContainerState, StartedPod};
    pub use super::run::{LogCursor, Order, Run, Seen};
}
